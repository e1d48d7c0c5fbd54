"""The solver at one alpha: coordinate sweeps while they are quick, Newton steps when they are not."""

import math
from typing import Any

import numpy as np

from ..compiler import inline, kernel
from ..control import stopped
from ..simd import item, larger, smaller
from .conditioning import is_resolved
from .designs import column_add, column_dot, combine, sizes, start_from_target
from .gap import duality_gap
from .newton import newton
from .penalty import Options, coordinate_update
from .workspace import ACTIVE, COEF, DIAGONAL, INVERSE, L1, LOWER, SPARE, STATE, UPPER, VIOLATION, Work

CONVERGED, ITERATION_LIMIT, UNRESOLVED, BAD_INPUT, INTERRUPTED, CRAMPED = range(6)

_FEW_ENTRANTS = 32
_MAX_OVERTIME = 4
_MAX_STALLS = 12
_MAX_ROUNDING = 2e-12
_HIGHEST_FLOOR = 1e-10  # of y'y


@inline
def refresh_state(design: Any, work: Work) -> None:
    """r = y - X w, free of the rounding that updates have gathered."""
    count = 0
    for j in range(work.notes[0].features):
        w = item(work.table, (COEF, j))
        work.lists[ACTIVE, count], work.table[SPARE, count] = j, -w
        count += w != 0
    start_from_target(design, work.notes[0].target, work.states)
    combine(design, work, ACTIVE, count, SPARE, STATE)


@kernel
def _choose_active(work: Work) -> tuple[int, bool]:
    """List the support and the worst violators. Returns how many, and whether some violators had to wait."""
    table, notes = work.table, work.notes[0]
    support, violators, worst = 0, 0, 0.0
    for j in range(notes.features):
        outside = item(table, (COEF, j)) == 0
        violation = item(table, (VIOLATION, j)) * outside
        table[SPARE, violators] = violation
        support += not outside
        violators += violation > 0
        worst = larger(worst, violation)
    room = larger(support, _FEW_ENTRANTS)
    if support < len(work.factor) < notes.features:
        room = smaller(room, larger(len(work.factor) - support, _FEW_ENTRANTS))
    threshold, too_high = 0.0, worst
    if violators > room:
        for _ in range(20):
            middle, above = 0.5 * (threshold + too_high), 0
            for i in range(violators):
                above += item(table, (SPARE, i)) > middle
            if 2 * above < room:
                too_high = middle
            else:
                threshold = middle
                if above <= room:
                    break
    count = 0
    for j in range(notes.features):
        work.lists[ACTIVE, count] = j
        count += (item(table, (COEF, j)) != 0) | (item(table, (VIOLATION, j)) > threshold)
    return count, threshold > 0


@inline
def _sweep(design: Any, work: Work, active: int) -> float:
    """Minimise over each active coefficient in turn. Returns the sum of the squared changes to r."""
    table, change = work.table, 0.0
    for i in range(active):
        j = item(work.lists, (ACTIVE, i))
        old, diagonal = item(table, (COEF, j)), item(table, (DIAGONAL, j))
        new = coordinate_update(
            column_dot(design, j, work.states, STATE) + diagonal * old,
            item(table, (L1, j)),
            item(table, (INVERSE, j)),
            item(table, (LOWER, j)),
            item(table, (UPPER, j)),
        )
        if new != old:
            column_add(design, j, old - new, work.states, STATE)
            table[COEF, j] = new
            change += (new - old) * ((new - old) * diagonal)
    return change


@kernel
def _sweep_while_quick(design: Any, work: Work, active: int, target: float, limit: int) -> tuple[int, bool]:
    """Sweep until the next change should be under `target`. Returns the sweeps, and whether it will be."""
    previous = np.inf
    worth_waiting = 8 if sizes(design).add_cost > 100 else 20  # sweeps that a Newton step costs
    for sweeps in range(1, limit + 1):
        change = _sweep(design, work, active)
        rate = change / previous if sweeps > 1 else 0.25
        if change * rate <= target or stopped(work.control):
            return sweeps, True
        if sweeps > 2 and change * math.exp(math.log(rate) * worth_waiting) > target:
            return sweeps, False
        previous = change
    return limit, False


@kernel
def solve(design: Any, work: Work, options: Options, aim: float, iterations: int) -> tuple[float, float, int, int]:
    """Improve table[COEF] until the relative gap is `aim`. Returns the objective, gap, iterations and status."""
    notes = work.notes[0]
    stalls = rounds = 0
    notes.overtime = 0.0
    best_gap = best_objective = np.inf
    refresh, drift, crowded = True, 0.0, False
    while True:
        if refresh:
            refresh_state(design, work)
        plain_gap, scaled_gap, objective, noise, energy = duality_gap(design, work)
        drift = larger(0.0 if refresh else drift, 4 * noise)  # what updates may have lost
        gap = smaller(plain_gap, scaled_gap)
        if not objective + noise < np.inf:
            return np.nan, np.nan, iterations, BAD_INPUT
        allowed = larger(aim * objective - noise, noise)
        if gap <= allowed or gap == 0:
            if refresh or gap + drift <= allowed:
                noise = noise if refresh else drift
                status = CONVERGED
                break
            refresh = True
            continue

        if gap > 0.1 * best_gap and not crowded:  # the sweeps that seemed quick were not
            notes.crawling = True
        if gap < 0.9 * best_gap or objective < best_objective - noise:
            stalls = 0
        else:
            stalls += 1
            notes.rounding = smaller(2 * notes.rounding, _MAX_ROUNDING)
            notes.debt, notes.crawling = 1e200, True
        best_gap, best_objective = smaller(best_gap, gap), smaller(best_objective, objective)
        if stopped(work.control):
            return np.nan, np.nan, iterations, INTERRUPTED
        if notes.overtime > _MAX_OVERTIME or (notes.overtime > 0 and stalls > 2):
            return np.nan, np.nan, iterations, CRAMPED
        if iterations >= options.max_iter or stalls > _MAX_STALLS:
            status = UNRESOLVED if stalls > _MAX_STALLS else ITERATION_LIMIT
            if gap + noise <= options.tol * objective:
                status = CONVERGED
            break

        # One gap falls with the squared violations, and the other with their root.
        active, crowded = _choose_active(work)
        scaled_cut = allowed / scaled_gap
        deepest = 1e-2 if crowded else 1e-3 if active > len(work.factor) else 1e-14  # where the face may yet change
        cut = larger(0.3 * larger(allowed / plain_gap, scaled_cut * scaled_cut), deepest)
        target = larger(energy * cut, 0.1 * notes.slack * notes.slack)
        limit = smaller(1 if notes.crawling else 50, options.max_iter - iterations)
        sweeps, settled = _sweep_while_quick(design, work, active, target, limit)
        iterations += sweeps
        rounds += 1
        refresh = stalls > 0 or rounds % 8 == 0
        if not settled or (notes.crawling and rounds > 1):
            notes.crawling = True
            patience = 20 * (rounds + (1 << stalls))
            iterations += newton(design, work, active, target, patience, options.max_iter - iterations)

    if status == CONVERGED and notes.unpenalised and not is_resolved(design, work):
        return objective, 1.0, iterations, UNRESOLVED
    if status == CONVERGED and noise > larger(
        larger(options.tol, 1e-8) * objective, _HIGHEST_FLOOR * notes.target_squares
    ):
        status = UNRESOLVED  # huge coefficients cancel
    gap = smaller((larger(gap, 0.0) + noise) / objective, 1.0) if noise > 0 else 0.0
    return objective, gap, iterations, status
