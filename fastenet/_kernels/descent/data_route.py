"""The fit gradient from one read of X a step.

X is stored as *lines*, its rows or its columns. Each line is used twice while it is in cache:

    a row gives      e_i = x_i . w + b - y_i    and adds  e_i x_i  to X'e
    a column gives   x_j . e, so its next w_j   and adds  w_j x_j  to the next step's X w
"""

from typing import Any, NamedTuple

from ..access import item, load, load_up_to, prefetch, store
from ..compiler import inline
from ..simd import LANES, lane_sum, smaller, splat
from ..vectors import Array, clear_row
from .update import FIT_GRADIENT, WEIGHTS, Rule, subgradient

TARGET, ERROR = 0, 1  # rows of `vectors`
_SHORT_LINE, _AHEAD = 1024, 128  # short lines are prefetched four lines ahead, and long ones within themselves


class DenseLines(NamedTuple):
    values: Array  # flat
    rows: int
    features: int
    by_rows: bool
    vectors: Array


class SparseLines(NamedTuple):
    values: Array
    indices: Array
    starts: Array
    rows: int
    features: int
    by_rows: bool
    vectors: Array


@inline
def _multiplier(route: Any, state: Array, rule: Rule, line: int, product: float) -> float:
    """From a line's dot product, the multiple of it to add to the sum."""
    if route.by_rows:
        error = product + state[WEIGHTS, route.features] - route.vectors[TARGET, line]
        route.vectors[ERROR, line] = error
        return error
    w = state[WEIGHTS, line]
    state[FIT_GRADIENT, line] = product / route.rows
    return w - rule.learning_rate * subgradient(product / route.rows, w, rule)


@inline
def _share(route: Any, shard: int, shards: int) -> tuple[int, int]:
    lines = route.rows if route.by_rows else route.features
    return lines * shard // shards, lines * (shard + 1) // shards


def dense_pass(route: DenseLines, state: Array, rule: Rule, sums: Array, shard: int, shards: int) -> None:
    """Four lines at a time. The last four are added to the sum while the next four stream in from memory."""
    X, length = route.values, route.features if route.by_rows else route.rows
    source, row = (state, WEIGHTS) if route.by_rows else (route.vectors, ERROR)
    start, stop = _share(route, shard, shards)
    clear_row(sums, shard)
    ahead = 4 * length if length < _SHORT_LINE else _AHEAD
    m0 = m1 = m2 = m3 = 0.0
    old0 = old1 = old2 = old3 = start * length
    for line in range(start, stop + 4 if stop > start else start, 4):
        new0, new1 = smaller(line, stop - 1) * length, smaller(line + 1, stop - 1) * length
        new2, new3 = smaller(line + 2, stop - 1) * length, smaller(line + 3, stop - 1) * length
        d0 = d1 = d2 = d3 = splat(0.0)
        for j in range(0, length, LANES):
            for coming in (new0, new1, new2, new3):
                prefetch(X, coming + j + ahead)
            left, v = length - j, load(source, (row, j))
            d0 += v * load_up_to(X, new0 + j, left)
            d1 += v * load_up_to(X, new1 + j, left)
            d2 += v * load_up_to(X, new2 + j, left)
            d3 += v * load_up_to(X, new3 + j, left)
            total = load(sums, (shard, j))
            total += m0 * load_up_to(X, old0 + j, left) + m1 * load_up_to(X, old1 + j, left)
            total += m2 * load_up_to(X, old2 + j, left) + m3 * load_up_to(X, old3 + j, left)
            store(sums, (shard, j), total)
        m0 = _multiplier(route, state, rule, line, lane_sum(d0)) if line < stop else 0.0
        m1 = _multiplier(route, state, rule, line + 1, lane_sum(d1)) if line + 1 < stop else 0.0
        m2 = _multiplier(route, state, rule, line + 2, lane_sum(d2)) if line + 2 < stop else 0.0
        m3 = _multiplier(route, state, rule, line + 3, lane_sum(d3)) if line + 3 < stop else 0.0
        old0, old1, old2, old3 = new0, new1, new2, new3


def sparse_pass(route: SparseLines, state: Array, rule: Rule, sums: Array, shard: int, shards: int) -> None:
    source, row = (state, WEIGHTS) if route.by_rows else (route.vectors, ERROR)
    start, stop = _share(route, shard, shards)
    clear_row(sums, shard)
    for line in range(start, stop):
        product = 0.0
        for e in range(route.starts[line], route.starts[line + 1]):
            product += item(route.values, e) * item(source, (row, item(route.indices, e)))
        multiplier = _multiplier(route, state, rule, line, product)
        for e in range(route.starts[line], route.starts[line + 1]):
            sums[shard, item(route.indices, e)] += multiplier * item(route.values, e)


def collect_pass(route: Any, state: Array, rule: Rule, sums: Array) -> None:
    """Finish the gradient from sums[0], the total over the shards."""
    vectors, n, p = route.vectors, route.rows, route.features
    errors = splat(0.0)
    for i in range(0, n, LANES):
        errors += load_up_to(vectors, (ERROR, i), n - i)
    mean_error = lane_sum(errors) / n
    if route.by_rows:
        for j in range(0, p, LANES):
            store(state, (FIT_GRADIENT, j), load(sums, (0, j)) / n)
    else:
        next_bias = state[WEIGHTS, p] - rule.learning_rate * mean_error
        for i in range(0, n, LANES):
            store(vectors, (ERROR, i), load(sums, (0, i)) + next_bias - load(vectors, (TARGET, i)))
    state[FIT_GRADIENT, p] = mean_error
