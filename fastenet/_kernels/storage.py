"""How kernels see the user's matrices, and how rows are read from them."""

from typing import Any, NamedTuple

from .compiler import by_type, inline
from .simd import LANES, item, lane_sum, load_strided, load_up_to, prefetch, smaller, splat, store
from .vectors import LINE, Array, clear_row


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
def _copy_rows(flat: Array, X: Dense, ids: Array, count: int, block: Array, offset: int) -> None:
    if X.column_step == 1 and X.columns > 2:
        for t in range(count):
            first = item(ids, t) * X.row_step
            for j in range(0, X.columns, LANES):
                store(block, (t, offset + j), load_up_to(flat, first + j, X.columns - j))
    else:
        step, whole = X.column_step, X.columns & -LANES
        for j in range(0, whole, LANES):
            for t in range(count):
                store(block, (t, offset + j), load_strided(flat, item(ids, t) * X.row_step + j * step, step))
        for j in range(whole, X.columns):
            for t in range(count):
                block[t, offset + j] = item(flat, item(ids, t) * X.row_step + j * step)


def _read_dense(X: Dense, ids: Array, count: int, block: Array, offset: int) -> None:
    if len(X.double):
        _copy_rows(X.double, X, ids, count, block, offset)
    else:
        _copy_rows(X.single, X, ids, count, block, offset)


def _read_sparse(X: Any, ids: Array, count: int, block: Array, offset: int) -> None:
    for t in range(count):
        clear_row(block, t)
        for e in range(X.starts[ids[t]], X.starts[ids[t] + 1]):
            block[t, offset + X.indices[e]] = X.values[e]


# block[:count, offset:] = X[ids[:count]], which may zero what lies to the right. Sparse X is by rows.
read_rows = by_type("read_rows", {Dense: _read_dense, Sparse: _read_sparse})


@inline
def _prefetch_flat(flat: Array, X: Dense, order: Array, start: int, count: int, part: int, parts: int) -> None:
    if X.column_step == 1:
        for position in range(start + count * part // parts, start + count * (part + 1) // parts):
            first = (item(order, position) if len(order) else position) * X.row_step
            for j in range(0, X.columns + LINE * (len(order) > 0), LINE):
                prefetch(flat, first + smaller(j, X.columns - 1))
    else:
        for j in range(X.columns * part // parts, X.columns * (part + 1) // parts):
            for position in range(start, start + count, LINE):
                prefetch(flat, j * X.column_step + (item(order, position) if len(order) else position))


def _prefetch_dense(X: Dense, order: Array, start: int, count: int, part: int, parts: int) -> None:
    count = smaller(count, (len(order) if len(order) else X.rows) - start)
    if len(X.double):
        _prefetch_flat(X.double, X, order, start, count, part, parts)
    else:
        _prefetch_flat(X.single, X, order, start, count, part, parts)


def _prefetch_sparse(X: Sparse, order: Array, start: int, count: int, part: int, parts: int) -> None:
    pass


# Ask for one of `parts` shares of the rows order[start : start + count].
prefetch_rows = by_type("prefetch_rows", {Dense: _prefetch_dense, Sparse: _prefetch_sparse})


@inline
def _flat_row_dot(flat: Array, X: Dense, i: int, vectors: Array, row: int) -> float:
    if X.column_step == 1:
        total = splat(0.0)
        for j in range(0, X.columns, LANES):
            left = X.columns - j
            total += load_up_to(flat, i * X.row_step + j, left) * load_up_to(vectors, (row, j), left)
        return lane_sum(total)
    result = 0.0
    for j in range(X.columns):
        result += item(flat, i * X.row_step + j * X.column_step) * item(vectors, (row, j))
    return result


def _dense_row_dot(X: Dense, i: int, vectors: Array, row: int) -> float:
    if len(X.double):
        return _flat_row_dot(X.double, X, i, vectors, row)
    return _flat_row_dot(X.single, X, i, vectors, row)


def _sparse_row_dot(X: Sparse, i: int, vectors: Array, row: int) -> float:
    result = 0.0
    for e in range(X.starts[i], X.starts[i + 1]):
        result += item(X.values, e) * item(vectors, (row, item(X.indices, e)))
    return result


# X[i] . vectors[row]. Sparse X is by rows.
row_dot = by_type("row_dot", {Dense: _dense_row_dot, Sparse: _sparse_row_dot})
