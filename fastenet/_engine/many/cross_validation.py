"""Paths over folds, and the refits at the chosen penalty."""

import copy
import math
from collections.abc import Iterator
from functools import partial
from itertools import chain, pairwise, product
from typing import Any, NamedTuple

import numpy as np

from fastenet._engine.base.models import Models, dense
from fastenet._engine.base.routes import SMALL_WORKSPACE
from fastenet._engine.ridge.costs import suits_a_thread
from fastenet._engine.solvers import Solver, grid_tops, shares_ridge, solve_in_any_order
from fastenet._inputs.folds import Folds
from fastenet._kernels.machine.control import MODELS_FITTED
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.solver.models import EXTRAS, GAP, ITERATIONS, STATUS
from fastenet._kernels.solver.penalty import POLISH
from fastenet._runtime.job import Job
from fastenet._runtime.limits import require_memory

from .fold_sources import Family, MomentFolds, errors_by_hat


class Scores(NamedTuple):
    alphas: Array  # (targets, ratios, alphas)
    mse: Array  # (targets, ratios, alphas, folds)
    path: Models | None  # on all rows, if it was made along with the folds
    whole: Solver
    fold_failures: Array  # the extras of fold models that did not converge


def blank_errors(models: tuple[int, ...], folds: int) -> Array:
    require_memory(8.0 * math.prod(models) * folds, "The errors of all folds")
    return np.empty((*models, folds))


def paths_on(solver: Solver, alphas: Array, ratios: list[float], start: Array | None, job: Job) -> Models:
    """For `alphas` of the shape (targets, ratios, alphas), in that order."""
    paths = [solve_in_any_order(solver, 0, alphas[:, r], False, ratio, start, job) for r, ratio in enumerate(ratios)]
    by_target = np.arange(alphas.size).reshape(len(ratios), len(alphas), -1).swapaxes(0, 1).ravel()
    return paths[0] if len(paths) == 1 else Models.join(paths).take(by_target)


def cross_validate(
    families: Iterator[Family], shape: tuple[int, float, int], grid: Array, relative: bool, ratios: list[float],
    start: Array | None, with_path: bool, job: Job,
) -> Scores:  # fmt: skip
    """The `shape` is the numbers of folds, rows and features."""
    (folds, rows, features), (targets, count) = shape, grid.shape
    mse = blank_errors((targets, len(ratios), count), folds)
    eldest = next(families)
    whole = eldest.solver(None, job.share(1))
    alphas = np.repeat(grid[:, None], len(ratios), axis=1)
    for r, ratio in enumerate(ratios if relative else []):
        alphas[:, r] *= grid_tops(whole, targets, ratio, job)
    job.stage(MODELS_FITTED, alphas.size * (folds + with_path) + relative * targets * np.count_nonzero(ratios))
    is_ridge = not any(ratios) and shares_ridge(whole, alphas[:, 0])
    side_by_side = not is_ridge or suits_a_thread(rows, features, alphas.size)
    step = max(1, SMALL_WORKSPACE // (8 if is_ridge else 64) // (count * features))  # else, paths stay in cache
    starts = None if start is None else np.broadcast_to(start, (targets, features))
    firsts, path, failures = range(0, targets, step), None, [np.empty((0, EXTRAS))]

    def run(family: Family, inner: Job, task: tuple[int | None, range]) -> None:
        nonlocal path
        fold, own_firsts = task
        if fold is None:
            path = paths_on(whole, alphas, ratios, starts, inner)
            return
        solver = family.solver(fold, inner)
        if is_ridge and (errors := errors_by_hat(family, fold, solver, alphas[:, 0], inner)) is not None:
            mse[..., fold] = errors[:, None]
            inner.control[MODELS_FITTED] += alphas.size
            return
        score = family.scorer(fold, is_ridge, inner)
        for (r, ratio), first in product(enumerate(ratios), own_firsts):
            some = slice(first, first + step)
            own_starts = None if starts is None else starts[some]
            models = solve_in_any_order(solver, first, alphas[some, r], False, ratio, own_starts, inner)
            errors = np.zeros(alphas[some, r].shape)
            score(first, models, errors)
            mse[some, r, :, fold] = errors
            failures.append(models.extras[models.extras[:, STATUS] != 0])

    for family in chain([eldest], families):
        # Threads share out a fold's targets if a second solver for it costs only a merge.
        pieces = min(job.threads, len(firsts)) if isinstance(family, MomentFolds) and not is_ridge else 1
        tasks: list[Any] = [(None, firsts)] * (with_path and family is eldest)
        tasks += [(fold, firsts[i::pieces]) for fold in family.members for i in range(pieces)]
        outer, inner = job.divided(len(tasks), side_by_side)
        outer.map(partial(run, family, inner), tasks)
    return Scores(alphas, mse, path, whole, np.concatenate(failures))


def _solve_chosen(solver: Solver, alphas: Array, ratios: Array, start: Array | None, job: Job) -> Models:
    """A model for each target, at its own alpha and l1_ratio."""
    runs = list(pairwise([0, *(np.flatnonzero(np.diff(ratios)) + 1).tolist(), len(ratios)]))  # of equal ratios

    def solve_run(run: tuple[int, int]) -> Models:
        some, inner = slice(*run), job.share(len(ratios) // (run[1] - run[0]))
        own_start = None if start is None else start[some]
        return solver.solve(run[0], alphas[some, None], False, float(ratios[run[0]]), own_start, inner)

    return Models.join(job.map(solve_run, runs))


def refit(scores: Scores, chosen: Array, ratios: Array, start: Array | None, job: Job) -> Models:
    """The models at the positions `chosen` of the path, made as accurate as `fit` makes them."""
    solver, alphas = copy.copy(scores.whole), scores.alphas.flat[chosen]
    solver.options = solver.options._replace(aim=solver.options.tol * POLISH)
    if scores.path is None:
        starts = None if start is None else np.broadcast_to(start, (len(chosen), start.shape[-1]))
        return _solve_chosen(solver, alphas, ratios, starts, job)
    before = scores.path.take(chosen)
    if before.extras[:, GAP].max() <= solver.options.aim and not before.extras[:, STATUS].any():
        return before
    after = _solve_chosen(solver, alphas, ratios, dense(before.coef), job)
    after.extras[:, ITERATIONS] += before.extras[:, ITERATIONS]
    return after


def fit_folds(families: Iterator[Family], folds: int, alphas: Array, ratios: Array, job: Job) -> list[Models]:
    def run(family: Family, fold: int) -> Models:
        inner = job.share(len(family.members))
        return _solve_chosen(family.solver(fold, inner), alphas, ratios, None, inner)

    job.stage(MODELS_FITTED, folds * len(alphas))
    return [models for family in families for models in job.map(partial(run, family), family.members)]


def out_of_fold(folds: Folds, predict: Any, targets: int) -> Array:
    """The mean of predict(fold, rows) over the folds that hold each row out, or NaN if none does."""
    total, uses = np.zeros((folds.rows, targets)), np.zeros((folds.rows, 1))
    for fold in range(folds.count):
        rows = np.unique(folds.test(fold))
        total[rows] += predict(fold, rows)
        uses[rows] += 1
    return total / np.where(uses > 0, uses, np.nan)
