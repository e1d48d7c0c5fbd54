"""From blocks of rows to their moments.

Each variable has a typical value, its *shift*, taken off before anything is multiplied. That keeps the digits of a
timestamp, and it turns most of an indicator into zeros, however it was scaled. Products of zeros are skipped.
"""

from typing import Any

from fastenet._kernels.compiler import inline, kernel
from fastenet._kernels.machine.access import load, place_of, store
from fastenet._kernels.machine.control import ROWS_READ, stopped
from fastenet._kernels.machine.simd import LANES, any_lane, clip, if_greater, larger, smaller
from fastenet._kernels.machine.tiles import add_products, low_bits
from fastenet._kernels.machine.triangle import add_triangle
from fastenet._kernels.machine.vectors import LINE, Array, add_row, clear_row

from .blocks import (
    BLOCK_ROWS,
    SHIFTS,
    TOTAL_SQUARES,
    TOTALS,
    Block,
    name_rows,
    read_block,
    read_unshifted,
    row_and_weight,
)
from .moments import HEADER, SQUARES, WEIGHT, set_mean
from .storage import Dense, memory_of_rows

# Centring after multiplying is safe while (mean - shift)^2 is at most this many variances.
FAR_OFF = 9.0
_PREFETCHED_COLUMNS = 384  # up to which the next block is asked for
_MARKED_COLUMNS = 32  # from which looking for zeros can pay
_ATTEMPTS = 4


@inline
def _has_gaps(block: Block, features: int, count: int) -> bool:
    gaps = 0
    for band in range(features // LINE):
        gaps |= ~block.filled[band, 0] & low_bits(count)
    return gaps != 0


@inline
def choose_spaced_rows(weights: Array, order: Array, start: int, stop: int, ids: Array) -> int:
    """Name 9 or 27 evenly spaced rows of positive weight, and return how many, or 0 if there are none."""
    wanted, count = 27 if stop - start > 4 * BLOCK_ROWS else 9, 0
    stride = (stop - start) // wanted + 1
    for first in range(start, stop, stride):
        for position in range(first, smaller(first + stride, stop)):
            ids[count], weight = row_and_weight(order, weights, position)
            if weight > 0:
                count += 1
                break
    for t in range(count, wanted if count else 0):
        ids[t] = ids[t - count]
    return wanted if count else 0


@inline
def take_medians(values: Array, rows: int, columns: int, medians: Array) -> None:
    """Medians of three rows, and medians of those. `values` is overwritten."""
    while rows > 1:
        rows //= 3
        for t in range(rows):
            for j in range(0, columns, LANES):
                one, other = load(values, (t + rows, j)), load(values, (t + 2 * rows, j))
                store(values, (t, j), clip(load(values, (t, j)), smaller(one, other), larger(one, other)))
    for j in range(0, columns, LANES):
        store(medians, j, load(values, (0, j)))


@inline
def _centre_sums(block: Block, variables: int, weight: float) -> bool:
    """Turn the totals into steps from shift to mean, and centre the squares. False if that loses digits."""
    values, far_off = block.values, 0
    for j in range(0, variables, LANES):
        step = load(values, (TOTALS, j)) / weight
        excess = step * load(values, (TOTALS, j))
        squares = load(values, (TOTAL_SQUARES, j)) - excess
        store(values, (TOTALS, j), step)
        store(values, (TOTAL_SQUARES, j), larger(0.0, squares))
        far_off |= any_lane(if_greater(excess, FAR_OFF * squares, 1.0, 0.0))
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
    spaced = choose_spaced_rows(weights, order, start, stop, block.ids)
    if spaced == 0:
        return
    read_unshifted(X, Y, block, spaced)
    take_medians(values, spaced, variables, values[SHIFTS])
    own = shard * LINE, variables if shards else 0, larger(shards, 1) * LINE
    bands = range(*own)
    steps = BLOCK_ROWS * (variables // LINE + 2) ** 2 // 4  # rows of tiles
    for attempt in range(_ATTEMPTS):
        if attempt:  # the mean is known by now
            add_row(values, TOTALS, 1.0, values, SHIFTS, 0, variables)
            for a in bands:
                for row in range(a, smaller(a + LINE, variables)):
                    for j in range(0, X.columns, LANES):
                        store(cross, (row, j), 0.0)
        clear_row(values, TOTALS)
        clear_row(values, TOTAL_SQUARES)
        position, weight, marking = start, 0.0, X.columns >= _MARKED_COLUMNS and stop - start > BLOCK_ROWS
        while position < stop:
            if stopped(control):
                return
            count, position = name_rows(block, order, weights, position, stop)
            control[ROWS_READ] += count * (shard == attempt == 0)
            weight += read_block(X, Y, block, count, marking)
            has_gaps = marking and _has_gaps(block, X.columns, count)
            if shards:
                # Spread the next block's prefetches over as many steps as the last block took.
                coming = smaller(block.ids[count + LINE], X.rows - 1)
                is_run = X.columns <= _PREFETCHED_COLUMNS and 0 < coming - block.ids[0] < 2 * BLOCK_ROWS
                address, size = memory_of_rows(X, coming, smaller(X.rows - 1 - coming, BLOCK_ROWS) * is_run)
                step = smaller(size // steps + (size > 0), 8 * LINE)
                packing = block.packed, count * (len(block.packed) > 0 and not has_gaps)
                reached = add_triangle(values, block.filled, own, X.columns, *packing, cross, 0, address, step)
                steps = (reached - address) // step + 1 if step else steps
            marking = has_gaps or (marking and position < start + 4 * BLOCK_ROWS)
        if _centre_sums(block, variables, weight):
            break
    for a in bands:
        part = (a, 0), (variables - a, smaller(a + LINE, X.columns))
        add_products(values, (TOTALS, a), (TOTALS, 0), (1, 0), -weight, cross, *part, a, place_of(values, 0), 0)
    summary[WEIGHT, HEADER] = weight
    for a in range(variables):
        set_mean(summary, a, values[SHIFTS, a], values[TOTALS, a])
        summary[a, SQUARES] = values[TOTAL_SQUARES, a]
