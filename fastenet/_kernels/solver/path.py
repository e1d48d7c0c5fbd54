"""The solver along a list of alphas. A single fit is a list of one."""

from typing import Any

import numpy as np

from fastenet._kernels.compiler import allocator, entry, inline, kernel
from fastenet._kernels.data.moments import HEADER, MEAN, WEIGHT, shape_of
from fastenet._kernels.machine.access import item
from fastenet._kernels.machine.control import MODELS_FITTED, stopped
from fastenet._kernels.machine.simd import clip, larger, root, smaller
from fastenet._kernels.machine.vectors import Array, list_nonzero, padded

from .designs import AHEAD, column_dot, sizes
from .models import ALPHA, GAP, INTERCEPT, ITERATIONS, OBJECTIVE, STATUS
from .penalty import HUGE, Options, ridge_top, set_alpha, set_problem
from .saved import FACTS, factor_capacity, resume, save
from .solve import BAD_INPUT, CONVERGED, CRAMPED, INTERRUPTED, solve
from .starts import is_far_off, keep_state, start_model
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
    new_factor,
    new_work,
    with_largest_factor,
)

_MERE_ROUNDING = 1e-10
OVERWHELMING = 1e150
ROUGH = 1e-3  # the gap of a model that is only a start for another
_LEAD_IN_FEATURES, _LEAD_IN_STEP = 65, 4.0


@allocator
def work_keeping(design: Any, kept: Array, saved: Array, control: Array) -> Work:
    factor = saved[:FACTS] if len(saved) else new_factor(factor_capacity(design))
    return new_work(shape_of(design.summary)[0], sizes(design).state, factor, kept, control)


@allocator
def work_for(design: Any, control: Array) -> Work:
    return work_keeping(design, np.empty((0, 0)), np.empty((0, 0)), control)


@kernel
def _ample_alpha(work: Work) -> float:
    """One whose l1 term would hold every penalised feature at 0, even if it were parallel to y."""
    table, most = work.table, 0.0
    for j in range(work.notes[0].features):
        if table[L1_PER_ALPHA, j] > 0 and table[LOWER, j] < table[UPPER, j]:
            most = larger(most, table[NORM, j] * root(work.notes[0].target_squares) / table[L1_PER_ALPHA, j])
    return most if most > 0 else 1.0


@inline
def _largest_useful_alpha(design: Any, work: Work, alpha: float) -> float:
    """The alpha from which on no penalised feature leaves the model in `work`, whose ridge term is at `alpha`.

    If none ever would, it is one that is large in the units of the data.
    """
    table, last, top = work.table, work.notes[0].features - 1, 0.0
    for j in range(work.notes[0].features):
        w, product = table[COEF, j], column_dot(design, j, smaller(j + AHEAD, last), work.states, STATE)
        pull = product - alpha * table[L2_PER_ALPHA, j] * w
        weight = table[L1_PER_ALPHA, j]
        if weight > 0 and table[LOWER, j] < table[UPPER, j]:
            most = table[NORM, j] * root(work.notes[0].target_squares)
            if abs(pull) > _MERE_ROUNDING * most and (w < table[UPPER, j] if pull > 0 else w > table[LOWER, j]):
                top = larger(top, abs(pull) / weight)
    return top if top > 0 else _ample_alpha(work)


@inline
def record_model(design: Any, work: Work, intercept: bool, models: Array, row: int, outcome: Any) -> None:
    """`outcome` is what `solve` returns."""
    objective, models[row, GAP], models[row, ITERATIONS], status = outcome
    models[row, OBJECTIVE], models[row, STATUS] = objective / design.summary[WEIGHT, HEADER], status
    is_bad = status == BAD_INPUT
    count, offset = list_nonzero(work.table, COEF, padded(work.notes[0].features), work.lists[ACTIVE]), 0.0
    for j in range(work.notes[0].features):
        models[row, j] = np.nan if is_bad else item(work.table, (COEF, j))
    for i in range(count):
        j = item(work.lists, (ACTIVE, i))
        offset += item(work.table, (COEF, j)) * design.summary[j, MEAN]
    models[row, INTERCEPT] = (
        np.nan if is_bad else design.summary[work.notes[0].target, MEAN] - offset if intercept else 0.0
    )
    keep_state(work, row, status == CONVERGED)


