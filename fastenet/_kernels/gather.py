"""Copying chosen columns of X into the solver's designs, and reading residuals back out of them."""

from typing import Any

import numpy as np

from .compiler import entry, inline
from .control import stopped
from .moments import BLOCK_ROWS, shape_of
from .simd import item, smaller
from .solver.designs import sizes
from .solver.solve import refresh_state
from .solver.workspace import COEF, STATE, new_work
from .storage import Dense, Sparse
from .vectors import LINE, Array, add_products, aligned, copy_row, odd_lines, zeros


@inline
def _gather_flat(
    flat: Array, X: Dense, rows: Array, roots: Array, features: Array, shifts: Array, matrix: Array, slots: Array
) -> None:
    band = LINE if X.column_step == 1 else len(rows) + 1
    for first in range(0, len(rows), band):
        for f in range(len(features)):
            column, slot, shift = item(features, f) * X.column_step, item(slots, f), item(shifts, f)
            for i in range(first, smaller(first + band, len(rows))):
                matrix[slot, i] = (item(flat, column + item(rows, i) * X.row_step) - shift) * item(roots, i)


@entry
def gather_dense(
    X: Dense, rows: Array, roots: Array, features: Array, shifts: Array, matrix: Array, slots: Array
) -> None:
    """matrix[slots] = (roots * (X[rows][:, features] - shifts))', then zeros."""
    if len(X.double):
        _gather_flat(X.double, X, rows, roots, features, shifts, matrix, slots)
    else:
        _gather_flat(X.single, X, rows, roots, features, shifts, matrix, slots)
    for slot in slots:
        for i in range(len(rows), matrix.shape[1]):
            matrix[slot, i] = 0.0


@entry
def gather_sparse(
    X: Sparse, places: Array, roots: Array, features: Array, shifts: Array
) -> tuple[Array, Array, Array]:
    """The same, compressed. Row i goes to places[i], or nowhere if that is -1. A shifted column is made full."""
    size = 0
    for f in range(len(features)):
        size += len(roots) if shifts[f] != 0 else X.starts[features[f] + 1] - X.starts[features[f]]
    values, rows, starts = np.empty(size), np.empty(size, np.uint32), np.empty(len(features) + 1, np.int64)
    count = starts[0] = 0
    for f in range(len(features)):
        stored = range(X.starts[features[f]], X.starts[features[f] + 1])
        if shifts[f] != 0:
            for i in range(len(roots)):
                values[count + i], rows[count + i] = -shifts[f] * roots[i], i
            for e in stored:
                place = places[X.indices[e]]
                if place >= 0:
                    values[count + place] = (X.values[e] - shifts[f]) * roots[place]
            count += len(roots)
        else:
            for e in stored:
                place = item(places, item(X.indices, e))
                if place >= 0:
                    values[count], rows[count] = item(X.values, e) * item(roots, place), place
                    count += 1
        starts[f + 1] = count
    return values[:count], rows[:count], starts


@entry
def cross_products(matrix: Array, variables: int, gram: Array, shard: int, shards: int, control: Array) -> None:
    """Add one shard's rows of the lower triangle of matrix matrix' to `gram`."""
    block = zeros(BLOCK_ROWS, odd_lines(variables + LINE))
    for first in range(0, matrix.shape[1], BLOCK_ROWS):
        if stopped(control):
            return
        count = smaller(BLOCK_ROWS, matrix.shape[1] - first)
        for a in range(variables):
            for t in range(count):
                block[t, a] = item(matrix, (a, first + t))
        for a in range(shard * LINE, variables, shards * LINE):
            add_products(block, 0, count, 1.0, gram, a, variables - a, 0, smaller(a + LINE, variables - 1))


@entry
def residuals(design: Any, models: Array, control: Array) -> Array:
    """The state of each model of the design's one target."""
    features = shape_of(design.summary)[0]
    work = new_work(features, sizes(design).state, 0, control)
    work.notes[0].target = features
    states = aligned(len(models), work.states.shape[1])
    for row in range(len(models)):
        for j in range(features):
            work.table[COEF, j] = models[row, j]
        refresh_state(design, work)
        copy_row(work.states, STATE, 1.0, states, row, states.shape[1])
    return states
