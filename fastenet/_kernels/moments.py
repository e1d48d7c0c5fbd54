"""Weighted means and centred cross-products, which are only ever added to, never subtracted from.

The p features and then the k targets are the *variables*. One matrix holds everything, a row per variable:
its cross-products with the features, and at the far end its mean and its centred sum of squares. A
*summary* is the same without the cross-products.
"""

from typing import Any, NamedTuple

import numpy as np

from .compiler import allocator, entry, inline, kernel
from .control import ROWS_READ, stopped
from .simd import LANES, item, lane_max, lane_sum, larger, load, root, smaller, splat, store
from .storage import Dense, prefetch_rows, read_rows
from .vectors import LINE, Array, add_products, clear_row, odd_lines, padded, zeros

# Columns. A mean is MEAN + MEAN_REST, so that the step between two means keeps its digits on a timestamp.
MEAN, SQUARES, MEAN_REST, HEADER = -1, -2, -3, -4
WEIGHT, FEATURES, TARGETS = 0, 1, 2  # rows of the header column

BLOCK_ROWS = 128
_PANEL = 384  # columns of a block that stay in L2
_PIVOTS, _OFFSETS, _SQUARES = range(BLOCK_ROWS + 1, BLOCK_ROWS + 4)  # spare rows of a block


class Block(NamedTuple):
    """Some rows, on their way into moments."""

    values: Array
    ids: Array
    weights: Array  # and their roots
    columns: Array  # scratch for the entries of a sparse row


@allocator
def new_block(variables: int) -> Block:
    values = zeros(BLOCK_ROWS + 4, odd_lines(variables + LINE))
    return Block(values, np.empty(BLOCK_ROWS, np.int64), zeros(2, BLOCK_ROWS), np.empty(variables, np.int64))


@inline
def shape_of(moments: Array) -> tuple[int, int]:
    return int(moments[FEATURES, HEADER]), int(moments[TARGETS, HEADER])


@inline
def reset(moments: Array, features: int, targets: int) -> None:
    for a in range(len(moments)):
        clear_row(moments, a)
    moments[FEATURES, HEADER] = features
    moments[TARGETS, HEADER] = targets


@allocator
def new_moments(features: int, targets: int) -> Array:
    moments = zeros(padded(features + targets), odd_lines(features + LINE))
    moments[FEATURES, HEADER] = features
    moments[TARGETS, HEADER] = targets
    return moments


@inline
def set_mean(moments: Array, variable: int, base: float, offset: float) -> None:
    mean = base + offset
    moments[variable, MEAN], moments[variable, MEAN_REST] = mean, (base - mean) + offset


@inline
def row_and_weight(order: Array, weights: Array, position: int) -> tuple[int, float]:
    """An empty `order` takes the rows as they come, and empty `weights` are all 1."""
    row = item(order, position) if len(order) else position
    return row, item(weights, row) if len(weights) else 1.0


@inline
def fill_block(block: Block, order: Array, weights: Array, start: int, stop: int) -> tuple[int, int]:
    """Name the next rows of positive weight. Returns how many, and where to go on."""
    if len(order) == len(weights) == 0:
        count = smaller(stop - start, BLOCK_ROWS)
        for t in range(count):
            block.ids[t], block.weights[0, t] = start + t, 1.0
        return count, start + count
    count = 0
    while start < stop and count < BLOCK_ROWS:
        row, weight = row_and_weight(order, weights, start)
        block.ids[count], block.weights[0, count] = row, weight
        count += weight > 0
        start += 1
    return count, start


@inline
def _weighted_step(block: Block, t: int, j: int, pivot: Any) -> Any:
    return item(block.weights, (0, t)) * (load(block.values, (t, j)) - pivot)


@inline
def _centre(block: Block, t: int, j: int, pivot: Any, offset: Any) -> Any:
    centred = item(block.weights, (1, t)) * ((load(block.values, (t, j)) - pivot) - offset)
    store(block.values, (t, j), centred)
    return centred * centred


