"""From a sample to the solver of its route."""

from typing import Any

import numpy as np

from .._kernels.solver.models import ALPHA
from .._kernels.solver.penalty import Options, ridge_top
from .._kernels.vectors import Array
from .._runtime.job import Job
from .direct import DirectSolver
from .models import Models
from .routes import COLUMNS, MOMENTS
from .sample import Sample, is_finite, moments_of
from .working_set import WorkingSetSolver

Solver = DirectSolver | WorkingSetSolver


def prepare(sample: Sample, route: str, options: Options, job: Job) -> Solver:
    """Do the work on X that all targets and alphas share."""
    solver: Solver
    if route == MOMENTS:
        solver = DirectSolver.from_moments(moments_of(sample, job), sample.data.features, options, lambda: sample)
    elif route == COLUMNS:
        solver = DirectSolver.from_columns(sample, options, job)
    else:
        solver = WorkingSetSolver(sample, options, job)
    if not is_finite(solver.summary):
        sample.data.refuse_values()
    return solver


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
