"""What a `CVResult` works out only when it is asked: a large path, and the predictions out of fold."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastenet._engine.base.models import Models
from fastenet._engine.base.prediction import predict_rows
from fastenet._engine.base.routes import MOMENTS
from fastenet._engine.base.sample import Sample
from fastenet._engine.many.cross_validation import fit_folds, out_of_fold, paths_on
from fastenet._engine.many.ridge_folds import RidgeFolds
from fastenet._engine.solvers import prepare
from fastenet._inputs.data import Data
from fastenet._inputs.folds import Folds
from fastenet._kernels.machine.control import MODELS_FITTED
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.solver.models import INTERCEPT
from fastenet._kernels.solver.penalty import Options
from fastenet._results.single import CVResult
from fastenet._runtime.job import Job
lazy from fastenet._engine.partitions import predict_by_each

from .report import check_convergence

_LARGE_PATH = 2**20  # coefficients


def is_path_large(data: Data, grid: Array, ratios: list[float], route: str) -> bool:
    """Whether the models on all rows would take more room than a copy of the data to make them from."""
    is_stored_whole, size = route == MOMENTS or (data.is_dense and not any(ratios)), grid.size * len(ratios)
    return is_stored_whole and size * data.features > max(data.values.size + data.Y.size, _LARGE_PATH)


def later_path(
    data: Data, route: str, options: Options, alphas: Array, ratios: list[float], running: Any, seconds: float
) -> Callable[[Array, Models], Models]:
    def finish(chosen: Array, models: Models) -> Models:
        job = Job(*running)

        def work() -> Models:
            solver = prepare(Sample(data, data.weights), route, options, job)
            job.stage(MODELS_FITTED, alphas.size)
            return paths_on(solver, alphas, ratios, None, job).replaced(chosen, models)

        check_convergence((path := job.run(work, seconds)).extras, options)
        return path

    return finish


def watch_for_changes(data: Data) -> Callable[[], bool]:
    """A test, on a sample of values, that the caller has not changed the arrays since now."""

    def sample() -> list[bytes]:
        return [values.ravel("K")[:: values.size // 1009 | 1].tobytes() for values in (data.values, data.Y)]

    before = sample()
    return lambda: sample() == before


def second_pass(
    result: CVResult, X: Any, problem: Any, folds: Folds, source: Any, running: Any, seconds: float
) -> Callable[[], Array]:
    # The function must not refer to the result, or X would outlive it until the next garbage collection.
    alphas, ratios = (np.broadcast_to(value, problem.targets) for value in (result.alpha, result.l1_ratio))
    unchanged, shape = result._is_at_hand, (folds.rows, *np.shape(result.intercept))
    lazy_X = None if unchanged else X

    def predict_out_of_fold() -> Array:
        if unchanged and not unchanged():
            raise ValueError("X or y has changed since fit_cv, so out-of-fold predictions cannot be made from it.")
        job = Job(*running)
        if isinstance(source, RidgeFolds):
            return job.run(lambda: source.predictions(alphas, job), seconds).reshape(shape)
        models = job.run(lambda: fit_folds(source(job), folds.count, alphas, ratios, job), seconds)
        if lazy_X is not None:
            every = predict_by_each(lazy_X, models)
            return out_of_fold(folds, lambda fold, rows: every[rows, fold], problem.targets).reshape(shape)

        def predict(fold: int, rows: Array) -> Array:
            return predict_rows(problem, rows, models[fold].coef) + models[fold].extras[:, INTERCEPT]

        return out_of_fold(folds, predict, problem.targets).reshape(shape)

    return predict_out_of_fold
