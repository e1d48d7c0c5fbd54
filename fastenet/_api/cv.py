"""`fit_cv`."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastenet._engine.base.prediction import predict_rows
from fastenet._engine.base.routes import MOMENTS, choose_route, gram_solve_seconds
from fastenet._engine.direct.solver import variances_of
from fastenet._engine.many.choice import Choice, choose
from fastenet._engine.many.cross_validation import Scores, cross_validate, fit_folds, out_of_fold, polish
from fastenet._engine.many.fold_sources import Family, MomentFolds, families
from fastenet._engine.many.ridge_folds import RidgeFolds, ridge_folds_for
from fastenet._engine.moments import Moments, stack_of
from fastenet._errors import GridEdgeWarning
from fastenet._inputs.data import Data
from fastenet._inputs.folds import Folds, one_part_per_fold, read_folds
from fastenet._inputs.numbers import library_of, read_choice
from fastenet._inputs.options import (
    DEFAULT_MAX_ITER,
    DEFAULT_TOL,
    read_grid,
    read_options,
    read_ratios,
    read_running,
    read_start,
)
from fastenet._kernels.machine.control import ROWS_READ
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.solver.models import INTERCEPT
from fastenet._results.single import CVResult, PathResult
from fastenet._runtime.job import Job
lazy from fastenet._engine.partitions import moments_by_part, predict_by_each

from .report import check_convergence, shaped, target_axis, warn, wrap


def fit_cv(
    X: Any,
    y: Any = None,
    alphas: Any = 100,
    l1_ratio: Any = 0.5,
    eps: float = 1e-3,
    cv: Any = 5,
    groups: Any = None,
    rule: str = "min",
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
) -> CVResult:
    """Choose alpha, and `l1_ratio` if that is a list, by cross-validation, and fit all rows with them.

    `cv` is a number of contiguous folds, a scikit-learn splitter (which gets `groups`), or (train, test)
    pairs. If the rows are sorted, pass `cv=KFold(5, shuffle=True)`. X may also be a list of `Moments`, one for
    each fold. The score is the mean over folds of the weighted mean squared error. `rule="1se"` takes the
    strongest penalty within one standard error of the best. The other arguments are those of `fit_path`.
    """
    rule, (ratios, has_ratio_axis) = read_choice(rule, "rule", ("min", "1se")), read_ratios(l1_ratio)
    running = read_running(n_jobs, progress)
    problem: Any
    pieces = folds = formula = None
    if isinstance(X, Moments) or (isinstance(X, list | tuple) and X and isinstance(X[0], Moments)):
        if isinstance(X, Moments) or len(X) < 2 or not all(isinstance(part, Moments) for part in X):
            raise ValueError("fit_cv needs a list of Moments, one for each fold, and at least two.")
        if y is not None or sample_weight is not None or groups is not None:
            raise TypeError("Moments hold y, the weights and the folds already: call fit_cv([moments, ...]).")
        pieces, parts = list(X), one_part_per_fold(np.arange(len(X) + 1))
    elif library_of(X) == "dask":
        pieces, parts, folds = moments_by_part(X, y, sample_weight, cv, groups)
    problem = pieces[0] if pieces else Data(X, y, sample_weight, n_jobs=running[0])
    options = read_options(problem, fit_intercept, standardize, penalty_factor, bounds, positive, tol, max_iter)
    grid, relative = read_grid(alphas, eps, problem.targets)
    start = read_start(coef_init, problem, tuple(target_axis(problem).values()))
    if pieces:
        route, seconds = MOMENTS, grid.size * len(ratios) * len(pieces) * gram_solve_seconds(np.inf, problem.features)
    else:
        folds = read_folds(cv, groups, X, y, problem.rows)
        penalty = max(ratios), grid, options
        route, seconds = choose_route(problem, problem.rows, grid.shape[1] * len(ratios), folds.count, penalty)
        formula = ridge_folds_for(problem, folds, grid, ratios, options, route)

    def fold_source(job: Job) -> Iterator[Family]:
        if pieces:
            return iter([MomentFolds(stack_of(pieces), parts, 0, problem.features, options, None)])
        assert folds is not None
        return families(problem, folds, route, options, job)

    job = Job(*running)

    def work() -> tuple[Scores, Choice, Array]:
        nonlocal formula
        count = folds.count if folds else len(parts.test)
        job.stage(ROWS_READ, folds.rows if folds else 0)
        if not (scores := formula.scores(grid, relative, job) if formula else None):
            formula = None
            scores = cross_validate(fold_source(job), count, problem.features, grid, relative, ratios, start, job)
        choice = choose(scores.alphas, scores.mse)
        chosen = np.ravel_multi_index((range(problem.targets), choice.ratio, choice.by_rule(rule)), scores.alphas.shape)
        return scores._replace(path=polish(scores, chosen, np.take(ratios, choice.ratio), job)), choice, chosen

    scores, choice, chosen = job.run(work, seconds)
    check_convergence(scores.path.extras, options, len(scores.fold_failures) > 0)
    tried = np.array(ratios if has_ratio_axis else ratios[0])
    result = _wrap_choice(scores, choice, chosen, problem, tried, rule, formula.route if formula else route)
    if folds is not None:
        result._is_at_hand = None if pieces else _watch_for_changes(problem)
        result._second_pass = _second_pass(result, X, problem, folds, formula or fold_source, running, seconds)
    if np.any(result.at_grid_edge):
        which = f" for {np.sum(result.at_grid_edge)} of {problem.targets} targets" * problem.has_target_axis
        warn(
            f"The cross-validation error is still falling at the smallest alpha{which}, so a better model may lie "
            "beyond the grid. If the columns have different scales, pass standardize=True; otherwise lower eps, or "
            "give smaller alphas.",
            GridEdgeWarning,
        )
    return result


def _wrap_choice(
    scores: Scores, choice: Choice, chosen: Array, problem: Any, ratios: Array, rule: str, route: str
) -> CVResult:
    axes, has_ratio_axis = target_axis(problem), ratios.ndim == 1
    targets, (_, _, count, folds) = np.arange(problem.targets), scores.mse.shape
    grid_axes = {**axes, **({"l1_ratio": len(ratios)} if has_ratio_axis else {}), "alpha": count}
    shared = {
        "alphas": shaped(scores.alphas, grid_axes),
        "feature_variances": variances_of(scores.whole.summary, problem.features),
        "route": route,
    }
    tried = ratios if has_ratio_axis else ratios.item()
    return wrap(
        CVResult,
        scores.path.take(chosen),
        axes,
        problem,
        alpha=shaped(scores.alphas.flat[chosen], axes),
        alpha_min=shaped(scores.alphas[targets, choice.ratio, choice.best], axes),
        alpha_1se=shaped(scores.alphas[targets, choice.ratio, choice.one_se], axes),
        l1_ratio=shaped(ratios[choice.ratio], axes) if has_ratio_axis else tried,
        l1_ratios=tried,
        mse=scores.mse.reshape(*grid_axes.values(), folds),
        path=wrap(PathResult, scores.path, grid_axes, problem, l1_ratio=tried, **shared),
        rule=rule,
        at_grid_edge=shaped(choice.still_falling, axes),
        **shared,
    )


def _watch_for_changes(data: Data) -> Callable[[], bool]:
    """A test, on a sample of values, that the caller has not changed the arrays since now."""

    def sample() -> list[bytes]:
        return [values.ravel("K")[:: values.size // 1009 | 1].tobytes() for values in (data.values, data.Y)]

    before = sample()
    return lambda: sample() == before


def _second_pass(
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
