"""X'r for one model, from one read of X."""

from typing import Any

import numpy as np

from fastenet._kernels.compiler import entry, inline
from fastenet._kernels.data.lines import line_pass, sparse_line_pass
from fastenet._kernels.data.storage import Dense, Sparse, element, rows_of
from fastenet._kernels.machine.access import item, load, load_up_to, prefetch, store
from fastenet._kernels.machine.control import stopped
from fastenet._kernels.machine.simd import LANES, smaller
from fastenet._kernels.machine.vectors import LINE, Array, clear_row, padded, zeros

from .scan import NARROW, add_narrow_products

_RUN = 2048  # rows


@inline
def _weighted_residual(facts: Any, row: int, fitted: float) -> float:
    Y, weights, _, offset, totals = facts
    residual = element(Y, row, 0) - offset - fitted
    weighted = residual * item(weights, row) if len(weights) else residual
    totals[0] += weighted
    totals[1] += weighted * residual
    return weighted


@inline
def _mean_of(facts: Any, j: int) -> Any:
    _, _, means, _, _ = facts
    return load(means, j)


_add_rows, _add_sparse_rows = line_pass(_weighted_residual, _mean_of), sparse_line_pass(_weighted_residual)


@inline
def _add_columns(flat: Array, X: Dense, means: Array, coef: Array, fitted: Array) -> None:
    for j in range(X.columns):
        for i in range(0, X.rows if coef[j] else 0, LANES):
            prefetch(flat, j * X.column_step + i + 16 * LINE)
            value = load_up_to(flat, j * X.column_step + i, X.rows - i) - item(means, j)
            store(fitted, (0, i), load(fitted, (0, i)) + item(coef, j) * value)


@entry
def exact_gradient(
    X: Dense, Y: Dense, weights: Array, means: Array, offset: float, coef: Array, start: int, stop: int, control: Array
) -> Array:
    """Weighted sums over the rows start..stop, for r = y - offset - (X - means) coef: X'r and, last, 1'r and r'r.

    `means` and `coef` have room for whole registers.
    """
    p = X.columns
    sums, R = zeros(NARROW + 1, padded(p) + LINE), zeros(NARROW, _RUN * (X.column_step != 1))
    facts = Y, weights, means, offset, sums[0, -2:]
    for first in range(start, stop, _RUN):
        last = smaller(first + _RUN, stop)
        if stopped(control):
            break
        if X.column_step == 1:
            if len(X.double):
                _add_rows(facts, X.double, p, coef, sums[0], first, last)
            else:
                _add_rows(facts, X.single, p, coef, sums[0], first, last)
            continue
        part = rows_of(X, first, last - first)
        clear_row(R, 0)
        if len(X.double):
            _add_columns(part.double, part, means, coef, R)
        else:
            _add_columns(part.single, part, means, coef, R)
        for t in range(padded(part.rows)):
            R[0, t] = _weighted_residual(facts, first + t, R[0, t]) if t < part.rows else 0.0
        add_narrow_products(part, means, R, sums, 0, p, control)
    return sums[0]


@entry
def sparse_gradient(
    X: Sparse, Y: Dense, weights: Array, offset: float, coef: Array, start: int, stop: int, control: Array
) -> Array:
    """The same for compressed rows, with no means taken off."""
    sums = zeros(1, padded(X.columns) + LINE)[0]
    for first in range(start, stop, _RUN):
        if stopped(control):
            break
        _add_sparse_rows((Y, weights, coef, offset, sums[-2:]), X, coef, sums, first, smaller(first + _RUN, stop))
    return sums


@entry
def column_sums(X: Sparse, weights: Array, residual: Array, start: int, stop: int, control: Array) -> Array:
    """For each column of compressed rows: its weighted dots with the residual, with ones and with itself."""
    sums = np.zeros((X.columns, 3))
    for i in range(start, stop):
        if i % _RUN == 0 and stopped(control):
            break
        weight, r = weights[i], residual[i]
        for e in range(item(X.starts, i), item(X.starts, i + 1)):
            j, weighted = item(X.indices, e), weight * item(X.values, e)
            sums[j, 0] += weighted * r
            sums[j, 1] += weighted
            sums[j, 2] += weighted * item(X.values, e)
    return sums
