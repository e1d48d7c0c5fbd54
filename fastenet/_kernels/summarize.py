"""From rows of X and y, dense or sparse, to their moments."""

from typing import Any

import numpy as np

from .access import item
from .blocks import Block, new_block, read_unshifted, row_and_weight
from .compiler import by_type, entry, kernel
from .control import ROWS_READ, stopped
from .moments import HEADER, MEAN, MEAN_REST, SQUARES, WEIGHT, new_moments, reset, set_mean
from .products import summarize_rows
from .simd import smaller
from .storage import Dense, Sparse, element
from .vectors import LINE, Array, clear_row, zeros

# Above this share of stored entries, dense blocks are faster than products of sparse rows.
DENSE_ENOUGH = 0.12
# A column stored on more than this share of the weight may have a mean far above its spread, so it is
# centred before multiplying. For any other, mean^2 <= 9 variance, and centring afterwards is safe.
NEARLY_FULL = 0.9
_PIVOT, _STORED, _TOTAL, _SHIFT, _ROW, _ENTRY, _FULL = range(7)  # rows of the block, as scratch


@kernel
def _sparse_means(
    X: Sparse, Y: Dense, weights: Array, order: Array, start: int, stop: int, moments: Array, block: Block
) -> None:
    scratch = block.values
    weight = most = 0.0
    for position in range(start, stop):
        row, row_weight = row_and_weight(order, weights, position)
        weight += row_weight
        if row_weight > most:
            block.ids[0], most = row, row_weight
    moments[WEIGHT, HEADER] = weight
    if weight == 0:
        return
    read_unshifted(X, Y, block, 1)
    clear_row(scratch, _STORED)
    clear_row(scratch, _TOTAL)
    run = stop - start if len(order) == len(weights) == 0 else 1  # rows that lie together, and weigh the same
    for position in range(start, stop, run):
        first, row_weight = row_and_weight(order, weights, position)
        for e in range(item(X.starts, first), item(X.starts, first + run)):
            j = item(X.indices, e)
            scratch[_STORED, j] += row_weight
            scratch[_TOTAL, j] += row_weight * (item(X.values, e) - scratch[_PIVOT, j])
        for t in range(Y.columns):
            a, total = X.columns + t, 0.0
            for row in range(first, first + run):
                total += element(Y, row, t) - scratch[_PIVOT, a]
            scratch[_STORED, a] += row_weight * run
            scratch[_TOTAL, a] += row_weight * total
    for a in range(X.columns + Y.columns):
        pivot = scratch[_PIVOT, a]
        set_mean(moments, a, pivot, (scratch[_TOTAL, a] - pivot * (weight - scratch[_STORED, a])) / weight)


def _summarize_sparse(
    X: Sparse, Y: Dense, weights: Array, order: Array, start: int, stop: int,
    moments: Array, block: Block, control: Array,
) -> None:  # fmt: skip
    if len(X.values) > DENSE_ENOUGH * X.rows * X.columns:
        summarize_rows(X, Y, weights, order, start, stop, moments, moments, 0, 1, block, control)
        return
    _sparse_means(X, Y, weights, order, start, stop, moments, block)
    scratch, weight, variables = block.values, moments[WEIGHT, HEADER], X.columns + Y.columns
    if weight == 0:
        return
    full = 0
    for a in range(variables):
        is_full = scratch[_STORED, a] > NEARLY_FULL * weight
        scratch[_SHIFT, a] = 0.0 if is_full else moments[a, MEAN]  # the mean that is left in the products
        scratch[_ROW, a] = 0.0
        scratch[_FULL, full] = a
        full += is_full

    for position in range(start, stop):
        if stopped(control):
            return
        row, row_weight = row_and_weight(order, weights, position)
        if row_weight == 0:
            continue
        control[ROWS_READ] += 1
        count = 0
        for e in range(item(X.starts, row), item(X.starts, row + 1)):
            j, value = item(X.indices, e), item(X.values, e)
            if scratch[_STORED, j] > NEARLY_FULL * weight:
                scratch[_ROW, j] = value
            else:
                block.columns[np.uint64(count)], scratch[_ENTRY, np.uint64(count)] = j, value
                count += 1
        for i in range(full):
            a = int(scratch[_FULL, i])
            value = scratch[_ROW, a] if a < X.columns else element(Y, row, a - X.columns)
            block.columns[count], scratch[_ENTRY, count] = a, (value - moments[a, MEAN]) - moments[a, MEAN_REST]
            scratch[_ROW, a] = 0.0
            count += 1
        features = count - Y.columns
        for i in range(count):
            products, weighted = moments[item(block.columns, i)], row_weight * item(scratch, (_ENTRY, i))
            products[SQUARES] += weighted * item(scratch, (_ENTRY, i))
            for other in range(smaller(i + 1, features)):
                products[np.uint64(item(block.columns, other))] += weighted * item(scratch, (_ENTRY, other))

    for a in range(variables):
        pull = weight * scratch[_SHIFT, a]
        moments[a, SQUARES] -= pull * scratch[_SHIFT, a]
        for j in range(smaller(a + 1, X.columns)):
            # Full columns come last in a row's entries, so some of their products fell above the diagonal.
            above = moments[j, a] if j < a < X.columns else 0.0
            moments[a, j] += above - pull * scratch[_SHIFT, j]


def _summarize_dense(
    X: Dense, Y: Dense, weights: Array, order: Array, start: int, stop: int,
    moments: Array, block: Block, control: Array,
) -> None:  # fmt: skip
    summarize_rows(X, Y, weights, order, start, stop, moments, moments, 0, 1, block, control)


# Fill empty `moments` from the rows order[start:stop]. Sparse X is by rows.
summarize_into = by_type("summarize_into", {Dense: _summarize_dense, Sparse: _summarize_sparse})


@entry
def summarize(X: Any, Y: Dense, weights: Array, order: Array, start: int, stop: int, control: Array) -> Array:
    moments = new_moments(X.columns, Y.columns)
    summarize_into(X, Y, weights, order, start, stop, moments, new_block(X.columns + Y.columns), control)
    return moments


@entry
def summarize_shard(
    X: Dense, Y: Dense, weights: Array, order: Array, rows: int, cross: Array, shard: int, shards: int, control: Array
) -> Array:
    """For many columns, where threads share one matrix of products, not the rows. Returns the summary."""
    variables = X.columns + Y.columns
    summary = zeros(len(cross), LINE)
    reset(summary, X.columns, Y.columns)
    summarize_rows(X, Y, weights, order, 0, rows, summary, cross, shard, shards, new_block(variables), control)
    return summary