@kernel
def centre_block(moments: Array, X: Any, Y: Dense, block: Block, count: int) -> None:
    """Merge the `count` rows that `block` names into a summary, and leave count + 1 rows to be multiplied."""
    values, weights = block.values, block.weights
    variables = X.columns + Y.columns
    read_rows(X, block.ids, count, values, 0)
    read_rows(Y, block.ids, count, values, X.columns)

    for t in range(count, padded(count)):
        weights[0, t] = 0.0
    total = most = splat(0.0)
    for t in range(0, padded(count), LANES):
        total, most = total + load(weights, (0, t)), larger(most, load(weights, (0, t)))
        store(weights, (1, t), root(load(weights, (0, t))))
    weight, heaviest = lane_sum(total), 0
    while item(weights, (0, heaviest)) < lane_max(most):
        heaviest += 1

    for j in range(0, variables, LANES):
        # Summing differences from one row makes the mean of a constant column exact.
        pivot = load(values, (heaviest, j))
        total = squares = splat(0.0)
        for t in range(0, count, 4):
            total += (_weighted_step(block, t, j, pivot) + _weighted_step(block, t + 1, j, pivot)) + (
                _weighted_step(block, t + 2, j, pivot) + _weighted_step(block, t + 3, j, pivot)
            )
        offset = total / weight
        for t in range(0, count, 2):
            squares += _centre(block, t, j, pivot, offset) + _centre(block, t + 1, j, pivot, offset)
        store(values, (_PIVOTS, j), pivot)
        store(values, (_OFFSETS, j), offset)
        store(values, (_SQUARES, j), squares)

    # Chan's merge adds the outer product of one more row: the step between the two means.
    before = moments[WEIGHT, HEADER]
    share = weight / (before + weight)
    scale = root(before * share)
    for a in range(variables):
        step = (values[_PIVOTS, a] - moments[a, MEAN]) + (values[_OFFSETS, a] - moments[a, MEAN_REST])
        values[count, a] = scale * step
        moments[a, SQUARES] += values[_SQUARES, a] + (scale * step) * (scale * step)
        if before > weight:  # step from the heavier side, whose digits matter
            set_mean(moments, a, moments[a, MEAN], moments[a, MEAN_REST] + share * step)
        else:
            set_mean(moments, a, values[_PIVOTS, a], values[_OFFSETS, a] - before / (before + weight) * step)
    moments[WEIGHT, HEADER] = before + weight


@inline
def multiply_block(
    block: Block, rows: int, X: Any, variables: int, cross: Array, shard: int, shards: int, order: Array, upcoming: int
) -> None:
    """Add the block's products to one shard's rows of the lower triangle of `cross`.

    Between tiles it asks for the next block, from position `upcoming` of `order`, so that memory is never idle.
    """
    bands = padded(variables) // LINE
    tiles, tile = (bands + 1) * (bands + 1) // 4 if X.columns <= _PANEL and upcoming >= 0 else 0, 0
    for panel in range(0, X.columns, _PANEL):
        for a in range(shard * LINE, variables, shards * LINE):
            stop = smaller(smaller(a + LINE, X.columns), panel + _PANEL)
            for b in range(panel, stop, 2 * LINE):
                if tile < tiles:
                    prefetch_rows(X, order, upcoming, BLOCK_ROWS, tile, tiles)
                    tile += 1
                add_products(block.values, 0, rows, 1.0, cross, a, variables - a, b, smaller(b + 2 * LINE, stop))


@kernel
def add_rows(
    X: Any, Y: Dense, weights: Array, order: Array, start: int, stop: int,
    summary: Array, cross: Array, shard: int, shards: int, block: Block, control: Array,
) -> None:  # fmt: skip
    """Merge in the rows order[start:stop]. For moments, `summary` and `cross` are one; for no products, no shards."""
    while start < stop and not stopped(control):
        count, start = fill_block(block, order, weights, start, stop)
        control[ROWS_READ] += count * (shard == 0)
        if count:
            centre_block(summary, X, Y, block, count)
            if shards:
                multiply_block(block, count + 1, X, X.columns + Y.columns, cross, shard, shards, order, start)


@entry
def merge(parts: Array, members: Array, merged: Array) -> None:
    """Write the moments of the union of parts[members] to `merged`."""
    features, targets = shape_of(parts[0])
    reset(merged, features, targets)
    weight, heaviest = 0.0, members[0]
    for m in members:
        weight += parts[m, WEIGHT, HEADER]
        if parts[m, WEIGHT, HEADER] > parts[heaviest, WEIGHT, HEADER]:
            heaviest = m
    merged[WEIGHT, HEADER] = weight
    if weight == 0:
        return
    steps = zeros(len(members), padded(features + targets))
    for a in range(features + targets):
        pivot, rest, total = parts[heaviest, a, MEAN], parts[heaviest, a, MEAN_REST], 0.0
        for i in range(len(members)):
            steps[i, a] = (parts[members[i], a, MEAN] - pivot) + (parts[members[i], a, MEAN_REST] - rest)
            total += parts[members[i], WEIGHT, HEADER] * steps[i, a]
        set_mean(merged, a, pivot, rest + total / weight)
        for i in range(len(members)):
            steps[i, a] -= total / weight
    for a in range(features + targets):
        stop = smaller(a + 1, features)
        for i in range(len(members)):
            part = parts[members[i]]
            pull = part[WEIGHT, HEADER] * steps[i, a]
            merged[a, SQUARES] += part[a, SQUARES] + pull * steps[i, a]
            for j in range(0, stop, LANES):
                store(merged, (a, j), load(merged, (a, j)) + load(part, (a, j)) + pull * load(steps, (i, j)))


@entry
def complete(moments: Array, intercept: bool) -> None:
    """Fill in the upper triangle and, for a model without an intercept, undo the centring of the products."""
    features, targets = shape_of(moments)
    if not intercept:
        for a in range(features + targets):
            pull = moments[WEIGHT, HEADER] * moments[a, MEAN]
            for j in range(smaller(a + 1, features)):
                moments[a, j] += pull * moments[j, MEAN]
    for first in range(0, features, LINE):
        last = smaller(first + LINE, features)
        for j in range(last):
            for a in range(larger(first, j + 1), last):
                moments[j, a] = item(moments, (a, j))
