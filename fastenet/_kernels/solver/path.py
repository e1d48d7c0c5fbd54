"""The solver along a list of alphas. A single fit is a list of one."""

from typing import Any

import numpy as np

from ..compiler import allocator, entry, inline
from ..control import MODELS_FITTED, stopped
from ..moments import HEADER, MEAN, WEIGHT, shape_of
from ..simd import clip, item, larger, root, smaller
from ..vectors import Array
from .designs import sizes
from .penalty import Options, set_alpha, set_problem
from .solve import BAD_INPUT, CONVERGED, CRAMPED, INTERRUPTED, solve
from .workspace import (
    COEF,
    CORRELATION,
    L1_PER_ALPHA,
    L2_PER_ALPHA,
    LOWER,
    NORM,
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
def _largest_useful_alpha(work: Work, l1_ratio: float) -> float:
    """The alpha from which on no penalised feature leaves the model that is in `work`.

    If none ever would, it is one that is large in the units of the data.
    """
    table, top, ample = work.table, 0.0, 0.0
    for j in range(work.notes[0].features):
        pull, w = table[CORRELATION, j], table[COEF, j]
        weight = table[L1_PER_ALPHA, j] if l1_ratio > 0 else RIDGE_AS_RATIO * table[L2_PER_ALPHA, j]
        if weight > 0 and table[LOWER, j] < table[UPPER, j]:
            most = table[NORM, j] * root(work.notes[0].target_squares)
            ample = larger(ample, most / weight)
            if abs(pull) > _MERE_ROUNDING * most and (w < table[UPPER, j] if pull > 0 else w > table[LOWER, j]):
                top = larger(top, abs(pull) / weight)
    return top if top > 0 else ample if ample > 0 else 1.0


@inline
def _extrapolate(work: Work, models: Array, row: int) -> None:
    """Start on the line through the last two models, which is exact for a lasso between its kinks."""
    table = work.table
    last, before = models[row - 1, ALPHA], models[row - 2, ALPHA]
    stride = (models[row, ALPHA] - last) / (last - before)
    if 0 < stride < _LONGEST_STRIDE:
        for j in range(work.notes[0].features):
            w = item(models, (row - 1, j))
            guess = w + stride * (w - item(models, (row - 2, j)))
            guess = guess if (guess > 0) == (w > 0) and w != 0 else 0.0
            table[COEF, j] = clip(guess, item(table, (LOWER, j)), item(table, (UPPER, j)))


@allocator
def solve_path(
    design: Any, work: Work, target: int, l1_ratio: float, options: Options,
    models: Array, first: int, warm: int, relative: bool,
) -> int:  # fmt: skip
    """Solve models[first:] at the alphas that they hold, in order, and return the worst status.

    Rows before `warm` hold a starting point, and the others start from the rows above. If `relative`, the
    alphas come as fractions of the top of the automatic grid.
    """
    table, features = work.table, work.notes[0].features
    set_problem(work, design.summary, target, l1_ratio, options)
    unpenalised = 0
    for j in range(features):
        unpenalised += table[L1_PER_ALPHA, j] + table[L2_PER_ALPHA, j] == 0 and table[LOWER, j] < table[UPPER, j]
    # Row -1 is the model in which only unpenalised features move.
    needs_null_model = relative or (warm == 0 and 0 < unpenalised < features)
    top, worst = 1.0, CONVERGED
    for row in range(first - needs_null_model, len(models)):
        if row >= first:
            models[row, ALPHA] *= top
            if row < warm or row == first > 0:
                source = row if row < warm else row - 1
                for j in range(features):
                    table[COEF, j] = clip(models[source, j], table[LOWER, j], table[UPPER, j])
            if row >= larger(warm, 2):
                _extrapolate(work, models, row)
        if stopped(work.control):
            return INTERRUPTED
        set_alpha(work, models[row, ALPHA] if row >= first else OVERWHELMING)
        iterations = 0
        while True:
            objective, gap, iterations, status = solve(design, work, options, options.aim * (row >= first), iterations)
            if status != CRAMPED:
                break
            work = with_largest_factor(work)
        if row < first:
            top = _largest_useful_alpha(work, l1_ratio) if relative else 1.0
            continue
        intercept = design.summary[work.notes[0].target, MEAN]
        for j in range(features):
            models[row, j] = np.nan if status == BAD_INPUT else item(table, (COEF, j))
            intercept -= models[row, j] * design.summary[j, MEAN]
        models[row, INTERCEPT] = intercept if options.intercept else 0.0
        models[row, OBJECTIVE] = objective / design.summary[WEIGHT, HEADER]
        models[row, GAP], models[row, ITERATIONS], models[row, STATUS] = gap, iterations, status
        work.control[MODELS_FITTED] += 1
        worst = larger(worst, status)
    return worst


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
