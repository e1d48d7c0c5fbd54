"""The solver at one alpha: coordinate sweeps while they are quick, Newton steps when they are not."""

from typing import Any

import numpy as np

from fastenet._kernels.compiler import inline, kernel
from fastenet._kernels.machine.access import item, load, store
from fastenet._kernels.machine.control import stopped
from fastenet._kernels.machine.simd import (
    LANES,
    clip,
    if_greater,
    lane_max,
    lane_sum,
    larger,
    magnitude,
    smaller,
    splat,
)
from fastenet._kernels.machine.vectors import Array, list_nonzero, padded

from .conditioning import is_resolved
from .designs import combine, correlate, objective_error, residual_squares, sizes, start_from_target
from .gap import LOST_TO_UPDATES, duality_gap, share_to_leave
from .newton import newton
from .penalty import ROUNDING, Options
from .sweeps import sweep_while_quick
from .unpenalised import has_few_unpenalised, settle_unpenalised
from .workspace import ACTIVE, ANY_PRICE, COEF, INVERSE, L1, L2, LOWER, SPARE, STATE, UPPER, VIOLATION, Work

CONVERGED, ITERATION_LIMIT, UNRESOLVED, BAD_INPUT, INTERRUPTED, CRAMPED = range(6)

_FEW_ENTRANTS = 32
_GROWING_ROUNDS = 12  # in each of which the support may double
_ENERGY_PER_GAP = 0.1
_DEAR_SWEEP = 3e4  # multiply-adds, from which a gap is not pursued past tol for its own sake
_CAUTION = 0.01
_CLOSE = 1e-6
_SMALL_BESIDE_L1 = 1e-2
_MAX_OVERTIME = 4
_MAX_STALLS = 12
HOPELESS = 50_000  # iterations, after which the fault is not with max_iter
_MAX_ROUNDING = 2e-12
HIGHEST_FLOOR = 1e-10  # of y'y


@inline
def refresh_state(design: Any, work: Work) -> None:
    """r = y - X w, free of the rounding that updates have gathered."""
    count = list_nonzero(work.table, COEF, padded(work.notes[0].features), work.lists[ACTIVE])
    for i in range(count):
        work.table[SPARE, i] = -item(work.table, (COEF, item(work.lists, (ACTIVE, i))))
    start_from_target(design, work.notes[0].target, work.states)
    combine(design, work, ACTIVE, count, SPARE, STATE)


@inline
def _free_size(table: Array, j: int) -> Any:
    """Of the features from j on, 0 for those on a kink or a bound. Ridge has no kink, and will move them all."""
    w = load(table, (COEF, j))
    size = magnitude(w) + if_greater(load(table, (L1, j)), 0.0, 0.0, load(table, (L2, j)))
    return if_greater(smaller(w - load(table, (LOWER, j)), load(table, (UPPER, j)) - w), 0.0, size, 0.0)


@kernel
def _choose_active(work: Work, ample: int) -> tuple[int, bool]:
    """List the free coefficients and the worst violators. Returns how many, and whether some violators had to wait.

    The list may double, or grow faster while it stays under `ample`.
    """
    table, notes = work.table, work.notes[0]
    inside = outside = most = splat(0.0)
    for j in range(0, notes.features, LANES):
        size = _free_size(table, j)
        violation = if_greater(size, 0.0, 0.0, load(table, (VIOLATION, j)))
        inside, outside = inside + if_greater(size, 0.0, 1.0, 0.0), outside + if_greater(violation, 0.0, 1.0, 0.0)
        most = larger(most, violation)
        store(table, (SPARE, j), violation)
    support, violators = int(lane_sum(inside)), int(lane_sum(outside))
    room = larger(larger(support, _FEW_ENTRANTS), smaller(ample - support, 4 * (support + _FEW_ENTRANTS)))
    if support < len(work.factor) < notes.features:
        room = smaller(room, larger(len(work.factor) - support, _FEW_ENTRANTS))
    room = notes.features if notes.inherits else room
    threshold, too_high = 0.0, lane_max(most)
    if violators > room:
        for _ in range(20):
            middle, outside = 0.5 * (threshold + too_high), splat(0.0)
            for j in range(0, notes.features, LANES):
                outside += if_greater(load(table, (SPARE, j)), middle, 1.0, 0.0)
            above = lane_sum(outside)
            if 2 * above < room:
                too_high = middle
            else:
                threshold = middle
                if above <= room:
                    break
    for j in range(0, notes.features, LANES):
        store(table, (SPARE, j), if_greater(load(table, (SPARE, j)), threshold, 1.0, _free_size(table, j)))
    return list_nonzero(table, SPARE, notes.features, work.lists[ACTIVE]), threshold > 0


@inline
def _typical_hold(work: Work, active: int) -> float:
    """The mean square of l1 / |x| over the active features."""
    total = 0.0
    for i in range(active):
        j = item(work.lists, (ACTIVE, i))
        total += item(work.table, (L1, j)) * (item(work.table, (L1, j)) * item(work.table, (INVERSE, j)))
    return total / larger(active, 1)


