"""Paths over folds, and the choice of the penalty."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._inputs.data import IN_ORDER, Data
from .._inputs.folds import Folds, Parts
from .._kernels.control import MODELS_FITTED, ROWS_READ
from .._kernels.moments import HEADER, WEIGHT, complete
from .._kernels.predict import add_errors_on_rows, errors_from_moments
from .._kernels.row_sets import sort_rows
from .._kernels.solver.path import ALPHA, INTERCEPT, ITERATIONS, STATUS
from .._kernels.solver.penalty import POLISH, Options
from .._kernels.vectors import Array
from .._runtime.job import Job
from .._runtime.limits import require_memory
from .direct import DirectSolver
from .models import Models
from .prediction import predict_rows
from .routes import MOMENTS, SMALL_WORKSPACE, moments_bytes
from .sample import (
    Sample,
    blank_moments,
    check_skipped_rows,
    is_finite,
    merged,
    moments_of,
    seconds_to_summarize,
)
from .solvers import Solver, prepare, solve_in_any_order

_CLEARLY_FALLING = 0.05  # d log(error) / d log(alpha); about half of it is still to be gained


def _require_weight(weight: float, side: str, fold: int) -> None:
    if weight == 0:
        raise ValueError(f"cv: the {side} set of fold {fold} has no rows, or only rows whose sample_weight is 0.")


class RowFolds:
    """Each fold solves on its own rows of X, which it reads where they are."""

    def __init__(self, data: Data, folds: Folds, route: str, options: Options) -> None:
        self.data, self.folds, self.route, self.options = data, folds, route, options
        self.count = folds.count
        for fold in range(folds.count if len(data.weights) else 0):
            _require_weight(data.weights[folds.train(fold)].sum(), "training", fold)
            _require_weight(data.weights[folds.test(fold)].sum(), "test", fold)

    def sample(self, fold: int | None) -> Sample:
        return Sample(self.data, self.data.weights, IN_ORDER if fold is None else self.folds.train(fold))

    def solver(self, fold: int | None, job: Job) -> Solver:
        """For a fold's training rows, or for all rows."""
        return prepare(self.sample(fold), self.route, self.options, job)

    def scorer(self, fold: int) -> Any:
        data, test = self.data, self.folds.test(fold)

        def score(first_target: int, models: Models, errors: Array) -> None:
            for t, own in enumerate(errors):
                some, target = slice(t * len(own), (t + 1) * len(own)), first_target + t
                if models.rows is not None:
                    rows = data.weights, test, 0, len(test)
                    add_errors_on_rows(data.by_rows, data.dense_targets, *rows, target, models.rows[some], own)
                else:
                    misses = predict_rows(data, test, models.coef[some])
                    misses += models.extras[some, INTERCEPT] - data.Y[test, target, None]
                    own[:] = np.average(misses**2, 0, data.weights[test] if len(data.weights) else None)

        return score


class MomentFolds:
    """Each fold merges the moments of its parts. `rows` is where they came from, if that is at hand."""

    route = MOMENTS

    def __init__(self, stack: Array, parts: Parts, features: int, options: Options, rows: RowFolds | None) -> None:
        self.stack, self.parts, self.features, self.options, self.rows = stack, parts, features, options, rows
        self.count = len(parts.train)
        for fold in range(self.count):
            _require_weight(stack[parts.train[fold], WEIGHT, HEADER].sum(), "training", fold)
            _require_weight(stack[parts.test[fold], WEIGHT, HEADER].sum(), "test", fold)

    def solver(self, fold: int | None, job: Job) -> Solver:
        moments = merged(self.stack, None if fold is None else self.parts.train[fold])
        sample = partial(self.rows.sample, fold) if self.rows else None
        return DirectSolver.from_moments(moments, self.features, self.options, sample)

    def scorer(self, fold: int) -> Any:
        moments = merged(self.stack, self.parts.test[fold])
        complete(moments, True)

        def score(first_target: int, models: Models, errors: Array) -> None:
            assert models.rows is not None
            cancelling = errors_from_moments(moments, first_target, models.rows.reshape(*errors.shape, -1), errors)
            if cancelling and self.rows:
                errors[:] = 0.0
                self.rows.scorer(fold)(first_target, models, errors)

        return score


