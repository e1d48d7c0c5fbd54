"""How kernels see the user's matrices, and how rows are read from them."""

from typing import Any, NamedTuple

from fastenet._kernels.compiler import allocator, by_type, inline
from fastenet._kernels.machine.access import (
    item,
    load,
    load_strided,
    load_up_to,
    place_of,
    prefetch,
    prefetch_at,
    store,
    transpose,
)
from fastenet._kernels.machine.simd import LANES, lane_sum, larger, smaller, splat
from fastenet._kernels.machine.vectors import Array, are_neighbours, clear_row, padded

# Forms of rows. A plain one is read from X in whole registers, and a staged one is copied to the block first.
PLAIN_DOUBLE, PLAIN_SINGLE, STAGED = range(3)
AHEAD = 32  # rows that are asked for before they are needed


class Dense(NamedTuple):
    """Element (i, j) is at i * row_step + j * column_step of whichever flat array is not empty.

    One type for both precisions and both orders means that everything above it is compiled once.
    """

    double: Array
    single: Array
    rows: int
    columns: int
    row_step: int
    column_step: int


class Sparse(NamedTuple):
    """Compressed rows or compressed columns, as the kernel that takes it says."""

    values: Array
    indices: Array
    starts: Array
    rows: int
    columns: int


@inline
def element(X: Dense, i: int, j: int) -> float:
    position = i * X.row_step + j * X.column_step
    return item(X.double, position) if len(X.double) else item(X.single, position)


@inline
def _fetch_plain(flat: Array, X: Dense, i: int, coming: int, j: int) -> Any:
    prefetch(flat, coming * X.row_step + j + LANES - 1)
    return load(flat, i * X.row_step + j)


def _fetch_dense(X: Dense, i: int, coming: int, j: int, block: Array, place: Any, form: int) -> Any:
    if form == STAGED:
        return load(block, place)
    return _fetch_plain(X.double, X, i, coming, j) if form == PLAIN_DOUBLE else _fetch_plain(X.single, X, i, coming, j)


def _fetch_sparse(X: Sparse, i: int, coming: int, j: int, block: Array, place: Any, form: int) -> Any:
    return load(block, place)


# A register of X[i, j:], which belongs at block[place]. Lanes past the last column may hold anything.
fetch = by_type("fetch", {Dense: _fetch_dense, Sparse: _fetch_sparse})


@allocator
def rows_of(X: Dense, first: int, count: int) -> Dense:
    place = first * X.row_step
    return Dense(X.double[place:], X.single[place:], count, X.columns, X.row_step, X.column_step)


@inline
def stage_lanes(X: Dense, first: int, count: int, j: int, band: Array, block: Array, column: int) -> None:
    """block[:count, column:] = a register of X[first : first + count, j:], for X in F order."""
    for k in range(smaller(LANES, X.columns - j)):
        for t in range(0, count, LANES):
            position, left = (j + k) * X.column_step + first + t, count - t
            prefetch_at(memory_of_rows(X, position + count, 1)[0])
            values = load_up_to(X.double, position, left) if len(X.double) else load_up_to(X.single, position, left)
            store(band, (k, t), values)
    for t in range(0, count, LANES):
        transpose(band, 0, t, block, column)


def _stage_columns(X: Dense, ids: Array, count: int, band: Array, block: Array, offset: int) -> None:
    if X.column_step == 1:
        return
    is_run = are_neighbours(ids, count)
    for j in range(0, X.columns, LANES):
        if is_run:
            stage_lanes(X, item(ids, 0), count, j, band, block, offset + j)
            continue
        for k in range(smaller(LANES, X.columns - j)):
            for t in range(count):
                band[k, t] = element(X, item(ids, t), j + k)
        for t in range(0, count, LANES):
            transpose(band, 0, t, block, offset + j)


def _stage_nothing(X: Sparse, ids: Array, count: int, band: Array, block: Array, offset: int) -> None:
    pass


# For X in F order, block[:count, offset:] = X[ids[:count]], by way of a `band` of LANES rows.
stage_block = by_type("stage_block", {Dense: _stage_columns, Sparse: _stage_nothing})


def _stage_dense(X: Dense, ids: Array, first: int, stop: int, block: Array, offset: int) -> int:
    if X.column_step != 1:
        return STAGED
    last = 0
    for t in range(first, stop):
        last = larger(last, item(ids, t))
        prefetch_at(memory_of_rows(X, item(ids, t + AHEAD), 1)[0])
    if last * X.row_step + padded(X.columns) <= len(X.double) + len(X.single):
        return PLAIN_DOUBLE if len(X.double) else PLAIN_SINGLE
    for t in range(first, stop):  # whole registers would run off the end
        for j in range(X.columns):
            block[t, offset + j] = element(X, item(ids, t), j)
    return STAGED


def _stage_sparse(X: Sparse, ids: Array, first: int, stop: int, block: Array, offset: int) -> int:
    for t in range(first, stop):
        clear_row(block, t)
        for e in range(X.starts[ids[t]], X.starts[ids[t] + 1]):
            block[t, offset + X.indices[e]] = X.values[e]
    return STAGED


# After `stage_block`, make the rows ids[first:stop] ready for `fetch`, and return their form. Sparse X is by rows.
stage_rows = by_type("stage_rows", {Dense: _stage_dense, Sparse: _stage_sparse})


def _dense_memory(X: Dense, first: int, count: int) -> tuple[int, int]:
    size = count * X.row_step * (X.column_step == 1)
    if len(X.double):
        return place_of(X.double, first * X.row_step), 8 * size
    return place_of(X.single, first * X.row_step), 4 * size


def _sparse_memory(X: Sparse, first: int, count: int) -> tuple[int, int]:
    return place_of(X.values, 0), 0


# The address and the bytes of `count` rows from `first` on. There are no bytes unless they lie together.
memory_of_rows = by_type("memory_of_rows", {Dense: _dense_memory, Sparse: _sparse_memory})


@inline
def row_part(flat: Array, X: Dense, i: int, j: int) -> Any:
    """A register of X[i, j:], whatever the strides. Lanes past the last column hold 0 or repeat it."""
    position = i * X.row_step + j * X.column_step
    if X.column_step == 1:
        return load_up_to(flat, position, X.columns - j)
    prefetch(flat, position + 4 * X.row_step)
    return load_strided(flat, position, X.column_step, X.columns - j)


@inline
def any_row_part(X: Dense, i: int, j: int) -> Any:
    return row_part(X.double, X, i, j) if len(X.double) else row_part(X.single, X, i, j)


@inline
def flat_row_dot(flat: Array, X: Dense, i: int, vectors: Array, row: int) -> float:
    total = splat(0.0)
    for j in range(0, X.columns, LANES):
        total += row_part(flat, X, i, j) * load_up_to(vectors, (row, j), X.columns - j)
    return lane_sum(total)


def _dense_row_dot(X: Dense, i: int, vectors: Array, row: int) -> float:
    if len(X.double):
        return flat_row_dot(X.double, X, i, vectors, row)
    return flat_row_dot(X.single, X, i, vectors, row)


def _sparse_row_dot(X: Sparse, i: int, vectors: Array, row: int) -> float:
    result = 0.0
    for e in range(X.starts[i], X.starts[i + 1]):
        result += item(X.values, e) * item(vectors, (row, item(X.indices, e)))
    return result


# X[i] . vectors[row]. Sparse X is by rows.
row_dot = by_type("row_dot", {Dense: _dense_row_dot, Sparse: _sparse_row_dot})
