"""Mean squared errors of models, on rows or from moments."""

from typing import Any

import numpy as np

from .access import item, load, load_up_to
from .blocks import row_and_weight
from .compiler import entry
from .moments import HEADER, MEAN, SQUARES, WEIGHT, shape_of
from .simd import LANES, lane_sum, larger, splat
from .solver.models import INTERCEPT
from .storage import Dense, element, row_dot
from .vectors import LINE, Array, add_listed_rows, add_row, clear_row, list_nonzero, padded, zeros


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
            add_listed_rows(moments, used, scales, count, product, 0, 0, features)
            total = splat(0.0)
            for j in range(0, features, LANES):
                total += load(product, (0, j)) * load_up_to(path, (m, j), features - j)
            squares = larger(moments[target, SQUARES] + lane_sum(total), 0.0)
            errors[t, m] = squares / moments[WEIGHT, HEADER] + offset * offset
            cancelling |= size > 1e9 * errors[t, m] * moments[WEIGHT, HEADER]
    return cancelling
