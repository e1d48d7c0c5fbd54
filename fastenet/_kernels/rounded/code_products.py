"""Products of the codes that `round_blocks` makes."""

from typing import Any

import numpy as np

from fastenet._kernels.compiler import entry, inline, kernel
from fastenet._kernels.data.blocks import BLOCK_ROWS
from fastenet._kernels.data.streams import ask
from fastenet._kernels.machine.access import item, load, prefetch, store
from fastenet._kernels.machine.control import stopped
from fastenet._kernels.machine.quads import QUAD, add_quad_products, quad_totals
from fastenet._kernels.machine.simd import LANES, lane_sum, lane_sums, larger, root, rounded, smaller, splat
from fastenet._kernels.machine.singles import SINGLE_LANES, add_singles, load_as_singles
from fastenet._kernels.machine.tiles import PAIR_ROWS, tile_stepper, zero_tile
from fastenet._kernels.machine.triangle import PANEL
from fastenet._kernels.machine.vectors import (
    LINE,
    Array,
    aligned,
    clear_row,
    four_items,
    list_nonzero,
    odd_lines,
    padded,
    zeros,
)
from fastenet._kernels.passes.set_products import stage_slots

BLOCK_QUADS = BLOCK_ROWS // QUAD
RUN = 4  # blocks that are multiplied together
CODE_NORM = 2.0**15 - 8  # before rounding
FAINTEST = 1e-280  # a smaller sum of squares could be lost to underflow


@inline
def _add_quads(total: Any, run: Array, t: int, a: int, right: Any, by_rows: bool) -> Any:
    return add_quad_products(total, splat(item(run, (t, a))), right)


_step = tile_stepper(_add_quads)


@inline
def _add_scaled(tile: Any, steps: Array, block: int, a: int, b: int, products: Array) -> None:
    for i in range(PAIR_ROWS):
        scale = item(steps, (block, a + i)) * load(steps, (block, b))
        store(products, (a + i, b), load(products, (a + i, b)) + scale * quad_totals(tile[i]))


@kernel
def multiply_run(run: Array, steps: Array, blocks: int, bands: Any, products: Array, stream: Any, lines: int) -> None:
    """products[a, b] += the dot of columns a and b <= a, for the LINE columns a from each of range(*bands).

    Each tile asks for `lines` of the `stream`.
    """
    first, count, stride = bands
    for panel in range(0, count, PANEL):
        for band in range(first, count, stride):
            for b in range(panel, smaller(smaller(band + LINE, count), panel + PANEL), 2 * LANES):
                for block in range(blocks):
                    for a in range(band, band + LINE, PAIR_ROWS):
                        stream = ask(stream, lines)
                        left = right = zero_tile()
                        for t in range(block * BLOCK_QUADS, (block + 1) * BLOCK_QUADS):
                            left = _step(left, run, t, a, load(run, (t, b)), PAIR_ROWS, True)
                            right = _step(right, run, t, a, load(run, (t, b + LANES)), PAIR_ROWS, True)
                        _add_scaled(left, steps, block, a, b, products)
                        _add_scaled(right, steps, block, a, b + LANES, products)


@entry
def add_coded_products(
    codes: Array, steps: Array, features: Array, first_row: int, stride: int, products: Array, control: Array
) -> None:
    """Add to the lower triangle of the features' rounded X'X: LINE rows from `first_row`, and so on by `stride`."""
    count, band = len(features), zeros(LINE, BLOCK_QUADS)
    run, run_steps = aligned(RUN * BLOCK_QUADS, odd_lines(count + 2 * LINE)), zeros(RUN, padded(count) + 2 * LINE)
    for first in range(0, len(codes), RUN):
        if stopped(control):
            break
        blocks = smaller(RUN, len(codes) - first)
        for place in range(blocks):
            stage_slots(codes[first + place], features, 0, BLOCK_QUADS, band, run[place * BLOCK_QUADS :])
            for a in range(count):
                run_steps[place, a] = item(steps, (first + place, item(features, a)))
        multiply_run(run, run_steps, blocks, (first_row, count, stride), products, (0, 0, 0, 0), 0)


@inline
def _column_total(block: Array, j: int, fitted: Array) -> Any:
    total = splat(0.0)
    for quad in range(0, BLOCK_QUADS, LANES):
        prefetch(block, (j + 16) * BLOCK_QUADS + quad)
        total = add_quad_products(total, load(block, (j, quad)), load(fitted, (0, quad)))
    return quad_totals(total)


@inline
def _four_totals(block: Array, j: int, fitted: Array) -> Any:
    first, second = _column_total(block, j, fitted), _column_total(block, j + 1, fitted)
    return first, second, _column_total(block, j + 2, fitted), _column_total(block, j + 3, fitted)


@inline
def _fit_block(shorts: Array, used: Array, scales: Array, unit: float, count: int, fitted: Array) -> None:
    """fitted = the sum of the `used` columns times `scales` times `unit`, in float32. Four more scales must be 0."""
    clear_row(fitted, 0)
    for a in range(0, count, 4):
        columns, sizes = four_items(used, a), four_items(scales, a)
        for t in range(0, BLOCK_ROWS, SINGLE_LANES):
            total = load(fitted, (0, t // 2))
            for k in range(4):
                total = add_singles(total, np.float32(sizes[k] * unit), load_as_singles(shorts, (columns[k], t)))
            store(fitted, (0, t // 2), total)


@entry
def coded_gram_times(
    codes: Array, shorts: Array, steps: Array, coef: Array, start: int, stop: int, control: Array
) -> Array:
    """Nearly Z'Z coef, for the rounded Z of the blocks start..stop. `shorts` is `codes` as int16."""
    products, fitted, quads = zeros(1, codes.shape[1]), zeros(1, BLOCK_ROWS // 2), zeros(1, BLOCK_QUADS)
    singles, fitted_codes = fitted.view(np.float32), quads.view(np.int16)
    used, scales = np.empty(len(coef) + LINE, np.int64), np.zeros(len(coef) + LINE)
    count = list_nonzero(coef.reshape(1, -1), 0, len(coef), used)
    used[count:] = 0
    for block in range(start, stop):
        if stopped(control):
            break
        largest = FAINTEST
        for a in range(count):
            scales[a] = item(coef, item(used, a)) * item(steps, (block, item(used, a)))
            largest = larger(largest, abs(item(scales, a)))
        _fit_block(shorts[block], used, scales, 1 / largest, count, fitted)
        squares = splat(0.0)
        for t in range(0, BLOCK_ROWS, LANES):
            squares += load(singles, (0, t)) * load(singles, (0, t))
        step = root(larger(lane_sum(squares), FAINTEST)) / CODE_NORM
        for t in range(BLOCK_ROWS):
            fitted_codes[0, t] = np.int32(rounded(item(singles, (0, t)) * (1 / step)))
        step *= largest
        for j in range(0, codes.shape[1], LINE):
            tile = _four_totals(codes[block], j, quads) + _four_totals(codes[block], j + 4, quads)
            for part, sums in enumerate(lane_sums(tile)):
                k = j + part * LANES
                store(products, (0, k), load(products, (0, k)) + sums * step * load(steps, (block, k)))
    return products[0]