@inline
def _lead_in(design: Any, work: Work, options: Options, models: Array, row: int) -> None:
    """Come down to a far weaker penalty in rough steps. In one, many more features would enter than could stay."""
    notes, alpha = work.notes[0], models[row, ALPHA]
    if row == 0 and not is_far_off(design, work):
        return
    above = models[row - 1, ALPHA] if row else _largest_useful_alpha(design, work, alpha)
    step = smaller(above / _LEAD_IN_STEP**3, smaller(1e10 * alpha, HUGE))
    if not step > 2 * alpha:
        return
    while step > 2 * alpha:
        set_alpha(work, step)
        notes.drift = np.inf
        notes.iterations = solve(design, work, options, ROUGH, notes.iterations, False)[2]
        step /= _LEAD_IN_STEP
    set_alpha(work, alpha)
    notes.drift = np.inf


@kernel
def _solve_rows(
    design: Any, work: Work, l1_ratio: float, options: Options,
    models: Array, first: int, warm: int, relative: bool, resumed: bool,
) -> int:  # fmt: skip
    """Go on from notes.row. Row first - 1 stands for the model in which only unpenalised features move."""
    notes, worst = work.notes[0], CONVERGED
    for row in range(notes.row, len(models)):
        if stopped(work.control):
            return INTERRUPTED
        if not resumed:
            notes.iterations = 0
            set_alpha(work, models[row, ALPHA] if row >= first else clip(_ample_alpha(work), OVERWHELMING, HUGE))
            notes.drift = np.inf
            if row >= first:
                start_model(design, work, options.aim, models, row, warm)
            if (
                (row == first == 0 or row >= larger(first, warm))
                and notes.features >= _LEAD_IN_FEATURES
                and l1_ratio > 0
            ):
                _lead_in(design, work, options, models, row)
        aim, resumed = options.aim * (row >= first), False
        objective, gap, notes.iterations, status = solve(design, work, options, aim, notes.iterations, row >= warm)
        if status == CRAMPED:
            notes.row, notes.worst = row, worst
            return CRAMPED
        if row >= first:
            record_model(design, work, options.intercept, models, row, (objective, gap, notes.iterations, status))
            work.control[MODELS_FITTED] += 1
            worst = larger(worst, status)
        elif relative:
            top = (
                _largest_useful_alpha(design, work, 0.0)
                if l1_ratio > 0
                else ridge_top(design.summary, notes.target - notes.features, options)
            )
            for later in range(first, len(models)):
                models[later, ALPHA] *= top
    return worst


@allocator
def _resume_with_largest_factor(
    design: Any, work: Work, l1_ratio: float, options: Options, models: Array, first: int, warm: int, relative: bool
) -> int:
    worst = _solve_rows(design, with_largest_factor(work), l1_ratio, options, models, first, warm, relative, True)
    work.notes[0].factored = 0  # that factor is not the caller's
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
    notes = work.notes[0]
    set_problem(work, design.summary, target, l1_ratio, options)
    if notes.forgets:
        work.kept[0, -1] = work.kept[1, -1] = np.inf
    notes.row = first - (relative or (warm == 0 and 0 < notes.unpenalised_count < notes.features))
    status = _solve_rows(design, work, l1_ratio, options, models, first, warm, relative, False)
    if status == CRAMPED:
        return _resume_with_largest_factor(design, work, l1_ratio, options, models, first, warm, relative)
    return status


@entry
def solve_targets(
    design: Any, first_target: int, l1_ratio: float, options: Options,
    models: Array, first: int, warm: int, relative: bool, kept: Array, saved: Array, control: Array,
) -> int:  # fmt: skip
    """`solve_path` for each of `models`, which has an axis for consecutive targets.

    `kept` is empty, or is `Work.kept` with a row for each model of one target. `saved` is empty, or from `make_room`.
    """
    work, worst = work_keeping(design, kept, saved, control), CONVERGED
    if len(saved):
        resume(work, saved, l1_ratio < 1)
    for t in range(len(models)):
        status = solve_path(design, work, first_target + t, l1_ratio, options, models[t], first, warm, relative)
        is_smooth = len(options.bounds) == 0 and l1_ratio * models[t, 0, ALPHA] == 0
        work.notes[0].inherits = is_smooth and len(options.factors) <= 1 and status == CONVERGED
        worst = larger(worst, status)
    if len(saved):
        save(work, saved)
    return worst
