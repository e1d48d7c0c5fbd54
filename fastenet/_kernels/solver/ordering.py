"""The order of a bundle's sweeps.

A fixed order suits over-relaxation. But it crawls if all the columns have a part in common, as word counts have the
length of the document, and a random order does not.
"""

from typing import Any

from fastenet._kernels.compiler import inline
from fastenet._kernels.machine.access import item
from fastenet._kernels.machine.draws import draw_uniform
from fastenet._kernels.machine.vectors import Array, clear_row

from .designs import column_dot, combine
from .workspace import ACTIVE, LOWER, NORM, SPARE, STEP, UPPER, Work

_STRIDE = 8  # of the features that are sampled
_MUCH = 3.0


@inline
def have_a_common_part(design: Any, work: Work) -> bool:
    """Whether a column's correlations with all the others add up to much, on average."""
    table, sampled, count = work.table, work.lists[ACTIVE], 0
    for j in range(0, work.notes[0].features, _STRIDE):
        sampled[count], table[SPARE, count] = j, 1 / table[NORM, j]
        count += table[LOWER, j] < table[UPPER, j]
    clear_row(work.states, STEP)
    combine(design, work, ACTIVE, count, SPARE, STEP)
    total = 0.0
    for i in range(count):
        total += table[SPARE, i] * column_dot(design, sampled[i], sampled[i], work.states, STEP) - 1
    return _STRIDE * total > _MUCH * count


@inline
def shuffle(order: Array, state: Any) -> Any:
    """Returns the next state of the random numbers."""
    for i in range(1, len(order)):
        uniform, state = draw_uniform(state)
        k = int(uniform * (i + 1))
        order[i], order[k] = item(order, k), item(order, i)
    return state
