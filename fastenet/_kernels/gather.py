"""Copying chosen columns of X into the solver's designs, and reading residuals back out of them."""

from typing import Any

import numpy as np

from .access import item, load, prefetch
from .compiler import entry, inline
from .control import stopped
from .moments import shape_of
from .simd import LANES, lane_sum, smaller
from .solver.designs import sizes
from .solver.solve import refresh_state
from .solver.workspace import COEF, STATE, new_work
from .storage import Dense, Sparse
from .vectors import LINE, Array, aligned, copy_row, padded, zero_tile, zeros

_RUN = 384  # values of eight rows that stay in L1


@inline
def _gather_flat(
    flat: Array, X: Dense, rows: Array, roots: Array, features: Array, shifts: Array, matrix: Array, slots: Array
) -> None:
    band = LINE if X.column_step == 1 else len(rows) + 1
    ahead = LINE if X.column_step == 1 else 16 * LINE
    for first in range(0, len(rows), band):
        for f in range(len(features)):
            column, slot, shift = item(features, f) * X.column_step, item(slots, f), item(shifts, f)
            for i in range(first, smaller(first + band, len(rows))):
                prefetch(flat, column + item(rows, smaller(i + ahead, len(rows) - 1)) * X.row_step)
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
    X: Sparse, places: Array, roots: Array, features: Array, shifts: Array, values: Array, rows: Array, starts: Array
) -> None:
    """The same, compressed, from starts[0] on. Row i goes to places[i], or nowhere if that is -1.

    A shifted column is made full.
    """
    count = starts[0]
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


@inline
def _dot_step(tile: Any, matrix: Array, rows: Any, i: int, x: Any) -> Any:
    return (
        tile[0] + x * load(matrix, (rows[0], i)),
        tile[1] + x * load(matrix, (rows[1], i)),
        tile[2] + x * load(matrix, (rows[2], i)),
        tile[3] + x * load(matrix, (rows[3], i)),
        tile[4] + x * load(matrix, (rows[4], i)),
        tile[5] + x * load(matrix, (rows[5], i)),
        tile[6] + x * load(matrix, (rows[6], i)),
        tile[7] + x * load(matrix, (rows[7], i)),
    )


@entry
def cross_products(matrix: Array, slots: Array, old: int, start: int, stop: int, control: Array) -> Array:
    """The products, over matrix[:, start:stop], of each row in slots[old:] with those in `slots` up to it."""
    last = len(slots) - 1
    products = zeros(padded(len(slots) - old), padded(len(slots) + 1))
    for first in range(start, stop, _RUN):
        for a in range(old, len(slots), LINE):
            if stopped(control):
                return products
            rows = (
                slots[a], slots[smaller(a + 1, last)], slots[smaller(a + 2, last)], slots[smaller(a + 3, last)],
                slots[smaller(a + 4, last)], slots[smaller(a + 5, last)], slots[smaller(a + 6, last)],
                slots[smaller(a + 7, last)],
            )  # fmt: skip
            for b in range(0, smaller(a + LINE, len(slots)), 2):
                left = right = zero_tile()
                one, other, coming = slots[b], slots[smaller(b + 1, last)], slots[smaller(b + 2, last)]
                for i in range(first, smaller(first + _RUN, stop), LANES):
                    prefetch(matrix, coming * matrix.shape[1] + i)
                    left = _dot_step(left, matrix, rows, i, load(matrix, (one, i)))
                    right = _dot_step(right, matrix, rows, i, load(matrix, (other, i)))
                for k in range(LINE):
                    products[a - old + k, b] += lane_sum(left[k])
                    products[a - old + k, b + 1] += lane_sum(right[k])
    return products


@entry
def scatter_products(products: Array, slots: Array, old: int, gram: Array) -> None:
    for a in range(old, len(slots)):
        for b in range(a + 1):
            gram[slots[a], slots[b]] = gram[slots[b], slots[a]] = products[a - old, b]


@entry
def residuals(design: Any, models: Array, control: Array) -> Array:
    """The state of each model of the design's one target."""
    features = shape_of(design.summary)[0]
    work = new_work(features, sizes(design).state, 0, np.empty((0, 0)), control)
    work.notes[0].target = features
    states = aligned(len(models), work.states.shape[1])
    for row in range(len(models)):
        for j in range(features):
            work.table[COEF, j] = models[row, j]
        refresh_state(design, work)
        copy_row(work.states, STATE, 1.0, states, row, states.shape[1])
    return states


@entry
def place_residuals(
    states: Array, chosen: Array, unit: float, rows: Array, roots: Array, R: Array, step: int, row_step: int
) -> None:
    """R[b * step + rows * row_step] = roots * the residual of states[chosen[b]].

    For a sparse design, unit * roots is the unit vector of its states. For others `unit` is 0.
    """
    for first in range(0, len(rows), _RUN):
        for b in range(len(chosen)):
            multiple = unit * states[chosen[b], padded(len(rows) + 1) - 1] if unit else 0.0
            for i in range(first, smaller(first + _RUN, len(rows))):
                residual = item(states, (item(chosen, b), i)) - multiple * item(roots, i)
                R[np.uint64(b * step + item(rows, i) * row_step)] = residual * item(roots, i)
