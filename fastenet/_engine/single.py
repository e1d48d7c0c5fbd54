"""Shortcuts for one alpha on dense data. Each gives way to the general route if the data prove not to suit it."""

import math
from typing import Any

import numpy as np

from .._inputs.data import Data
from .._kernels.blocks import BLOCK_ROWS
from .._kernels.glance import glance
from .._kernels.solver.penalty import Options
from .._kernels.vectors import Array
from .._runtime.job import Job
from .._runtime.limits import fits_in_memory
from .iterated_ridge import iterate_ridge
from .models import Models
from .refinement import solve_rounded
from .routes import (
    ITERATED,
    MOMENTS,
    ROUNDED,
    SMALL_WORKSPACE,
    STRIP,
    VERY_OBLONG,
    WORKING_SET,
    moments_bytes,
    ridge_iterations,
    rounded_seconds,
    route_costs,
)
from .strip import solve_on_strip

_MOSTLY_ZEROS = 0.5  # share of registers that are filled, under which moments skip most of their products
_LARGE = 2**24  # values
_SQUARE_PER_SPREAD = 1.6  # a normal variable's variance over its squared mean deviation
# A *hold* is the correlation with y that a typical feature needs. Under a weak one, rounding could decide the model.
_WEAK_HOLD, _STRONG_HOLD = 1e-4, 0.03
_FEW_SIGNALS, _USUAL_SIGNALS = 100, 180  # features that y itself calls for, under a strong hold or another
_SAMPLED_ROWS, _LITTLE_CORRELATION = 24, 1.25
_LOOKING = 1e-4  # seconds
_NOISE = 0.5  # of a correlation, times the root of the rows
_LEAST_SHARE = 0.2  # of the rows, on which to choose a set
_FEW_OF_ALL = 0.2  # of the features, for which a whole X'X is not worth forming
_WEAK_RIDGE = 1e-5  # of a typical variance
_MOST_UNPENALISED = 100
_FEWEST_ITERATIONS = 25  # that are worth a try
_THICK = 1000  # rows and columns, from which even a very oblong X may keep all its codes
_MARGIN = 0.7  # of the time that targets take together, which they must beat one by one
_ROOM_FOR_CODES = 3 / 16  # of a very tall X


def is_worth_rounding(data: Data, rows: int) -> bool:
    """Whether many problems of so many rows are quicker one by one. A compiled loop must be clearly beaten."""
    route, seconds = min(route_costs(rows, data.features, 1, data.targets).items(), key=lambda cost: cost[1])
    rounding = data.targets * rounded_seconds(rows, data.features, data.features / 2)[0]
    return rounding * (1 if route == WORKING_SET else 2) < seconds


