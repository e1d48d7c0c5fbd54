"""Rows on their way into moments, a block at a time.

Each variable has a typical value, its *shift*, taken off before anything is multiplied. That keeps the digits of a
timestamp, and it turns most of an indicator into zeros, however it was scaled. Products of zeros are skipped.
"""

from typing import Any, NamedTuple

import numpy as np

from .compiler import allocator, inline, kernel
from .control import ROWS_READ, stopped
from .moments import HEADER, MEAN, SQUARES, WEIGHT, set_mean
from .simd import (
    LANES,
    any_lane,
    clip,
    first_lanes,
    if_greater,
    item,
    lane_sum,
    larger,
    load,
    root,
    smaller,
    splat,
    store,
    transpose,
)
from .storage import AHEAD, ANY_FORM, PLAIN_DOUBLE, PLAIN_SINGLE, Dense, fetch, memory_of_rows, stage_rows
from .vectors import (
    LINE,
    WORD,
    Array,
    add_products,
    add_products_and_prefetch,
    add_row,
    clear_row,
    low_bits,
    odd_lines,
    padded,
    zeros,
)

BLOCK_ROWS = 2 * WORD
# Rows of a block past those of the data. The sums are of shifted values, and are weighted.
_SHIFTS, _TOTALS, _TOTAL_SQUARES = range(BLOCK_ROWS, BLOCK_ROWS + 3)
# Centring after multiplying is safe while (mean - shift)^2 is at most this many variances.
_FAR_OFF = 9.0
_PANEL = 384  # columns of a block that stay in L2
_GROUP = 4  # rows that are read together
_MARKED_COLUMNS = 32  # from which looking for zeros can pay
_ATTEMPTS = 4


class Block(NamedTuple):
    values: Array
    ids: Array
    weights: Array  # and their roots
    filled: Array  # for each LINE columns, two words with a bit for each row that is not all 0 there
    columns: Array  # scratch for the entries of a sparse row


