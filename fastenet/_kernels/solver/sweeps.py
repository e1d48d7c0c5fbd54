"""Coordinate descent over the features in lists[ACTIVE]."""

from typing import Any

import numpy as np

from fastenet._kernels.compiler import by_type, inline, kernel
from fastenet._kernels.machine.access import item
from fastenet._kernels.machine.control import stopped
from fastenet._kernels.machine.simd import larger, root, smaller
from fastenet._kernels.machine.vectors import Array, add_four_rows, four_items

from .designs import AHEAD, Columns, Gram, SparseColumns, column_add, column_dot, sizes
from .penalty import coordinate_update
from .workspace import ACTIVE, COEF, DIAGONAL, INVERSE, L1, L2, LOWER, STATE, UPPER, Work


@inline
def relaxation_for(rate: float) -> float:
    """How far to overshoot each update, if the squared changes shrink by `rate` a sweep. It is fitted to the best."""
    return 1 + 0.55 * root(rate) + 0.2 * rate**8


@inline
def _own_pull(table: Array, j: int) -> float:
    return item(table, (DIAGONAL, j)) * item(table, (COEF, j))


@inline
def _minimise(table: Array, j: Any, pull: float, relaxation: float) -> tuple[float, float]:
    """Update a coefficient. Returns how far it fell, and the squared change to r."""
    old, lower, upper = item(table, (COEF, j)), item(table, (LOWER, j)), item(table, (UPPER, j))
    new = coordinate_update(pull, item(table, (L1, j)), relaxation * item(table, (INVERSE, j)), lower, upper)
    table[COEF, np.uint64(j)] = new
    return old - new, (old - new) * ((old - new) * item(table, (DIAGONAL, j)))


@inline
def _one_at_a_time(design: Any, work: Work, first: int, active: int, relaxation: float) -> float:
    table, total, slack = work.table, 0.0, 1 / relaxation - 1
    for i in range(active - 1, first - 1, -1):  # a working set's newcomers come last, and have the furthest to go
        j, coming = item(work.lists, (ACTIVE, i)), item(work.lists, (ACTIVE, larger(i - AHEAD, 0)))
        own = _own_pull(table, j) + slack * (item(table, (DIAGONAL, j)) + item(table, (L2, j))) * item(table, (COEF, j))
        fall, change = _minimise(table, j, column_dot(design, j, coming, work.states, STATE) + own, relaxation)
        if fall != 0:
            column_add(design, j, fall, work.states, STATE)
            total += change
    return total


def _sweep_columns(design: Any, work: Work, active: int, relaxation: float) -> float:
    return _one_at_a_time(design, work, 0, active, 1.0)


def _sweep_sparse(design: Any, work: Work, active: int, relaxation: float) -> float:
    return _one_at_a_time(design, work, 0, active, relaxation)


def _sweep_gram(design: Gram, work: Work, active: int, relaxation: float) -> float:
    """X'X tells four neighbours of each other's moves, so the state is read and written once for them all."""
    table, G, states, total = work.table, design.summary, work.states, 0.0
    for i in range(0, active - 3, 4):
        a, b, c, d = four_items(work.lists[ACTIVE], i)
        on_a, on_b = item(states, (STATE, a)) + _own_pull(table, a), item(states, (STATE, b)) + _own_pull(table, b)
        on_c, on_d = item(states, (STATE, c)) + _own_pull(table, c), item(states, (STATE, d)) + _own_pull(table, d)
        of_a, by_a = _minimise(table, a, on_a, 1.0)
        of_b, by_b = _minimise(table, b, on_b + of_a * item(G, (a, b)), 1.0)
        of_c, by_c = _minimise(table, c, on_c + of_a * item(G, (a, c)) + of_b * item(G, (b, c)), 1.0)
        of_d, by_d = _minimise(
            table, d, on_d + of_a * item(G, (a, d)) + of_b * item(G, (b, d)) + of_c * item(G, (c, d)), 1.0
        )
        add_four_rows(G, (a, b, c, d), (of_a, of_b, of_c, of_d), states, STATE, 0, states.shape[1])
        total += (by_a + by_b) + (by_c + by_d)
    return total + _one_at_a_time(design, work, active & -4, active, 1.0)


# Minimise over each active coefficient in turn. Returns the sum of the squared changes to r.
_sweep = by_type("sweep", {Gram: _sweep_gram, Columns: _sweep_columns, SparseColumns: _sweep_sparse})


@kernel
def sweep_while_quick(design: Any, work: Work, active: int, target: float, limit: int) -> tuple[int, bool]:
    """Sweep until the next change should be under `target`. Returns the sweeps, and whether it will be."""
    previous, relaxation = np.inf, 1.0
    for sweeps in range(1, limit + 1):
        change = _sweep(design, work, active, relaxation)
        rate = change / previous if sweeps > 1 else 0.25
        if change * rate <= target or stopped(work.control):
            return sweeps, True
        if sweeps > 2 and change * rate ** sizes(design).newton_cost > target:
            return sweeps, False
        previous, relaxation = change, relaxation_for(smaller(rate, 0.7)) if sweeps == 2 else relaxation
    return limit, False
