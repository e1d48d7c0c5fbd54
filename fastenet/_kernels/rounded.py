"""Products of the codes that `round_blocks` keeps."""

from typing import Any

import numpy as np

from .access import item, load, prefetch, store
from .blocks import BLOCK_ROWS
from .compiler import entry, inline
from .control import stopped
from .quads import add_quad_products, quad_totals
from .rounding import BLOCK_QUADS, CODE_NORM, FAINTEST, RUN, multiply_run
from .set_products import stage_slots
from .simd import LANES, lane_sums, larger, root, rounded, smaller, splat
from .vectors import LINE, Array, add_listed_rows, aligned, clear_row, dot, odd_lines, padded, zeros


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


@entry
def coded_gram_times(
    codes: Array, shorts: Array, steps: Array, features: Array, coef: Array, start: int, stop: int, control: Array
) -> Array:
    """Nearly Z'Z[:, features] coef, for the rounded Z of the blocks start..stop. `shorts` is `codes` as int16."""
    products, fitted, quads = zeros(1, codes.shape[1]), zeros(1, BLOCK_ROWS), zeros(1, BLOCK_QUADS)
    fitted_codes, scales = quads.view(np.int16), np.empty(len(features))
    for block in range(start, stop):
        if stopped(control):
            break
        for a in range(len(features)):
            scales[a] = item(coef, a) * item(steps, (block, item(features, a)))
        clear_row(fitted, 0)
        add_listed_rows(shorts[block], features, scales, len(features), fitted, 0, 0, BLOCK_ROWS)
        step = root(larger(dot(fitted, 0, fitted, 0, 0, BLOCK_ROWS), FAINTEST)) / CODE_NORM
        for t in range(BLOCK_ROWS):
            fitted_codes[0, t] = np.int32(rounded(item(fitted, (0, t)) * (1 / step)))
        for j in range(0, codes.shape[1], LINE):
            tile = _four_totals(codes[block], j, quads) + _four_totals(codes[block], j + 4, quads)
            for part, sums in enumerate(lane_sums(tile)):
                k = j + part * LANES
                store(products, (0, k), load(products, (0, k)) + sums * step * load(steps, (block, k)))
    return products[0]
