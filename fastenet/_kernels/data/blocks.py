"""Reading rows of X and y, in any form, into a block: shifted, weighted and side by side."""

from typing import Any, NamedTuple

import numpy as np

from fastenet._kernels.compiler import allocator, inline, kernel
from fastenet._kernels.machine.access import item, load, store, transpose
from fastenet._kernels.machine.simd import LANES, any_lane, first_lanes, lane_sum, root, smaller, splat
from fastenet._kernels.machine.tiles import WORD, low_bits
from fastenet._kernels.machine.triangle import room_to_pack
from fastenet._kernels.machine.vectors import LINE, Array, clear_row, odd_lines, padded, zeros

from .moments import MEAN
from .storage import AHEAD, PLAIN_DOUBLE, PLAIN_SINGLE, STAGED, Dense, fetch, stage_block, stage_rows

BLOCK_ROWS = 2 * WORD
# Rows of a block past those of the data. The sums are of shifted values, and are weighted.
SHIFTS, TOTALS, TOTAL_SQUARES = range(BLOCK_ROWS, BLOCK_ROWS + 3)
_GROUP = 4  # rows that are read together


class Block(NamedTuple):
    values: Array
    ids: Array
    weights: Array  # and their roots
    band: Array  # scratch for a few columns
    filled: Array  # for each LINE columns, two words with a bit for each row that is not all 0 there
    packed: Array


@allocator
def new_block(variables: int) -> Block:
    return Block(
        zeros(BLOCK_ROWS + 3, odd_lines(variables + LINE)),
        np.empty(BLOCK_ROWS + AHEAD + _GROUP, np.int64),
        zeros(2, BLOCK_ROWS),
        zeros(LANES, BLOCK_ROWS),
        np.empty((variables // LINE + 2, 2), np.int64),
        room_to_pack(variables),
    )


@inline
def row_and_weight(order: Array, weights: Array, position: int) -> tuple[int, float]:
    """An empty `order` takes the rows as they come, and empty `weights` are all 1."""
    row = item(order, position) if len(order) else position
    return row, item(weights, row) if len(weights) else 1.0


@inline
def name_rows(block: Block, order: Array, weights: Array, start: int, stop: int) -> tuple[int, int]:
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
    value = first_lanes(scale * (fetch(X, i, coming, j, block.values, (t, offset + j), form) - shift), X.columns - j)
    store(block.values, (t, offset + j), value)
    return value


@inline
def _row(block: Block, t: int, ahead: int) -> Any:
    """Its number, that of a row to prefetch, and its scale."""
    return item(block.ids, t), item(block.ids, t + ahead), splat(item(block.weights, (1, t)))


@inline
def _read_four(X: Any, block: Block, t: int, offset: int, marking: bool, form: int) -> None:
    values, ahead = block.values, AHEAD if X.columns < 64 else LINE
    r0, r1 = _row(block, t, ahead), _row(block, t + 1, ahead)
    r2, r3 = _row(block, t + 2, ahead), _row(block, t + 3, ahead)
    for j in range(0, X.columns, LANES):
        column, shift = offset + j, load(values, (SHIFTS, offset + j))
        v0 = _read_register(X, block, r0, t, j, offset, shift, form)
        v1 = _read_register(X, block, r1, t + 1, j, offset, shift, form)
        v2 = _read_register(X, block, r2, t + 2, j, offset, shift, form)
        v3 = _read_register(X, block, r3, t + 3, j, offset, shift, form)
        total, squares = r0[2] * v0 + r1[2] * v1 + r2[2] * v2 + r3[2] * v3, v0 * v0 + v1 * v1 + v2 * v2 + v3 * v3
        store(values, (TOTALS, column), load(values, (TOTALS, column)) + total)
        store(values, (TOTAL_SQUARES, column), load(values, (TOTAL_SQUARES, column)) + squares)
        if marking:
            bits = any_lane(v0) + 2 * any_lane(v1) + 4 * any_lane(v2) + 8 * any_lane(v3)
            block.filled[j // LINE, t // WORD] |= bits << (t % WORD)


@kernel
def _stage(X: Any, block: Block, count: int, offset: int) -> None:
    stage_block(X, block.ids, count, block.band, block.values, offset)


@kernel
def _read_columns(X: Any, block: Block, count: int, offset: int, marking: bool) -> None:
    for t in range(0, count, _GROUP):
        form = stage_rows(X, block.ids, t, t + _GROUP, block.values, offset)
        # Each constant gives its own loop.
        if form == PLAIN_DOUBLE:
            _read_four(X, block, t, offset, marking, PLAIN_DOUBLE)
        elif form == PLAIN_SINGLE:
            _read_four(X, block, t, offset, marking, PLAIN_SINGLE)
        else:
            _read_four(X, block, t, offset, marking, STAGED)


@kernel
def read_block(X: Any, Y: Dense, block: Block, count: int, marking: bool) -> float:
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
    _stage(X, block, count, 0)
    _read_columns(X, block, count, 0, marking)
    _stage(Y, block, count, X.columns)
    _read_columns(Y, block, count, X.columns, False)
    return lane_sum(weight)


@inline
def read_unshifted(X: Any, Y: Dense, block: Block, count: int) -> None:
    for t in range(count):
        block.weights[0, t] = 1.0
    clear_row(block.values, SHIFTS)
    read_block(X, Y, block, count, False)


@kernel
def copy_columns(
    X: Dense, Y: Dense, weights: Array, order: Array, start: int, stop: int,
    summary: Array, centred: bool, matrix: Array, block: Block,
) -> None:  # fmt: skip
    """Give each variable a row of `matrix`: its values of positive weight, times their roots, and then zeros."""
    values, variables, done = block.values, X.columns + Y.columns, 0
    for a in range(variables):
        values[SHIFTS, a] = summary[a, MEAN] if centred else 0.0
    while start < stop:
        count, start = name_rows(block, order, weights, start, stop)
        read_block(X, Y, block, count, False)
        for t in range(count, padded(count)):
            clear_row(values, t)
        for j in range(0, variables, LANES):
            for t in range(0, padded(count), LANES):
                transpose(values, t, j, matrix, done + t)
        done += padded(count)
    for a in range(variables):
        for i in range(done, matrix.shape[1], LANES):
            store(matrix, (a, i), 0.0)
