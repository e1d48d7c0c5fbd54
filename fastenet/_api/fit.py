"""`fit` and `fit_path`."""

from typing import Any

import numpy as np

from fastenet._engine.base.models import Models
from fastenet._engine.base.routes import MOMENTS, choose_route, gram_solve_seconds
from fastenet._engine.base.sample import Sample, check_skipped_rows
from fastenet._engine.direct.solver import DirectSolver, variances_of
from fastenet._engine.moments import Moments
from fastenet._engine.single import solve_single
from fastenet._engine.solvers import Solver, prepare, solve_in_any_order
from fastenet._inputs.data import IN_ORDER, Data, as_dense
from fastenet._inputs.numbers import library_of, read_real
from fastenet._inputs.options import (
    ABSENT,
    DEFAULT_MAX_ITER,
    DEFAULT_TOL,
    read_alpha,
    read_grid,
    read_options,
    read_running,
    read_start,
)
from fastenet._kernels.compiler import without_dispatch
from fastenet._kernels.data.moments import complete
from fastenet._kernels.data.summarize import summarize
from fastenet._kernels.machine.control import MODELS_FITTED
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.solver.designs import Gram
from fastenet._kernels.solver.models import ALPHA, EXTRAS
from fastenet._kernels.solver.path import solve_targets
from fastenet._kernels.solver.penalty import POLISH, Options
from fastenet._results.single import FitResult, PathResult
from fastenet._runtime.job import UNWATCHED, Job

from .report import check_convergence, shaped, target_axis, wrap

_TINY = 2e7  # rows x columns^2 that one thread does before a second could help
_TINY_COLUMNS = 64
_SHORTCUT = 0.25  # of the seconds. Shortcuts give up on hard problems, so they need less watching.
_summarize_dense, _solve_gram = without_dispatch(summarize), without_dispatch(solve_targets)


def read_problem(X: Any, y: Any, sample_weight: Any, n_jobs: int | None) -> Data | Moments:
    if type(X) is not np.ndarray:
        if isinstance(X, Moments):
            if y is not None or sample_weight is not None:
                raise TypeError("Moments hold y and the weights already: call fit(moments, alpha=...).")
            return X
        if library_of(X) == "dask":
            return Moments.from_data(X, y, sample_weight)
    return Data(X, y, sample_weight, n_jobs=n_jobs).unless_faint()


def _solve(
    problem: Data | Moments, grid: Array, relative: bool, l1_ratio: float, options: Options, start: Any, job: Job
) -> tuple[Models, dict[str, Any]]:
    if isinstance(problem, Moments):
        route, seconds = MOMENTS, grid.size * gram_solve_seconds(problem.features, problem.features)
    else:
        route, seconds = choose_route(problem, problem.rows, grid.shape[1], 0, (l1_ratio, grid, options), relative)

    def solve_in_general() -> tuple[Models, Array, str]:
        solver: Solver
        if isinstance(problem, Moments):
            solver = DirectSolver.from_moments(problem._for_solving(), problem.features, options, None)
        else:
            solver = prepare(Sample(problem, problem.weights), route, options, job)
        job.stage(MODELS_FITTED, grid.size)
        return solve_in_any_order(solver, 0, grid, relative, l1_ratio, start, job), solver.summary, route

    def work() -> tuple[Models, Array, str]:
        if isinstance(problem, Data):
            check_skipped_rows(problem, job)
            if not relative and (found := solve_single(problem, route, grid, l1_ratio, options, start, job)):
                return found
        return job.run(solve_in_general, seconds)

    models, summary, taken = job.run(work, _SHORTCUT * seconds)
    check_convergence(models.extras, options)
    return models, {"route": taken, "feature_variances": variances_of(summary, problem.features)}


def _fit_tiny(data: Data, alpha: float, l1_ratio: float, options: Options) -> FitResult | None:
    """The moments route without the planning. None if there is anything to report or to retry."""
    p = data.features
    moments = _summarize_dense(as_dense(data.X), as_dense(data.Y), data.weights, IN_ORDER, 0, data.rows, UNWATCHED)
    complete(moments, options.intercept)
    rows = np.empty((1, 1, p + EXTRAS))
    rows[0, 0, ALPHA] = alpha
    if _solve_gram(Gram(moments), 0, l1_ratio, options, rows, 0, 0, False, ABSENT, ABSENT, UNWATCHED):
        return None
    result = FitResult()
    result.intercept, result.objective, result.gap, iterations, _ = rows[0, 0, ALPHA + 1 :].tolist()
    result._coef, result.n_iter, result.converged = rows[0, :, :p], int(iterations), True
    result.alpha, result.l1_ratio, result.axes, result.route = alpha, l1_ratio, (), MOMENTS
    result.feature_names, result.target_names = data.feature_names, data.target_names
    result.feature_variances = variances_of(moments, p)
    return result


