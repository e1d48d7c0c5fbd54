"""Turning the products of codes into moments for the solver."""

import numpy as np

from fastenet._kernels.compiler import allocator, entry
from fastenet._kernels.data.moments import FEATURES, HEADER, MEAN, SQUARES, TARGETS, WEIGHT, mirror
from fastenet._kernels.data.summarize import centre
from fastenet._kernels.machine.access import item, load, store
from fastenet._kernels.machine.simd import LANES, root
from fastenet._kernels.machine.vectors import Array, add_listed_rows, padded, zeros
from fastenet._kernels.solver.penalty import total_squares

from .code_products import FAINTEST
from .rounding import CODED_TOTALS, PRODUCTS, SQUARED, SQUARED_ERRORS, TOTALS

# Rows of the facts, which have a column for each feature and then y. ERRORS are how far rounding moves a column,
# and NULL is the centred X'y. The last three are by slot.
MEANS, NORMS, ERRORS, NULL, _CODED_TOTALS, _CENTRE, _SCALE, _OFFSET, FACT_ROWS = range(9)
_UNSEEN = 1e-6  # of a column's norm: ample for what float64 adds to its rounding


@entry
def describe_codes(sums: Array, shifts: Array, blocks: int, intercept: bool, summary: Array, facts: Array) -> bool:
    """Fill in the summary and the facts from the sums of `round_blocks`. Returns what `centre` does."""
    p, weight = len(summary) - 2, sums[PRODUCTS, -1]
    summary[WEIGHT, HEADER], sums[TOTALS, p], sums[SQUARED, p] = weight, sums[TOTALS, -1], sums[SQUARED, -1]
    is_sound = centre(summary, shifts, sums[TOTALS, : p + 1], sums[SQUARED], weight)
    for j in range(p + 1):
        facts[MEANS, j], facts[NORMS, j] = summary[j, MEAN], root(total_squares(summary, j, intercept))
    for j in range(p):
        unseen = _UNSEEN * _UNSEEN * sums[SQUARED, j] + blocks * FAINTEST
        facts[ERRORS, j] = 1.001 * root(sums[SQUARED_ERRORS, j] + unseen)  # scaling to the exact norm adds a little
        facts[NULL, j] = sums[PRODUCTS, j] - sums[TOTALS, j] * (sums[TOTALS, p] / weight)
        facts[_CODED_TOTALS, j] = sums[CODED_TOTALS, j]
    return is_sound


@entry
def centre_product(product: Array, facts: Array, coef: Array, weight: float, intercept: bool) -> None:
    """Make Z'Z coef, for the shifted Z, into the same for the columns that the solver sees."""
    total = mean = 0.0
    for j in range(len(coef)):
        total, mean = total + facts[_CODED_TOTALS, j] * coef[j], mean + facts[MEANS, j] * coef[j]
    for j in range(len(product)):
        product[j] -= facts[_CODED_TOTALS, j] * (total / weight)
        product[j] += 0.0 if intercept else facts[MEANS, j] * (mean * weight)


@entry
def finish_gram(gram: Array, facts: Array, features: Array, old: int, summary: Array, intercept: bool) -> None:
    """Centre the raw products in the rows from `old` on, and mirror them.

    Each rounded column is scaled to the exact one's norm, so that the diagonal and the penalties are exact.
    """
    count, unit = len(features), root(summary[WEIGHT, HEADER])
    for a in range(old, count):
        j = item(features, a)
        facts[_CENTRE, a] = facts[_CODED_TOTALS, j] / unit
        facts[_OFFSET, a] = 0.0 if intercept else summary[j, MEAN] * unit
        squares = gram[a, a] - facts[_CENTRE, a] * facts[_CENTRE, a]
        facts[_SCALE, a] = root(summary[j, SQUARES] / squares) if squares > 0 else 0.0
        for b in range(0, a + 1, LANES):
            centred = load(gram, (a, b)) - item(facts, (_CENTRE, a)) * load(facts, (_CENTRE, b))
            scaled = centred * (item(facts, (_SCALE, a)) * load(facts, (_SCALE, b)))
            store(gram, (a, b), scaled + item(facts, (_OFFSET, a)) * load(facts, (_OFFSET, b)))
        for column in range(HEADER + 1, 0):
            gram[a, column] = summary[j, column]
    mirror(gram, old, count, True)
    for a in range(count):
        for b in range(count, padded(count)):
            gram[a, b] = 0.0
    gram[WEIGHT, HEADER], gram[FEATURES, HEADER], gram[TARGETS, HEADER] = summary[WEIGHT, HEADER], count, 1


@allocator
def _gram_times(gram: Array, coef: Array) -> Array:
    result, used, scales = zeros(1, padded(len(coef))), np.empty(len(coef), np.int64), np.empty(len(coef))
    nonzero = 0
    for a in range(len(coef)):
        used[nonzero], scales[nonzero] = a, coef[a]
        nonzero += coef[a] != 0
    add_listed_rows(gram, used, scales, nonzero, result, 0, 0, len(coef))
    return result


@entry
def pose(
    gram: Array, features: Array, summary: Array, gradient: Array, squares: float, anchor: Array, intercept: bool
) -> None:
    """Fill in the target's row, so that X'r is `gradient` and r'r is `squares` at the anchor."""
    count, curvature = len(features), _gram_times(gram, anchor[: len(features)])
    for a in range(padded(count)):
        gram[count, a] = gradient[features[a]] + curvature[0, a] if a < count else 0.0
    for a in range(count):
        squares += anchor[a] * (gradient[features[a]] + gram[count, a])
    mean = gram[count, MEAN] = summary[-2, MEAN]
    gram[count, SQUARES] = squares if intercept else squares - summary[WEIGHT, HEADER] * mean * mean


@entry
def distance(gram: Array, change: Array) -> float:
    """How far a change to the coefficients moves the rounded fit."""
    curvature, squares = _gram_times(gram, change), 0.0
    for a in range(len(change)):
        squares += change[a] * curvature[0, a]
    return root(abs(squares))
