"""The duality gap. docs/method.md derives it."""

from typing import Any

import numpy as np

from fastenet._kernels.compiler import inline, kernel
from fastenet._kernels.machine.access import load, store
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
from fastenet._kernels.machine.vectors import Array

from .penalty import HUGE, coordinate_update
from .workspace import COEF, CORRELATION, L1, L2, LOWER, NORM, UPPER, VIOLATION, Work

LOST_TO_UPDATES = 4  # what a state may lose between refreshes, as a multiple of the gap's rounding error
_JUST_INSIDE = 1 - 1e-15


@inline
def _fenchel_excess(table: Array, j: int, u: Any, inverse_l2: Any) -> Any:
    """h(w) + h*(u) - u w, which is never negative, with h*(u) = u v - h(v) at the best v."""
    w, l1 = load(table, (COEF, j)), load(table, (L1, j))
    v = coordinate_update(u, l1, inverse_l2, load(table, (LOWER, j)), load(table, (UPPER, j)))
    return (v - w) * (u - 0.5 * load(table, (L2, j)) * (v + w)) - l1 * (magnitude(v) - magnitude(w))


@kernel
def duality_gap(work: Work, residual_squares: float) -> tuple[float, float, float, float, float]:
    """The gaps at the dual points r and t r, the objective, its rounding error, and the squared violations.

    table[CORRELATION] must be current.
    """
    table, notes = work.table, work.notes[0]
    reach = splat(0.0)
    for j in range(0, notes.features, LANES):
        reach += magnitude(load(table, (COEF, j))) * load(table, (NORM, j))
    size = root(notes.target_squares) + lane_sum(reach)  # of the terms that cancel in r
    notes.slack = notes.rounding * size

    penalty = energy = splat(0.0)
    overshoot = splat(1.0)
    for j in range(0, notes.features, LANES):
        w, l1, norm = load(table, (COEF, j)), load(table, (L1, j)), load(table, (NORM, j))
        ridge, correlation = load(table, (L2, j)) * w, load(table, (CORRELATION, j))
        penalty += l1 * magnitude(w) + 0.5 * ridge * w
        # The subdifferential of h at w is [low, high].
        low = if_greater(w, load(table, (LOWER, j)), ridge + if_greater(w, 0.0, l1, -1.0 * l1), -HUGE)
        high = if_greater(load(table, (UPPER, j)), w, ridge + if_greater(0.0, w, -1.0 * l1, l1), HUGE)
        allowed = clip(correlation, low, high)
        excess = correlation - allowed
        excess -= clip(excess, -notes.slack * norm, notes.slack * norm)  # rounding could explain this much
        store(table, (CORRELATION, j), allowed + excess)
        violation = magnitude(excess) / larger(norm, 1 / HUGE)
        store(table, (VIOLATION, j), violation)
        energy += violation * violation
        ratio = magnitude(allowed + excess - ridge) / l1
        overshoot = larger(overshoot, if_greater(smaller(l1, violation), 0.0, ratio, 1.0))

    t = _JUST_INSIDE / lane_max(overshoot)
    plain = scaled = splat(0.0)
    for j in range(0, notes.features, LANES):
        correlation, inverse_l2 = load(table, (CORRELATION, j)), smaller(1.0 / load(table, (L2, j)), HUGE)
        excess = _fenchel_excess(table, j, correlation, inverse_l2)
        plain += if_greater(load(table, (VIOLATION, j)), 0.0, excess, 0.0)
        scaled += _fenchel_excess(table, j, t * correlation, inverse_l2)

    squares = larger(residual_squares, 0.0)
    scaled_gap = lane_sum(scaled) + 0.5 * (1 - t) * (1 - t) * squares
    objective = 0.5 * squares + lane_sum(penalty)
    plain_gap = lane_sum(plain) if lane_sum(plain) > -HUGE else np.inf  # a term at a far bound has overflowed
    return plain_gap, scaled_gap, objective, notes.slack * size + notes.rounding * objective, lane_sum(energy)


@inline
def share_to_leave(plain_gap: float, scaled_gap: float, allowed: float) -> float:
    """Of the squared violations, for a gap of `allowed`. One gap falls with them, and the other with their root."""
    scaled_share = allowed / scaled_gap
    return 0.3 * larger(allowed / plain_gap, scaled_share * scaled_share)
