"""Passes over all of X for a working set: X'R for several residuals at once.

A *narrow* pass has two residuals, and also sums squares weighted by the first. A *wide* one has BATCH.
"""

from typing import Any

from .access import item, load, load_up_to, prefetch, store
from .compiler import by_type, entry, inline
from .control import stopped
from .simd import LANES, lane_of, lane_sum, smaller, splat
from .storage import Dense, Sparse
from .vectors import LINE, Array, add_tile, zero_tile

BATCH, NARROW = LINE, 2
_AHEAD = 128  # values; the hardware prefetcher alone reaches under half the bandwidth
_BAND = 16  # rows of a C-ordered X that are read side by side
_RUN = 512  # rows of an F-ordered X whose residuals stay in cache


@inline
def _residual(R: Array, b: int, i: int, by_rows: bool) -> Any:
    return splat(item(R, (i, b))) if by_rows else load(R, (b, i))


@inline
def _step(tile: Any, x: Any, R: Array, i: int, by_rows: bool, wide: bool) -> Any:
    first, second = x * _residual(R, 0, i, by_rows), x * _residual(R, 1, i, by_rows)
    if not wide:
        return tile[0] + first, tile[1] + second, tile[2] + first * x, tile[3], tile[4], tile[5], tile[6], tile[7]
    return (
        tile[0] + x * _residual(R, 0, i, by_rows),
        tile[1] + second,
        tile[2] + x * _residual(R, 2, i, by_rows),
        tile[3] + x * _residual(R, 3, i, by_rows),
        tile[4] + x * _residual(R, 4, i, by_rows),
        tile[5] + x * _residual(R, 5, i, by_rows),
        tile[6] + x * _residual(R, 6, i, by_rows),
        tile[7] + x * _residual(R, 7, i, by_rows),
    )


@inline
def _scan_flat(
    flat: Array, X: Dense, shifts: Array, R: Array, wide: bool, products: Array, start: int, stop: int, control: Array
) -> None:
    sums = BATCH if wide else NARROW + 1
    if X.column_step == 1:
        reach = smaller(_AHEAD, stop - start)
        for first in range(0, X.rows, _BAND):
            if stopped(control):
                return
            for j in range(start, stop, LANES):
                tile, shift = zero_tile(), load_up_to(shifts, j, stop - j)
                ahead = j + reach if j + reach < stop else j + reach - (stop - start) + _BAND * X.row_step
                for i in range(first, smaller(first + _BAND, X.rows)):
                    prefetch(flat, i * X.row_step + ahead)
                    tile = _step(tile, load_up_to(flat, i * X.row_step + j, stop - j) - shift, R, i, True, wide)
                add_tile(tile, 1.0, products, 0, sums, j)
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


def _scan_dense(X: Dense, shifts: Array, R: Array, products: Array, start: int, stop: int, control: Array) -> None:
    wide = R.shape[1 if X.column_step == 1 else 0] == BATCH
    for b in range(BATCH if wide else NARROW + 1):
        for j in range(start, stop, LANES):
            store(products, (b, j), 0.0)
    # Each constant gives its own loop.
    if len(X.double) and wide:
        _scan_flat(X.double, X, shifts, R, True, products, start, stop, control)
    elif len(X.double):
        _scan_flat(X.double, X, shifts, R, False, products, start, stop, control)
    elif wide:
        _scan_flat(X.single, X, shifts, R, True, products, start, stop, control)
    else:
        _scan_flat(X.single, X, shifts, R, False, products, start, stop, control)


@inline
def _entry_times(X: Sparse, e: int, R: Array, b: int) -> Any:
    return item(X.values, e) * load(R, (item(X.indices, e), b))


@inline
def _narrow_step(sums: Any, X: Sparse, e: int, R: Array) -> Any:
    value, i = item(X.values, e), item(X.indices, e)
    weighted = value * item(R, (i, 0))
    return sums[0] + weighted, sums[1] + value * item(R, (i, 1)), sums[2] + weighted * value


def _scan_sparse(X: Sparse, shifts: Array, R: Array, products: Array, start: int, stop: int, control: Array) -> None:
    """Entries are taken in pairs or fours, to hide the latency of an addition."""
    for j in range(start, stop):
        first = item(X.starts, j)
        last = item(X.starts, j + 1) if item(shifts, j) else first
        if R.shape[1] == NARROW:
            even = odd = 0.0, 0.0, 0.0
            for e in range(first, last - 1, 2):
                even, odd = _narrow_step(even, X, e, R), _narrow_step(odd, X, e + 1, R)
            if (last - first) % 2:
                even = _narrow_step(even, X, last - 1, R)
            products[0, j], products[1, j], products[2, j] = even[0] + odd[0], even[1] + odd[1], even[2] + odd[2]
            continue
        for b in range(0, BATCH, LANES):
            total = splat(0.0)
            for e in range(first, last - 3, 4):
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
def scan(X: Any, shifts: Array, R: Array, products: Array, start: int, stop: int, control: Array) -> None:
    """products[b, j] = (X[:, j] - shifts[j]) . residual b, for j in start..stop. `start` is a multiple of LINE.

    R has a residual in each column or, for an F-ordered X, each row. Sparse X is by columns, and is not shifted:
    there a shift of 0 skips the column, whose products are then 0.
    """
    _scan(X, shifts, R, products, start, stop, control)
