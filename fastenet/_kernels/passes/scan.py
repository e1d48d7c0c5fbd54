"""Passes over all of X for a working set: X'R for several residuals at once.

A *narrow* pass has two residuals, and also sums squares weighted by the second. For sparse X, that may be left out to
stand for ones. A *wide* pass has BATCH.
"""

from typing import Any

from fastenet._kernels.compiler import by_type, entry, inline, kernel
from fastenet._kernels.data.in_place import add_tiles, has_pair
from fastenet._kernels.data.storage import Dense, Sparse
from fastenet._kernels.machine.access import gather, item, load, place_of, prefetch, prefetch_to_l1, store
from fastenet._kernels.machine.control import stopped
from fastenet._kernels.machine.simd import LANES, first_lanes, lane_of, lane_sum, larger, smaller, splat
from fastenet._kernels.machine.tiles import PAIR_ROWS
from fastenet._kernels.machine.vectors import LINE, Array

BATCH, NARROW = LINE, 2
_AHEAD = 128  # values; the hardware prefetcher alone reaches under half the bandwidth
# Rows of a C-ordered X that are read side by side, and values of each that are asked for early.
_WIDE_BAND, _NARROW_BAND = (16, _AHEAD // 2), (8, 2 * _AHEAD)
_ENTRIES_AHEAD = 16  # of sparse X, whose rows of R are asked for early
_RUN = 512  # rows of an F-ordered X whose residuals stay in cache


@inline
def _scan_run(X: Dense, operands: Any, j: int, stop: int, ahead: Any, by_rows: bool, wide: bool) -> None:
    """Two tiles from column j on, or what is left before `stop`."""
    width, rows = LANES if by_rows else 1, PAIR_ROWS if wide else 1
    if j + 2 * width <= stop and has_pair(X, j, by_rows):
        for a in range(0, BATCH if wide else 1, rows):
            own = ahead if by_rows or not wide or rows == BATCH else (ahead[0] + a // rows * ahead[1], 0, ahead[2])
            add_tiles(operands, a, j, own, (by_rows, rows, True, not wide))
    else:
        for single in range(j, smaller(j + 2 * width, stop), width):
            add_tiles(operands, 0, single, ahead, (by_rows, BATCH if wide else 1, False, not wide))


@inline
def _scan_flat(
    flat: Array, X: Dense, shifts: Array, R: Array, wide: bool, products: Array, start: int, stop: int, control: Array
) -> None:
    band, reach = (_RUN, 0) if X.column_step != 1 else _WIDE_BAND if wide else _NARROW_BAND
    reach, size = smaller(reach, stop - start), flat.itemsize
    for first in range(0, X.rows, band):
        if stopped(control):
            return
        operands = (flat, X, first, smaller(band, X.rows - first), first), shifts, R, products, BATCH if wide else 1
        if X.column_step == 1:
            for j in range(start, stop, 2 * LANES):
                coming = j + reach if j + reach < stop else j + reach - (stop - start) + band * X.row_step
                address, gap = place_of(flat, first * X.row_step + coming), 8 * LINE * (LANES == LINE)
                _scan_run(X, operands, j, stop, (address, gap, size * X.row_step), True, wide)
        else:
            for j in range(start, stop, 2):
                address = place_of(flat, (j + 2 + _AHEAD * LINE // X.rows) * X.column_step + first)
                _scan_run(X, operands, j, stop, (address, size * X.column_step, size), False, wide)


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
def _add_entry(sums: Any, X: Sparse, e: int, R: Array) -> Any:
    """The sums are for the first LANES residuals and for the last, which may be the same."""
    value, i = item(X.values, e), item(X.indices, e)
    prefetch_to_l1(place_of(R, BATCH * item(X.indices, smaller(e + _ENTRIES_AHEAD, len(X.indices) - 1))))
    return sums[0] + value * load(R, (i, 0)), sums[1] + value * load(R, (i, BATCH - LANES))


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
        even = odd = splat(0.0), splat(0.0)  # two sums hide the latency of an addition
        for e in range(first, last - 1, 2):
            prefetch(X.values, e + 2 * _AHEAD)
            even, odd = _add_entry(even, X, e, R), _add_entry(odd, X, e + 1, R)
        if (last - first) & 1:
            even = _add_entry(even, X, last - 1, R)
        for lane in range(LANES):
            products[lane, j] = lane_of(even[0] + odd[0], lane)
            products[BATCH - LANES + lane, j] = lane_of(even[1] + odd[1], lane)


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
