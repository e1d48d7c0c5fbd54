"""Dense arithmetic on the rows of aligned, zero-padded matrices.

A vector is named by a matrix and a row, so that no array view is built in a hot loop.
"""

from typing import Any

import numpy as np

from .access import item, load, load_up_to, place_of, prefetch_at, store, store_nonzero_places
from .compiler import allocator, inline, kernel
from .simd import LANES, lane_sum, larger, lowest_bit, smaller, splat

Array = np.ndarray[Any, Any]
LINE = 8  # float64 values in a cache line, and rows in a tile
PAIR_ROWS = LANES  # of two tiles side by side, which then fill half the registers
WORD = 64  # bits


def padded_size(count: int) -> int:
    return (count + LINE - 1) & -LINE


padded = inline(padded_size)


@allocator
def aligned(rows: int, columns: int) -> Array:
    """An uninitialised matrix that starts on a cache line."""
    memory = np.empty(rows * columns + LINE)
    first = (-np.int64(memory.ctypes.data) >> 3) & (LINE - 1)
    return memory[first : first + rows * columns].reshape((rows, columns))


@inline
def clear_row(matrix: Array, row: int) -> None:
    for j in range(0, matrix.shape[1], LANES):
        store(matrix, (row, j), 0.0)


@allocator
def zeros(rows: int, columns: int) -> Array:
    matrix = aligned(rows, columns)
    for row in range(rows):
        clear_row(matrix, row)
    return matrix


@inline
def copy_row(source: Array, i: int, scale: float, target: Array, k: int, stop: int) -> None:
    for j in range(0, stop, LANES):
        store(target, (k, j), scale * load(source, (i, j)))


@inline
def add_row(source: Array, i: int, scale: float, target: Array, k: int, start: int, stop: int) -> None:
    for j in range(start, stop, LANES):
        store(target, (k, j), load(target, (k, j)) + scale * load(source, (i, j)))


@inline
def add_four_rows(source: Array, rows: Any, scales: Any, target: Array, k: int, start: int, stop: int) -> None:
    for j in range(start, stop, LANES):
        total = load(target, (k, j)) + scales[0] * load(source, (rows[0], j)) + scales[1] * load(source, (rows[1], j))
        store(target, (k, j), total + scales[2] * load(source, (rows[2], j)) + scales[3] * load(source, (rows[3], j)))


@inline
def four_items(values: Array, i: int) -> Any:
    return item(values, i), item(values, i + 1), item(values, i + 2), item(values, i + 3)


@inline
def add_listed_rows(
    source: Array, rows: Array, scales: Array, count: int, target: Array, k: int, start: int, stop: int
) -> None:
    """target[k, start:stop] += scales[:count] @ source[rows[:count], start:stop]"""
    for i in range(0, count - 3, 4):
        add_four_rows(source, four_items(rows, i), four_items(scales, i), target, k, start, stop)
    for i in range(count & -4, count):
        add_row(source, item(rows, i), item(scales, i), target, k, start, stop)


@inline
def list_nonzero(source: Array, i: int, stop: int, places: Array) -> int:
    """List where source[i, :stop] is not 0, and count those places. `places` has LINE more than `stop`."""
    count = 0
    for j in range(0, stop, LANES):
        count += store_nonzero_places(places, count, load_up_to(source, (i, j), stop - j), j)
    return count


@inline
def dot(a: Array, i: int, b: Array, k: int, start: int, stop: int) -> float:
    even = odd = splat(0.0)  # two sums hide the latency of an addition
    j = start
    while j + LANES < stop:
        even += load(a, (i, j)) * load(b, (k, j))
        odd += load(a, (i, j + LANES)) * load(b, (k, j + LANES))
        j += 2 * LANES
    if j < stop:
        even += load(a, (i, j)) * load(b, (k, j))
    return lane_sum(even + odd)


@inline
def four_dots(source: Array, rows: Any, other: Array, k: int, start: int, stop: int) -> Any:
    a = b = c = d = splat(0.0)
    for j in range(start, stop, LANES):
        x = load(other, (k, j))
        a, b = a + x * load(source, (rows[0], j)), b + x * load(source, (rows[1], j))
        c, d = c + x * load(source, (rows[2], j)), d + x * load(source, (rows[3], j))
    return lane_sum(a), lane_sum(b), lane_sum(c), lane_sum(d)


