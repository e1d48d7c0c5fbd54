"""Rolling windows, from moments that are never subtracted from, so that nothing drifts.

Consecutive windows form a tree. A node holds the moments of the rows that all of its windows share, and a
child adds the rows that only its own share. Only the nodes above the current window are kept.
"""

import math
from typing import Any

import numpy as np

from .compiler import entry, inline
from .control import stopped
from .moments import (
    BLOCK_ROWS,
    HEADER,
    MEAN,
    MEAN_REST,
    SQUARES,
    WEIGHT,
    Block,
    centre_block,
    complete,
    multiply_block,
    new_block,
    reset,
)
from .simd import item, larger, smaller
from .solver.designs import Gram
from .solver.path import solve_path, work_for
from .solver.penalty import Options
from .solver.solve import CONVERGED
from .storage import Dense
from .vectors import Array, copy_row

LEVEL_BITS = 2  # a node has 2^LEVEL_BITS children


@inline
def _copy_faded(parent: Array, fade: float, child: Array, features: int, variables: int) -> None:
    for a in range(variables):
        copy_row(parent, a, fade, child, a, smaller(a + 1, features))
        child[a, MEAN], child[a, MEAN_REST] = parent[a, MEAN], parent[a, MEAN_REST]
        child[a, SQUARES] = fade * parent[a, SQUARES]
    child[WEIGHT, HEADER] = fade * parent[WEIGHT, HEADER]


@inline
def _add_around(
    moments: Array, X: Any, Y: Dense, weights: Array, decay: float, block: Block,
    start: int, skip_start: int, skip_stop: int, stop: int, control: Array,
) -> None:  # fmt: skip
    """Merge in the rows start..stop but for those skipped, with the last row's weight as the unit."""
    row, count = start if start < skip_start else skip_stop, 0
    while row < stop and not stopped(control):
        weight = item(weights, row) if len(weights) else 1.0
        block.ids[count] = row
        block.weights[0, count] = weight * math.exp(-decay * (stop - 1 - row)) if decay > 0 else weight
        count += block.weights[0, count] > 0
        row = skip_stop if row + 1 == skip_start else row + 1
        if count == BLOCK_ROWS or (count > 0 and row >= stop):
            centre_block(moments, X, Y, block, count)
            multiply_block(block, count + 1, X, X.columns + Y.columns, moments, 0, 1, block.ids, -1)
            count = 0


@entry
def solve_windows(
    nodes: Array, X: Any, Y: Dense, weights: Array, starts: Array, ends: Array, decay: float,
    l1_ratio: float, options: Options, models: Array, warm: int, control: Array,
) -> int:  # fmt: skip
    """Solve each window into `models` (window, target, 1). `nodes` is workspace: moments for each level."""
    p, variables, levels = X.columns, X.columns + Y.columns, len(nodes)
    for level in range(levels):
        reset(nodes[level], p, Y.columns)
    design = Gram(nodes[0])
    work, block = work_for(design, control), new_block(variables)
    shared = np.empty((levels + 1, 2), np.int64)  # the rows in each level's node
    shared[levels, 0] = shared[levels, 1] = 0
    worst = CONVERGED
    for i in range(len(models)):
        if stopped(control):
            break
        for level in range(levels - 1, -1, -1):
            size = 1 << (level * LEVEL_BITS)
            if i & (size - 1):
                continue
            start, stop = starts[smaller(i + size, len(models)) - 1], ends[i]
            have_start, have_stop = shared[level + 1, 0], shared[level + 1, 1]
            if have_start < have_stop:
                fade = math.exp(-decay * (stop - have_stop)) if decay > 0 else 1.0
                _copy_faded(nodes[level + 1], fade, nodes[level], p, variables)
            else:
                reset(nodes[level], p, Y.columns)
                have_start = have_stop = start
            _add_around(nodes[level], X, Y, weights, decay, block, start, have_start, have_stop, stop, control)
            shared[level, 0], shared[level, 1] = start, stop
        complete(design.summary, options.intercept)
        for t in range(Y.columns):
            if i > 0:
                for j in range(p):
                    models[i, t, 0, j] = models[i - 1, t, 0, j]
            status = solve_path(design, work, t, l1_ratio, options, models[i, t], 0, warm if i == 0 else 1, False)
            worst = larger(worst, status)
    return worst
