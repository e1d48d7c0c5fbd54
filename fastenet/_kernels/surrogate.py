"""Turning the products of codes into moments for the solver."""

import numpy as np

from .access import item, load, store
from .compiler import allocator, entry
from .moments import FEATURES, HEADER, MEAN, SQUARES, TARGETS, WEIGHT, mirror
from .simd import LANES, root
from .vectors import Array, add_listed_rows, padded, zeros

# Rows of the terms of each slot.
_CENTRE, _SCALE, _OFFSET, TERM_ROWS = range(4)


@entry
def finish_gram(
    gram: Array, terms: Array, features: Array, old: int, summary: Array, coded_totals: Array, intercept: bool
) -> None:
    """Centre the raw products in the rows from `old` on, and mirror them.

    Each rounded column is scaled to the exact one's norm, so that the diagonal and the penalties are exact.
    """
    count, unit = len(features), root(summary[WEIGHT, HEADER])
    for a in range(old, count):
        j = item(features, a)
        terms[_CENTRE, a], terms[_OFFSET, a] = coded_totals[j] / unit, 0.0 if intercept else summary[j, MEAN] * unit
        squares = gram[a, a] - terms[_CENTRE, a] * terms[_CENTRE, a]
        terms[_SCALE, a] = root(summary[j, SQUARES] / squares) if squares > 0 else 0.0
        for b in range(0, a + 1, LANES):
            centred = load(gram, (a, b)) - item(terms, (_CENTRE, a)) * load(terms, (_CENTRE, b))
            scaled = centred * (item(terms, (_SCALE, a)) * load(terms, (_SCALE, b)))
            store(gram, (a, b), scaled + item(terms, (_OFFSET, a)) * load(terms, (_OFFSET, b)))
        for column in range(HEADER + 1, 0):
            gram[a, column] = summary[j, column]
    mirror(gram, old, count)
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
