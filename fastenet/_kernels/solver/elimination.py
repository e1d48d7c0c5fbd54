"""Cholesky elimination by tiles, and substitution for many right-hand sides. The diagonal is kept as PIVOT_INVERSE."""

from typing import Any

from fastenet._kernels.compiler import entry, inline, kernel
from fastenet._kernels.data.moments import mirror
from fastenet._kernels.machine.access import item, load, place_of, store
from fastenet._kernels.machine.control import stopped
from fastenet._kernels.machine.simd import LANES, larger, root, smaller
from fastenet._kernels.machine.tiles import WORD, add_products, low_bits
from fastenet._kernels.machine.vectors import LINE, Array, add_row

from .workspace import PIVOT_INVERSE

_CACHED_COLUMNS = 256


@inline
def _subtract_panel(U: Array, panel: int, depth: int, first: int, last: int, left: int, right: int, few: bool) -> None:
    """Take the products of up to WORD rows from a block. If it has `few` columns, reading the panel takes the time."""
    chosen, coming = (low_bits(depth), 0), place_of(U, panel * U.shape[1] + first + LINE)
    middle = smaller(left + 2 * LANES, right) if few else left  # up to here, ask for the next block's part of it
    for start, stop, step in ((left, middle, U.strides[0]), (middle, right, 0)):
        part = (first, start), (last - first, stop - start)
        add_products(U, (panel, first), (panel, start), chosen, -1.0, U, *part, -1, coming, step)


@inline
def _scale_row(U: Array, table: Array, i: int, left: int, right: int) -> None:
    for j in range(left, right, LANES):
        store(U, (i, j), load(U, (i, j)) * item(table, (PIVOT_INVERSE, i)))


@inline
def _finish_rows(U: Array, table: Array, first: int, last: int, old: int, new: int) -> bool:
    start = larger(first, old)
    for i in range(first, last):
        for t in range(first, i):
            add_row(U, t, -item(U, (t, i)), U, i, start, new)
        if i >= old:
            if not U[i, i] > 0:
                return False
            table[PIVOT_INVERSE, i] = 1 / root(U[i, i])
            for j in range(larger(i - LINE, 0), i + 1):
                U[i, j] = 0.0
        _scale_row(U, table, i, start, new)
    return True


@kernel
def eliminate(U: Array, table: Array, rows: Any, old: int, new: int, control: Array) -> bool:
    """Turn columns old..new of a range of `rows` from matrix entries into factor entries. False if a pivot fails.

    It takes a band of rows at a time, so that each part of the rows above is used several times while in cache.
    """
    top, stop = rows
    while top < stop:
        bottom = smaller(top + WORD, smaller(old, stop) if top < old else stop)
        for left in range(larger(top, old), new, _CACHED_COLUMNS):
            right, few = smaller(left + _CACHED_COLUMNS, new), left == old
            for panel in range(0, top, WORD):
                for first in range(top, bottom, LINE):
                    last = smaller(first + LINE, bottom)
                    _subtract_panel(U, panel, top - panel, first, last, larger(left, first), right, few)
        for first in range(top, bottom, LINE):
            last = smaller(first + LINE, bottom)
            if first > top:
                _subtract_panel(U, top, first - top, first, last, larger(first, old), new, first < old)
            if stopped(control) or not _finish_rows(U, table, first, last, old, new):
                return False
        top = bottom
    return True


@entry
def eliminate_block(U: Array, table: Array, rows: Any, left: int, right: int, control: Array) -> bool:
    """For a block on the diagonal or to the right of it. Columns past the matrix are right-hand sides."""
    return eliminate(U, table, rows, left, right, control)


@entry
def mirror_triangle(U: Array, size: int, upwards: bool) -> None:
    mirror(U, 0, size, upwards)


@entry
def substitute_back(U: Array, table: Array, size: int, left: int, right: int, control: Array) -> None:
    """Divide the columns left..right by a factor whose transpose is in the lower triangle."""
    for top in range((size - 1) // WORD * WORD, -1, -WORD):
        if stopped(control):
            return
        bottom = smaller(top + WORD, size)
        for panel in range(bottom, size, WORD):
            for first in range(top, bottom, LINE):
                _subtract_panel(U, panel, size - panel, first, first + LINE, left, right, True)
        for first in range((bottom - 1) & -LINE, top - 1, -LINE):
            last = smaller(first + LINE, bottom)
            if last < bottom:
                _subtract_panel(U, last, bottom - last, first, last, left, right, False)
            for i in range(last - 1, first - 1, -1):
                for t in range(i + 1, last):
                    add_row(U, t, -item(U, (t, i)), U, i, left, right)
                _scale_row(U, table, i, left, right)
