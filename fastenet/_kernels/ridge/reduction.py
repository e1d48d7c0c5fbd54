"""Householder's reduction of a symmetric matrix to Q T Q', with T tridiagonal.

This is LAPACK's sytrd, but it frees the GIL and has no threads of its own, so that folds can run side by side.
"""

from typing import Any

from fastenet._kernels.compiler import entry, inline
from fastenet._kernels.machine.access import item, load, store
from fastenet._kernels.machine.control import stopped
from fastenet._kernels.machine.simd import LANES, first_lanes, lane_sum, root, splat
from fastenet._kernels.machine.vectors import Array, add_row, clear_row, copy_row, dot, zeros

DIAGONAL, BESIDE, HELD, BANDS = range(4)  # BESIDE joins a place to the one before. Alpha is added where HELD is 1.
_V, _W, _NEXT_V, _NEXT_W, _VECTORS = range(5)  # a reflection I - v v' takes v w' + w v' from the matrix
_NOTHING = 1e-80  # a sum of squares, in a matrix whose largest entry is 1


@inline
def _reflected(A: Array, i: int, j: int, own: Any, across: Any) -> Any:
    values = load(A, (i, j)) - own[0] * across[1] - own[1] * across[0]
    store(A, (i, j), values)
    return values


@inline
def _of_row(vectors: Array, i: int) -> Any:
    return splat(item(vectors, (_V, i))), splat(item(vectors, (_W, i))), splat(item(vectors, (_NEXT_V, i)))


@inline
def _of_columns(vectors: Array, j: int) -> Any:
    return load(vectors, (_V, j)), load(vectors, (_W, j)), load(vectors, (_NEXT_V, j))


@inline
def _reflect_tile(A: Array, i: int, j: int, own: Any, across: Any, sums: Any) -> Any:
    """Returns the sums of four rows with the next v, and the rows."""
    a, b = _reflected(A, i, j, own[0], across), _reflected(A, i + 1, j, own[1], across)
    c, d = _reflected(A, i + 2, j, own[2], across), _reflected(A, i + 3, j, own[3], across)
    v = across[2]
    return (sums[0] + a * v, sums[1] + b * v, sums[2] + c * v, sums[3] + d * v), (a, b, c, d)


@inline
def _reflect_and_multiply(A: Array, size: int, vectors: Array) -> None:
    """One pass over the lower triangle, whose blocks on the diagonal are whole, also gives A times the next v."""
    for i in range(0, size, 4):
        own = _of_row(vectors, i), _of_row(vectors, i + 1), _of_row(vectors, i + 2), _of_row(vectors, i + 3)
        sums, block = (splat(0.0), splat(0.0), splat(0.0), splat(0.0)), i & -LANES
        for j in range(0, block, LANES):
            sums, (a, b, c, d) = _reflect_tile(A, i, j, own, _of_columns(vectors, j), sums)
            total = load(vectors, (_NEXT_W, j)) + a * own[0][2] + b * own[1][2] + c * own[2][2] + d * own[3][2]
            store(vectors, (_NEXT_W, j), total)
        sums, _ = _reflect_tile(A, i, block, own, _of_columns(vectors, block), sums)
        for k in range(4):
            vectors[_NEXT_W, i + k] = lane_sum(sums[k])


@inline
def _make_reflection(A: Array, k: int) -> float:
    """Turn A[k, :k] into the v that reflects it onto its last place. Returns what is then there."""
    for j in range(k & -LANES, A.shape[1], LANES):
        store(A, (k, j), first_lanes(load(A, (k, j)), k - j))
    squares = dot(A, k, A, k, 0, k)
    if squares < _NOTHING:
        clear_row(A, k)
        return 0.0
    last = A[k, k - 1]
    beside = -root(squares) if last > 0 else root(squares)
    A[k, k - 1] -= beside
    copy_row(A, k, 1 / root(squares - beside * last), A, k, k)
    return beside


@entry
def tridiagonalize(A: Array, bands: Array, control: Array) -> None:
    """A is padded with zeros, and its entries are at most 1. Its rows become the v's, of which the last acts first."""
    vectors = zeros(_VECTORS, A.shape[1])
    for k in range(bands.shape[1] - 1, -1, -1):
        if stopped(control):
            return
        add_row(vectors, _W, -vectors[_V, k], A, k, 0, k + 1)
        add_row(vectors, _V, -vectors[_W, k], A, k, 0, k + 1)
        vectors[_V, k] = vectors[_W, k] = 0.0
        bands[DIAGONAL, k] = A[k, k]
        bands[BESIDE, k] = _make_reflection(A, k)
        copy_row(A, k, 1.0, vectors, _NEXT_V, k + 1)
        _reflect_and_multiply(A, k, vectors)
        half = dot(vectors, _NEXT_V, vectors, _NEXT_W, 0, k) / 2
        for j in range(0, k, LANES):
            v = load(vectors, (_NEXT_V, j))
            store(vectors, (_V, j), v)
            store(vectors, (_W, j), first_lanes(load(vectors, (_NEXT_W, j)) - half * v, k - j))
