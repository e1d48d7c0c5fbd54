"""Coordinate descent over the features in lists[ACTIVE]."""

from typing import Any

import numpy as np

from ..access import item
from ..compiler import by_type, inline, kernel
from ..control import stopped
from ..vectors import Array, add_four_rows, four_items
from .designs import Columns, Gram, SparseColumns, column_add, column_dot, sizes
from .penalty import coordinate_update
from .workspace import ACTIVE, COEF, DIAGONAL, INVERSE, L1, LOWER, STATE, UPPER, Work


@inline
def _own_pull(table: Array, j: int) -> float:
    return item(table, (DIAGONAL, j)) * item(table, (COEF, j))


@inline
def _minimise(table: Array, j: Any, pull: float) -> tuple[float, float]:
    """Update a coefficient. Returns how far it fell, and the squared change to r."""
    old, lower, upper = item(table, (COEF, j)), item(table, (LOWER, j)), item(table, (UPPER, j))
    new = coordinate_update(pull, item(table, (L1, j)), item(table, (INVERSE, j)), lower, upper)
    table[COEF, np.uint64(j)] = new
    return old - new, (old - new) * ((old - new) * item(table, (DIAGONAL, j)))


@inline
def _one_at_a_time(design: Any, work: Work, first: int, active: int) -> float:
    total = 0.0
    for i in range(active - 1, first - 1, -1):  # a working set's newcomers come last, and have the furthest to go
        j = item(work.lists, (ACTIVE, i))
        fall, change = _minimise(work.table, j, column_dot(design, j, work.states, STATE) + _own_pull(work.table, j))
        if fall != 0:
            column_add(design, j, fall, work.states, STATE)
            total += change
    return total


def _sweep_columns(design: Any, work: Work, active: int) -> float:
    return _one_at_a_time(design, work, 0, active)


def _sweep_gram(design: Gram, work: Work, active: int) -> float:
    """X'X tells four neighbours of each other's moves, so the state is read and written once for them all."""
    table, G, states, total = work.table, design.summary, work.states, 0.0
    for i in range(0, active - 3, 4):
        a, b, c, d = four_items(work.lists[ACTIVE], i)
        on_a, on_b = item(states, (STATE, a)) + _own_pull(table, a), item(states, (STATE, b)) + _own_pull(table, b)
        on_c, on_d = item(states, (STATE, c)) + _own_pull(table, c), item(states, (STATE, d)) + _own_pull(table, d)
        of_a, by_a = _minimise(table, a, on_a)
        of_b, by_b = _minimise(table, b, on_b + of_a * item(G, (a, b)))
        of_c, by_c = _minimise(table, c, on_c + of_a * item(G, (a, c)) + of_b * item(G, (b, c)))
        of_d, by_d = _minimise(
            table, d, on_d + of_a * item(G, (a, d)) + of_b * item(G, (b, d)) + of_c * item(G, (c, d))
        )
        add_four_rows(G, (a, b, c, d), (of_a, of_b, of_c, of_d), states, STATE, 0, states.shape[1])
        total += (by_a + by_b) + (by_c + by_d)
    return total + _one_at_a_time(design, work, active & -4, active)


# Minimise over each active coefficient in turn. Returns the sum of the squared changes to r.
_sweep = by_type("sweep", {Gram: _sweep_gram, Columns: _sweep_columns, SparseColumns: _sweep_columns})


@kernel
def sweep_while_quick(design: Any, work: Work, active: int, target: float, limit: int) -> tuple[int, bool]:
    """Sweep until the next change should be under `target`. Returns the sweeps, and whether it will be."""
    previous = np.inf
    for sweeps in range(1, limit + 1):
        change = _sweep(design, work, active)
        rate = change / previous if sweeps > 1 else 0.25
        if change * rate <= target or stopped(work.control):
            return sweeps, True
        # A Newton step costs about 8 sweeps, or 16 on a tiny problem.
        if sweeps > 2 and change * (rate**8 if sizes(design).add_cost > 100 else rate**16) > target:
            return sweeps, False
        previous = change
    return limit, False
