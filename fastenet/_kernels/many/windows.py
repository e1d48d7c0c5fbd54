"""Rolling windows, from moments that are never subtracted from, so that nothing drifts.

Consecutive windows form a tree. A node holds the moments of the rows that all of its windows share, and a
child adds the rows that only its own share. Only the nodes above the current window are kept.
"""

import math
from typing import Any

import numpy as np

from fastenet._kernels.compiler import entry, inline, kernel
from fastenet._kernels.data.blocks import BLOCK_ROWS, Block, new_block, read_unshifted
from fastenet._kernels.data.moments import HEADER, MEAN, MEAN_REST, SQUARES, WEIGHT, complete, reset, sum_and_rest
from fastenet._kernels.data.storage import Dense
from fastenet._kernels.machine.access import item, load, place_of, prefetch, store
from fastenet._kernels.machine.control import stopped
from fastenet._kernels.machine.simd import LANES, larger, root, smaller
from fastenet._kernels.machine.triangle import add_triangle
from fastenet._kernels.machine.vectors import LINE, Array, clear_row, copy_row, padded, zeros
from fastenet._kernels.solver.designs import Gram
from fastenet._kernels.solver.path import solve_path, work_for
from fastenet._kernels.solver.penalty import Options
from fastenet._kernels.solver.solve import CONVERGED
from fastenet._kernels.solver.workspace import Work

LEVEL_BITS = 2  # a node has 2^LEVEL_BITS children
_MEANS, _RESTS, _SQUARES, _SUMMARY_ROWS = range(4)  # a node's summary, as rows
_ROW_WEIGHTS = _SUMMARY_ROWS  # of the rows that a block names


@inline
def _inherit(nodes: Array, summaries: Array, level: int, fade: float, features: int, variables: int) -> None:
    parent, child = nodes[level + 1], nodes[level]
    for a in range(variables):
        copy_row(parent, a, fade, child, a, smaller(a + 1, features))
    for row in range(_SUMMARY_ROWS):
        copy_row(summaries[level + 1], row, fade if row == _SQUARES else 1.0, summaries[level], row, variables)
    child[WEIGHT, HEADER] = fade * parent[WEIGHT, HEADER]


@inline
def _merge_block(node: Array, summary: Array, X: Any, Y: Dense, block: Block, count: int) -> None:
    """Welford's update: each row adds the outer product of its step from the mean of the rows before it."""
    values, variables = block.values, X.columns + Y.columns
    read_unshifted(X, Y, block, count)
    total = node[WEIGHT, HEADER]
    for t in range(count):
        before, weight = total, item(summary, (_ROW_WEIGHTS, t))
        total += weight
        scale = root(before * (weight / total))
        share = (weight if before > weight else -before) / total  # from the heavier side, whose digits matter
        for j in range(0, variables, LANES):
            value, mean, rest = load(values, (t, j)), load(summary, (_MEANS, j)), load(summary, (_RESTS, j))
            step = (value - mean) - rest
            mean, rest = (
                sum_and_rest(mean, rest + share * step) if before > weight else sum_and_rest(value, share * step)
            )
            store(summary, (_MEANS, j), mean)
            store(summary, (_RESTS, j), rest)
            store(summary, (_SQUARES, j), load(summary, (_SQUARES, j)) + (scale * step) * (scale * step))
            store(values, (t, j), scale * step)
    node[WEIGHT, HEADER] = total
    add_triangle(values, block.filled, (0, variables, LINE), X.columns, block.packed, 0, node, 0, place_of(node, 0), 0)


