"""Whole calls for users' compiled code: serial, and with bad input reported as NaN, never raised."""

import sys

import numpy as np

from .compiler import allocator, entry, kernel
from .data.moments import complete
from .data.predict import squares_are_finite
from .data.storage import Dense, element
from .data.summarize import summarize
from .descent.data_route import ERROR, TARGET, DenseLines
from .descent.loop import STATUS as RUN_STATUS
from .descent.loop import WHOLE_MATRIX_FEATURES, descend_large, descend_small, new_run
from .descent.update import FINISHED, WEIGHTS, Rule
from .machine.control import CONTROL_SIZE
from .machine.vectors import LINE, Array, padded, zeros
from .many.row_sets import load_design
from .solver.designs import Columns, Gram
from .solver.models import ALPHA, EXTRAS, ITERATIONS, STATUS
from .solver.path import solve_targets
from .solver.penalty import Options
from .solver.solve import BAD_INPUT

_LARGEST = sys.float_info.max


@kernel
def _all_within(values: Array, low: float, high: float) -> bool:
    good = True
    for value in values.flat:
        good &= low <= value <= high
    return good


@allocator
def _new_control() -> Array:
    return np.zeros(CONTROL_SIZE, np.int64)


@entry
def _has_good_values(X: Dense, Y: Dense) -> bool:
    return squares_are_finite(X, 0, X.rows * X.columns) and squares_are_finite(Y, 0, Y.rows * Y.columns)


@allocator
def _is_well_posed(
    X: Dense, Y: Dense, weights: Array, alphas: Array, l1_ratio: float, options: Options, start: Array
) -> bool:
    largest, factors, bounds = _LARGEST, options.factors, options.bounds
    good = X.rows == Y.rows and X.rows > 0 and X.columns > 0 and 0 <= l1_ratio <= 1
    good &= 0 <= options.tol <= largest and options.max_iter > 0
    for per_target, columns in ((alphas, alphas.shape[1]), (factors, X.columns), (start, X.columns)):
        good &= len(per_target) == 0 or (len(per_target) in (1, Y.columns) and per_target.shape[1] == columns)
    good &= (
        _all_within(alphas, 0.0, largest) and _all_within(factors, 0.0, np.inf) and _all_within(start, -1e100, 1e100)
    )
    if len(weights):
        good &= len(weights) == X.rows and _all_within(weights, 0.0, largest) and not _all_within(weights, 0.0, 0.0)
        good &= _all_within(weights, 5e-324, largest) or _has_good_values(X, Y)  # rows of weight 0 are not read
    if not good or len(bounds) == 0:
        return good
    if bounds.shape[1] != X.columns:
        return False
    for j in range(X.columns):
        good &= bounds[0, j] <= bounds[1, j] and bounds[0, j] <= largest and bounds[1, j] >= -largest
        for t in range(len(factors)):
            good &= factors[t, j] < np.inf or bounds[0, j] <= 0 <= bounds[1, j]
    return good


@entry
def fit_arrays(
    X: Dense, Y: Dense, weights: Array, alphas: Array, relative: bool, l1_ratio: float, options: Options, start: Array
) -> Array:
    """Models (target, alpha). `alphas` and `start` have one row, or one for each target. `start` may be empty."""
    n, p, k = X.rows, X.columns, Y.columns
    models = np.empty((k, alphas.shape[1], p + EXTRAS))
    if not _is_well_posed(X, Y, weights, alphas, l1_ratio, options, start) or alphas.size == 0:
        for t in range(k):
            for a in range(alphas.shape[1]):
                for j in range(p + EXTRAS):
                    models[t, a, j] = np.nan
                models[t, a, ITERATIONS], models[t, a, STATUS] = 0, BAD_INPUT
        return models
    warm = int(len(start) > 0 and not relative)
    for t in range(k):
        for a in range(alphas.shape[1]):
            models[t, a, ALPHA] = alphas[t % len(alphas), a]
        for j in range(p * warm):
            models[t, 0, j] = start[t % len(start), j]
    control, in_order, first = _new_control(), np.empty(0, np.int64), np.int64(0)
    nothing = np.empty((0, 0))
    if p <= 2 * n + 8 * LINE:
        moments = summarize(X, Y, weights, in_order, first, n, control)
        complete(moments, options.intercept)
        solve_targets(Gram(moments), first, l1_ratio, options, models, first, warm, relative, nothing, nothing, control)
    else:
        design = Columns(zeros(p + k + 2, LINE), zeros(padded(p + k), padded(n)))
        load_design(design, X, Y, weights, in_order, first, n, options.intercept, control)
        solve_targets(design, first, l1_ratio, options, models, first, warm, relative, nothing, nothing, control)
    return models


@entry
def descend_arrays(X: Dense, Y: Dense, rule: Rule) -> tuple[Array, float]:
    n, p, control, first = X.rows, X.columns, _new_control(), np.int64(0)
    good = n == Y.rows and n > 0 and p > 0 and Y.columns == 1 and rule.max_iter >= 0 and 0 < rule.learning_rate < np.inf
    for value in (rule.alpha1, rule.alpha2, rule.tol):
        good &= 0 <= value < np.inf
    if good and rule.max_iter == 0 and _has_good_values(X, Y):
        return np.zeros(p), 0.0
    if not good or rule.max_iter == 0:
        return np.full(p, np.nan), np.nan
    if p <= WHOLE_MATRIX_FEATURES and p <= 2 * n + LINE:
        moments = summarize(X, Y, np.empty(0), np.empty(0, np.int64), first, n, control)
        state, status = descend_small(moments, p, rule, control)
    else:
        vectors, mean_square, by_rows = zeros(2, padded(n)), 0.0, X.column_step == 1
        for i in range(n):
            vectors[TARGET, i], vectors[ERROR, i] = element(Y, i, 0), -element(Y, i, 0)
            mean_square += vectors[TARGET, i] * vectors[TARGET, i] / n
        state, sums, board = new_run(p, first + 1, p if by_rows else n)
        if len(X.double):
            descend_large(
                DenseLines(X.double, n, p, by_rows, vectors), state, sums, rule, mean_square, board, first, control
            )
        else:
            descend_large(
                DenseLines(X.single, n, p, by_rows, vectors), state, sums, rule, mean_square, board, first, control
            )
        status = board[RUN_STATUS]
    if status != FINISHED:
        return np.full(p, np.nan), np.nan
    return state[WEIGHTS, :p].copy(), state[WEIGHTS, p]
