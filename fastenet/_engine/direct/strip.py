"""One sparse model on very tall data, from a *strip* of X'X: the rows of the features that may be selected.

A pilot fit on a few rows of X chooses them. X'X w needs no other rows, so the strip also checks all the rest.
"""

from typing import Any

import numpy as np

from fastenet._engine.base.models import Models
from fastenet._engine.base.routes import moments_seconds, strip_seconds
from fastenet._engine.base.sample import Sample, blank_moments, is_finite, merged, moments_of
from fastenet._inputs.data import Data
from fastenet._kernels.data.moments import HEADER, MEAN, SQUARES, WEIGHT
from fastenet._kernels.data.summarize import centre
from fastenet._kernels.machine.control import ROWS_READ
from fastenet._kernels.machine.vectors import LINE, Array
from fastenet._kernels.passes.strip import TOTAL_SQUARES, TOTALS, strip_sums
from fastenet._kernels.solver.models import STATUS
from fastenet._kernels.solver.path import ROUGH
from fastenet._kernels.solver.penalty import Options, penalty_terms
from fastenet._kernels.solver.solve import CONVERGED
from fastenet._runtime.job import Job

from .solver import DirectSolver

_FEWEST_COLUMNS = 80  # with fewer, all of X'X costs little more than reading X
_FEWEST_PILOT_ROWS, _ROWS_PER_PILOT_ROW = 1024, 32
_RUN = 64  # adjacent rows of the pilot
_PILOT_SWEEPS = 200
_NEAR_MISS = 0.8
_LEAST_SECONDS = 4e-3  # for the other way, if a pilot is to repay its set-up
_PASSES = 3
_PILOT_COST, _MOST_COST = 0.1, 0.85  # as shares of the other way's


def _pilot_size(data: Data) -> int:
    return max(data.rows // _ROWS_PER_PILOT_ROW, _FEWEST_PILOT_ROWS, 4 * data.features)


def _suits_a_strip(data: Data, l1_ratio: float, rival: float) -> bool:
    p = data.features
    pilot = moments_seconds(_pilot_size(data), p, 1, None)
    return p >= _FEWEST_COLUMNS and l1_ratio > 0 and rival > max(_LEAST_SECONDS, pilot / _PILOT_COST)


def _pulls(moments: Array, coef: Array, alpha: float, l1_ratio: float, options: Options) -> tuple[Array, Array]:
    """How hard the residual of the others pulls each feature from 0, where it can go, and the l1 that holds it."""
    p, used = len(coef), coef.nonzero()[0]
    l1, _, lower, upper = penalty_terms(moments, 0, l1_ratio, options)
    pull = moments[p, :p] - np.einsum("i,ij->j", coef[used], moments[used, :p]) + coef * moments[:p, SQUARES]
    pull = np.maximum(pull * (upper > 0), -pull * (lower < 0))
    return np.where((lower > 0) | (upper < 0), np.inf, pull), alpha * l1


def _pilot_rows(data: Data) -> Array:
    runs = _pilot_size(data) // _RUN
    return (np.arange(runs)[:, None] * (data.rows // runs) + np.arange(_RUN)).ravel()


def _run_pilot(
    data: Data, rival: float, grid: Array, l1_ratio: float, options: Options, job: Job
) -> tuple[Array, ...] | None:
    """The pilot's model, its means and the features of the first strip, or None if it would not pay."""
    p, rows = data.features, _pilot_rows(data)
    moments = moments_of(Sample(data, data.weights, rows), job)
    if not (is_finite(moments) and moments[WEIGHT, HEADER] > 0):
        return None
    solver = DirectSolver.from_moments(moments, p, options._replace(aim=ROUGH, max_iter=_PILOT_SWEEPS), None)
    start = solver.solve(0, grid, False, l1_ratio, None, job).coef
    pull, hold = _pulls(moments, start[0], grid.item(), l1_ratio, options)
    unexplained = max(moments[p, SQUARES] - (start[0] * moments[p, :p]).sum(), 0.0)
    error = np.sqrt(unexplained * moments[:p, SQUARES] / len(rows))
    possible = pull + error > hold  # to within a standard error
    if strip_seconds(data.rows, p, int(possible.sum())) > _MOST_COST * rival:
        return None
    means = np.append(moments[: p + 1, MEAN], np.zeros(2 * LINE))  # kernels read whole registers
    return start, means, possible


def _add_strip(moments: Array, data: Data, shifts: Array, chosen: Array, job: Job) -> bool:
    """Fill in the summary and the chosen rows. False if a value is bad, or a shift too far from its mean."""
    p, arguments = data.features, (data.by_rows, data.dense_targets, data.weights, shifts, chosen)
    job.stage(ROWS_READ, data.rows)
    spans = job.ranges(data.rows, strip_seconds(data.rows, p, len(chosen)), 4)
    sums: Any = sum(job.map(lambda span: strip_sums(*arguments, *span, job.control), spans))
    moments[WEIGHT, HEADER] = weight = data.weights.sum() if len(data.weights) else data.rows
    totals, squares = (np.append(sums[row, :p], sums[row, -1]) for row in (TOTALS, TOTAL_SQUARES))
    rows = np.append(p, chosen)
    moments[rows, :p] = sums[: len(rows), :p] - np.outer(totals[rows] / weight, totals[:p])
    moments[:p, chosen] = moments[chosen, :p].T
    return centre(moments, shifts, totals, squares, float(weight))


@np.errstate(all="ignore")  # the moments route reports bad values
def solve_on_strip(
    data: Data, rival: float, alpha: float, l1_ratio: float, options: Options, start: Array | None, job: Job
) -> tuple[Models, Array] | None:
    """The model and a summary of the data, or None if another way, which takes `rival` seconds, is better."""
    grid = np.full((1, 1), alpha)
    if not (_suits_a_strip(data, l1_ratio, rival) and (pilot := _run_pilot(data, rival, grid, l1_ratio, options, job))):
        return None
    p, (guess, shifts, wanted) = data.features, pilot
    start = guess if start is None else start[None]
    moments, known = blank_moments(p, 1, 1)[0], np.zeros(p, bool)
    for _ in range(_PASSES):
        chosen = np.flatnonzero(wanted & ~known)
        if strip_seconds(data.rows, p, len(chosen)) > rival:
            return None
        if not _add_strip(moments, data, shifts, chosen, job):
            return None
        known[chosen] = True
        factors = np.where(known, options.factors if len(options.factors) else np.ones((1, p)), np.inf)
        solver = DirectSolver.from_moments(merged(moments[None]), p, options._replace(factors=factors), None)
        models = solver.solve(0, grid, False, l1_ratio, start, job)
        if models.extras[0, STATUS] != CONVERGED:
            return None
        pull, hold = _pulls(solver.summary, models.coef[0], grid.item(), l1_ratio, options)
        if np.all(known | (pull <= hold)):
            return models, moments
        start, wanted = models.coef, pull > _NEAR_MISS * hold
    return None
