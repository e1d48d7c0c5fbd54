"""Mean squared errors of models, on rows or from moments."""

from typing import Any

import numpy as np

from fastenet._kernels.compiler import by_type, entry
from fastenet._kernels.data.blocks import BLOCK_ROWS
from fastenet._kernels.data.moments import HEADER, MEAN, SQUARES, WEIGHT, shape_of
from fastenet._kernels.data.storage import Dense, Sparse, element, row_dot
from fastenet._kernels.machine.access import item, load, load_up_to
from fastenet._kernels.machine.simd import LANES, lane_sum, larger, smaller, splat
from fastenet._kernels.machine.vectors import (
    LINE,
    Array,
    add_listed_rows,
    add_row,
    aligned,
    clear_row,
    copy_row,
    dot,
    list_nonzero,
    padded,
    zeros,
)
from fastenet._kernels.passes.gather import gather_dense
from fastenet._kernels.solver.models import INTERCEPT

_PANEL = 32  # columns of a block that stay in L1 while every model uses them


def _add_dense(X: Dense, rows: Array, roots: Array, models: Array, misses: Array, scratch: Any) -> None:
    columns, (slots, features, used), (unshifted, scales) = scratch
    for panel in range(0, X.columns, _PANEL):
        size, coef = smaller(_PANEL, X.columns - panel), models[:, panel:]
        for j in range(size):
            slots[j], features[j] = j, panel + j
        gather_dense(X, rows, roots, features[:size], unshifted, columns, slots[:size])
        for m in range(len(models)):
            count = list_nonzero(coef, m, size, used)
            for i in range(count):
                scales[i] = item(coef, (m, item(used, i)))
            add_listed_rows(columns, used, scales, count, misses, m, 0, len(rows))


def _add_sparse(X: Sparse, rows: Array, roots: Array, models: Array, misses: Array, scratch: Any) -> None:
    for m in range(len(models)):
        for t in range(len(rows)):
            misses[m, t] += item(roots, t) * row_dot(X, item(rows, t), models, m)


# misses[m] += roots * X[rows] w, for each model m
_add_predictions = by_type("add_predictions", {Dense: _add_dense, Sparse: _add_sparse})


@entry
def add_errors_on_rows(X: Any, Y: Dense, rows: Array, roots: Array, target: int, models: Array, errors: Array) -> None:
    """Add each model's sum of (roots * miss)^2 to `errors`. `rows` rise, and each has its entry of `roots`."""
    width = padded(smaller(len(rows), BLOCK_ROWS))
    columns, misses, ends = aligned(_PANEL, width), aligned(len(models), width), aligned(2, width)
    lists, numbers = np.empty((3, _PANEL + LINE), np.int64), zeros(2, _PANEL)
    scratch = columns, (lists[0], lists[1], lists[2]), (numbers[0], numbers[1])
    for first in range(0, len(rows), BLOCK_ROWS):
        some, own = rows[first : first + BLOCK_ROWS], roots[first : first + BLOCK_ROWS]
        for t in range(width):
            ends[0, t] = own[t] if t < len(own) else 0.0
            ends[1, t] = own[t] * element(Y, some[t], target) if t < len(own) else 0.0
        for m in range(len(models)):
            copy_row(ends, 0, models[m, INTERCEPT], misses, m, len(own))
            add_row(ends, 1, -1.0, misses, m, 0, len(own))
        _add_predictions(X, some, own, models, misses, scratch)
        for m in range(len(models)):
            errors[m] += dot(misses, m, misses, m, 0, len(own))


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
