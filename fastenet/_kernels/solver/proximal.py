"""Proximal conjugate gradients on all features at once, for a caller that can multiply by X'X.

A move is a proximal gradient step plus a multiple of the last move. Its length is guessed from the last line search,
so that one product serves both to search along it and to update X'r. Where no kink is met, this is conjugate gradients.
"""

from typing import Any

import numpy as np

from fastenet._kernels.compiler import entry, inline, kernel
from fastenet._kernels.machine.access import load, load_up_to, store
from fastenet._kernels.machine.simd import (
    LANES,
    clip,
    if_greater,
    lane_max,
    lane_sum,
    larger,
    magnitude,
    root,
    smaller,
    splat,
)
from fastenet._kernels.machine.vectors import Array, copy_row

from .gap import duality_gap
from .penalty import Options, coordinate_update, set_alpha, set_problem
from .workspace import (
    COEF,
    CORRELATION,
    DIRECTION,
    INVERSE,
    L1,
    L2,
    LOWER,
    PRODUCT,
    REMAINDER,
    SEARCH,
    UPPER,
    Work,
    new_work,
)

# Rows of Work.table, beside DIRECTION, the move, and PRODUCT, which is (X'X + l2) times the last one.
GRADIENT, TRIAL = REMAINDER, SEARCH  # X'r, and where the move ends
# Items of `pace`: r'r, the guessed length, and the move's curvature, slope and most multiples before a kink or bound.
RESIDUAL_SQUARES, _LENGTH, _CURVATURE, _FALL, _ROOM, PACE_ITEMS = range(6)
_OVERSHOOT = 1.2  # a search can shorten any move, but cannot take one past a kink


@entry
def begin(summary: Array, alpha: float, l1_ratio: float, options: Options, start: Array, control: Array) -> Any:
    """The work and the pace, at the feasible point nearest to `start`."""
    nothing = np.empty((0, 0))
    work, pace = new_work(len(start), 0, nothing, nothing, control), np.ones(PACE_ITEMS)
    set_problem(work, summary, 0, l1_ratio, options)
    set_alpha(work, alpha)
    for j in range(len(start)):
        work.table[COEF, j] = clip(start[j], work.table[LOWER, j], work.table[UPPER, j])
    return work, pace


@inline
def _slope(table: Array, j: int) -> Any:
    return load(table, (GRADIENT, j)) - load(table, (L2, j)) * load(table, (COEF, j))


@kernel
def _propose(table: Array, features: int, pace: Array, momentum: float) -> float:
    """Set TRIAL, with `momentum` times the last move. Returns the new move's dot with PRODUCT."""
    fall = overlap = splat(0.0)
    for j in range(0, features, LANES):
        w, l1, step = load(table, (COEF, j)), load(table, (L1, j)), pace[_LENGTH] * load(table, (INVERSE, j))
        lower, upper, slope = load(table, (LOWER, j)), load(table, (UPPER, j)), _slope(table, j)
        pull = w + step * slope + momentum * load(table, (DIRECTION, j))
        trial = coordinate_update(pull, step * l1, 1.0, lower, upper)
        store(table, (TRIAL, j), trial)
        move = trial - w
        fall += move * slope - l1 * (magnitude(trial) - magnitude(w))
        overlap += move * load(table, (PRODUCT, j))
    pace[_FALL] = lane_sum(fall)
    return lane_sum(overlap)


@entry
def choose_move(work: Work, pace: Array) -> None:
    """Set TRIAL, and DIRECTION from COEF to there. The momentum makes the move conjugate to the last."""
    table, features = work.table, work.notes[0].features
    momentum = -_propose(table, features, pace, 0.0) / pace[_CURVATURE]
    if momentum > 0:
        _propose(table, features, pace, momentum)
        if not pace[_FALL] > 0:
            _propose(table, features, pace, 0.0)
    crowding = splat(0.0)
    for j in range(0, features, LANES):
        w, lower, upper = load(table, (COEF, j)), load(table, (LOWER, j)), load(table, (UPPER, j))
        move = load(table, (TRIAL, j)) - w
        store(table, (DIRECTION, j), move)
        stop = if_greater(move, 0.0, upper, lower)
        stop = if_greater(smaller(load(table, (L1, j)), -1.0 * w * move), 0.0, clip(0.0, lower, upper), stop)
        crowding = larger(move / (stop - w), crowding)  # which passes over 0 / 0
    pace[_ROOM] = 1 / smaller(lane_max(crowding), 1.0)


@entry
def take_move(work: Work, pace: Array, product: Array) -> float:
    """Go to the best point along DIRECTION, given X'X times it. Returns the least that the objective fell."""
    table, features = work.table, work.notes[0].features
    bend = along = ridge = splat(0.0)
    for j in range(0, features, LANES):
        move = load(table, (DIRECTION, j))
        bend, along = bend + move * load_up_to(product, j, features - j), along + move * load(table, (GRADIENT, j))
        ridge += move * load(table, (L2, j)) * move
    pace[_CURVATURE] = lane_sum(bend + ridge)
    best = pace[_FALL] / pace[_CURVATURE]
    t, change = smaller(best, pace[_ROOM]), _OVERSHOOT * best
    for j in range(0, features, LANES):
        move, shift = load(table, (DIRECTION, j)), load_up_to(product, j, features - j)
        w = load(table, (COEF, j)) + t * move
        store(table, (COEF, j), clip(w, load(table, (LOWER, j)), load(table, (UPPER, j))))
        store(table, (GRADIENT, j), load(table, (GRADIENT, j)) - t * shift)
        store(table, (PRODUCT, j), shift + load(table, (L2, j)) * move)
    pace[RESIDUAL_SQUARES] += t * lane_sum(t * bend - 2 * along)
    pace[_LENGTH] *= larger(change, root(root(change)))  # one steep direction must not shorten the next moves much
    return t * (pace[_FALL] - t * pace[_CURVATURE] / 2)


@entry
def measure(work: Work, pace: Array) -> tuple[float, float, float]:
    """The gap, the objective, and its rounding error."""
    copy_row(work.table, GRADIENT, 1.0, work.table, CORRELATION, work.notes[0].features)
    plain_gap, scaled_gap, objective, noise, energy = duality_gap(work, pace[RESIDUAL_SQUARES])
    if work.notes[0].unpenalised:  # the only bound on the optimum is 0, until no violation is left
        return objective if energy else 0.0, objective, noise
    return smaller(plain_gap, scaled_gap), objective, noise
