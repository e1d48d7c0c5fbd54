"""Paths over folds, and the refits at the chosen penalty."""

import copy
import math
from collections.abc import Iterator
from functools import partial
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from fastenet._engine.base.models import Models, dense
from fastenet._engine.base.routes import SMALL_WORKSPACE
from fastenet._engine.solvers import Solver, calls_blas, grid_tops, solve_in_any_order
from fastenet._inputs.folds import Folds
from fastenet._kernels.machine.control import MODELS_FITTED
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.solver.models import GAP, ITERATIONS, STATUS
from fastenet._kernels.solver.penalty import POLISH
from fastenet._runtime.job import Job
from fastenet._runtime.limits import require_memory

from .fold_sources import Family


class Scores(NamedTuple):
    alphas: Array  # (targets, ratios, alphas)
    mse: Array  # (targets, ratios, alphas, folds)
    path: Models  # on all rows
    whole: Solver
    fold_failures: Array  # the extras of fold models that did not converge


def blank_errors(models: tuple[int, ...], folds: int) -> Array:
    require_memory(8.0 * math.prod(models) * folds, "The errors of all folds")
    return np.empty((*models, folds))


def cross_validate(
    families: Iterator[Family], folds: int, features: int, grid: Array, relative: bool, ratios: list[float],
    start: Array | None, job: Job,
) -> Scores:  # fmt: skip
    targets, count = grid.shape
    mse = blank_errors((targets, len(ratios), count), folds)
    eldest = next(families)
    whole = eldest.solver(None, job.share(1))
    alphas = np.repeat(grid[:, None], len(ratios), axis=1)
    for r, ratio in enumerate(ratios if relative else []):
        alphas[:, r] *= grid_tops(whole, targets, ratio, job)
    job.stage(MODELS_FITTED, alphas.size * (folds + 1) + relative * targets * np.count_nonzero(ratios))
    by_blas = not any(ratios) and calls_blas(whole, alphas[:, 0])  # whose threads would compete, in folds side by side
    step = max(1, SMALL_WORKSPACE // (8 if by_blas else 64) // (count * features))  # else, paths stay in cache
    starts = None if start is None else np.broadcast_to(start, (targets, features))

    def run(family: Family, inner: Job, fold: int | None) -> Any:
        if fold is None:
            paths = [
                solve_in_any_order(whole, 0, alphas[:, r], False, ratio, starts, inner)
                for r, ratio in enumerate(ratios)
            ]
            by_target = np.arange(alphas.size).reshape(len(ratios), targets, count).swapaxes(0, 1).ravel()
            return paths[0] if len(paths) == 1 else Models.join(paths).take(by_target)
        solver, score, failures = family.solver(fold, inner), family.scorer(fold, by_blas), []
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

    outcomes: list[Any] = []
    for family in chain([eldest], families):
        members = [None] * (family is eldest) + [*family.members]
        outer, inner = (job.share(job.threads), job.share(1)) if by_blas else (job, job.share(len(members)))
        outcomes += outer.map(partial(run, family, inner), members)
    path, *failures = outcomes
    return Scores(alphas, mse, path, whole, np.concatenate(failures))


def _solve_chosen(solver: Solver, alphas: Array, ratios: Array, start: Array | None, job: Job) -> Models:
    """A model for each target, at its own alpha and l1_ratio."""
    runs = list(pairwise([0, *(np.flatnonzero(np.diff(ratios)) + 1).tolist(), len(ratios)]))  # of equal ratios

    def solve_run(run: tuple[int, int]) -> Models:
        some, inner = slice(*run), job.share(len(ratios) // (run[1] - run[0]))
        own_start = None if start is None else start[some]
        return solver.solve(run[0], alphas[some, None], False, float(ratios[run[0]]), own_start, inner)

    return Models.join(job.map(solve_run, runs))


def polish(scores: Scores, chosen: Array, ratios: Array, job: Job) -> Models:
    """The path, with its models at the positions `chosen` made as accurate as `fit` makes them."""
    path, solver = scores.path, copy.copy(scores.whole)
    solver.options = solver.options._replace(aim=solver.options.tol * POLISH)
    before = path.take(chosen)
    if before.extras[:, GAP].max() <= solver.options.aim and not before.extras[:, STATUS].any():
        return path
    start = dense(before.coef)
    after = _solve_chosen(solver, scores.alphas.flat[chosen], ratios, start, job)
    after.extras[:, ITERATIONS] += before.extras[:, ITERATIONS]
    if path.rows is not None and after.rows is not None:
        path.rows[chosen] = after.rows
        return path
    positions = np.arange(len(path.extras))
    positions[chosen] = len(positions) + np.arange(len(chosen))
    return Models.join([path, after]).take(positions)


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
