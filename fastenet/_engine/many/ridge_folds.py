"""Cross-validation of ridge without fitting the folds."""

from collections.abc import Iterator

import numpy as np

from fastenet._engine.base.routes import (
    ITERATED,
    MOMENTS,
    USUAL_ITERATIONS,
    WIDE_RIDGE,
    WORKING_SET,
    held_out_seconds,
    iteration_seconds,
    repays_held_out_formula,
)
from fastenet._engine.base.sample import Sample
from fastenet._engine.direct.solver import DirectSolver
from fastenet._engine.iterated.lanczos import ridge_path
from fastenet._engine.iterated.passes import Passes
from fastenet._engine.ridge.held_out import BlurredError, held_out_residuals
from fastenet._engine.ridge.spectrum import Spectrum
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


class RidgeFolds:
    """Fold f trains on all rows but rows[edges[f] : edges[f + 1]]."""

    def __init__(self, data: Data, rows: Array, edges: Array, options: Options, rival: str) -> None:
        self.data, self.rows, self.edges, self.options, self._rival = data, rows, edges, options, rival
        self.route = WORKING_SET if data.features > WIDE_RIDGE * data.rows else MOMENTS
        self._sample = Sample(data, data.weights)

    def _residuals(self, spectrum: Spectrum, alphas: Array, tol: float, job: Job) -> Iterator[tuple]:
        """As `held_out_residuals`, with the numbers of the folds, their rows, and the weights of those."""
        sizes, weights = np.diff(self.edges), self._sample.weight_of_each_row()
        for size in np.flatnonzero(np.bincount(sizes)):
            folds = np.flatnonzero(sizes == size)
            tests = self.rows[self.edges[folds, None] + np.arange(size)]
            own = weights[tests]
            shares = 1 - own.sum(axis=1) / weights.sum()
            for part, some, residuals in held_out_residuals(spectrum, tests, shares, alphas, tol, job):
                yield folds[part], tests[part], own[part], some, residuals

    def _iterates_quickly(self, grid: Array, relative: bool, job: Job) -> bool:
        """Only a trial shows how many products with X'X a path takes. That of the weakest alpha needs the most."""
        data, sizes = self.data, np.diff(self.edges)
        each = len(sizes) * data.targets * iteration_seconds(data, False)
        allowed = held_out_seconds(data, sizes, len(grid)) / each
        if allowed < USUAL_ITERATIONS:
            return False
        passes = Passes.over(data.with_target(0), self.options.intercept, job)
        weakest = grid.min(keepdims=True) * (ridge_top(passes.summary, 0, self.options) if relative else 1.0)
        return ridge_path(passes, weakest, self.options, allowed / 2) is not None

    def _whole(self, job: Job) -> DirectSolver | WorkingSetSolver:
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
        if not (spectrum := whole.ridge_spectrum(self.data, True, job)):
            return None
        order, mse = np.argsort(alphas[0]), blank_errors((targets, 1, grid.shape[1]), len(self.edges) - 1)
        job.stage(MODELS_FITTED, mse.size)
        try:
            for folds, _, weights, some, residuals in self._residuals(
                spectrum, alphas[0, order], self.options.tol, job
            ):
                errors = np.einsum("famt,famt->taf", residuals, residuals) / weights.sum(axis=1)
                mse[:, 0, order[some, None], folds] = errors
                job.control[MODELS_FITTED] += errors.size
        except BlurredError:
            return None
        return Scores(alphas[:, None], mse, None, whole, np.empty((0, EXTRAS)))

    @np.errstate(all="ignore")
    def predictions(self, alphas: Array, job: Job) -> Array:
        """Out of fold, for each target at one of the alphas that were scored."""
        spectrum = self._whole(job).ridge_spectrum(self.data, True, job)
        assert spectrum
        total, distinct = np.zeros(self.data.Y.shape), np.unique(alphas)
        for _, tests, weights, some, residuals in self._residuals(spectrum, distinct, np.inf, job):
            chosen = np.einsum("famt,at->fmt", residuals, distinct[some, None] == alphas)
            np.add.at(total, tests, chosen / np.sqrt(weights)[..., None])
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
    return RidgeFolds(data, *tests, options, route) if repays else None