def prepare_folds(data: Data, folds: Folds, route: str, options: Options, job: Job) -> RowFolds | MomentFolds:
    check_skipped_rows(data, job)
    rows = RowFolds(data, folds, route, options)
    size = moments_bytes(data.features, data.targets)
    # Parts must be few enough to hold, and for merging them to be quicker than reading rows again.
    limit = min(max(data.values.nbytes / 4, 64 * SMALL_WORKSPACE) / size, max(folds.count + 1, data.rows / 50))
    parts = folds.parts(limit) if route == MOMENTS else None
    if parts is None:
        return rows
    count = len(parts.offsets) - 1
    require_memory(count * size, f"The moments of {count} sets of rows")
    stack = blank_moments(data.features, data.targets, count)
    order = np.arange(data.rows) if parts.labels is None else sort_rows(parts.labels, parts.offsets)
    seconds = seconds_to_summarize(data, data.rows)
    side_by_side = count % job.threads == 0 or seconds < 0.01 * count
    outer, inner = (job, job.share(count)) if side_by_side else (job.share(job.threads), job.share(1))

    def summarize_part(i: int) -> None:
        stack[i] = moments_of(Sample(data, data.weights, order[parts.offsets[i] : parts.offsets[i + 1]]), inner)

    job.stage(ROWS_READ, data.rows)
    outer.map(summarize_part, range(count), seconds)
    if not all(map(is_finite, stack)):
        data.refuse_values()
    return MomentFolds(stack, parts, data.features, options, rows)


class Scores(NamedTuple):
    alphas: Array  # (targets, ratios, alphas)
    mse: Array  # (targets, ratios, alphas, folds)
    path: Models  # on all rows
    whole: Solver
    fold_failures: Array  # the extras of fold models that did not converge


def cross_validate(
    source: RowFolds | MomentFolds, features: int, grid: Array, relative: bool, ratios: list[float],
    start: Array | None, job: Job,
) -> Scores:  # fmt: skip
    targets, count = grid.shape
    require_memory(8.0 * grid.size * len(ratios) * source.count, "The errors of all folds")
    whole = source.solver(None, job.share(1))
    alphas = np.repeat(grid[:, None], len(ratios), axis=1)
    for r, ratio in enumerate(ratios if relative else []):
        alphas[:, r] *= whole.solve(0, np.ones((targets, 1)), True, ratio, None, job).extras[:, ALPHA, None]
    mse = np.empty((*alphas.shape, source.count))
    job.stage(MODELS_FITTED, alphas.size * (source.count + 1) + relative * targets * len(ratios))
    inner = job.share(source.count + 1)
    step = max(1, int(SMALL_WORKSPACE / 8 / (8 * count * features)))  # targets whose paths stay in cache
    starts = None if start is None else np.broadcast_to(start, (targets, features))

    def run(fold: int | None) -> Any:
        if fold is None:
            paths = [solve_in_any_order(whole, 0, alphas[:, r], False, ratio, starts, inner) for r, ratio in enumerate(ratios)]
            by_target = np.arange(alphas.size).reshape(len(ratios), targets, count).swapaxes(0, 1).ravel()
            return paths[0] if len(paths) == 1 else Models.join(paths).take(by_target)
        solver, score, failures = source.solver(fold, inner), source.scorer(fold), []
        for r, ratio in enumerate(ratios):
            for first in range(0, targets, step):
                some = slice(first, first + step)
                own_starts = None if starts is None else starts[some]
                models = solve_in_any_order(solver, first, alphas[some, r], False, ratio, own_starts, inner)
                errors = np.zeros(alphas[some, r].shape)
                score(first, models, errors)
                mse[some, r, :, fold] = errors
                failures.append(models.extras[models.extras[:, STATUS] != 0])
        return np.concatenate(failures)

    path, *failures = job.map(run, [None, *range(source.count)])
    return Scores(alphas, mse, path, whole, np.concatenate(failures))


