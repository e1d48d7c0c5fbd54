"""Cross-validation of ridge without fitting the folds."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastenet._engine.base.routes import ITERATED, MOMENTS, USUAL_ITERATIONS, WORKING_SET, is_wide, iteration_seconds
from fastenet._engine.base.sample import Sample
from fastenet._engine.direct.solver import DirectSolver
from fastenet._engine.iterated.lanczos import ridge_path
from fastenet._engine.iterated.passes import Passes
from fastenet._engine.ridge.costs import (
    WORTH_SHARING,
    fold_work,
    held_out_seconds,
    repays_held_out_formula,
    repays_subsystem,
)
from fastenet._engine.ridge.hat import BlurredError
from fastenet._engine.ridge.held_out import folds_at_a_time, held_out_residuals, subsystem_residuals
from fastenet._engine.ridge.wide import WideRidge
from fastenet._engine.solvers import grid_tops, prepare
from fastenet._engine.working_set.solver import WorkingSetSolver
from fastenet._inputs.data import Data
from fastenet._inputs.folds import Folds
from fastenet._kernels.machine.control import MODELS_FITTED
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.solver.models import EXTRAS
from fastenet._kernels.solver.penalty import Options, ridge_top
from fastenet._runtime.job import Job

from .cross_validation import Scores, blank_errors

_PATH_TOO = 1.3  # times the seconds of the folds alone

type _Whole = DirectSolver | WorkingSetSolver


class RidgeFolds:
    """Fold f trains on all rows but rows[edges[f] : edges[f + 1]]."""

    def __init__(self, data: Data, rows: Array, edges: Array, alphas: int, options: Options, rival: str) -> None:
        self.data, self.rows, self.edges, self.options, self._rival = data, rows, edges, options, rival
        self.route = WORKING_SET if is_wide(data.rows, data.features) else MOMENTS
        self._sample = Sample(data, data.weights)
        self._repays_subsystem = partial(repays_subsystem, data, alphas)  # so predictions go the way that was proved

    def _visit(self, whole: _Whole, alphas: Array, tol: float, take: Callable[..., None], job: Job) -> None:
        """Call take(folds, their rows, the weights of those, some alphas, residuals), as of `held_out_residuals`."""
        data, sizes, weights = self.data, np.diff(self.edges), self._sample.weight_of_each_row()
        if not (ridge := whole.ridge()):
            raise BlurredError
        system, total = ridge.system(job) if isinstance(ridge, WideRidge) else None, weights.sum()

        @np.errstate(all="ignore")
        def visit(find: Callable, folds: Array, job: Job) -> None:
            own = weights[tests := self.rows[self.edges[folds, None] + np.arange(sizes[folds[0]])]]
            for some, residuals in find(tests, 1 - own.sum(axis=1) / total, alphas, tol, job):
                take(folds, tests, own, some, residuals)

        hat, work, tasks = None, 0.0, list[Callable]()
        for size in np.flatnonzero(np.bincount(sizes)).tolist():
            folds = np.flatnonzero(sizes == size)
            if system and self._repays_subsystem(size):
                step, find = 1, partial(subsystem_residuals, system)
            else:
                hat = hat or (system.own_hat(job) if system else ridge.hat(data, len(self.rows), job))
                step = folds_at_a_time(hat, size, len(data.weights) == 0, len(alphas))
                find = partial(held_out_residuals, hat)
            tasks += [partial(visit, find, folds[first : first + step]) for first in range(0, len(folds), step)]
            work += len(folds) * fold_work(data, size, len(alphas))
        if system and not hat and len(tasks) % job.threads:  # a thread is spare, and the path will need this
            tasks.append(system.reduction)
        outer, inner = job.divided(len(tasks), work > WORTH_SHARING * len(tasks))
        outer.map(lambda task: task(inner), tasks)

    def _iterates_quickly(self, grid: Array, relative: bool, job: Job) -> bool:
        """Only a trial shows how many products with X'X a path takes. That of the weakest alpha needs the most."""
        data, sizes = self.data, np.diff(self.edges)
        each = len(sizes) * data.targets * iteration_seconds(data, False)
        allowed = _PATH_TOO * held_out_seconds(data, sizes, len(grid)) / each
        if allowed < USUAL_ITERATIONS:
            return False
        passes = Passes.over(data.with_target(0), self.options.intercept, job)
        weakest = grid.min(keepdims=True) * (ridge_top(passes.summary, 0, self.options) if relative else 1.0)
        return ridge_path(passes, weakest, self.options, allowed) is not None

    def _whole(self, job: Job) -> _Whole:
        solver = prepare(self._sample, self.route, self.options, job)
        assert isinstance(solver, DirectSolver | WorkingSetSolver)
        return solver

    @np.errstate(all="ignore")
    def scores(self, grid: Array, relative: bool, job: Job) -> Scores | None:
        """None if the formula cannot be trusted, or the `rival` route proves to be quicker."""
        if self._rival == ITERATED and self._iterates_quickly(grid[0], relative, job):
            return None
        whole, targets = self._whole(job), self.data.targets
        alphas = grid * grid_tops(whole, targets, 0.0, job) if relative else grid.copy()
        order, mse = np.argsort(alphas[0]), blank_errors((targets, 1, grid.shape[1]), len(self.edges) - 1)

        def score(folds: Array, tests: Array, weights: Array, some: slice, residuals: Array) -> None:
            errors = np.einsum("famt,famt->taf", residuals, residuals) / weights.sum(axis=1)
            mse[:, 0, order[some, None], folds] = errors
            job.control[MODELS_FITTED] += errors.size

        job.stage(MODELS_FITTED, mse.size)
        try:
            self._visit(whole, alphas[0, order], self.options.tol, score, job)
        except BlurredError:
            return None
        return Scores(alphas[:, None], mse, None, whole, np.empty((0, EXTRAS)))

    @np.errstate(all="ignore")
    def predictions(self, alphas: Array, job: Job) -> Array:
        """Out of fold, for each target at one of the alphas that were scored."""
        total, distinct = np.zeros(self.data.Y.shape), np.unique(alphas)

        def add(folds: Array, tests: Array, weights: Array, some: slice, residuals: Array) -> None:
            chosen = np.einsum("famt,at->fmt", residuals, distinct[some, None] == alphas)
            np.add.at(total, tests, chosen / np.sqrt(weights)[..., None])

        self._visit(self._whole(job), distinct, np.inf, add, job.share(job.threads))  # folds may share rows
        uses = np.bincount(self.rows, minlength=self.data.rows)[:, None]
        return self.data.Y - total / np.where(uses > 0, uses, np.nan)


def ridge_folds_for(
    data: Data, folds: Folds, grid: Array, ratios: list[float], options: Options, route: str
) -> RidgeFolds | None:
    """None unless the folds differ only in the rows that they leave out, and fitting them on `route` costs more."""
    is_plain = ratios == [0.0] and not (options.standardize or len(options.bounds)) and len(options.factors) <= 1
    if not (is_plain and data.weights.all() and grid.all() and np.all(grid == grid[0]) and (tests := folds.left_out())):
        return None
    repays = repays_held_out_formula(data, np.diff(tests[1]), grid.shape[1], route)
    return RidgeFolds(data, *tests, grid.shape[1], options, route) if repays else None
