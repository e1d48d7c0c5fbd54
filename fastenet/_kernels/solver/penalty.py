"""The penalty on one feature: h(w) = l1 |w| + l2 w^2 / 2 for lower <= w <= upper."""

from typing import Any, NamedTuple

import numpy as np

from fastenet._kernels.compiler import entry, inline, kernel
from fastenet._kernels.data.moments import HEADER, MEAN, SQUARES, WEIGHT, shape_of
from fastenet._kernels.machine.access import load, store
from fastenet._kernels.machine.simd import (
    LANES,
    clip,
    first_lanes,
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

from .workspace import (
    ACTIVE,
    CEILING,
    COEF,
    DIAGONAL,
    INVERSE,
    L1,
    L1_PER_ALPHA,
    L2,
    L2_PER_ALPHA,
    LIST_ROWS,
    LOWER,
    NORM,
    UPPER,
    Work,
)

ROUNDING = 8 * np.finfo(np.float64).eps
HUGE = 1e300
DAMPING = 1e-12, 1e-10  # of the factor and the side factor. A null direction drifts by rounding over this.
POLISH = 1e-4  # a single fit aims this far below tol: reading X costs more than the extra iterations
NEGLIGIBLE = 1e-9  # a penalty this small beside the data cannot be relied on to hold a coefficient back
_FAR = 1e30  # an open bound, as a multiple of |y| / |x|: finite, so that the gap never meets inf - inf
_VANISHING = 1e-290  # a sum of squares too near underflow to divide by
_RIDGE_TOP, _FEW_ROWS = 10.0, 30  # a grid cannot depend on the true rows, since weights may stand for repeated ones


class Options(NamedTuple):
    factors: Array  # (1 or targets, features), or empty for all ones
    bounds: Array  # (2, features), or empty for none
    intercept: bool
    standardize: bool
    tol: float
    aim: float  # at most tol: the gap to work towards
    max_iter: int


@inline
def coordinate_update(pull: Any, l1: Any, inverse: Any, lower: Any, upper: Any) -> Any:
    """The w in [lower, upper] that minimises w^2 / (2 inverse) - pull w + l1 |w|."""
    return clip((pull - clip(pull, -1.0 * l1, l1)) * inverse, lower, upper)


@inline
def firmness(table: Array, j: Any, target_norm: float) -> Any:
    """Of the features from j on, 0 for those that can move and have no penalty to speak of, else 1."""
    held = if_greater(load(table, (L1, j)), NEGLIGIBLE * target_norm * load(table, (NORM, j)), 1.0, 0.0)
    held = if_greater(load(table, (L2, j)), NEGLIGIBLE * load(table, (DIAGONAL, j)), 1.0, held)
    return if_greater(load(table, (UPPER, j)), load(table, (LOWER, j)), held, 1.0)


@inline
def total_squares(summary: Array, variable: int, intercept: bool) -> float:
    mean = 0.0 if intercept else summary[variable, MEAN]
    return summary[variable, SQUARES] + summary[WEIGHT, HEADER] * mean * mean


@inline
def _feature_terms(summary: Array, j: int, target: int, l1_ratio: float, options: Options) -> Any:
    """l1 and l2 per unit of alpha, the bounds, and x'x. A constant or excluded feature is pinned."""
    weight, diagonal = summary[WEIGHT, HEADER], total_squares(summary, j, options.intercept)
    factor = options.factors[smaller(target, len(options.factors) - 1), j] if len(options.factors) else 1.0
    lower = options.bounds[0, j] if len(options.bounds) else -np.inf
    upper = options.bounds[1, j] if len(options.bounds) else np.inf
    if diagonal < _VANISHING or factor == np.inf:
        lower = upper = clip(0.0, lower, upper)
        factor = 0.0 if factor == np.inf else factor
    variance = deviation = 1.0
    if options.standardize:
        variance = larger(summary[j, SQUARES], 0.0) / weight
        deviation = root(variance)
    strength = smaller(weight * factor, HUGE)
    l1, l2 = smaller(strength * l1_ratio * deviation, HUGE), smaller(strength * (1 - l1_ratio) * variance, HUGE)
    return l1, l2, lower, upper, diagonal


@entry
def penalty_terms(summary: Array, target: int, l1_ratio: float, options: Options) -> Array:
    """The rows l1, l2, lower and upper."""
    terms = np.empty((4, shape_of(summary)[0]))
    for j in range(terms.shape[1]):
        terms[0, j], terms[1, j], terms[2, j], terms[3, j], _ = _feature_terms(summary, j, target, l1_ratio, options)
    return terms


@entry
def ridge_top(summary: Array, target: int, options: Options) -> float:
    """Where a ridge grid starts. No alpha empties the model, but one equal to a direction's variance halves it there.

    Those variances average that of a column, and on wide data are columns / rows times as large.
    """
    total, count = 0.0, 0
    for j in range(shape_of(summary)[0]):
        _, l2, lower, upper, _ = _feature_terms(summary, j, target, 0.0, options)
        if l2 > 0 and lower < upper:
            total, count = total + summary[j, SQUARES] / l2, count + 1
    return smaller(total * larger(_RIDGE_TOP / count, 1 / _FEW_ROWS), HUGE) if total > 0 else 1.0


@inline
def reset_notes(work: Work, side: int) -> None:
    own = work.notes[side]
    own.inspected, own.crawling = -1, False
    own.factored, own.damping, own.debt, own.overtime, own.stale = 0, DAMPING[side], 0.0, 0.0, False


@kernel
def set_problem(work: Work, summary: Array, target: int, l1_ratio: float, options: Options) -> None:
    """Describe each feature for one target, and forget the last problem unless it `inherits` or `resumes`."""
    table, notes = work.table, work.notes[0]
    notes.target = notes.features + target
    notes.target_squares = total_squares(summary, notes.target, options.intercept)
    notes.rounding, unpenalised = ROUNDING, 0
    notes.slack = ROUNDING * root(notes.target_squares)
    for side in range(2 if notes.inherits else int(notes.resumes), 2):
        reset_notes(work, side)
    for j in range(notes.features):
        l1, l2, lower, upper, diagonal = _feature_terms(summary, j, target, l1_ratio, options)
        table[L1_PER_ALPHA, j], table[L2_PER_ALPHA, j] = l1, l2
        table[LOWER, j], table[UPPER, j], table[DIAGONAL, j] = lower, upper, diagonal
        work.lists[LIST_ROWS + ACTIVE, unpenalised] = j
        unpenalised += (l1 + l2 == 0) & (lower < upper)
    notes.unpenalised_count = unpenalised
    size = poison = splat(0.0)
    for j in range(0, notes.features, LANES):
        poison += 0.0 * load(table, (DIAGONAL, j))
        diagonal = first_lanes(larger(load(table, (DIAGONAL, j)), _VANISHING), notes.features - j)
        start = clip(0.0, load(table, (LOWER, j)), load(table, (UPPER, j)))
        store(table, (DIAGONAL, j), diagonal)
        store(table, (NORM, j), root(diagonal))
        store(table, (COEF, j), start)
        store(table, (CEILING, j), np.inf)
        size += magnitude(start) * root(diagonal)
    far = _FAR * (root(notes.target_squares) + lane_sum(size))
    notes.target_squares += lane_sum(poison)  # NaN if any column has a bad value, even one that is pinned
    for j in range(0, notes.features, LANES):
        reach = far / larger(load(table, (NORM, j)), _VANISHING)
        store(table, (LOWER, j), larger(load(table, (LOWER, j)), load(table, (COEF, j)) - reach))
        store(table, (UPPER, j), smaller(load(table, (UPPER, j)), load(table, (COEF, j)) + reach))


@inline
def _cap_would_show(work: Work) -> bool:
    """A penalty may be capped at HUGE only if that still holds its coefficient at 0, to within rounding."""
    table, target_norm, shows = work.table, root(work.notes[0].target_squares), False
    for j in range(work.notes[0].features):
        l1, l2 = table[L1, j], table[L2, j]
        is_capped = larger(larger(l1, l2), larger(table[L1_PER_ALPHA, j], table[L2_PER_ALPHA, j])) >= HUGE
        is_held = l1 > table[NORM, j] * target_norm or ROUNDING * l2 > table[DIAGONAL, j]
        shows |= is_capped and not (is_held and table[LOWER, j] <= 0 <= table[UPPER, j])
    return shows


@kernel
def set_alpha(work: Work, alpha: float) -> None:
    table, notes = work.table, work.notes[0]
    loose = moved = strongest = splat(0.0)
    for j in range(0, notes.features, LANES):
        l1_per_alpha, l2_per_alpha = load(table, (L1_PER_ALPHA, j)), load(table, (L2_PER_ALPHA, j))
        l2 = smaller(alpha * l2_per_alpha, HUGE)
        moved = larger(moved, magnitude(l2 - load(table, (L2, j))))
        strongest = larger(strongest, larger(l1_per_alpha, l2_per_alpha))
        store(table, (L1, j), smaller(alpha * l1_per_alpha, HUGE))
        store(table, (L2, j), l2)
        store(table, (INVERSE, j), 1.0 / larger(load(table, (DIAGONAL, j)) + l2, _VANISHING))
        loose = larger(loose, 1.0 - firmness(table, j, root(notes.target_squares)))
    notes.unpenalised = lane_max(loose) > 0
    notes.stale = notes.factored > 0 and (notes.stale or lane_max(moved) > 0)
    if alpha > 0 and larger(alpha, 1.0) * lane_max(strongest) >= HUGE and _cap_would_show(work):
        notes.target_squares = np.nan
