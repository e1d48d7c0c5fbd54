"""The solver along a list of alphas. A single fit is a list of one."""

from typing import Any

import numpy as np

from ..compiler import allocator, entry, inline, kernel
from ..control import MODELS_FITTED, stopped
from ..moments import HEADER, MEAN, WEIGHT, shape_of
from ..simd import LANES, clip, if_greater, item, larger, load, load_up_to, root, smaller, store
from ..vectors import Array, list_nonzero, padded
from .designs import column_dot, sizes
from .penalty import Options, set_alpha, set_problem
from .solve import BAD_INPUT, CONVERGED, CRAMPED, INTERRUPTED, solve
from .workspace import (
    ACTIVE,
    COEF,
    L1_PER_ALPHA,
    L2_PER_ALPHA,
    LOWER,
    NORM,
    STATE,
    UPPER,
    Work,
    new_work,
    with_largest_factor,
)

# A model is a row: its coefficients, and then these.
EXTRAS = 6
ALPHA, INTERCEPT, OBJECTIVE, GAP, ITERATIONS, STATUS = range(-EXTRAS, 0)

RIDGE_AS_RATIO = 1e-3  # no alpha empties a ridge model, so its grid starts where this l1_ratio's would
_LONGEST_STRIDE = 4
_MERE_ROUNDING = 1e-10
OVERWHELMING = 1e150


@allocator
def work_for(design: Any, control: Array) -> Work:
    features = shape_of(design.summary)[0]
    return new_work(features, sizes(design).state, smaller(sizes(design).capacity, features), control)


@inline
def _largest_useful_alpha(design: Any, work: Work, l1_ratio: float) -> float:
    """The alpha from which on no penalised feature leaves the model that is in `work`.

    If none ever would, it is one that is large in the units of the data.
    """
    table, top, ample = work.table, 0.0, 0.0
    for j in range(work.notes[0].features):
        pull, w = column_dot(design, j, work.states, STATE), table[COEF, j]
        weight = table[L1_PER_ALPHA, j] if l1_ratio > 0 else RIDGE_AS_RATIO * table[L2_PER_ALPHA, j]
        if weight > 0 and table[LOWER, j] < table[UPPER, j]:
            most = table[NORM, j] * root(work.notes[0].target_squares)
            ample = larger(ample, most / weight)
            if abs(pull) > _MERE_ROUNDING * most and (w < table[UPPER, j] if pull > 0 else w > table[LOWER, j]):
                top = larger(top, abs(pull) / weight)
    return top if top > 0 else ample if ample > 0 else 1.0


@inline
def _start_at(table: Array, j: int, w: Any) -> None:
    store(table, (COEF, j), clip(w, load(table, (LOWER, j)), load(table, (UPPER, j))))


@inline
def _extrapolate(work: Work, models: Array, row: int) -> None:
    """Start on the line through the last two models, which is exact for a lasso between its kinks."""
    table, features = work.table, work.notes[0].features
    last, before = models[row - 1, ALPHA], models[row - 2, ALPHA]
    stride = (models[row, ALPHA] - last) / (last - before)
    if 0 < stride < _LONGEST_STRIDE:
        for j in range(0, features, LANES):
            w = load_up_to(models, (row - 1, j), features - j)
            guess = w + stride * (w - load_up_to(models, (row - 2, j), features - j))
            guess = if_greater(w, 0.0, larger(guess, 0.0), if_greater(0.0, w, smaller(guess, 0.0), 0.0))
            _start_at(table, j, guess)


@inline
def _record(design: Any, work: Work, intercept: bool, models: Array, row: int, is_bad: bool) -> None:
    count, offset = list_nonzero(work.table, COEF, padded(work.notes[0].features), work.lists[ACTIVE]), 0.0
    for j in range(work.notes[0].features):
        models[row, j] = np.nan if is_bad else item(work.table, (COEF, j))
    for i in range(count):
        j = item(work.lists, (ACTIVE, i))
        offset += item(work.table, (COEF, j)) * design.summary[j, MEAN]
    models[row, INTERCEPT] = (
        np.nan if is_bad else design.summary[work.notes[0].target, MEAN] - offset if intercept else 0.0
    )


