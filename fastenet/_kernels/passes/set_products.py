"""X'X of a working set. Its variables are taken in the order of `slots`, of which the first `old` are known."""

from typing import Any

import numpy as np

from fastenet._kernels.compiler import entry, inline
from fastenet._kernels.data.blocks import BLOCK_ROWS
from fastenet._kernels.machine.access import item, load, place_of, prefetch, store, transpose
from fastenet._kernels.machine.control import stopped
from fastenet._kernels.machine.simd import LANES, larger, smaller, splat
from fastenet._kernels.machine.tiles import WORD, low_bits, tile_stepper, zero_tile
from fastenet._kernels.machine.triangle import add_triangle, room_to_pack
from fastenet._kernels.machine.vectors import LINE, Array, add_row, aligned, odd_lines, padded, zeros
from fastenet._kernels.solver.designs import SparseColumns, first_entry_from

_REGISTERS = 4
SPREAD_ROWS, SPREAD_COLUMNS = 1024, _REGISTERS * LANES  # of sparse columns that are spread out in L2


@inline
def stage_slots(matrix: Array, slots: Array, first: int, rows: int, band: Array, block: Array) -> None:
    """block[:rows] = matrix[slots, first : first + rows]', by way of a `band` of LINE rows."""
    count = len(slots)
    for a in range(0, count, LINE):
        for k in range(smaller(LINE, count - a)):
            coming = item(slots, smaller(a + k + LINE, count - 1)) * matrix.shape[1] + first
            for t in range(0, rows, LANES):
                prefetch(matrix, coming + t)
                store(band, (k, t), load(matrix, (item(slots, a + k), first + t)))
        for k in range(0, LINE, LANES):
            for t in range(0, rows, LANES):
                transpose(band, k, t, block, a + k)


@entry
def add_outer_products(block: Array, rows: int, old: int, count: int, products: Array) -> None:
    """products[a - old, b] += block[:rows, a] . block[:rows, b], for old <= a < count and b <= a."""
    filled, packed = np.empty((count // LINE + 2, 2), np.int64), room_to_pack(count - old)
    for band in range(len(filled)):
        filled[band, 0], filled[band, 1] = low_bits(rows), low_bits(rows - WORD)
    packing = packed, rows * (len(packed) > 0)
    add_triangle(block, filled, (old, count, LINE), count, *packing, products, old, place_of(block, 0), 0)


@entry
def add_cross_products(
    matrix: Array, slots: Array, old: int, start: int, stop: int, products: Array, control: Array
) -> None:
    """products[a - old, b] += matrix[slots[a], start:stop] . matrix[slots[b], start:stop], for old <= a and b <= a."""
    count = len(slots)
    block, band = aligned(BLOCK_ROWS, odd_lines(count + LINE)), zeros(LINE, BLOCK_ROWS)
    for first in range(start, stop, BLOCK_ROWS):
        rows = smaller(BLOCK_ROWS, stop - first)
        if stopped(control):
            break
        stage_slots(matrix, slots, first, rows, band, block)
        add_outer_products(block, rows, old, count, products)


@inline
def _add_spread_row(total: Any, spread: Array, i: int, register: int, value: Any, by_rows: bool) -> Any:
    return total + value * load(spread, (i, register * LANES))


_step = tile_stepper(_add_spread_row)


@inline
def _spread(design: SparseColumns, j: int, e: int, first: int, last: int, spread: Array, b: int) -> int:
    """spread[:, b] = the rows first..last of column j, from its entry e on. Returns the next entry."""
    stop = item(design.stops, j)
    while e < stop and item(design.rows, e) < last:
        spread[np.uint64(item(design.rows, e) - first), np.uint64(b)] = item(design.values, e)
        e += 1
    return e


@inline
def _times_spread(design: SparseColumns, j: int, e: int, first: int, last: int, spread: Array, sums: Array) -> int:
    """Add those rows of column j, times `spread`, to `sums`."""
    tile, stop = zero_tile(), item(design.stops, j)
    while e < stop and item(design.rows, e) < last:
        tile = _step(tile, spread, item(design.rows, e) - first, 0, splat(item(design.values, e)), _REGISTERS, True)
        e += 1
    for i in range(_REGISTERS):
        store(sums, i * LANES, load(sums, i * LANES) + tile[i])
    return e


@entry
def add_sparse_products(
    design: SparseColumns, slots: Array, old: int, start: int, stop: int, products: Array, control: Array
) -> None:
    """As `add_cross_products`, where slots[0] is y. It is quickest if the fullest columns come first."""
    count, spread = len(slots), zeros(SPREAD_ROWS, SPREAD_COLUMNS + LINE)
    places, ends, offsets = np.empty(count, np.int64), np.empty(count, np.int64), zeros(1, padded(count))
    for panel in range(0, count, SPREAD_COLUMNS):
        members = range(larger(panel, 1), smaller(panel + SPREAD_COLUMNS, count))
        for a in range(larger(panel, 1), count):
            places[a] = first_entry_from(design, slots[a], start)
        for first in range(start, stop, SPREAD_ROWS):
            if stopped(control):
                return
            last = smaller(first + SPREAD_ROWS, stop)
            for i in range(first, last if panel == 0 else first):
                spread[i - first, 0] = design.target[0, i]
            for a in members:
                ends[a] = _spread(design, slots[a], places[a], first, last, spread, a - panel)
            for a in range(larger(panel, old), count):
                after = _times_spread(design, slots[a], places[a], first, last, spread, products[a - old, panel:])
                places[a] = after if a >= members.stop else places[a]
            for a in members:
                for e in range(places[a], ends[a]):
                    spread[np.uint64(item(design.rows, e) - first), np.uint64(a - panel)] = 0.0
                places[a] = ends[a]
        for i in range(SPREAD_ROWS if panel == 0 else 0):
            spread[i, 0] = 0.0
    for a in range(1, count if start == 0 else 0):  # the centring
        offsets[0, a] = design.offsets[slots[a]]
        if a >= old:
            add_row(offsets, 0, -offsets[0, a], products, a - old, 0, a + 1)


@entry
def scatter_products(products: Array, slots: Array, old: int, gram: Array) -> None:
    for first in range(old, len(slots), LINE):  # a band at a time, so that both triangles get whole lines
        last = smaller(first + LINE, len(slots))
        for b in range(last):
            for a in range(larger(first, b), last):
                i, j = np.uint64(item(slots, a)), np.uint64(item(slots, b))
                gram[i, j] = gram[j, i] = item(products, (a - old, b))