@inline
def zero_tile() -> Any:
    zero = splat(0.0)
    return zero, zero, zero, zero, zero, zero, zero, zero


@inline
def across(matrix: Array, t: int, a: int, by_rows: bool) -> Any:
    """Variable a at row t in every lane or, if `matrix` has a row for each variable, at the rows from t on."""
    return splat(item(matrix, (t, a))) if by_rows else load(matrix, (a, t))


@inline
def tile_step(tile: Any, matrix: Array, t: int, a: int, right: Any, rows: int, by_rows: bool) -> Any:
    """Add `right` times each of the variables from a on."""
    return (
        tile[0] + across(matrix, t, a, by_rows) * right,
        tile[1] + across(matrix, t, a + 1, by_rows) * right,
        tile[2] + across(matrix, t, a + 2, by_rows) * right,
        tile[3] + across(matrix, t, a + 3, by_rows) * right,
        tile[4] + across(matrix, t, a + 4, by_rows) * right if rows > 4 else tile[4],
        tile[5] + across(matrix, t, a + 5, by_rows) * right if rows > 5 else tile[5],
        tile[6] + across(matrix, t, a + 6, by_rows) * right if rows > 5 else tile[6],
        tile[7] + across(matrix, t, a + 7, by_rows) * right if rows > 5 else tile[7],
    )


@inline
def _tiles(
    source: Array, first: int, chosen: Any, a: int, rows: int, b: int, paired: bool, address: int, step: int
) -> Any:
    left = right = zero_tile()
    for word in range(2):
        bits, base = chosen[1] if word else chosen[0], first + word * WORD
        while bits:
            t, bits = base + lowest_bit(bits), bits & (bits - 1)
            prefetch_at(address)
            address += step
            left = tile_step(left, source, t, a, load(source, (t, b)), rows, True)
            if paired:
                right = tile_step(right, source, t, a, load(source, (t, b + LANES)), rows, True)
    return left, right, address


@inline
def add_tile(tile: Any, scale: float, target: Array, a: int, rows: int, b: int) -> None:
    for i in range(LINE):  # a constant count unrolls, which keeps the tile in registers
        if i < rows:
            store(target, (a + i, b), load(target, (a + i, b)) + scale * tile[i])


@inline
def low_bits(count: int) -> int:
    """A word with its first `count` bits set."""
    return (1 << larger(count, 0)) - 1 if count < WORD else -1


@kernel
def add_products_and_prefetch(
    source: Array, first: int, chosen: Any, scale: float, target: Array, a: int, rows: int, b: int, stop: int,
    to: int, address: int, step: int,
) -> int:  # fmt: skip
    """target[to : to + rows, b:stop] += scale * S[:, a : a + rows]' S[:, b:stop], for some rows S of `source`.

    `chosen` is a pair of words, with a bit for each row from `first` on. Only LINE `rows` are done. This is BLAS's
    syrk without its packing, which dominates on the thin blocks that arise here, and without a second thread pool.
    Each row asks for `address` and moves it on by `step`, so that memory works while the multipliers do.
    Returns the address reached.
    """
    while b < stop:
        paired = b + LANES < stop
        height = PAIR_ROWS if paired else LINE
        for i in range(0, smaller(rows, LINE), height):
            # Each constant gives its own loop.
            if not paired:
                left, right, address = _tiles(source, first, chosen, a, LINE, b, False, address, step)
            elif rows <= 5 < PAIR_ROWS:
                left, right, address = _tiles(source, first, chosen, a, 5, b, True, address, step)
            else:
                left, right, address = _tiles(source, first, chosen, a + i, PAIR_ROWS, b, True, address, step)
            add_tile(left, scale, target, to + i, smaller(rows - i, height), b)
            add_tile(right, scale, target, to + i, smaller(rows - i, height * paired), b + LANES)
        b += 2 * LANES
    return address


@inline
def add_products(
    source: Array, first: int, chosen: Any, scale: float, target: Array, a: int, rows: int, b: int, stop: int, to: int
) -> None:
    add_products_and_prefetch(source, first, chosen, scale, target, a, rows, b, stop, to, place_of(source, 0), 0)


@inline
def odd_lines(count: int) -> int:
    """A row length with room for `count` values whose rows do not compete for the same cache sets."""
    return padded(larger(count, 1)) | LINE
