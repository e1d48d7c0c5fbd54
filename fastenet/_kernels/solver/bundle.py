"""Solving a *bundle*: up to LANES neighbouring models of a path, swept together until each one's gap is small."""

from typing import Any

import numpy as np

from fastenet._kernels.compiler import entry, inline, kernel
from fastenet._kernels.machine.access import item, store
from fastenet._kernels.machine.control import stopped
from fastenet._kernels.machine.simd import LANES, larger, smaller
from fastenet._kernels.machine.vectors import Array

from .conditioning import is_resolved
from .designs import residual_squares, start_from_target
from .gap import LOST_TO_UPDATES, duality_gap, share_to_leave
from .lanes import Lanes, apply_updates, correlate_lanes, new_lanes, subtract_models, sweep_lanes
from .models import ALPHA
from .ordering import have_a_common_part, shuffle
from .path import record_model, work_keeping
from .penalty import Options, set_alpha, set_problem
from .solve import CONVERGED
from .starts import guess_model
from .sweeps import relaxation_for
from .unpenalised import has_few_unpenalised, settle_unpenalised
from .workspace import COEF, CORRELATION, STATE, Work

_HOPELESS = -1.0


@inline
def _start(design: Any, work: Work, lanes: Lanes, models: Array, first: int, stop: int, warm: int) -> None:
    for lane in range(LANES):
        row = smaller(first + lane, stop - 1)
        guess_model(work, models, row, warm)
        lanes.alphas[0, lane] = models[row, ALPHA]
        for j in range(len(lanes.coef)):
            lanes.coef[j, lane] = item(work.table, (COEF, j))
    set_alpha(work, models[first, ALPHA])  # unpenalised features are settled alike at any alpha
    start_from_target(design, work.notes[0].target, work.states)
    for i in range(len(lanes.state)):
        store(lanes.state, (i, 0), item(work.states, (STATE, i)))
    subtract_models(design, lanes)


@inline
def _take_lane(work: Work, lanes: Lanes, lane: int) -> None:
    for j in range(len(lanes.coef)):
        work.table[COEF, j] = item(lanes.coef, (j, lane))
    for i in range(len(lanes.state)):
        work.states[STATE, i] = item(lanes.state, (i, lane))


@kernel
def _settle_lanes(design: Any, work: Work, lanes: Lanes) -> None:
    if not has_few_unpenalised(work):
        return
    apply_updates(design, lanes)
    for lane in range(LANES):
        _take_lane(work, lanes, lane)
        settle_unpenalised(design, work)
        for j in range(len(lanes.coef)):
            lanes.coef[j, lane] = item(work.table, (COEF, j))
        for i in range(len(lanes.state)):
            lanes.state[i, lane] = item(work.states, (STATE, i))


@kernel
def _certify(design: Any, work: Work, lanes: Lanes, options: Options, models: Array, first: int, sweeps: int) -> float:
    """Record the models, and return 1. Or return the share of its squared violations that one of them may keep."""
    _settle_lanes(design, work, lanes)
    correlate_lanes(design, lanes)
    for lane in range(len(models) - first - 1, -1, -1):  # the last started furthest off
        _take_lane(work, lanes, lane)
        set_alpha(work, lanes.alphas[0, lane])
        for j in range(len(lanes.coef)):
            work.table[CORRELATION, j] = item(lanes.correlations, (j, lane))
        plain_gap, scaled_gap, objective, noise, _ = duality_gap(work, residual_squares(design, work))
        work.notes[0].drift = drift = LOST_TO_UPDATES * noise
        gap, allowed = smaller(plain_gap, scaled_gap), options.aim * objective - noise - drift
        if not 0 < allowed < np.inf:
            return _HOPELESS
        if not gap <= allowed:
            return share_to_leave(plain_gap, scaled_gap, allowed)
        if work.notes[0].unpenalised and not is_resolved(design, work):
            return _HOPELESS
        outcome = objective, (larger(gap, 0.0) + drift) / objective, sweeps, CONVERGED
        record_model(design, work, options.intercept, models, first + lane, outcome)
    return 1.0


@entry
def solve_bundle(
    design: Any, target: int, l1_ratio: float, options: Options,
    models: Array, first: int, warm: int, patience: int, kept: Array, control: Array,
) -> bool:  # fmt: skip
    """Solve models[first:], from the rows before `warm`. False if that would take over `patience` sweeps."""
    work = work_keeping(design, kept, kept[:0], control)
    set_problem(work, design.summary, target, l1_ratio, options)
    lanes = new_lanes(work.notes[0].features, work.states.shape[1])
    _start(design, work, lanes, models, first, len(models), warm)
    order = np.empty(len(lanes.coef), np.int64)
    for j in range(len(order)):
        order[j] = j
    shuffles, seed, relaxation, goal = have_a_common_part(design, work), np.uint64(0), 1.0, np.inf
    marked, marked_change = 0, np.inf  # the rate is measured over ever longer runs of sweeps, as it grows unsteady
    for sweeps in range(1, smaller(patience, options.max_iter) + 1):
        if shuffles:
            seed = shuffle(order, seed)
        change = sweep_lanes(design, work, lanes, order, relaxation)
        if stopped(control):
            break
        if sweeps > 1 and change <= goal:
            share = _certify(design, work, lanes, options, models, first, sweeps)
            if not 0 < share < 1:
                return share == 1
            goal = share * change
        if sweeps > marked + (marked + 2) // 4:
            # A few sweeps cannot show that a rate is very near 1.
            rate = smaller((change / marked_change) ** (1 / (sweeps - marked)), 1 - 0.5 / sweeps)
            if not change * rate ** (patience - sweeps) <= goal:
                break
            relaxation = relaxation_for(rate)
            marked, marked_change = sweeps, change
            _settle_lanes(design, work, lanes)
    return False