@inline
def _add_around(
    node: Array, summary: Array, X: Any, Y: Dense, weights: Array, decay: float, block: Block,
    start: int, skip_start: int, skip_stop: int, stop: int, control: Array,
) -> None:  # fmt: skip
    """Merge in the rows start..stop but for those skipped, with the last row's weight as the unit."""
    row, count = start if start < skip_start else skip_stop, 0
    while row < stop and not stopped(control):
        weight = item(weights, row) if len(weights) else 1.0
        weight = weight * math.exp(-decay * (stop - 1 - row)) if decay > 0 else weight
        block.ids[count], summary[_ROW_WEIGHTS, count] = row, weight
        count += weight > 0
        row = skip_stop if row + 1 == skip_start else row + 1
        if count == BLOCK_ROWS or (count > 0 and row >= stop):
            _merge_block(node, summary, X, Y, block, count)
            count = 0


@kernel
def _load_window(
    i: int, nodes: Array, summaries: Array, shared: Array, X: Any, Y: Dense, weights: Array,
    starts: Array, ends: Array, decay: float, block: Block, control: Array,
) -> None:  # fmt: skip
    """Bring the nodes from window i - 1 to window i, whose moments are then nodes[0]."""
    p, variables = X.columns, X.columns + Y.columns
    for level in range(len(nodes) - 1, -1, -1):
        size, summary = 1 << (level * LEVEL_BITS), summaries[level]
        if i & (size - 1):
            continue
        start, stop = starts[smaller(i + size, len(starts)) - 1], ends[i]
        have_start, have_stop = shared[level + 1, 0], shared[level + 1, 1]
        if have_start < have_stop:
            _inherit(nodes, summaries, level, math.exp(-decay * (stop - have_stop)) if decay > 0 else 1.0, p, variables)
        else:
            reset(nodes[level], p, Y.columns)
            for row in range(_SUMMARY_ROWS):
                clear_row(summary, row)
            have_start = have_stop = start
        _add_around(nodes[level], summary, X, Y, weights, decay, block, start, have_start, have_stop, stop, control)
        shared[level, 0], shared[level, 1] = start, stop
    for a in range(variables):
        nodes[0, a, MEAN], nodes[0, a, MEAN_REST] = item(summaries, (0, _MEANS, a)), item(summaries, (0, _RESTS, a))
        nodes[0, a, SQUARES] = item(summaries, (0, _SQUARES, a))


@kernel
def _solve_window(i: int, design: Gram, work: Work, l1_ratio: float, options: Options, models: Array, warm: int) -> int:
    for ahead in range(0, models.strides[0] // 8, LINE):
        prefetch(models, (i + 2) * models.strides[0] // 8 + ahead)
    complete(design.summary, options.intercept)
    worst = CONVERGED
    for t in range(models.shape[1]):
        for j in range(work.notes[0].features * (i > 0)):
            models[i, t, 0, j] = item(models, (i - 1, t, 0, j))
        worst = larger(
            worst, solve_path(design, work, t, l1_ratio, options, models[i, t], 0, warm if i == 0 else 1, False)
        )
    return worst


@entry
def solve_windows(
    nodes: Array, X: Any, Y: Dense, weights: Array, starts: Array, ends: Array, decay: float,
    l1_ratio: float, options: Options, models: Array, warm: int, control: Array,
) -> int:  # fmt: skip
    """Solve each window into `models` (window, target, 1). `nodes` is workspace: moments for each level."""
    p, variables, levels = X.columns, X.columns + Y.columns, len(nodes)
    reset(nodes[0], p, Y.columns)
    design = Gram(nodes[0])
    work, block = work_for(design, control), new_block(variables)
    width = larger(padded(variables), BLOCK_ROWS)
    summaries = zeros(levels * (_ROW_WEIGHTS + 1), width).reshape((levels, _ROW_WEIGHTS + 1, width))
    shared = np.empty((levels + 1, 2), np.int64)  # the rows in each level's node
    shared[levels, 0] = shared[levels, 1] = 0
    worst = CONVERGED
    for i in range(len(models)):
        if stopped(control):
            break
        _load_window(i, nodes, summaries, shared, X, Y, weights, starts, ends, decay, block, control)
        worst = larger(worst, _solve_window(i, design, work, l1_ratio, options, models, warm))
    return worst
