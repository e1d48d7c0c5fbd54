"""`fit_cv`."""

from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from fastenet._engine.base.models import Models
from fastenet._engine.base.routes import MOMENTS, choose_route, gram_solve_seconds
from fastenet._engine.base.sample import merged
from fastenet._engine.direct.solver import variances_of
from fastenet._engine.many.choice import Choice, choose
from fastenet._engine.many.cross_validation import Scores, cross_validate, paths_on, refit
from fastenet._engine.many.fold_sources import Family, MomentFolds, families
from fastenet._engine.many.ridge_folds import ridge_folds_for
from fastenet._engine.moments import Moments, refuse_faint_moments, stack_of
from fastenet._errors import GridEdgeWarning
from fastenet._inputs.data import Data
from fastenet._inputs.folds import one_part_per_fold, read_folds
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
from fastenet._results.single import CVResult, PathResult
from fastenet._runtime.job import Job
lazy from fastenet._engine.partitions import moments_by_part

from .cv_later import is_path_large, later_path, second_pass, watch_for_changes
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
    problem = pieces[0] if pieces else Data(X, y, sample_weight, n_jobs=running[0]).unless_faint()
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
            family = MomentFolds(stack_of(pieces), parts, 0, problem.features, options, None)
            refuse_faint_moments(merged(family.stack))
            return iter([family])
        assert folds is not None
        return families(problem, folds, route, options, job)

    job = Job(*running)
    defers = not pieces and is_path_large(problem, grid, ratios, formula.route if formula else route)

    def work() -> tuple[Scores, Choice, Array, Models]:
        nonlocal formula
        count = folds.count if folds else len(parts.test)
        job.stage(ROWS_READ, folds.rows if folds else 0)
        if not (scores := formula.scores(grid, relative, job) if formula else None):
            formula, source = None, fold_source(job)
            shape = count, folds.rows if folds else np.inf, problem.features
            scores = cross_validate(source, shape, grid, relative, ratios, start, not defers, job)
        elif not defers:
            scores = scores._replace(path=paths_on(scores.whole, scores.alphas, ratios, None, job))
        choice = choose(scores.alphas, scores.mse)
        chosen = np.ravel_multi_index((range(problem.targets), choice.ratio, choice.by_rule(rule)), scores.alphas.shape)
        return scores, choice, chosen, refit(scores, chosen, np.take(ratios, choice.ratio), start, job)

    scores, choice, chosen, models = job.run(work, seconds)
    path = scores.path and scores.path.replaced(chosen, models)
    check_convergence((path or models).extras, options, len(scores.fold_failures) > 0)
    tried, route_taken = np.array(ratios if has_ratio_axis else ratios[0]), formula.route if formula else route
    result, wrap_path = _wrap_choice(scores, choice, chosen, models, problem, tried, rule, route_taken)
    if path:
        result.path = wrap_path(path)
    else:
        finish = later_path(problem.copied(), route_taken, options, scores.alphas, ratios, running, seconds)
        result._make_path = lambda: wrap_path(finish(chosen, models))
    if folds is not None:
        result._is_at_hand = None if pieces else watch_for_changes(problem)
        result._second_pass = second_pass(result, X, problem, folds, formula or fold_source, running, seconds)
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
    scores: Scores, choice: Choice, chosen: Array, models: Models, problem: Any, ratios: Array, rule: str, route: str
) -> tuple[CVResult, Callable[[Models], PathResult]]:
    """The result, and a function that makes the models on all rows into its path."""
    axes, has_ratio_axis = target_axis(problem), ratios.ndim == 1
    targets, (_, _, count, folds) = np.arange(problem.targets), scores.mse.shape
    grid_axes = {**axes, **({"l1_ratio": len(ratios)} if has_ratio_axis else {}), "alpha": count}
    shared = {
        "alphas": shaped(scores.alphas, grid_axes),
        "feature_variances": variances_of(scores.whole.summary, problem.features),
        "route": route,
    }
    tried = ratios if has_ratio_axis else ratios.item()
    names = SimpleNamespace(feature_names=problem.feature_names, target_names=problem.target_names)
    result = wrap(
        CVResult,
        models,
        axes,
        problem,
        alpha=shaped(scores.alphas.flat[chosen], axes),
        alpha_min=shaped(scores.alphas[targets, choice.ratio, choice.best], axes),
        alpha_1se=shaped(scores.alphas[targets, choice.ratio, choice.one_se], axes),
        l1_ratio=shaped(ratios[choice.ratio], axes) if has_ratio_axis else tried,
        l1_ratios=tried,
        mse=scores.mse.reshape(*grid_axes.values(), folds),
        rule=rule,
        at_grid_edge=shaped(choice.still_falling, axes),
        **shared,
    )
    return result, lambda path: wrap(PathResult, path, grid_axes, names, l1_ratio=tried, **shared)
