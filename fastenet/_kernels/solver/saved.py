"""A factor that is saved from one solve to the next, while a working set grows.

The array holds the factor, and then three rows: its size, damping and debt, its features, and its pivots.
"""

from typing import Any

from fastenet._kernels.compiler import entry, inline
from fastenet._kernels.data.moments import shape_of
from fastenet._kernels.machine.access import load, store
from fastenet._kernels.machine.simd import LANES, larger, smaller
from fastenet._kernels.machine.vectors import LINE, Array

from .designs import sizes
from .penalty import DAMPING, reset_notes
from .workspace import FACTORED, PIVOT_INVERSE, Work, new_factor

FACTS, MEMBERS, _PIVOTS = -3, -2, -1
SIZE, _DAMPING, DEBT = range(3)
GONE = -1  # in place of a feature that has left the design, so that the next update drops it


@inline
def factor_capacity(design: Any) -> int:
    return smaller(sizes(design).capacity, shape_of(design.summary)[0])


@entry
def make_room(design: Any, saved: Array) -> Array:
    """The same factor, in an array that suits the design. `saved` may be empty."""
    capacity = factor_capacity(design)
    if len(saved) == capacity - FACTS:
        return saved
    roomy = new_factor(capacity - FACTS)
    facts = roomy[FACTS]
    facts[SIZE], facts[_DAMPING], facts[DEBT] = 0, DAMPING[0], 0.0
    if len(saved) and saved[FACTS, SIZE] <= capacity:
        size = int(saved[FACTS, SIZE])
        for i in range(FACTS, size):
            for j in range(larger(i - LINE, 0) & -LANES, size + LINE, LANES):
                store(roomy, (i % len(roomy), j), load(saved, (i % len(saved), j)))
    return roomy


@inline
def resume(work: Work, saved: Array, has_ridge: bool) -> None:
    notes, facts = work.notes[0], saved[FACTS]
    reset_notes(work, 0)
    notes.factored, notes.damping, notes.debt = int(facts[SIZE]), facts[_DAMPING], facts[DEBT]
    notes.resumes, notes.crawling, notes.stale = True, notes.factored > 0, has_ridge and notes.factored > 0
    for i in range(notes.factored):
        work.lists[FACTORED, i], work.table[PIVOT_INVERSE, i] = int(saved[MEMBERS, i]), saved[_PIVOTS, i]


@inline
def save(work: Work, saved: Array) -> None:
    notes, facts = work.notes[0], saved[FACTS]
    facts[SIZE], facts[_DAMPING], facts[DEBT] = notes.factored, notes.damping, notes.debt
    for i in range(notes.factored):
        saved[MEMBERS, i], saved[_PIVOTS, i] = work.lists[FACTORED, i], work.table[PIVOT_INVERSE, i]
