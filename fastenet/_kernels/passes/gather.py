"""Copying chosen columns of X into the solver's designs, and reading residuals back out of them."""

import numpy as np

from fastenet._kernels.compiler import entry, inline
from fastenet._kernels.data.storage import Dense, Sparse
from fastenet._kernels.machine.access import item, load, load_strided, load_up_to, prefetch, store, transpose
from fastenet._kernels.machine.simd import LANES, first_lanes, lane_sum, root, smaller, splat
from fastenet._kernels.machine.vectors import LINE, Array, add_listed_rows, are_neighbours, list_nonzero, padded
from fastenet._kernels.solver.designs import SparseColumns, first_entry_from

_RUN = 384  # rows of eight residuals that stay in L1


@inline
def _turn_flat(
    flat: Array, X: Dense, rows: Array, roots: Array, column: int, shifts: Array, matrix: Array, tile: Array
) -> None:
    """For whole registers of neighbouring columns of a C-ordered X, which go to the first rows of `matrix`."""
    n = len(rows)
    for first in range(0, n, LANES):
        for f in range(0, len(shifts), LANES):
            for t in range(LANES):
                i, coming = smaller(first + t, n - 1), smaller(first + t + LINE, n - 1)
                prefetch(flat, item(rows, coming) * X.row_step + column + f)
                values = load(flat, item(rows, i) * X.row_step + column + f)
                store(tile, (t, 0), (values - load(shifts, f)) * item(roots, i))
            transpose(tile, 0, 0, matrix[f:], first)


@inline
def _gather_flat(
    flat: Array,
    X: Dense,
    rows: Array,
    roots: Array,
    features: Array,
    shifts: Array,
    matrix: Array,
    slots: Array,
    tile: Array,
) -> None:
    n, is_run = len(rows), rows[-1] - rows[0] == len(rows) - 1
    band, turned = LANES if X.column_step == 1 else n, len(features) & -LANES
    if turned and X.column_step == 1 and are_neighbours(features, len(features)) and are_neighbours(slots, len(slots)):
        _turn_flat(flat, X, rows, roots, features[0], shifts[:turned], matrix[slots[0] :], tile)
    else:
        turned = 0
    for first in range(0, n, band):
        for f in range(turned, len(features)):
            column, slot, shift = item(features, f) * X.column_step, item(slots, f), item(shifts, f)
            for i in range(first, first + band, LANES):
                if X.column_step == 1:
                    for t in range(i + LINE, i + LINE + LANES):
                        prefetch(flat, column + (rows[0] + t if is_run else item(rows, smaller(t, n - 1))) * X.row_step)
                else:
                    prefetch(flat, column + item(rows, i) + 16 * LINE)
                if is_run:
                    values = load_strided(flat, column + item(rows, i) * X.row_step, X.row_step, n - i)
                    store(matrix, (slot, i), (values - shift) * load_up_to(roots, i, n - i))
                    continue
                for t in range(i, smaller(i + LANES, n)):
                    matrix[slot, t] = (item(flat, column + item(rows, t) * X.row_step) - shift) * item(roots, t)


@entry
def gather_dense(
    X: Dense, rows: Array, roots: Array, features: Array, shifts: Array, matrix: Array, slots: Array
) -> None:
    """matrix[slots] = (roots * (X[rows][:, features] - shifts))', then zeros. `rows` rise, and `matrix` is padded."""
    tile = np.empty((LANES, LANES))
    if len(X.double):
        _gather_flat(X.double, X, rows, roots, features, shifts, matrix, slots, tile)
    else:
        _gather_flat(X.single, X, rows, roots, features, shifts, matrix, slots, tile)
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


@entry
def dense_residuals(matrix: Array, models: Array, start: int, stop: int, states: Array) -> None:
    """states[:, start:stop] = y - X w, where y follows the features in `matrix`. Its rows are read once for all."""
    features = len(matrix) - 1
    used, scales = np.empty((len(models), features + LINE), np.int64), np.empty((len(models), features))
    for m in range(len(models)):
        used[m, -1] = list_nonzero(models, m, features, used[m])
        for i in range(used[m, -1]):
            scales[m, i] = -models[m, used[m, i]]
    run = _RUN if len(models) > 1 else 8 * _RUN
    for first in range(start, stop, run):
        last = smaller(first + run, stop)
        for m in range(len(models)):
            for i in range(first, last, LANES):
                store(states, (m, i), load(matrix, (features, i)))
            add_listed_rows(matrix, used[m], scales[m], used[m, -1], states, m, first, last)


@entry
def sparse_residuals(design: SparseColumns, models: Array, start: int, stop: int, states: Array) -> None:
    """The same for sparse columns. The span that ends the states also sets their last place."""
    features = len(design.starts)
    edges = np.empty((features, 2), np.int64)
    for j in range(features):
        edges[j, 0], edges[j, 1] = first_entry_from(design, j, start), first_entry_from(design, j, stop)
    for m in range(len(models)):
        state, multiple = states[m], 0.0
        for i in range(start, stop, LANES):
            store(state, i, load(design.target, (0, i)))
        for j in range(features):
            w = models[m, j]
            for e in range(edges[j, 0], edges[j, 1] if w else 0):
                state[item(design.rows, e)] -= w * item(design.values, e)
            multiple -= w * design.offsets[j]
        if stop == len(state):
            state[-1] = multiple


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


@entry
def bends(states: Array, chosen: Array, unit: float, roots: Array, alphas: Array, knots: Array) -> Array:
    """For each of the `knots` among the chosen residuals, its drift: how far those beside it are off their chord.

    On the chord both the correlations and the penalty are linear in alpha, so its ends have the greatest urges.
    """
    drifts, last = np.zeros(len(knots)), padded(len(roots) + 1) - 1
    for k in range(len(knots) - 1):
        left, right = knots[k], knots[k + 1]
        for middle in range(left + 1, right):
            t = (alphas[middle] - alphas[left]) / (alphas[right] - alphas[left])
            a, b, c = states[chosen[left]], states[chosen[middle]], states[chosen[right]]
            multiple, squares = unit * (b[last] - (1 - t) * a[last] - t * c[last]) if unit else 0.0, splat(0.0)
            for i in range(0, len(roots), LANES):
                off = load(b, i) - (1 - t) * load(a, i) - t * load(c, i)
                off = first_lanes(off - multiple * load_up_to(roots, i, len(roots) - i), len(roots) - i)
                squares += off * off
            for end in range(k, k + 2):  # a NaN is kept
                drifts[end] = np.maximum(drifts[end], root(lane_sum(squares)) * (alphas[knots[end]] / alphas[middle]))
    return drifts
