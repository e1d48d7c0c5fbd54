"""Many problems, each on its own set of rows: batches, groups and resamples."""

from typing import Any, NamedTuple

import numpy as np

from fastenet._kernels.compiler import by_type, entry, inline
from fastenet._kernels.data.blocks import Block, copy_columns, new_block, row_and_weight
from fastenet._kernels.data.moments import HEADER, WEIGHT, complete, reset
from fastenet._kernels.data.products import summarize_rows
from fastenet._kernels.data.storage import Dense
from fastenet._kernels.data.summarize import summarize_into
from fastenet._kernels.machine.control import stopped
from fastenet._kernels.machine.draws import draw_uniform
from fastenet._kernels.machine.simd import larger, root, smaller
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.solver.designs import Columns, Gram
from fastenet._kernels.solver.models import ALPHA, EXTRAS
from fastenet._kernels.solver.path import solve_path, work_for
from fastenet._kernels.solver.penalty import Options
from fastenet._kernels.solver.solve import CONVERGED, UNRESOLVED

from .errors import add_errors_on_rows


class RowSets(NamedTuple):
    """Problem i has the rows order[offsets[i]:offsets[i + 1]], or, given seeds, a random draw from `order`."""

    order: Array
    offsets: Array
    seeds: Array
    with_replacement: bool


@entry
def draw_weights(seed: int, with_replacement: bool, order: Array, weights: Array, drawn: Array) -> None:
    """Weights for a bootstrap sample of the rows in `order`, or for half of them."""
    n, state = len(order), np.uint64(seed)
    wanted = larger(n // 2, 1)
    for row in order:
        drawn[row] = 0.0
    for i in range(n):
        uniform, state = draw_uniform(state)
        if with_replacement:
            row, weight = row_and_weight(order, weights, smaller(int(uniform * n), n - 1))
            drawn[row] += weight
        elif uniform * (n - i) < wanted:
            row, weight = row_and_weight(order, weights, i)
            drawn[row] = weight
            wanted -= 1


def _load_gram(
    design: Gram, X: Any, Y: Dense, weights: Array, order: Array, start: int, stop: int,
    intercept: bool, block: Block, control: Array,
) -> None:  # fmt: skip
    reset(design.summary, X.columns, Y.columns)
    summarize_into(X, (Y, weights, order, start, stop, design.summary, design.summary, 0, 1, block, control))
    complete(design.summary, intercept)


def _load_columns(
    design: Columns, X: Dense, Y: Dense, weights: Array, order: Array, start: int, stop: int,
    intercept: bool, block: Block, control: Array,
) -> None:  # fmt: skip
    reset(design.summary, X.columns, Y.columns)
    summarize_rows(X, Y, weights, order, start, stop, design.summary, design.summary, 0, 0, block, control)
    copy_columns(X, Y, weights, order, start, stop, design.summary, intercept, design.matrix, block)


# Fill a design from the rows order[start:stop].
_load = by_type("load", {Gram: _load_gram, Columns: _load_columns})


@entry
def load_design(
    design: Any, X: Any, Y: Dense, weights: Array, order: Array, start: int, stop: int, intercept: bool, control: Array
) -> None:
    _load(design, X, Y, weights, order, start, stop, intercept, new_block(X.columns + Y.columns), control)


@entry
def solve_row_sets(
    design: Any, X: Any, Y: Dense, weights: Array, sets: RowSets, first: int,
    l1_ratio: float, options: Options, models: Array, warm: int, control: Array,
) -> int:  # fmt: skip
    """Solve problems `first` and on, into `models` (problem, target, alpha). `design` is workspace."""
    work, block = work_for(design, control), new_block(X.columns + Y.columns)
    used = np.empty(X.rows) if len(sets.seeds) else weights
    worst = CONVERGED
    for i in range(len(models)):
        if stopped(control):
            break
        if len(sets.seeds):
            draw_weights(sets.seeds[first + i], sets.with_replacement, sets.order, weights, used)
            start, stop = 0, len(sets.order)
        else:
            start, stop = sets.offsets[first + i], sets.offsets[first + i + 1]
        _load(design, X, Y, used, sets.order, start, stop, options.intercept, block, control)
        for t in range(Y.columns):
            worst = larger(worst, solve_path(design, work, t, l1_ratio, options, models[i, t], 0, warm, False))
    return worst


@inline
def fold_edge(rows: int, folds: int, fold: int) -> int:
    """Where a contiguous fold starts. The first rows % folds of them have one row more."""
    return fold * (rows // folds) + smaller(fold, rows % folds)


@entry
def score_row_sets(
    design: Any, X: Any, Y: Dense, weights: Array, sets: RowSets, first: int,
    l1_ratio: float, options: Options, grid: Array, relative: bool, tops: Array,
    errors: Array, statuses: Array, control: Array,
) -> None:  # fmt: skip
    """Cross-validate problems `first` and on, each on its own grid, tops[problem, target] * grid[target].

    `errors` (problem, target, fold, alpha) starts as zeros. A fold that cannot be scored is set to NaN.
    `statuses` gets each problem's worst, and one that starts as UNRESOLVED is left out.
    """
    work, block = work_for(design, control), new_block(X.columns + Y.columns)
    path = np.empty((grid.shape[1], X.columns + EXTRAS))
    for i in range(len(errors)):
        if statuses[i] == UNRESOLVED:
            continue
        start, n = sets.offsets[first + i], sets.offsets[first + i + 1] - sets.offsets[first + i]
        folds, train = smaller(errors.shape[2], n), np.empty(n, np.int64)
        test, roots = np.empty(n, np.int64), np.empty(n)
        for fold in range(-1 if relative else 0, errors.shape[2]):  # fold -1 holds nothing out, and finds the grid
            if stopped(control):
                return
            low, high = 0, 0
            if 0 <= fold < folds:
                low, high = fold_edge(n, folds, fold), fold_edge(n, folds, fold + 1)
            held_out = 0.0
            for position in range(n):
                row, weight = row_and_weight(sets.order, weights, start + position)
                if low <= position < high:
                    held_out, test[position], roots[position] = held_out + weight, row, weight
                else:
                    train[position if position < low else position - (high - low)] = row
            for position in range(low, high):
                roots[position] = root(roots[position] / held_out)
            if fold < 0 or held_out > 0:
                _load(design, X, Y, weights, train, 0, n - (high - low), options.intercept, block, control)
            for t in range(Y.columns):
                if fold >= 0 and not (held_out > 0 and design.summary[WEIGHT, HEADER] > 0):
                    errors[i, t, fold, 0] = np.nan
                    continue
                for a in range(len(path)):
                    path[a, ALPHA] = 1.0 if fold < 0 else tops[i, t] * grid[t, a]
                models = path[: 1 if fold < 0 else len(path)]
                status = solve_path(design, work, t, l1_ratio, options, models, 0, 0, fold < 0)
                statuses[i] = larger(statuses[i], status)
                if fold < 0:
                    tops[i, t] = path[0, ALPHA]
                else:
                    add_errors_on_rows(X, Y, test[low:high], roots[low:high], t, path, errors[i, t, fold])
