"""Predictions and their errors."""

from typing import Any

import numpy as np

from .blocks import row_and_weight
from .compiler import entry, inline
from .moments import HEADER, MEAN, SQUARES, WEIGHT, shape_of
from .simd import LANES, item, lane_sum, larger, load, load_up_to, smaller, splat, store
from .solver.path import INTERCEPT
from .storage import Dense, element, row_dot
from .vectors import LINE, Array, add_listed_rows, add_row, clear_row, list_nonzero, padded, zeros

_BAND = 2048  # rows whose predictions stay in L1


@inline
def _flat_is_finite(flat: Array, start: int, stop: int) -> bool:
    even = odd = splat(0.0)
    for i in range(start, stop, 2 * LANES):
        value = load_up_to(flat, i, stop - i)
        even += value * value
        if i + LANES < stop:
            value = load_up_to(flat, i + LANES, stop - i - LANES)
            odd += value * value
    return lane_sum(even + odd) * 0.0 == 0.0


@entry
def squares_are_finite(X: Dense, start: int, stop: int) -> bool:
    """Whether the sum of squares of the flat values start..stop is."""
    return _flat_is_finite(X.double, start, stop) if len(X.double) else _flat_is_finite(X.single, start, stop)


@entry
def predict_by_rows(X: Any, coef: Array, choices: Array, out: Array, start: int, stop: int) -> None:
    """out[i] += X[i] . coef[choices[i]], or coef[0] if there are no choices."""
    for i in range(start, stop):
        out[i] += row_dot(X, i, coef, choices[i] if len(choices) else 0)


@inline
def _add_columns(flat: Array, X: Dense, coef: Array, sums: Array, first: int, count: int) -> None:
    for j in range(X.columns):
        for i in range(0, count, LANES):
            column = load_up_to(flat, j * X.column_step + first + i, count - i)
            store(sums, (0, i), load(sums, (0, i)) + item(coef, (0, j)) * column)


@entry
def predict_by_columns(X: Dense, coef: Array, out: Array, start: int, stop: int) -> None:
    """out[start:stop] += X[start:stop] . coef[0], for X in F order."""
    sums = zeros(1, _BAND)
    for first in range(start, stop, _BAND):
        count = smaller(_BAND, stop - first)
        clear_row(sums, 0)
        if len(X.double):
            _add_columns(X.double, X, coef, sums, first, count)
        else:
            _add_columns(X.single, X, coef, sums, first, count)
        for i in range(count):
            out[first + i] += sums[0, i]


@entry
def add_errors_on_rows(
    X: Any, Y: Dense, weights: Array, order: Array, start: int, stop: int, target: int, models: Array, errors: Array
) -> None:
    """Add each model's weighted mean squared error on the rows order[start:stop] to `errors`."""
    total = 0.0
    for position in range(start, stop):
        total += row_and_weight(order, weights, position)[1]
    for position in range(start, stop):
        row, weight = row_and_weight(order, weights, position)
        if weight > 0:
            for m in range(len(models)):
                error = element(Y, row, target) - models[m, INTERCEPT] - row_dot(X, row, models, m)
                errors[m] += weight / total * error * error


@entry
def errors_from_moments(moments: Array, first_target: int, models: Array, errors: Array) -> bool:
    """Each model's weighted mean squared error on the rows of centred, completed `moments`.

    Returns whether cancellation has left any of them with too few digits.
    """
    cancelling = False
    features = shape_of(moments)[0]
    product, used, scales = zeros(1, padded(features)), np.empty(features + LINE, np.int64), np.empty(features)
    for t in range(len(models)):
        target, path = features + first_target + t, models[t]
        for m in range(len(path)):
            # |y - X w|^2 = y'y + w . (X'X w - 2 X'y)
            clear_row(product, 0)
            add_row(moments, target, -2.0, product, 0, 0, features)
            offset = moments[target, MEAN] - path[m, INTERCEPT]
            size = moments[target, SQUARES]
            count = list_nonzero(path, m, features, used)
            for i in range(count):
                j = item(used, i)
                scales[i] = w = item(path, (m, j))
                offset -= w * moments[j, MEAN]
                size += w * (w * moments[j, SQUARES])
            add_listed_rows(moments, used, scales, count, product, 0)
            total = splat(0.0)
            for j in range(0, features, LANES):
                total += load(product, (0, j)) * load_up_to(path, (m, j), features - j)
            squares = larger(moments[target, SQUARES] + lane_sum(total), 0.0)
            errors[t, m] = squares / moments[WEIGHT, HEADER] + offset * offset
            cancelling |= size > 1e9 * errors[t, m] * moments[WEIGHT, HEADER]
    return cancelling
