"""Shortcuts for one model on dense data. Each gives way to the general route if the data prove not to suit it."""

import math

import numpy as np

from .._inputs.data import Data
from .._kernels.glance import glance
from .._kernels.solver.penalty import Options
from .._kernels.vectors import Array
from .._runtime.job import Job
from .models import Models
from .refinement import solve_rounded
from .routes import MOMENTS, ROUNDED, STRIP, WORKING_SET, rounded_seconds, route_costs
from .strip import solve_on_strip

_MOSTLY_ZEROS = 0.5  # share of registers that are filled, under which moments skip most of their products
_LARGE = 2**23  # values
_STRONG_HOLD, _CLEAR_OF_NOISE, _MANY_COLUMNS = 0.03, 1.5, 600


@np.errstate(all="ignore")
def _needs_few_columns(data: Data, spreads: Array, l1: float, standardize: bool, keeps: bool) -> bool:
    """Whether a plain working set is likely to end in fewer passes than rounding would repay."""
    p = data.features
    hold = l1 / (1.6 * spreads[p] * (1.0 if standardize else spreads[:p].mean()))  # as a correlation
    return bool(
        hold > _STRONG_HOLD or (not keeps and p > _MANY_COLUMNS and hold * math.sqrt(data.rows) > _CLEAR_OF_NOISE)
    )


def _plan_rounding(data: Data, route: str, l1: float, options: Options) -> tuple[float, tuple[Array, bool] | None]:
    """The seconds of the quicker of rounding and `route`. If that is rounding, the shifts and whether to keep codes."""
    usual = route_costs(data.rows, data.features)[route]
    seconds, keeps = rounded_seconds(data.rows, data.features)
    if l1 == 0 or seconds >= usual or not options.factors.all():
        return usual, None
    shifts, spreads, filled = glance(data.by_rows, data.dense_targets, data.weights)
    if route == MOMENTS and filled < _MOSTLY_ZEROS:
        return usual, None
    if (
        route == WORKING_SET
        and data.X.size > _LARGE
        and _needs_few_columns(data, spreads, l1, options.standardize, keeps)
    ):
        return usual, None
    return seconds, (shifts, keeps)


def solve_single(
    data: Data, route: str, alpha: float, l1_ratio: float, options: Options, start: Array | None, job: Job
) -> tuple[Models, Array, str] | None:
    """The model, a summary of the data and the route taken, or None if `route` is the better way."""
    seconds, rounding = _plan_rounding(data, route, alpha * l1_ratio, options)
    if route == MOMENTS and (found := solve_on_strip(data, seconds, alpha, l1_ratio, options, start, job)):
        return *found, STRIP
    first = None if start is None else start.ravel()
    if rounding and (found := solve_rounded(data, *rounding, alpha, l1_ratio, options, first, job)):
        return *found, ROUNDED
    return None