def _room_for_codes(data: Data) -> int:
    """In blocks of rows. A very tall X keeps its workspace under a quarter of its size."""
    if data.rows <= VERY_OBLONG * data.features or 2 * data.X.size <= SMALL_WORKSPACE:
        return -(-data.rows // BLOCK_ROWS)
    for_codes = min(_ROOM_FOR_CODES * data.X.nbytes, data.X.nbytes / 4 - 3 * moments_bytes(data.features, 1))
    return max(1, int(for_codes / (2 * BLOCK_ROWS * data.features)))


def _look_uncorrelated(data: Data) -> bool:
    """For standardised columns, the variance of two rows' dot is the sum of all the squared correlations."""
    rows = data.X[:: max(data.rows // _SAMPLED_ROWS, 1)][:_SAMPLED_ROWS].astype(float)
    rows -= rows.mean(axis=0)
    rows /= np.maximum(rows.std(axis=0), 1e-300)
    dots = np.einsum("ik,jk->ij", rows, rows)[~np.eye(len(rows), dtype=bool)]
    return bool(dots.var() < _LITTLE_CORRELATION * data.features)


def _expected_set(data: Data, hold: float, share: float, most_signals: float = math.inf) -> float:
    """The features that signal brings in, and those that noise does, of which there is more in a share of the rows."""
    if share < _LEAST_SHARE:
        return data.features
    signal = min(_FEW_SIGNALS if hold > _STRONG_HOLD else _USUAL_SIGNALS, most_signals)
    noise = _NOISE * (math.sqrt(1 / share) + math.sqrt(1 / share - 1)) / math.sqrt(data.rows)
    return signal + max(data.features - signal, 0) * math.erfc(hold / noise / math.sqrt(2))


@np.errstate(all="ignore")
def _plan_rounding(
    data: Data, route: str, usual: float, alpha: float, l1_ratio: float, options: Options
) -> tuple[float, tuple[Array, int] | None]:
    """The lesser of rounding's seconds and the `usual`. If that is rounding's, the shifts and the room for codes."""
    n, p = data.rows, data.features
    unpenalised = options.factors.size - np.count_nonzero(options.factors)
    if alpha == 0 or unpenalised > _MOST_UNPENALISED or rounded_seconds(n, p, _FEW_SIGNALS)[0] >= usual:
        return usual, None
    shifts, spreads, filled = glance(data.by_rows, data.dense_targets, data.weights)
    spread = 1.0 if options.standardize else spreads[:p].sum() / p
    hold, room = alpha * l1_ratio / (_SQUARE_PER_SPREAD * spreads[p] * spread), _room_for_codes(data)
    share = min(room * BLOCK_ROWS / n, 1.0)
    seconds, keeps = rounded_seconds(n, p, _expected_set(data, hold, share))
    if share == 1 and not keeps:  # it may pay after all, if no feature brings others with it
        lean = rounded_seconds(n, p, _expected_set(data, hold, share, p / 4))[0]
        if lean < seconds - _LOOKING and _look_uncorrelated(data):
            seconds, keeps = lean, True
    is_a_waste = hold > _STRONG_HOLD or (not keeps and _expected_set(data, hold, 1.0) < _FEW_OF_ALL * p)
    if (
        (route == MOMENTS and (seconds >= usual or filled < _MOSTLY_ZEROS))
        or (route == WORKING_SET and n * p > _LARGE and is_a_waste)
        or (l1_ratio > 0 and n < 2 * p and hold < _WEAK_HOLD)
        or (l1_ratio == 0 and (n < p or alpha < _WEAK_RIDGE * spread**2))
    ):
        return usual, None
    return seconds, (shifts, room * keeps)


def _try_iterating(
    data: Data, targets: int, alpha: float, options: Options, start: Array | None, job: Job
) -> tuple[Models, Array] | None:
    n, p = data.rows, data.features
    allowed, is_thin = ridge_iterations(n, p, targets), min(n, p) < min(max(n, p) / VERY_OBLONG, _THICK)
    if allowed < _FEWEST_ITERATIONS or is_thin or not fits_in_memory(16.0 * n * p):
        return None
    shifts, _, filled = glance(data.by_rows, data.dense_targets, data.weights)
    if alpha == 0 or len(options.bounds) or not options.factors.all() or (n > p and filled < _MOSTLY_ZEROS):
        return None
    return iterate_ridge(data, shifts, allowed, alpha, options, start, job)


def _solve_target(
    data: Data, targets: int, route: str, usual: float,
    alpha: float, l1_ratio: float, options: Options, start: Any, job: Job,
) -> tuple[Models, Array, str] | None:  # fmt: skip
    first = None if start is None else start.ravel()
    if l1_ratio == 0 and (found := _try_iterating(data, targets, alpha, options, first, job)):
        return *found, ITERATED
    seconds, rounding = _plan_rounding(data, route, usual, alpha, l1_ratio, options)
    forms_products = rounding or route == MOMENTS
    if forms_products and (found := solve_on_strip(data, seconds, alpha, l1_ratio, options, start, job)):
        return *found, STRIP
    if rounding and (found := solve_rounded(data, *rounding, alpha, l1_ratio, options, first, job)):
        return *found, ROUNDED
    return None


def solve_single(
    data: Data, route: str, alphas: Array, l1_ratio: float, options: Options, start: Array | None, job: Job
) -> tuple[Models, Array, str] | None:
    """Each target's model, a summary of the data and the route taken, or None if `route` is the better way."""
    if not data.is_dense or alphas.shape[-1] > 1:
        return None
    share = 1.0 if data.targets == 1 else _MARGIN / data.targets
    usual, models = share * route_costs(data.rows, data.features, 1, data.targets)[route], []
    for t, alpha in enumerate(alphas[:, 0].tolist()):
        own = options._replace(factors=options.factors[t : t + 1]) if len(options.factors) > 1 else options
        first = None if start is None else np.broadcast_to(start, (data.targets, data.features))[t : t + 1]
        found = _solve_target(data.with_target(t), data.targets, route, usual, alpha, l1_ratio, own, first, job)
        if not found:
            return None
        model, summary, taken = found
        models.append(model)
    return Models.join(models), summary, taken
