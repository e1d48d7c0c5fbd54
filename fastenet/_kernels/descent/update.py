"""The subgradient and the update, which every route shares.

gw = X'e / n + alpha1 * sign(w) + 2 * alpha2 * w        gb = mean(e)
w -= learning_rate * gw                                  b -= learning_rate * gb
"""

from typing import Any, NamedTuple

import numpy as np

from fastenet._kernels.compiler import inline
from fastenet._kernels.machine.access import load, store
from fastenet._kernels.machine.simd import LANES, if_greater, lane_sum, magnitude, splat
from fastenet._kernels.machine.vectors import Array

# Rows of the state. Each has p entries for the weights, and then one for the bias.
(
    WEIGHTS,
    FIT_GRADIENT,  # X'e / n, then mean(e)
    IS_WEIGHT,  # 1, or 0 for the bias
    LAST_STEP,
    LAST_SMOOTH,  # the last gradient without its sign term
    STATE_ROWS,
) = range(6)

RUNNING, LAST_STEP_TAKEN, FINISHED, DIVERGED = range(4)


class Rule(NamedTuple):
    alpha1: float
    alpha2: float
    learning_rate: float
    max_iter: int
    tol: float


@inline
def subgradient(fit_gradient: Any, w: Any, rule: Rule) -> Any:
    sign = if_greater(w, 0.0, 1.0, if_greater(0.0, w, -1.0, 0.0))
    return fit_gradient + (rule.alpha1 * sign + 2 * rule.alpha2 * w)


@inline
def advance(state: Array, rule: Rule, status: int, steps: int, noticeable: float) -> int:
    """Judge the last step by the gradient that it led to, and then take the next. Returns the new status.

    A step d changes the smooth gradient by H d. If d'H d > 2 d'd / learning_rate, H has an eigenvalue that
    makes the iteration unstable. The sign term has no part in this, so its oscillation raises no alarm.
    """
    curvature = length = size = splat(0.0)
    rate = rule.learning_rate if status == RUNNING else 0.0
    for j in range(0, state.shape[1], LANES):
        w, is_weight = load(state, (WEIGHTS, j)), load(state, (IS_WEIGHT, j))
        fit_gradient, step = load(state, (FIT_GRADIENT, j)), load(state, (LAST_STEP, j))
        gradient = subgradient(fit_gradient, is_weight * w, rule)
        store(state, (WEIGHTS, j), w - rate * gradient)
        size += is_weight * magnitude(gradient)

        smooth = fit_gradient + 2 * rule.alpha2 * is_weight * w
        curvature += step * (smooth - load(state, (LAST_SMOOTH, j)))
        length += step * step
        store(state, (LAST_STEP, j), -rate * gradient)
        store(state, (LAST_SMOOTH, j), smooth)

    bend = lane_sum(curvature)
    if not abs(bend) < np.inf or rule.learning_rate * (bend - noticeable) > 2.000001 * lane_sum(length):
        return DIVERGED
    if status != RUNNING:
        return FINISHED
    return LAST_STEP_TAKEN if lane_sum(size) < rule.tol or steps + 1 >= rule.max_iter else RUNNING
