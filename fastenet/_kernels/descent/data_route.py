"""The fit gradient from one read of X a step.

X is stored as *lines*, its rows or its columns. Each line is used twice while it is in cache:

    a row gives      e_i = x_i . w + b - y_i    and adds  e_i x_i  to X'e
    a column gives   x_j . e, so its next w_j   and adds  w_j x_j  to the next step's X w
"""

from typing import Any, NamedTuple

from fastenet._kernels.compiler import inline
from fastenet._kernels.data.lines import line_pass, sparse_line_pass
from fastenet._kernels.machine.access import load, load_up_to, store
from fastenet._kernels.machine.simd import LANES, lane_sum, splat
from fastenet._kernels.machine.vectors import Array, clear_row

from .update import FIT_GRADIENT, WEIGHTS, Rule, subgradient

TARGET, ERROR = 0, 1  # rows of `vectors`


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
def _multiplier(facts: Any, line: int, product: float) -> float:
    """From a line's dot product, the multiple of it to add to the sum."""
    route, state, rule = facts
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


@inline
def _no_shift(facts: Any, j: int) -> float:
    return 0.0


_add_lines, _add_sparse_lines = line_pass(_multiplier, _no_shift), sparse_line_pass(_multiplier)


def dense_pass(route: DenseLines, state: Array, rule: Rule, sums: Array, shard: int, shards: int) -> None:
    length, vector = (route.features, state[WEIGHTS]) if route.by_rows else (route.rows, route.vectors[ERROR])
    start, stop = _share(route, shard, shards)
    clear_row(sums, shard)
    _add_lines((route, state, rule), route.values, length, vector, sums[shard], start, stop)


def sparse_pass(route: SparseLines, state: Array, rule: Rule, sums: Array, shard: int, shards: int) -> None:
    vector = state[WEIGHTS] if route.by_rows else route.vectors[ERROR]
    start, stop = _share(route, shard, shards)
    clear_row(sums, shard)
    _add_sparse_lines((route, state, rule), route, vector, sums[shard], start, stop)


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
