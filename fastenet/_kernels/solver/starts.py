"""Where each model of a path starts. The state is linear in the coefficients, so it is carried along with them."""

from typing import Any

import numpy as np

from fastenet._kernels.compiler import inline, kernel
from fastenet._kernels.data.moments import HEADER, WEIGHT
from fastenet._kernels.machine.access import item, load, load_up_to, store
from fastenet._kernels.machine.simd import LANES, clip, if_greater, larger, smaller
from fastenet._kernels.machine.vectors import Array, copy_row, list_nonzero

from .designs import column_dot, combine, residual_squares, sizes, soon
from .models import ALPHA, OBJECTIVE
from .solve import refresh_state
from .workspace import ACTIVE, COEF, L1, L2, LOWER, REACH, SPARE, STATE, UPPER, Work

_LONGEST_STRIDE = 4
_DRIFT_ALLOWED = 0.01  # of the gap that is allowed


@inline
def keep_state(work: Work, row: int, is_sound: bool) -> None:
    slot = row % len(work.kept)
    copy_row(work.states, STATE, 1.0, work.kept, slot, work.states.shape[1])
    work.kept[slot, -1] = work.notes[0].drift if is_sound else np.inf


@inline
def guess_model(work: Work, models: Array, row: int, known: int) -> tuple[int, int, float]:
    """Start from the model's own row if it is among the first `known`, or else on the line through their last two.

    That line is a lasso's path between its kinks. Returns the rows used, and the stride past the last.
    """
    table, notes = work.table, work.notes[0]
    last = before = smaller(row, known - 1)
    stride = 0.0
    if row >= known >= 2:
        ratio = (models[row, ALPHA] - models[last, ALPHA]) / (models[last, ALPHA] - models[last - 1, ALPHA])
        if 0 < ratio < _LONGEST_STRIDE * (row - last):
            stride, before = ratio, last - 1
    for j in range(0, notes.features, LANES):
        w = load_up_to(models, (last, j), notes.features - j)
        guess = w + stride * (w - load_up_to(models, (before, j), notes.features - j))
        start = if_greater(w, 0.0, larger(guess, 0.0), if_greater(0.0, w, smaller(guess, 0.0), 0.0))
        start = clip(start, load(table, (LOWER, j)), load(table, (UPPER, j)))
        store(table, (COEF, j), start)
        store(table, (REACH, j), guess - start)
    return last, before, stride


@inline
def start_model(design: Any, work: Work, aim: float, models: Array, row: int, warm: int) -> None:
    table, notes, kept = work.table, work.notes[0], work.kept
    if row == warm == 0:
        return
    last, before, stride = guess_model(work, models, row, larger(warm, row))
    one, other = last % len(kept), before % len(kept)
    if notes.unpenalised or (last == row and notes.forgets):
        return
    drift = (1 + stride) * kept[one, -1] + stride * kept[other, -1]
    if not drift < _DRIFT_ALLOWED * aim * models[last, OBJECTIVE] * design.summary[WEIGHT, HEADER]:
        return
    for i in range(0, work.states.shape[1], LANES):
        state = load(kept, (one, i))
        store(work.states, (STATE, i), state + stride * (state - load(kept, (other, i))))
    count = list_nonzero(table, REACH, notes.features, work.lists[ACTIVE])
    for i in range(count):
        table[SPARE, i] = item(table, (REACH, item(work.lists, (ACTIVE, i))))
    combine(design, work, ACTIVE, count, SPARE, STATE)
    notes.drift = drift


@inline
def _count_unsupported(design: Any, work: Work, support: int) -> int:
    """Of the features in lists[ACTIVE], those whose correlation is far from the slope of their penalty."""
    table, count = work.table, 0
    for i in range(support):
        j = item(work.lists, (ACTIVE, i))
        pull = abs(column_dot(design, j, soon(work, ACTIVE, i, support), work.states, STATE))
        l1 = item(table, (L1, j))
        count += 2 * pull < l1 or pull > 4 * (l1 + item(table, (L2, j)) * abs(item(table, (COEF, j))))
    return count


@kernel
def is_far_off(design: Any, work: Work) -> bool:
    """Whether a first start leaves out most features, or fits worse than none. The state is then current.

    A start with more spare features than there are rows is dropped: shedding them is slower than a fresh start.
    """
    table, notes, rows = work.table, work.notes[0], sizes(design).state
    if notes.drift == np.inf:
        refresh_state(design, work)
        notes.drift = 0.0
    support = list_nonzero(table, COEF, notes.features, work.lists[ACTIVE])
    if support > rows and _count_unsupported(design, work, support) > rows:
        for j in range(0, notes.features, LANES):
            store(table, (COEF, j), clip(0.0, load(table, (LOWER, j)), load(table, (UPPER, j))))
        refresh_state(design, work)
        return True
    return 2 * support < notes.features or residual_squares(design, work) > notes.target_squares