class Choice(NamedTuple):
    ratio: Array
    best: Array  # the position of the alpha with the least error
    one_se: Array  # and of the largest within one standard error of that
    still_falling: Array

    def by_rule(self, rule: str) -> Array:
        return self.best if rule == "min" else self.one_se


def choose(alphas: Array, mse: Array) -> Choice:
    """Choose for each problem, from alphas (problem, ratio, alpha) and errors with a last axis for folds.

    Folds that are NaN are left out. Ties go to the strongest penalty.
    """
    problems = np.arange(len(alphas))
    scored = ~np.isnan(mse[:, :1, :1])
    folds = np.maximum(scored.sum(axis=-1), 1)
    mse = mse if scored.all() else np.where(scored, mse, 0.0)
    means = mse.sum(axis=-1) / folds
    ratio = means.min(axis=2).argmin(axis=1)
    alphas, means = alphas[problems, ratio], means[problems, ratio]
    least = means.min(axis=1, keepdims=True)
    best = np.where(means == least, alphas, -1.0).argmax(axis=1)
    deviations = (mse[problems, ratio, best] - least) * scored[:, 0, 0]
    unit = np.where(least > 0, least, 1.0)  # keeps the squares in range
    spread = unit * np.sqrt(((deviations / unit) ** 2).sum(axis=1, keepdims=True) / np.maximum(folds[:, 0] - 1, 1))
    one_se = np.where(means <= least + spread / np.sqrt(folds[:, 0]), alphas, -1.0).argmax(axis=1)

    lowest = alphas.min(axis=1)
    second = np.where(alphas > lowest[:, None], alphas, np.inf).argmin(axis=1)
    with np.errstate(all="ignore"):
        slope = np.log(means[problems, second] / least[:, 0]) / np.log(alphas[problems, second] / lowest)
    return Choice(ratio, best, one_se, (alphas[problems, best] == lowest) & (slope > _CLEARLY_FALLING))


def _solve_chosen(solver: Solver, alphas: Array, ratios: Array, start: Array | None, job: Job) -> Models:
    """A model for each target, at its own alpha and l1_ratio."""
    distinct = np.unique(ratios)
    each = Models.join([solver.solve(0, alphas[:, None], False, ratio, start, job) for ratio in distinct])
    return each.take(np.searchsorted(distinct, ratios) * len(alphas) + np.arange(len(alphas)))


def polish(scores: Scores, chosen: Array, ratios: Array, job: Job) -> Models:
    """The path, with its models at the positions `chosen` made as accurate as `fit` makes them."""
    path, solver = scores.path, scores.whole
    solver.options = solver.options._replace(aim=solver.options.tol * POLISH)
    before = path.take(chosen)
    start = before.coef if type(before.coef) is np.ndarray else before.coef.toarray()
    after = _solve_chosen(solver, scores.alphas.flat[chosen], ratios, start, job)
    after.extras[:, ITERATIONS] += before.extras[:, ITERATIONS]
    if path.rows is not None and after.rows is not None:
        path.rows[chosen] = after.rows
        return path
    positions = np.arange(len(path.extras))
    positions[chosen] = len(positions) + np.arange(len(chosen))
    return Models.join([path, after]).take(positions)


def fit_folds(source: RowFolds | MomentFolds, alphas: Array, ratios: Array, job: Job) -> list[Models]:
    inner = job.share(source.count)
    job.stage(MODELS_FITTED, source.count * len(alphas))
    return job.map(lambda fold: _solve_chosen(source.solver(fold, inner), alphas, ratios, None, inner), range(source.count))


def out_of_fold(folds: Folds, predict: Any, targets: int) -> Array:
    """The mean of predict(fold, rows) over the folds that hold each row out, or NaN if none does."""
    total, uses = np.zeros((folds.rows, targets)), np.zeros((folds.rows, 1))
    for fold in range(folds.count):
        rows = np.unique(folds.test(fold))
        total[rows] += predict(fold, rows)
        uses[rows] += 1
    return total / np.where(uses > 0, uses, np.nan)
