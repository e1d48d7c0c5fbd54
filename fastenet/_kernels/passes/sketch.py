"""A byte for each value of X, and passes over those bytes: an eighth of the memory that a pass over X reads.

Column j is centres[j] + steps[j] * codes, give or take a vector whose norm is at most errors[j].
"""

from typing import Any

import numpy as np

from fastenet._kernels.compiler import entry, inline
from fastenet._kernels.data.storage import Dense, row_part
from fastenet._kernels.machine.access import item, load, load_up_to, prefetch, store
from fastenet._kernels.machine.control import stopped
from fastenet._kernels.machine.simd import LANES, clip, larger, root, rounded, smaller, splat
from fastenet._kernels.machine.singles import SINGLE_LANES, add_singles, load_as_singles, store_bytes
from fastenet._kernels.machine.tiles import tile_stepper, zero_tile
from fastenet._kernels.machine.vectors import LINE, Array, zeros

from .scan import BATCH

CENTRES, STEPS, ERRORS = range(3)  # rows of the scales
GROUP = 32  # columns whose codes lie together, row after row
_TOP = 127.0
_PANEL, _BAND = 1024, 16  # columns that are read twice, and rows that are read side by side


@inline
def _values(X: Dense, i: int, j: int) -> Any:
    if X.column_step == 1:
        prefetch(X.double, i * X.row_step + j + 16 * LINE)
    return row_part(X.double, X, i, j)


@entry
def draw_sketch(X: Dense, codes: Array, scales: Array, start: int, stop: int, control: Array) -> None:
    """Fill in the columns start..stop of a float64 X. `scales` starts as zeros."""
    band = _BAND if X.column_step == 1 else X.rows
    for panel in range(start, stop, _PANEL):
        if stopped(control):
            return
        columns = range(panel, smaller(panel + _PANEL, stop), LANES)
        for first in range(0, X.rows, band):  # the rows of centres and steps first hold the least and the most
            for j in columns:
                least = load(scales, (CENTRES, j)) if first else splat(np.inf)
                most = load(scales, (STEPS, j)) if first else splat(-np.inf)
                for i in range(first, smaller(first + band, X.rows)):
                    x = _values(X, i, j)
                    least, most = smaller(least, x), larger(most, x)
                store(scales, (CENTRES, j), least)
                store(scales, (STEPS, j), most)
        for j in columns:
            least, half = load(scales, (CENTRES, j)), 0.5 * (load(scales, (STEPS, j)) - load(scales, (CENTRES, j)))
            store(scales, (CENTRES, j), least + half)
            store(scales, (STEPS, j), larger(half / _TOP, 1e-300))
        for first in range(0, X.rows, band):
            for j in columns:
                centre, inverse, squares = load(scales, (CENTRES, j)), 1 / load(scales, (STEPS, j)), splat(0.0)
                for i in range(first, smaller(first + band, X.rows)):
                    exact = (_values(X, i, j) - centre) * inverse
                    code = rounded(clip(exact, -_TOP, _TOP))
                    store_bytes(codes, (j // GROUP, i * GROUP + j % GROUP), code)
                    squares += (exact - code) * (exact - code)
                store(scales, (ERRORS, j), load(scales, (ERRORS, j)) + squares)
        summing = _TOP * root(float(X.rows)) * (X.rows + 2) * 2.0**-23  # what a sum of float32 products may lose
        for j in columns:
            store(scales, (ERRORS, j), (root(load(scales, (ERRORS, j))) + summing) * load(scales, (STEPS, j)))


@inline
def _add_bytes(total: Any, R: Array, i: int, b: int, codes: Any, by_rows: bool) -> Any:
    return add_singles(total, item(R, (i, b)), codes)


_step = tile_stepper(_add_bytes)


@entry
def scan_sketch(
    codes: Array, scales: Array, shifts: Array, R: Array, norms: Array, sums: Array,
    products: Array, start: int, stop: int,
) -> None:  # fmt: skip
    """As `scan`, to within errors[j] * norms[b]. Residual b is norms[b] * R[:, b], in float32, and totals sums[b]."""
    tiles, paired = zeros(BATCH, SINGLE_LANES), LANES == LINE  # AVX-512 has the registers for two tiles
    singles, width = tiles.view(np.float32), SINGLE_LANES * (1 + paired)
    for first in range(start, stop, width):
        left = right = zero_tile()
        for i in range(len(R)):
            place = i * GROUP + first % GROUP
            prefetch(codes, first // GROUP * codes.shape[1] + place + 64 * GROUP)
            left = _step(left, R, i, 0, load_as_singles(codes, (first // GROUP, place)), BATCH, True)
            if paired:
                right = _step(
                    right, R, i, 0, load_as_singles(codes, (first // GROUP, place + SINGLE_LANES)), BATCH, True
                )
        for b in range(BATCH):
            store(tiles, (b, 0), left[b])
            store(tiles, (b, LANES), right[b])
        for j in range(first, smaller(first + width, stop), LANES):
            offset = load(scales, (CENTRES, j)) - load_up_to(shifts, j, stop - j)
            for b in range(BATCH):
                step = item(norms, b) * load(scales, (STEPS, j))
                store(products, (b, j), step * load(singles, (b, j - first)) + item(sums, b) * offset)
