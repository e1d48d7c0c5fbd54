"""Shortcuts for one model on dense data. Each gives way to the general route if the data prove not to suit it."""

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
_LARGE = 2**24  # values
_SQUARE_PER_SPREAD = 1.6  # a normal variable's variance over its squared mean deviation
# A *hold* is the correlation with y that a typical feature needs. Under a weak one, rounding could decide the model.
_WEAK_HOLD, _STRONG_HOLD = 1e-4, 0.03
_CLEAR_OF_NOISE = 1.5  # standard errors
_MANY_COLUMNS, _VERY_MANY_COLUMNS = 600, 1000  # from which a whole X'X is a waste, under a strong hold or a clear one


@np.errstate(all="ignore")
def _plan_rounding(data: Data, route: str, l1: float, options: Options) -> tuple[float, tuple[Array, bool] | None]:
    """The seconds of the quicker of rounding and `route`. If that is rounding, the shifts and whether to keep codes."""
    n, p = data.rows, data.features
    usual, (seconds, keeps) = route_costs(n, p)[route], rounded_seconds(n, p)
    if l1 == 0 or seconds >= usual or not options.factors.all():
        return usual, None
    shifts, spreads, filled = glance(data.by_rows, data.dense_targets, data.weights)
    hold = l1 / (_SQUARE_PER_SPREAD * spreads[p] * (1.0 if options.standardize else spreads[:p].sum() / p))
    is_strong = hold > _STRONG_HOLD
    is_a_waste = p > (_MANY_COLUMNS if is_strong else _VERY_MANY_COLUMNS) and hold * n**0.5 > _CLEAR_OF_NOISE
    if (
        (route == MOMENTS and filled < _MOSTLY_ZEROS)
        or (route == WORKING_SET and n * p > _LARGE and (is_strong if keeps else is_a_waste))
        or (n < 2 * p and hold < _WEAK_HOLD)
    ):
        return usual, None
    return seconds, (shifts, keeps)


def solve_single(
    data: Data, route: str, alpha: float, l1_ratio: float, options: Options, start: Array | None, job: Job
) -> tuple[Models, Array, str] | None:
    """The model, a summary of the data and the route taken, or None if `route` is the better way."""
    seconds, rounding = _plan_rounding(data, route, alpha * l1_ratio, options)
    forms_products = rounding or route == MOMENTS
    if forms_products and (found := solve_on_strip(data, seconds, alpha, l1_ratio, options, start, job)):
        return *found, STRIP
    first = None if start is None else start.ravel()
    if rounding and (found := solve_rounded(data, *rounding, alpha, l1_ratio, options, first, job)):
        return *found, ROUNDED
    return None