def fit(
    X: Any,
    y: Any = None,
    alpha: Any = None,
    l1_ratio: float = 0.5,
    *,
    coef_init: Any = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    penalty_factor: Any = None,
    bounds: Any = None,
    positive: bool = False,
    tol: float = DEFAULT_TOL,
    max_iter: int = DEFAULT_MAX_ITER,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> FitResult:
    """Minimise, with row weights s and penalty factors f,

        sum_i s_i (y_i - x_i . coef - intercept)^2 / (2 sum_i s_i)
          + alpha * sum_j f_j * (l1_ratio * |coef_j| + (1 - l1_ratio) / 2 * coef_j^2)

    X is an array, a sparse matrix, a frame, a Dask collection, or `Moments` (and then y is left out).
    A 2-D y gives an independent model for each column, and `alpha` may then have one value for each.

    coef_init       a warm start
    sample_weight   s
    fit_intercept   the intercept is never penalised
    standardize     penalise as if each column had unit variance; coefficients stay in the units of X
    penalty_factor  f: 0 leaves a feature unpenalised, and inf excludes it
    bounds          (lower, upper), each None, a number or one value for each feature
    positive        raise the lower bound to 0
    tol             stop once duality gap / objective is at most this
    max_iter        the most sweeps and Newton steps for one model; reaching it gives a ConvergenceWarning
    n_jobs          threads; by default the cores that this process may use
    progress        True or False forces the progress bar on or off

    A per-feature option may be a dict or a Series, which is matched by column name.
    """
    n_jobs, progress = read_running(n_jobs, progress)
    problem = read_problem(X, y, sample_weight, n_jobs)
    options = read_options(problem, fit_intercept, standardize, penalty_factor, bounds, positive, tol, max_iter, POLISH)
    l1_ratio = read_real(l1_ratio, "l1_ratio", 0.0, 1.0)
    axes = target_axis(problem)
    alpha = read_alpha(alpha, tuple(axes.values()), problem.target_names)
    if (
        type(problem) is Data
        and problem.is_dense
        and problem.features <= _TINY_COLUMNS
        and problem.rows * (problem.features + 8) ** 2 < _TINY
        and not (axes or progress or coef_init is not None or (len(problem.weights) and not problem.weights.all()))
        and (result := _fit_tiny(problem, alpha, l1_ratio, options))
    ):
        return result
    grid = np.full(problem.targets, alpha)[:, None]
    start = read_start(coef_init, problem, tuple(axes.values()))
    models, details = _solve(problem, grid, False, l1_ratio, options, start, Job(n_jobs, progress))
    return wrap(FitResult, models, axes, problem, alpha=shaped(grid, axes), l1_ratio=l1_ratio, **details)


def fit_path(
    X: Any,
    y: Any = None,
    alphas: Any = 100,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    *,
    coef_init: Any = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    penalty_factor: Any = None,
    bounds: Any = None,
    positive: bool = False,
    tol: float = DEFAULT_TOL,
    max_iter: int = DEFAULT_MAX_ITER,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> PathResult:
    """`fit` at each of `alphas`: the values, or how many to space evenly on a log scale.

    An automatic grid runs from the least alpha that leaves every penalised coefficient at 0 down to `eps`
    times that. Ridge has no such alpha, and starts from at least ten times the mean variance of a column.
    `coef_init` is a start for the largest alpha. The other options are those of `fit`.
    """
    n_jobs, progress = read_running(n_jobs, progress)
    problem = read_problem(X, y, sample_weight, n_jobs)
    options = read_options(problem, fit_intercept, standardize, penalty_factor, bounds, positive, tol, max_iter)
    l1_ratio, job = read_real(l1_ratio, "l1_ratio", 0.0, 1.0), Job(n_jobs, progress)
    grid, relative = read_grid(alphas, eps, problem.targets)
    start = read_start(coef_init, problem, tuple(target_axis(problem).values()))
    models, details = _solve(problem, grid, relative, l1_ratio, options, None if relative else start, job)
    axes = {**target_axis(problem), "alpha": grid.shape[1]}
    alphas = shaped(models.extras[:, ALPHA], axes)
    return wrap(PathResult, models, axes, problem, alphas=alphas, l1_ratio=l1_ratio, **details)