@kernel
def solve(
    design: Any, work: Work, options: Options, aim: float, iterations: int, is_guess: bool
) -> tuple[float, float, int, int]:
    """Improve table[COEF] until the relative gap is `aim`. Returns the objective, gap, iterations and status.

    The state must fit table[COEF] to within notes.drift, which may be infinite. Unless it `is_guess`, a model that
    takes no iterations is unchanged.
    """
    notes = work.notes[0]
    stalls = rounds = 0
    settles, caution = has_few_unpenalised(work), 1.0
    notes.overtime = 0.0
    best_gap = best_objective = np.inf
    inherited, crowded = notes.drift, False
    refresh, is_dear = inherited == np.inf, notes.features * sizes(design).add_cost > _DEAR_SWEEP
    while True:
        if refresh:
            refresh_state(design, work)
            inherited = notes.drift = 0.0
        if settles and (is_guess or iterations) and settle_unpenalised(design, work):
            refresh = True
            continue
        correlate(design, work)
        plain_gap, scaled_gap, objective, noise, energy = duality_gap(work, residual_squares(design, work))
        notes.drift = drift = larger(notes.drift, inherited + LOST_TO_UPDATES * noise)
        gap = smaller(plain_gap, scaled_gap)
        if not objective + noise < np.inf:
            return np.nan, np.nan, iterations, BAD_INPUT
        allowed = larger(aim * objective - noise, noise)
        # A lasso's gap is about the root of its excess. Until a factor is needed, the energy is a fair measure of that.
        promised = (options.tol * objective - noise) * (is_dear and notes.factored == 0)
        calm = _ENERGY_PER_GAP * aim * objective
        if energy <= calm:
            allowed = larger(allowed, promised)
        # Whatever the aim, a guess is not taken as it is unless it is close: one sweep gains many digits.
        is_hasty = is_guess and iterations == 0 and gap > larger(_CLOSE * objective, noise)
        if (gap <= allowed and not is_hasty) or gap == 0:
            if refresh or gap + drift <= allowed:
                noise = noise if refresh else drift
                status = CONVERGED
                break
            refresh = True
            continue
        if settles and not is_guess and iterations == 0 < options.max_iter:
            iterations = 1
            continue

        if gap > 0.1 * best_gap and not (crowded and rounds < _GROWING_ROUNDS):  # the sweeps that seemed quick were not
            notes.crawling = True
            if settles:  # settling them can undo much of a round, if they are correlated
                caution *= _CAUTION
        has_fallen = objective < best_objective - objective_error(design, work, objective, noise)
        if has_fallen and rounds:  # so rounding was not what held it up
            notes.rounding = larger(0.5 * notes.rounding, ROUNDING)
        if gap < 0.9 * best_gap or has_fallen:
            stalls = 0
        else:
            stalls += 1
            notes.rounding = smaller(2 * notes.rounding, _MAX_ROUNDING)
            notes.debt, notes.crawling = ANY_PRICE, True
        best_gap, best_objective = smaller(best_gap, gap), smaller(best_objective, objective)
        if stopped(work.control):
            return np.nan, np.nan, iterations, INTERRUPTED
        if notes.overtime > _MAX_OVERTIME or (notes.overtime > 0 and stalls > 2):
            return np.nan, np.nan, iterations, CRAMPED
        if iterations >= options.max_iter or stalls > _MAX_STALLS:
            status = UNRESOLVED if stalls > _MAX_STALLS or iterations > HOPELESS else ITERATION_LIMIT
            noise += inherited
            if gap + noise <= options.tol * objective:
                status = CONVERGED
            break

        active, crowded = _choose_active(work, sizes(design).ample)
        deepest = 1e-2 if crowded else 1e-3 if active > len(work.factor) else 1e-14  # where the face may yet change
        cut = larger(share_to_leave(plain_gap, scaled_gap, allowed), deepest)
        if promised > allowed:
            cut = larger(cut, smaller(share_to_leave(plain_gap, scaled_gap, promised), 0.3 * calm / energy))
        least = 0.1 * notes.slack * notes.slack
        target = larger(energy * cut * caution, least)
        limit = smaller(1 if notes.crawling else 50, options.max_iter - iterations)
        sweeps, settled = sweep_while_quick(design, work, active, target, limit)
        iterations += sweeps
        rounds += 1
        refresh = stalls > 0 or rounds % 8 == 0
        if not settled or (notes.crawling and rounds > 1):
            notes.crawling = True
            if active <= len(work.factor):  # what is left could tip features into the face that do not belong there
                target = clip(_SMALL_BESIDE_L1 * _typical_hold(work, active), least, target)
            patience = 20 * (rounds + (1 << stalls))
            iterations += newton(design, work, active, target, patience, options.max_iter - iterations)

    if status == CONVERGED and notes.unpenalised and not is_resolved(design, work):
        return objective, 1.0, iterations, UNRESOLVED
    if status == CONVERGED and noise > larger(
        larger(options.tol, 1e-8) * objective, HIGHEST_FLOOR * notes.target_squares
    ):
        status = UNRESOLVED  # huge coefficients cancel
    gap = smaller((larger(gap, 0.0) + noise) / objective, 1.0) if noise > 0 else 0.0
    return objective, gap, iterations, status
