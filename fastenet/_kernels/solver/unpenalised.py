"""Minimising over the unpenalised features alone.

The gap is infinite unless their gradients are 0. Getting there with all the other features free would take every one
of them to full precision.
"""

from typing import Any

from fastenet._kernels.compiler import inline, kernel
from fastenet._kernels.machine.simd import root, smaller

from .gap import LOST_TO_UPDATES
from .newton import newton
from .sweeps import sweep_while_quick
from .workspace import ACTIVE, ANY_PRICE, COEF, LIST_ROWS, NORM, OTHER_PIVOTS, PIVOT_INVERSE, Work

_MOST_ITERATIONS, _MOST_STEPS = 30, 4


@inline
def _swap_pivots(work: Work, count: int) -> None:
    table = work.table
    for i in range(smaller(count, len(work.side_factor))):
        table[PIVOT_INVERSE, i], table[OTHER_PIVOTS, i] = table[OTHER_PIVOTS, i], table[PIVOT_INVERSE, i]


@inline
def has_few_unpenalised(work: Work) -> bool:
    return 0 < 2 * work.notes[0].unpenalised_count < work.notes[0].features


@inline
def _size(work: Work) -> float:
    """Of y and their terms in r."""
    size = root(work.notes[0].target_squares)
    for j in work.lists[LIST_ROWS + ACTIVE, : work.notes[0].unpenalised_count]:
        size += abs(work.table[COEF, j]) * work.table[NORM, j]
    return size


@kernel
def settle_unpenalised(design: Any, work: Work) -> bool:
    """Returns whether they shrank so far that the state keeps more rounding than the gap allows for.

    They have lists, notes and a factor of their own, which no alpha changes.
    """
    before = _size(work)
    count, target = work.notes[0].unpenalised_count, 0.1 * work.notes[0].slack * work.notes[0].slack
    lists, notes = work.lists[LIST_ROWS:], work.notes[1:]
    side = Work(work.table, lists, work.states, work.kept, work.side_factor, work.factor, notes, work.control)
    _swap_pivots(work, count)
    for _ in range(_MOST_STEPS):  # a damped step leaves a little
        if sweep_while_quick(design, side, count, target, 1)[1]:
            break
        notes[0].debt = ANY_PRICE
        newton(design, side, count, target, _MOST_ITERATIONS, _MOST_STEPS)
    _swap_pivots(work, count)
    return before > LOST_TO_UPDATES * _size(work)
