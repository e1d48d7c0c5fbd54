"""Which features a working set lacks. A feature's *urge* is its correlation over its penalty."""

from typing import Any

import numpy as np

from fastenet._kernels.compiler import entry, inline
from fastenet._kernels.machine.access import item, load, store
from fastenet._kernels.machine.simd import LANES, any_lane, if_greater, lane_sum, larger, splat
from fastenet._kernels.machine.vectors import Array, padded, zeros
from fastenet._kernels.solver.penalty import HUGE

# Rows of the gates. UP and DOWN are 1 / (l1 per alpha) for a feature that may move that way, and else 0.
# OUTSIDE is 1 or 0. A correlation is off by at most ERROR times its residual's *blur*, plus NORM times its *drift*.
UP, DOWN, OUTSIDE, ERROR, NORM, URGE, GATE_ROWS = range(7)
BLUR, DRIFT, INVERSE_ALPHA, TERMS = range(4)  # for each residual


@entry
def open_gates(terms: Array, unchecked: Array, forced: Array) -> Array:
    """The gates for the `terms` of `penalty_terms`, with every feature outside.

    A feature is marked as `forced` if it can be non-zero at any alpha, or can move and is in the mask `unchecked`.
    """
    gates = zeros(GATE_ROWS, padded(len(forced)))
    for j in range(len(forced)):
        l1, lower, upper = terms[0, j], terms[2, j], terms[3, j]
        is_open = l1 == 0 or (len(unchecked) > 0 and unchecked[j])
        forced[j] = (is_open and lower < upper) or lower > 0 or upper < 0
        inverse = 0.0 if forced[j] else 1 / larger(l1, 1 / HUGE)
        gates[UP, j], gates[DOWN, j], gates[OUTSIDE, j] = inverse * (upper > 0), inverse * (lower < 0), 1.0
    return gates


@inline
def _urge(products: Array, gates: Array, terms: Array, b: int, j: int) -> Any:
    margin = load(gates, (ERROR, j)) * item(terms, (BLUR, b)) + load(gates, (NORM, j)) * item(terms, (DRIFT, b))
    correlation = load(products, (b, j))
    up, down = (margin + correlation) * load(gates, (UP, j)), (margin - correlation) * load(gates, (DOWN, j))
    return larger(up, down) * item(terms, (INVERSE_ALPHA, b))


@entry
def screen(products: Array, gates: Array, terms: Array) -> Array:
    """Count each residual's violators outside the set, and set URGE to the largest over the residuals."""
    counts = np.empty(terms.shape[1])
    for b in range(len(counts)):
        counts[b] = 0.0
    for j in range(0, gates.shape[1], LANES):
        most, outside = splat(0.0), load(gates, (OUTSIDE, j))
        for b in range(len(counts)):
            most = larger(_urge(products, gates, terms, b, j), most)
        store(gates, (URGE, j), most)
        for b in range(len(counts) * any_lane(if_greater(most, 1.0, outside, 0.0))):
            counts[b] += lane_sum(if_greater(_urge(products, gates, terms, b, j), 1.0, outside, 0.0))
    return counts
