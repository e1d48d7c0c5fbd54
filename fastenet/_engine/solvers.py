"""From a sample to the solver of its route."""

from typing import Any

import numpy as np

from fastenet._inputs.options import for_target
from fastenet._kernels.machine.control import MODELS_FITTED
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.solver.models import ALPHA
from fastenet._kernels.solver.penalty import Options, ridge_top
from fastenet._runtime.job import Job

from .base.models import Models
from .base.routes import COLUMNS, ITERATED, MOMENTS, iterations_for, usual_route
from .base.sample import Sample, is_finite, moments_of
from .direct.solver import DirectSolver
from .iterated.lanczos import ridge_path
from .iterated.passes import Passes
from .iterated.proximal import iterate
from .ridge.tall import suits_tall_ridge
from .working_set.solver import WorkingSetSolver

_USUAL_ALPHAS = 100


class RidgePathSolver:
    """Ridge by products with X'X. If they prove too many, the usual route takes over."""

    def __init__(self, sample: Sample, options: Options, job: Job) -> None:
        self.sample, self.options = sample, options
        self._usual: Solver | None = None
        self._data = data = sample.data.with_weights(sample.weight_of_each_row())
        self._route, seconds = usual_route(data, sample.size, _USUAL_ALPHAS, 0, True)
        self._allowed = iterations_for(data, self._route, seconds / data.targets)
        self._first = Passes.over(data.with_target(0), options.intercept, job)
        self.summary: Array = self._first.summary

    def _usual_solver(self, job: Job) -> Solver:
        self._usual = self._usual or prepare(self.sample, self._route, self.options, job)
        self._usual.options = self.options
        return self._usual

    def solve(
        self, first_target: int, alphas: Array, relative: bool, l1_ratio: float, start: Array | None, job: Job
    ) -> Models:
        """As `DirectSolver.solve`."""
        paths = []
        for t, own in enumerate([] if self._usual else alphas, first_target):
            passes = Passes.over(self._data.with_target(t), self.options.intercept, job) if t else self._first
            passes.job = job
            options, first = for_target(self.options, t), None if start is None else start[t - first_target]
            if len(own) > 1:
                path = ridge_path(passes, own, options, self._allowed)
            else:
                path = iterate(passes, own.item(), 0.0, options, first)
            if not path:
                break
            paths.append(path)
            job.control[MODELS_FITTED] += len(own)
        if (done := len(paths)) < len(alphas):
            rest = None if start is None else start[done:]
            usual = self._usual_solver(job)
            paths.append(usual.solve(first_target + done, alphas[done:], relative, l1_ratio, rest, job))
        return Models.join(paths)


Solver = DirectSolver | WorkingSetSolver | RidgePathSolver


def prepare(sample: Sample, route: str, options: Options, job: Job) -> Solver:
    """Do the work on X that all targets and alphas share."""
    solver: Solver
    if route == MOMENTS:
        solver = DirectSolver.from_moments(moments_of(sample, job), sample.data.features, options, lambda: sample)
    elif route == COLUMNS:
        solver = DirectSolver.from_columns(sample, options, job)
    elif route == ITERATED:
        solver = RidgePathSolver(sample, options, job)
    else:
        solver = WorkingSetSolver(sample, options, job)
    if not is_finite(solver.summary):
        sample.data.refuse_values()
    return solver


def shares_ridge(solver: Solver, alphas: Array) -> bool:
    """Whether it would solve ridge at all these alphas from one factor or reduction."""
    if isinstance(solver, DirectSolver):
        return suits_tall_ridge(solver.design, alphas, solver.options)
    return isinstance(solver, WorkingSetSolver) and solver.wide_ridge(0) is not None


def solve_in_any_order(
    solver: Solver, first_target: int, alphas: Array, relative: bool, l1_ratio: float, start: Any, job: Job
) -> Models:
    """Solve downwards, which is what warm starts like, and return the models in the order given."""
    if relative and l1_ratio == 0:
        alphas, relative = alphas * grid_tops(solver, len(alphas), l1_ratio, job), False
    if start is not None:
        start = np.broadcast_to(start, (len(alphas), start.shape[-1]))
    if relative or alphas.shape[1] == 1 or not np.count_nonzero(alphas[:, 1:] > alphas[:, :-1]):
        return solver.solve(first_target, alphas, relative, l1_ratio, start, job)
    order = np.argsort(-alphas, axis=1, kind="stable")
    models = solver.solve(first_target, np.take_along_axis(alphas, order, 1), False, l1_ratio, start, job)
    return models.unsorted(order)


def grid_tops(solver: Solver, targets: int, l1_ratio: float, job: Job) -> Array:
    """Where each target's automatic grid starts, as a column."""
    if l1_ratio == 0:  # no model is needed
        return np.array([[ridge_top(solver.summary, t, solver.options)] for t in range(targets)])
    return solver.solve(0, np.ones((targets, 1)), True, l1_ratio, None, job).extras[:, ALPHA, None]
