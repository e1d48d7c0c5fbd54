"""Passes over all of X for a working set: X'R for several residuals at once.

A *narrow* pass has two residuals, and also sums squares weighted by the second. For sparse X, that may be left out to
stand for ones. A *wide* pass has BATCH.
"""

from typing import Any

from .access import gather, item, load, load_up_to, prefetch, store
from .compiler import by_type, entry, inline, kernel
from .control import stopped
from .simd import LANES, first_lanes, lane_of, lane_sum, larger, smaller, splat
from .storage import Dense, Sparse
from .tiles import across, add_tile, tile_step, zero_tile
from .vectors import LINE, Array

BATCH, NARROW = LINE, 2
BAND = 16  # the rows of R are zeros from the last of X to a multiple of this
_AHEAD = 128  # values; the hardware prefetcher alone reaches under half the bandwidth
# Rows of a C-ordered X that are read side by side, and values of each that are asked for early.
_WIDE_BAND, _NARROW_BAND = (BAND, _AHEAD), (BAND // 4, 3 * _AHEAD)
_RUN = 512  # rows of an F-ordered X whose residuals stay in cache


@inline
def _step(tile: Any, x: Any, R: Array, i: int, by_rows: bool, wide: bool) -> Any:
    if wide:
        return tile_step(tile, R, i, 0, x, BATCH, by_rows)
    first, second = x * across(R, i, 0, by_rows), x * across(R, i, 1, by_rows)
    return tile[0] + first, tile[1] + second, tile[2] + second * x, tile[3], tile[4], tile[5], tile[6], tile[7]


@inline
def _scan_band(
    flat: Array, X: Dense, R: Array, first: int, j: int, ahead: int, shift: Any, there: int, wide: bool
) -> Any:
    tile = zero_tile()
    for t in range(_WIDE_BAND[0] if wide else _NARROW_BAND[0]):  # a constant count unrolls
        place = smaller(first + t, X.rows - 1) * X.row_step
        prefetch(flat, place + ahead)
        tile = _step(tile, load_up_to(flat, place + j, there) - shift, R, first + t, True, wide)
    return tile


@inline
def _scan_flat(
    flat: Array, X: Dense, shifts: Array, R: Array, wide: bool, products: Array, start: int, stop: int, control: Array
) -> None:
    sums = BATCH if wide else NARROW + 1
    if X.column_step == 1:
        band, reach = _WIDE_BAND if wide else _NARROW_BAND
        reach, whole = smaller(reach, stop - start), stop - (stop - start) % LANES
        for first in range(0, X.rows, band):
            if stopped(control):
                return
            for j in range(start, whole, LANES):
                ahead = j + reach if j + reach < stop else j + reach - (stop - start) + band * X.row_step
                tile = _scan_band(flat, X, R, first, j, ahead, load(shifts, j), LANES, wide)
                add_tile(tile, 1.0, products, 0, sums, j)
            if whole < stop:
                shift = load_up_to(shifts, whole, stop - whole)
                tile = _scan_band(flat, X, R, first, whole, whole, shift, stop - whole, wide)
                add_tile(tile, 1.0, products, 0, sums, whole)
        return
    for first in range(0, X.rows, _RUN):
        if stopped(control):
            return
        for j in range(start, stop):
            tile = zero_tile()
            for i in range(first, smaller(first + _RUN, X.rows), LANES):  # R is 0 past the last row
                prefetch(flat, (j + 1 + _AHEAD * LINE // X.rows) * X.column_step + i)
                tile = _step(tile, load_up_to(flat, j * X.column_step + i, X.rows - i) - shifts[j], R, i, False, wide)
            for b in range(sums):
                products[b, j] += lane_sum(tile[b])


@kernel
def add_narrow_products(
    X: Dense, shifts: Array, R: Array, products: Array, start: int, stop: int, control: Array
) -> None:
    # Each constant gives its own loop.
    if len(X.double):
        _scan_flat(X.double, X, shifts, R, False, products, start, stop, control)
    else:
        _scan_flat(X.single, X, shifts, R, False, products, start, stop, control)


def _scan_dense(
    X: Dense, shifts: Array, wanted: Array, R: Array, products: Array, start: int, stop: int, control: Array
) -> None:
    wide = R.shape[1 if X.column_step == 1 else 0] == BATCH
    for b in range(BATCH if wide else NARROW + 1):
        for j in range(start, stop, LANES):
            store(products, (b, j), 0.0)
    if not wide:
        add_narrow_products(X, shifts, R, products, start, stop, control)
    elif len(X.double):
        _scan_flat(X.double, X, shifts, R, True, products, start, stop, control)
    else:
        _scan_flat(X.single, X, shifts, R, True, products, start, stop, control)


@inline
def _entry_times(X: Sparse, e: int, R: Array, b: int) -> Any:
    return item(X.values, e) * load(R, (item(X.indices, e), b))


@inline
def _narrow_sums(X: Sparse, first: int, last: int, R: Array, has_second: bool) -> tuple[float, float, float]:
    """Whole registers reach into the next column, since a loop over the odd entries would mispredict."""
    product = total = squares = splat(0.0)
    whole = smaller(last, len(X.values) - LANES)
    for e in range(first, whole, LANES):
        prefetch(X.values, e + 2 * _AHEAD)
        prefetch(X.indices, e + 2 * _AHEAD)
        x = first_lanes(load(X.values, e), whole - e)
        weighted = x * gather(R, X.indices, e, 1) if has_second else x
        product, total, squares = product + x * gather(R, X.indices, e, 0), total + weighted, squares + weighted * x
    sums = lane_sum(product), lane_sum(total), lane_sum(squares)
    for e in range(larger(first, whole), last):  # the end of X
        value, i = X.values[e], X.indices[e]
        share = value * R[i, 1] if has_second else value
        sums = sums[0] + value * R[i, 0], sums[1] + share, sums[2] + share * value
    return sums


def _scan_sparse(
    X: Sparse, shifts: Array, wanted: Array, R: Array, products: Array, start: int, stop: int, control: Array
) -> None:
    for j in range(start, stop):
        first = item(X.starts, j)
        last = item(X.starts, j + 1) if len(wanted) == 0 or item(wanted, j) else first
        if R.shape[1] <= NARROW:  # each constant gives its own loop
            sums = _narrow_sums(X, first, last, R, True) if R.shape[1] > 1 else _narrow_sums(X, first, last, R, False)
            products[0, j], products[1, j], products[2, j] = sums
            continue
        for b in range(0, BATCH, LANES):
            total = splat(0.0)
            for e in range(first, last - 3, 4):  # fours hide the latency of an addition
                prefetch(X.values, e + 2 * _AHEAD)
                total += (_entry_times(X, e, R, b) + _entry_times(X, e + 1, R, b)) + (
                    _entry_times(X, e + 2, R, b) + _entry_times(X, e + 3, R, b)
                )
            for e in range(last - (last - first) % 4, last):
                total += _entry_times(X, e, R, b)
            for lane in range(LANES):
                products[b + lane, j] = lane_of(total, lane)


_scan = by_type("scan", {Dense: _scan_dense, Sparse: _scan_sparse})


@entry
def scan(
    X: Any, shifts: Array, wanted: Array, R: Array, products: Array, start: int, stop: int, control: Array
) -> None:
    """products[b, j] = (X[:, j] - shifts[j]) . residual b, for j in start..stop. `start` is a multiple of LINE.

    R has a residual in each column or, for an F-ordered X, each row. Sparse X is by columns, and is not shifted.
    Its products are 0 where `wanted` is, unless that is empty.
    """
    _scan(X, shifts, wanted, R, products, start, stop, control)
