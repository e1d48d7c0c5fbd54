"""Which way to cross-validate ridge. Work is counted in multiply-adds."""

import numpy as np

from fastenet._engine.base.routes import (
    ITERATED,
    MOMENTS,
    MOST_REFLECTED,
    PRODUCT_RATE,
    USUAL_ITERATIONS,
    gram_solve_seconds,
    is_wide,
    iteration_seconds,
    reduction_work,
)
from fastenet._inputs.data import Data
from fastenet._kernels.machine.vectors import Array
from fastenet._runtime.limits import fits_in_memory

from .tridiagonal import HANDLING

WORTH_SHARING = 3e7  # in one task. Threads with less would only wait for each other's Python.
_PYTHON = 3e7  # for a fold that is fitted
_ROTATION = 4  # for each vector and entry of Q


def _formula_work(data: Data, size: int, alphas: int) -> float:
    rank = min(data.rows, data.features)
    if size == 1:
        return rank * (_ROTATION * rank + alphas * (8 + data.targets) + 8 * HANDLING)
    products = size * rank * (2 * HANDLING + 3 * (size + data.targets + 8))
    systems = (alphas + 10) * (8 * size**2 * (size + 2 * data.targets + 100) + 5e4)  # and the test of rounding
    return _ROTATION * size * rank**2 + alphas * products + systems


def _subsystem_work(data: Data, size: int, alphas: int) -> float:
    if not is_wide(data.rows, data.features):
        return np.inf
    rank = data.rows - size
    rotating = rank**2 * (_ROTATION * (size + data.targets) + 8 * HANDLING)
    return 2 * _PYTHON + reduction_work(rank) + rotating + alphas * data.targets * rank * (2 * HANDLING + 2 * size)


def fold_work(data: Data, size: int, alphas: int) -> float:
    return min(_formula_work(data, size, alphas), _subsystem_work(data, size, alphas))


def repays_subsystem(data: Data, alphas: int, size: int) -> bool:
    """Whether a fold of wide data is quicker on its own part of the n x n system than by the formula."""
    return _subsystem_work(data, size, alphas) < _formula_work(data, size, alphas)


def _system_work(data: Data) -> float:
    rank = min(data.rows, data.features)
    return data.rows * data.features * (rank + HANDLING) + reduction_work(rank)


def held_out_seconds(data: Data, sizes: Array, alphas: int) -> float:
    """For the errors on folds of these sizes, without fitting them."""
    counts = np.bincount(sizes)
    folds = sum(counts[size] * fold_work(data, size, alphas) for size in np.flatnonzero(counts).tolist())
    return (_system_work(data) + folds) / PRODUCT_RATE


def repays_held_out_formula(data: Data, sizes: Array, alphas: int, route: str) -> bool:
    """Whether that is less than paths on `route` would take, if the columns are correlated."""
    models, rank = alphas * data.targets, min(data.rows, data.features)
    scoring = sizes.max() * rank * (2 * models + _ROTATION * rank + 2 * data.features) + 2 * HANDLING * models * rank
    shared, fold = 0.0, _system_work(data) + scoring + 2 * _PYTHON
    if route == MOMENTS:
        solving = reduction_work(rank) + min(scoring, 2 * _ROTATION * models * rank**2) + 8 * HANDLING * rank**2
        shared, fold = _system_work(data), min(solving, 4 * models * gram_solve_seconds(np.inf, rank) * PRODUCT_RATE)
    elif route == ITERATED or not data.is_dense:
        fold = 8 * USUAL_ITERATIONS * data.targets * iteration_seconds(data, False) * PRODUCT_RATE
    fitting = (shared + len(sizes) * (_PYTHON + fold)) / PRODUCT_RATE
    return held_out_seconds(data, sizes, alphas) < fitting and fits_in_memory(64.0 * rank**2)


def repays_fold_hat(rank: int, features: int, tests: int, alphas: Array) -> bool:
    """Whether a fold's hat matrix gives the errors on its test rows sooner than its models would."""
    directly = tests * (rank * (2 * rank + features * (rank < features) + alphas.size) + 2 * HANDLING * features)
    return alphas.shape[1] > 1 and directly < alphas.size * features * (3 * rank + min(tests, 3 * features))


def suits_a_thread(rows: float, features: int, models: int) -> bool:
    """Whether folds that each have a reduction should run side by side. A large one has LAPACK's threads."""
    rank = min(rows, features)
    work = reduction_work(rank) + rank * features * (rank + _ROTATION * models)
    return rank <= MOST_REFLECTED and work > WORTH_SHARING
