"""What a few rows say of a dense X."""

import numpy as np

from fastenet._kernels.compiler import entry
from fastenet._kernels.data.blocks import BLOCK_ROWS
from fastenet._kernels.data.products import choose_spaced_rows, take_medians
from fastenet._kernels.data.storage import Dense, any_row_part, element
from fastenet._kernels.machine.access import load, store
from fastenet._kernels.machine.simd import LANES, any_lane, first_lanes, magnitude, smaller, splat
from fastenet._kernels.machine.vectors import LINE, Array, padded, zeros

_PANEL = 64  # columns


@entry
def glance(X: Dense, Y: Dense, weights: Array) -> tuple[Array, Array, float]:
    """A typical value of each feature and then y, their mean distances from it, and the share of registers that differ.

    The arrays have room for whole registers.
    """
    p, ids = X.columns, np.empty(BLOCK_ROWS, np.int64)
    count, filled = choose_spaced_rows(weights, ids[:0], 0, X.rows, ids), 0
    facts, values = zeros(2, padded(p) + LINE), zeros(2 * count, _PANEL)
    for first in range(0, p + 1, _PANEL):
        width = smaller(_PANEL, p + 1 - first)
        for t in range(count):
            for j in range(0, smaller(width, p - first), LANES):
                store(values, (t, j), any_row_part(X, ids[t], first + j))
            if first + width > p:
                values[t, p - first] = element(Y, ids[t], 0)
            for j in range(0, width, LANES):
                store(values, (count + t, j), load(values, (t, j)))
        take_medians(values, count, width, facts[0, first:])
        for j in range(0, width, LANES):
            total = splat(0.0)
            for t in range(count, 2 * count):
                step = first_lanes(load(values, (t, j)) - load(facts, (0, first + j)), width - j)
                total, filled = total + magnitude(step), filled + any_lane(step)
            store(facts, (1, first + j), total / count)
    return facts[0], facts[1], filled * LANES / (count * (p + 1))
