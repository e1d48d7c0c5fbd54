"""Dense arithmetic on the rows of aligned, zero-padded matrices.

A vector is named by a matrix and a row, so that no array view is built in a hot loop.
"""

from typing import Any

import numpy as np

from fastenet._kernels.compiler import allocator, inline

from .access import item, load, load_up_to, store, store_nonzero_places
from .simd import LANES, lane_sum, larger, splat

Array = np.ndarray[Any, Any]
LINE = 8  # float64 values in a cache line, and rows in a tile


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
def are_neighbours(numbers: Array, count: int) -> bool:
    """Whether the first `count` rise by one at a time."""
    is_run = True
    for t in range(count):
        is_run &= item(numbers, t) == item(numbers, 0) + t
    return is_run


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
def odd_lines(count: int) -> int:
    """A row length with room for `count` values whose rows do not compete for the same cache sets."""
    return padded(larger(count, 1)) | LINE