@allocator
def new_block(variables: int) -> Block:
    return Block(
        zeros(BLOCK_ROWS + 3, odd_lines(variables + LINE)),
        np.empty(BLOCK_ROWS + AHEAD + _GROUP, np.int64),
        zeros(2, BLOCK_ROWS),
        np.empty((variables // LINE + 2, 2), np.int64),
        np.empty(variables, np.int64),
    )


@inline
def row_and_weight(order: Array, weights: Array, position: int) -> tuple[int, float]:
    """An empty `order` takes the rows as they come, and empty `weights` are all 1."""
    row = item(order, position) if len(order) else position
    return row, item(weights, row) if len(weights) else 1.0


@inline
def _name_rows(block: Block, order: Array, weights: Array, start: int, stop: int) -> tuple[int, int]:
    """Name the next rows of positive weight, and some to come. Returns how many, and where to go on."""
    ids, count = block.ids, 0
    if len(order) == len(weights) == 0:
        count = smaller(stop - start, BLOCK_ROWS)
        for t in range(count + AHEAD):
            ids[t] = start + t
        for t in range(0, count, LANES):
            store(block.weights, (0, t), 1.0)
        return count, start + count
    while start < stop and count < BLOCK_ROWS:
        row, weight = row_and_weight(order, weights, start)
        ids[count], block.weights[0, count] = row, weight
        count += weight > 0
        start += 1
    for t in range(AHEAD):
        ids[count + t] = item(order, smaller(start + t, len(order) - 1)) if len(order) else start + t
    return count, start


@inline
def _read_register(X: Any, block: Block, rows: Any, t: int, j: int, offset: int, shift: Any, form: int) -> Any:
    i, coming, scale = rows
    value = first_lanes(scale * (fetch(X, i, coming, j, block.values, t, form) - shift), X.columns - j)
    store(block.values, (t, offset + j), value)
    return value


@inline
def _row(block: Block, t: int, ahead: int) -> Any:
    return item(block.ids, t), item(block.ids, t + ahead), splat(item(block.weights, (1, t)))


@inline
def _read_four(X: Any, block: Block, t: int, offset: int, marking: bool, form: int) -> None:
    values, ahead = block.values, AHEAD if X.columns < 64 or form == ANY_FORM else LINE
    r0, r1, r2, r3 = (
        _row(block, t, ahead),
        _row(block, t + 1, ahead),
        _row(block, t + 2, ahead),
        _row(block, t + 3, ahead),
    )
    for j in range(0, X.columns, LANES):
        column, shift = offset + j, load(values, (_SHIFTS, offset + j))
        v0 = _read_register(X, block, r0, t, j, offset, shift, form)
        v1 = _read_register(X, block, r1, t + 1, j, offset, shift, form)
        v2 = _read_register(X, block, r2, t + 2, j, offset, shift, form)
        v3 = _read_register(X, block, r3, t + 3, j, offset, shift, form)
        total, squares = r0[2] * v0 + r1[2] * v1 + r2[2] * v2 + r3[2] * v3, v0 * v0 + v1 * v1 + v2 * v2 + v3 * v3
        store(values, (_TOTALS, column), load(values, (_TOTALS, column)) + total)
        store(values, (_TOTAL_SQUARES, column), load(values, (_TOTAL_SQUARES, column)) + squares)
        if marking:
            bits = any_lane(v0) + 2 * any_lane(v1) + 4 * any_lane(v2) + 8 * any_lane(v3)
            block.filled[j // LINE, t // WORD] |= bits << (t % WORD)


@kernel
def _read_columns(X: Any, block: Block, count: int, offset: int, marking: bool) -> None:
    for t in range(0, count, _GROUP):
        form = stage_rows(X, block.ids, t, t + _GROUP, block.values)
        # Each constant gives its own loop.
        if form == PLAIN_DOUBLE:
            _read_four(X, block, t, offset, marking, PLAIN_DOUBLE)
        elif form == PLAIN_SINGLE:
            _read_four(X, block, t, offset, marking, PLAIN_SINGLE)
        else:
            _read_four(X, block, t, offset, marking, ANY_FORM)


@kernel
def _read_block(X: Any, Y: Dense, block: Block, count: int, marking: bool) -> float:
    """Read the `count` rows that `block` names, shifted and times the roots of their weights, and add to its sums.

    Without `marking`, no zeros are looked for. Returns the weight of the rows.
    """
    weight = splat(0.0)
    for t in range(0, count, LANES):
        weights = first_lanes(load(block.weights, (0, t)), count - t)
        store(block.weights, (1, t), root(weights))
        weight += weights
    for t in range(count, (count + _GROUP - 1) & -_GROUP):
        block.ids[t] = block.ids[0]
    for band in range(len(block.filled)):
        is_marked = marking and band < X.columns // LINE
        block.filled[band, 0] = 0 if is_marked else low_bits(count)
        block.filled[band, 1] = 0 if is_marked else low_bits(count - WORD)
    _read_columns(X, block, count, 0, marking)
    _read_columns(Y, block, count, X.columns, False)
    return lane_sum(weight)


@inline
def multiply_block(
    block: Block, features: int, variables: int, cross: Array, shard: int, shards: int, address: int, step: int
) -> int:
    """Add the block's products to one shard's rows of the lower triangle of `cross`.

    It prefetches as `add_products_and_prefetch` does, and returns the address reached.
    """
    filled = block.filled
    for panel in range(0, features, _PANEL):
        for a in range(shard * LINE, variables, shards * LINE):
            stop = smaller(smaller(a + LINE, features), panel + _PANEL)
            for b in range(panel, stop, 2 * LINE):
                low = item(filled, (a // LINE, 0)) & (item(filled, (b // LINE, 0)) | item(filled, (b // LINE + 1, 0)))
                high = item(filled, (a // LINE, 1)) & (item(filled, (b // LINE, 1)) | item(filled, (b // LINE + 1, 1)))
                if low | high:
                    last = smaller(b + 2 * LINE, stop)
                    address = add_products_and_prefetch(
                        block.values, 0, (low, high), 1.0, cross, a, variables - a, b, last, address, step
                    )
    return address


@inline
def _has_gaps(block: Block, features: int, count: int) -> bool:
    gaps = 0
    for band in range(features // LINE):
        gaps |= ~block.filled[band, 0] & low_bits(count)
    return gaps != 0


@inline
def read_unshifted(X: Any, Y: Dense, block: Block, count: int) -> None:
    for t in range(count):
        block.weights[0, t] = 1.0
    clear_row(block.values, _SHIFTS)
    _read_block(X, Y, block, count, False)


@inline
def _choose_shifts(X: Any, Y: Dense, weights: Array, order: Array, start: int, stop: int, block: Block) -> bool:
    """Take medians of three, and medians of those, over a few evenly spaced rows. False if no row has weight."""
    values, wanted, count = block.values, 27 if stop - start > 4 * BLOCK_ROWS else 9, 0
    stride = (stop - start) // wanted + 1
    for first in range(start, stop, stride):
        for position in range(first, smaller(first + stride, stop)):
            block.ids[count], weight = row_and_weight(order, weights, position)
            if weight > 0:
                count += 1
                break
    if count == 0:
        return False
    for t in range(count, wanted):
        block.ids[t] = block.ids[t - count]
    read_unshifted(X, Y, block, wanted)
    while wanted > 1:
        wanted //= 3
        for t in range(wanted):
            for j in range(0, X.columns + Y.columns, LANES):
                one, other = load(values, (t + wanted, j)), load(values, (t + 2 * wanted, j))
                median = clip(load(values, (t, j)), smaller(one, other), larger(one, other))
                store(values, (t if wanted > 1 else _SHIFTS, j), median)
    return True


@inline
def _centre_sums(block: Block, variables: int, weight: float) -> bool:
    """Turn the totals into steps from shift to mean, and centre the squares. False if that loses digits."""
    values, far_off = block.values, 0
    for j in range(0, variables, LANES):
        step = load(values, (_TOTALS, j)) / weight
        excess = step * load(values, (_TOTALS, j))
        squares = load(values, (_TOTAL_SQUARES, j)) - excess
        store(values, (_TOTALS, j), step)
        store(values, (_TOTAL_SQUARES, j), larger(0.0, squares))
        far_off |= any_lane(if_greater(excess, _FAR_OFF * squares, 1.0, 0.0))
    return not far_off


@kernel
def summarize_rows(
    X: Any, Y: Dense, weights: Array, order: Array, start: int, stop: int,
    summary: Array, cross: Array, shard: int, shards: int, block: Block, control: Array,
) -> None:  # fmt: skip
    """Fill an empty summary from the rows order[start:stop], and one shard's rows of `cross`.

    For moments, `summary` and `cross` are one. For no products, there are no shards.
    """
    values, variables = block.values, X.columns + Y.columns
    if not _choose_shifts(X, Y, weights, order, start, stop, block):
        return
    bands = range(shard * LINE, variables if shards else 0, larger(shards, 1) * LINE)
    steps = BLOCK_ROWS * (variables // LINE + 2) ** 2 // 4  # rows of tiles
    for attempt in range(_ATTEMPTS):
        if attempt:  # the mean is known by now
            add_row(values, _TOTALS, 1.0, values, _SHIFTS, 0, variables)
            for a in bands:
                for row in range(a, smaller(a + LINE, variables)):
                    for j in range(0, X.columns, LANES):
                        store(cross, (row, j), 0.0)
        clear_row(values, _TOTALS)
        clear_row(values, _TOTAL_SQUARES)
        position, weight, marking = start, 0.0, X.columns >= _MARKED_COLUMNS and stop - start > BLOCK_ROWS
        while position < stop:
            if stopped(control):
                return
            count, position = _name_rows(block, order, weights, position, stop)
            control[ROWS_READ] += count * (shard == attempt == 0)
            weight += _read_block(X, Y, block, count, marking)
            if shards:
                # Spread the next block's prefetches over as many steps as the last block took.
                is_run = X.columns <= _PANEL and 0 < block.ids[count + _GROUP] - block.ids[0] < 2 * BLOCK_ROWS
                address, size = memory_of_rows(X, block.ids[count + _GROUP], BLOCK_ROWS * is_run)
                step = smaller(size // steps + (size > 0), 8 * LINE)
                reached = multiply_block(block, X.columns, variables, cross, shard, shards, address, step)
                steps = (reached - address) // step + 1 if step else steps
            marking = marking and (position < start + 4 * BLOCK_ROWS or _has_gaps(block, X.columns, count))
        if _centre_sums(block, variables, weight):
            break
    for a in bands:
        add_products(values, _TOTALS, (1, 0), -weight, cross, a, variables - a, 0, smaller(a + LINE, X.columns))
    summary[WEIGHT, HEADER] = weight
    for a in range(variables):
        set_mean(summary, a, values[_SHIFTS, a], values[_TOTALS, a])
        summary[a, SQUARES] = values[_TOTAL_SQUARES, a]


@kernel
def copy_columns(
    X: Dense, Y: Dense, weights: Array, order: Array, start: int, stop: int,
    summary: Array, centred: bool, matrix: Array, block: Block,
) -> None:  # fmt: skip
    """Give each variable a row of `matrix`: its values of positive weight, times their roots, and then zeros."""
    values, variables, done = block.values, X.columns + Y.columns, 0
    for a in range(variables):
        values[_SHIFTS, a] = summary[a, MEAN] if centred else 0.0
    while start < stop:
        count, start = _name_rows(block, order, weights, start, stop)
        _read_block(X, Y, block, count, False)
        for t in range(count, padded(count)):
            clear_row(values, t)
        for j in range(0, variables, LANES):
            for t in range(0, padded(count), LANES):
                transpose(values, t, j, matrix, done + t)
        done += padded(count)
    for a in range(variables):
        for i in range(done, matrix.shape[1], LANES):
            store(matrix, (a, i), 0.0)