@kernel
def _solve_rows(
    design: Any, work: Work, l1_ratio: float, options: Options,
    models: Array, first: int, warm: int, relative: bool, resumed: bool,
) -> int:  # fmt: skip
    """Go on from notes.row. Row first - 1 stands for the model in which only unpenalised features move."""
    table, notes, worst = work.table, work.notes[0], CONVERGED
    for row in range(notes.row, len(models)):
        if stopped(work.control):
            return INTERRUPTED
        if not resumed:
            notes.iterations = 0
            if row >= first and (row < warm or row == first > 0):
                source = row if row < warm else row - 1
                for j in range(0, notes.features, LANES):
                    _start_at(table, j, load_up_to(models, (source, j), notes.features - j))
            if row >= larger(larger(warm, first), 2):
                _extrapolate(work, models, row)
            set_alpha(work, models[row, ALPHA] if row >= first else OVERWHELMING)
        aim, resumed = options.aim * (row >= first), False
        objective, gap, notes.iterations, status = solve(design, work, options, aim, notes.iterations)
        if status == CRAMPED:
            notes.row, notes.worst = row, worst
            return CRAMPED
        if row >= first:
            _record(design, work, options.intercept, models, row, status == BAD_INPUT)
            models[row, OBJECTIVE] = objective / design.summary[WEIGHT, HEADER]
            models[row, GAP], models[row, ITERATIONS], models[row, STATUS] = gap, notes.iterations, status
            work.control[MODELS_FITTED] += 1
            worst = larger(worst, status)
        elif relative:
            top = _largest_useful_alpha(design, work, l1_ratio)
            for later in range(first, len(models)):
                models[later, ALPHA] *= top
    return worst


@allocator
def _resume_with_largest_factor(
    design: Any, work: Work, l1_ratio: float, options: Options, models: Array, first: int, warm: int, relative: bool
) -> int:
    worst = _solve_rows(design, with_largest_factor(work), l1_ratio, options, models, first, warm, relative, True)
    return larger(worst, work.notes[0].worst)


@kernel
def solve_path(
    design: Any, work: Work, target: int, l1_ratio: float, options: Options,
    models: Array, first: int, warm: int, relative: bool,
) -> int:  # fmt: skip
    """Solve models[first:] at the alphas that they hold, in order, and return the worst status.

    Rows before `warm` hold a starting point, and the others start from the rows above. If `relative`, the
    alphas come as fractions of the top of the automatic grid.
    """
    table, notes = work.table, work.notes[0]
    set_problem(work, design.summary, target, l1_ratio, options)
    unpenalised = 0
    for j in range(notes.features):
        unpenalised += (table[L1_PER_ALPHA, j] + table[L2_PER_ALPHA, j] == 0) & (table[LOWER, j] < table[UPPER, j])
    notes.row = first - (relative or (warm == 0 and 0 < unpenalised < notes.features))
    status = _solve_rows(design, work, l1_ratio, options, models, first, warm, relative, False)
    if status == CRAMPED:
        return _resume_with_largest_factor(design, work, l1_ratio, options, models, first, warm, relative)
    return status


@entry
def solve_targets(
    design: Any, first_target: int, l1_ratio: float, options: Options,
    models: Array, first: int, warm: int, relative: bool, control: Array,
) -> int:  # fmt: skip
    """`solve_path` for each of `models`, which has an axis for consecutive targets."""
    work, worst = work_for(design, control), CONVERGED
    for t in range(len(models)):
        status = solve_path(design, work, first_target + t, l1_ratio, options, models[t], first, warm, relative)
        worst = larger(worst, status)
    return worst
