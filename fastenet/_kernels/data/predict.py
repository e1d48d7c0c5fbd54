"""Predictions of one model at a time."""

from typing import Any

from fastenet._kernels.compiler import entry, inline
from fastenet._kernels.machine.access import gather, item, load, load_up_to, store
from fastenet._kernels.machine.simd import LANES, first_lanes, lane_sum, lane_sums, smaller, splat
from fastenet._kernels.machine.vectors import LINE, Array, clear_row, four_items, zeros

from .lines import ask_past_four
from .storage import Dense, Sparse, flat_row_dot, row_dot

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
def predict_by_choice(
    X: Any, coef: Array, intercepts: Array, choices: Array, out: Array, start: int, stop: int
) -> bool:
    """out[i] = the prediction of model choices[i]. True if all are finite."""
    for i in range(start, stop):
        out[i] = intercepts[choices[i]] + row_dot(X, i, coef, choices[i])
    return _flat_is_finite(out, start, stop)


@inline
def _store_sums(tile: Any, intercept: float, out: Array, first: int) -> None:
    for part, sums in enumerate(lane_sums(tile)):
        store(out, first + part * LANES, sums + intercept)


@inline
def _add_four(sums: Any, flat: Array, first: int, j: int, step: int, w: Any, there: int) -> Any:
    ask_past_four(flat, first, step, j, LANES)
    place = first + j
    a, b = sums[0] + w * load_up_to(flat, place, there), sums[1] + w * load_up_to(flat, place + step, there)
    place += 2 * step
    return a, b, sums[2] + w * load_up_to(flat, place, there), sums[3] + w * load_up_to(flat, place + step, there)


@inline
def _four_rows(flat: Array, X: Dense, coef: Array, first: int) -> Any:
    zero = splat(0.0)
    sums, place, ragged = (zero, zero, zero, zero), first * X.row_step, X.columns % LANES
    for j in range(0, X.columns - ragged, LANES):
        sums = _add_four(sums, flat, place, j, X.row_step, load(coef, (0, j)), LANES)
    if ragged:
        j = X.columns - ragged
        sums = _add_four(sums, flat, place, j, X.row_step, load_up_to(coef, (0, j), ragged), ragged)
    return sums


@inline
def _dot_rows(flat: Array, X: Dense, coef: Array, intercept: float, out: Array, start: int, stop: int) -> None:
    whole = stop - (stop - start) % LINE if X.column_step == 1 else start
    for first in range(start, whole, LINE):
        _store_sums(_four_rows(flat, X, coef, first) + _four_rows(flat, X, coef, first + 4), intercept, out, first)
    for i in range(whole, stop):
        out[i] = intercept + flat_row_dot(flat, X, i, coef, 0)


@entry
def predict_by_rows(X: Dense, coef: Array, intercept: float, out: Array, start: int, stop: int) -> bool:
    """The same for model 0."""
    if len(X.double):
        _dot_rows(X.double, X, coef, intercept, out, start, stop)
    else:
        _dot_rows(X.single, X, coef, intercept, out, start, stop)
    return _flat_is_finite(out, start, stop)


@inline
def _add_some(flat: Array, X: Dense, coef: Array, sums: Array, first: int, count: int, j: int, columns: int) -> None:
    for i in range(0, count, LANES):
        ask_past_four(flat, j * X.column_step + first, X.column_step, i, LANES)
        total = load(sums, (0, i))
        for k in range(j, j + columns):
            total += item(coef, (0, k)) * load_up_to(flat, k * X.column_step + first + i, count - i)
        store(sums, (0, i), total)


@inline
def _add_columns(flat: Array, X: Dense, coef: Array, sums: Array, first: int, count: int) -> None:
    """Four at a time where there are four, so that the sums are read and written less."""
    for j in range(0, X.columns - 3, 4):
        _add_some(flat, X, coef, sums, first, count, j, 4)
    for j in range(X.columns & -4, X.columns):
        _add_some(flat, X, coef, sums, first, count, j, 1)


@entry
def predict_by_columns(X: Dense, coef: Array, intercept: float, out: Array, start: int, stop: int) -> bool:
    """The same for model 0, where each column's values are adjacent."""
    sums = zeros(1, _BAND)
    for first in range(start, stop, _BAND):
        count = smaller(_BAND, stop - first)
        clear_row(sums, 0)
        if len(X.double):
            _add_columns(X.double, X, coef, sums, first, count)
        else:
            _add_columns(X.single, X, coef, sums, first, count)
        for i in range(count):
            out[first + i] = intercept + sums[0, i]
    return _flat_is_finite(out, start, stop)


@inline
def _row_terms(terms: Array, made: int, low: int, high: int) -> Any:
    total = first_lanes(load(terms, (0, low - made)), high - low)
    while high - low > LANES:
        low += LANES
        total += first_lanes(load(terms, (0, low - made)), high - low)
    return total


@inline
def _four_sparse_rows(X: Sparse, terms: Array, made: int, first: int) -> Any:
    (a, b, c, d), e = four_items(X.starts, first), item(X.starts, first + 4)
    return (
        _row_terms(terms, made, a, b),
        _row_terms(terms, made, b, c),
        _row_terms(terms, made, c, d),
        _row_terms(terms, made, d, e),
    )


@entry
def predict_sparse_rows(X: Sparse, coef: Array, intercept: float, out: Array, start: int, stop: int) -> bool:
    """The same for compressed rows. A loop over a short row would mispredict, so it is summed as one register."""
    terms, made, end = zeros(1, _BAND + LINE), 0, -1  # of the entries made..end
    by_feature = coef.reshape((-1, 1))
    for first in range(start, stop, LINE):
        last = smaller(first + LINE, stop)
        low, high = item(X.starts, first), item(X.starts, last)
        if high - low > 2 * LINE * LANES or last - first < LINE:
            for i in range(first, last):
                out[i] = intercept + row_dot(X, i, coef, 0)
            continue
        if high > end:
            made, end = low, smaller(low + _BAND, item(X.starts, stop))
            whole = (end - made) & -LANES
            for e in range(0, whole, LANES):
                store(terms, (0, e), gather(by_feature, X.indices, made + e, 0) * load(X.values, made + e))
            for e in range(whole, end - made):
                terms[0, e] = item(coef, (0, item(X.indices, made + e))) * item(X.values, made + e)
        four, more = _four_sparse_rows(X, terms, made, first), _four_sparse_rows(X, terms, made, first + 4)
        _store_sums(four + more, intercept, out, first)
    return _flat_is_finite(out, start, stop)


@entry
def predict_sparse_columns(X: Sparse, coef: Array, intercept: float, out: Array) -> bool:
    """The same for compressed columns and all rows."""
    for i in range(X.rows):
        out[i] = intercept
    for j in range(X.columns):
        w = coef[0, j]
        for e in range(item(X.starts, j), item(X.starts, j + 1) if w else 0):
            out[item(X.indices, e)] += w * item(X.values, e)
    return _flat_is_finite(X.values, 0, item(X.starts, X.columns))
