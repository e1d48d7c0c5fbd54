"""Coordinate descent at LANES alphas at once, one in each lane of a register.

A sweep of a large design is bound by reading it, so all the lanes together cost about as much as two sweeps of one.
"""

from typing import Any, NamedTuple

import numpy as np

from fastenet._kernels.compiler import allocator, by_type, inline, kernel
from fastenet._kernels.machine.access import item, load, store
from fastenet._kernels.machine.simd import LANES, any_lane, lane_sum, larger, smaller, splat
from fastenet._kernels.machine.vectors import LINE, Array, aligned, four_items, zeros

from .designs import AHEAD, Gram, SparseColumns, expect_column, expect_entry
from .penalty import HUGE, coordinate_update
from .workspace import DIAGONAL, L1_PER_ALPHA, L2_PER_ALPHA, LOWER, UPPER, Work


class Lanes(NamedTuple):
    """Each matrix has a column for each lane."""

    alphas: Array
    coef: Array
    correlations: Array
    state: Array
    # A Gram design takes its updates LINE at a time, so that its state is read and written once for them all.
    queued_scales: Array
    queued: Array  # their features, and then how many there are


@allocator
def new_lanes(features: int, state_size: int) -> Lanes:
    queued = np.empty(LINE + 1, np.int64)
    for i in range(LINE + 1):
        queued[i] = 0
    coef, correlations = aligned(features, LANES), aligned(features, LANES)
    return Lanes(zeros(1, LANES), coef, correlations, aligned(state_size, LANES), zeros(LINE, LANES), queued)


def _gram_dot(design: Gram, j: int, coming: int, lanes: Lanes) -> Any:
    total = load(lanes.state, (j, 0))
    for i in range(lanes.queued[LINE]):
        total += item(design.summary, (item(lanes.queued, i), j)) * load(lanes.queued_scales, (i, 0))
    return total


@inline
def _term(design: SparseColumns, e: int, state: Array) -> Any:
    return item(design.values, e) * load(state, (item(design.rows, e), 0))


def _sparse_dot(design: SparseColumns, j: int, coming: int, lanes: Lanes) -> Any:
    state, start, stop = lanes.state, item(design.starts, j), item(design.stops, j)
    total = -item(design.offsets, j) * load(state, (len(state) - 1, 0))
    leap = expect_column(design, coming) - start
    for e in range(start, stop - 3, 4):
        expect_entry(design, e + leap)
        first, second = _term(design, e, state), _term(design, e + 2, state)
        total += (first + _term(design, e + 1, state)) + (second + _term(design, e + 3, state))
    for e in range(stop - (stop - start) % 4, stop):
        total += _term(design, e, state)
    return total


_dot = by_type("lanes_dot", {Gram: _gram_dot, SparseColumns: _sparse_dot})


@inline
def _four_scales(scales: Array, i: int) -> Any:
    return load(scales, (i, 0)), load(scales, (i + 1, 0)), load(scales, (i + 2, 0)), load(scales, (i + 3, 0))


@inline
def _add_four(total: Any, G: Array, rows: Any, scales: Any, j: int) -> Any:
    total = total + item(G, (rows[0], j)) * scales[0] + item(G, (rows[1], j)) * scales[1]
    return total + item(G, (rows[2], j)) * scales[2] + item(G, (rows[3], j)) * scales[3]


@kernel
def _apply_queued(G: Array, lanes: Lanes) -> None:
    for i in range(lanes.queued[LINE], LINE):
        store(lanes.queued_scales, (i, 0), 0.0)
    rows, more_rows = four_items(lanes.queued, 0), four_items(lanes.queued, 4)
    scales, more_scales = _four_scales(lanes.queued_scales, 0), _four_scales(lanes.queued_scales, 4)
    for j in range(len(lanes.coef)):
        total = _add_four(load(lanes.state, (j, 0)), G, rows, scales, j)
        store(lanes.state, (j, 0), _add_four(total, G, more_rows, more_scales, j))
    lanes.queued[LINE] = 0


def _gram_add(design: Gram, j: int, scale: Any, lanes: Lanes) -> None:
    count = lanes.queued[LINE]
    store(lanes.queued_scales, (count, 0), scale)
    lanes.queued[count], lanes.queued[LINE] = j, count + 1
    if count + 1 == LINE:
        _apply_queued(design.summary, lanes)


def _sparse_add(design: SparseColumns, j: int, scale: Any, lanes: Lanes) -> None:
    state = lanes.state
    for e in range(item(design.starts, j), item(design.stops, j)):
        place = item(design.rows, e), 0
        store(state, place, load(state, place) + item(design.values, e) * scale)
    store(state, (len(state) - 1, 0), load(state, (len(state) - 1, 0)) + item(design.offsets, j) * scale)


_add = by_type("lanes_add", {Gram: _gram_add, SparseColumns: _sparse_add})


def _gram_apply(design: Gram, lanes: Lanes) -> None:
    if lanes.queued[LINE]:
        _apply_queued(design.summary, lanes)


apply_updates = by_type("apply_updates", {Gram: _gram_apply, SparseColumns: lambda design, lanes: None})


@kernel
def subtract_models(design: Any, lanes: Lanes) -> None:
    """r -= X w"""
    for j in range(len(lanes.coef)):
        if any_lane(load(lanes.coef, (j, 0))):
            _add(design, j, -1.0 * load(lanes.coef, (j, 0)), lanes)


@kernel
def correlate_lanes(design: Any, lanes: Lanes) -> None:
    apply_updates(design, lanes)
    for j in range(len(lanes.coef)):
        store(lanes.correlations, (j, 0), _dot(design, j, smaller(j + AHEAD, len(lanes.coef) - 1), lanes))


@kernel
def sweep_lanes(design: Any, work: Work, lanes: Lanes, features: Array, relaxation: float) -> float:
    """Step `relaxation` times as far as coordinate descent would. Returns the sum of the squared changes to r."""
    table, alphas, total = work.table, load(lanes.alphas, (0, 0)), splat(0.0)
    for i in range(len(features) - 1, -1, -1):
        j = item(features, i)
        diagonal, old = item(table, (DIAGONAL, j)), load(lanes.coef, (j, 0))
        l1 = smaller(alphas * item(table, (L1_PER_ALPHA, j)), HUGE)
        l2 = smaller(alphas * item(table, (L2_PER_ALPHA, j)), HUGE)
        curvature = (diagonal + l2) * (1 / relaxation)
        pull = _dot(design, j, item(features, larger(i - AHEAD, 0)), lanes) + (curvature - l2) * old
        new = coordinate_update(pull, l1, 1.0 / curvature, item(table, (LOWER, j)), item(table, (UPPER, j)))
        fall = old - new
        if any_lane(fall):
            store(lanes.coef, (j, 0), new)
            _add(design, j, fall, lanes)
            total += fall * (fall * diagonal)
    return lane_sum(total)
