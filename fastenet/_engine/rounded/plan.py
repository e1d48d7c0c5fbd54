"""Whether to round a dense X for one fit, and how much of it to keep, judged from a few of its rows."""

import numpy as np

from fastenet._engine.base.glance import STRONG_HOLD, WEAK_HOLD, Glance, expected_set
from fastenet._engine.base.routes import (
    MOMENTS,
    SMALL_WORKSPACE,
    VERY_OBLONG,
    WORKING_SET,
    costs_for,
    moments_bytes,
    rounded_seconds,
)
from fastenet._inputs.data import Data
from fastenet._kernels.data.blocks import BLOCK_ROWS
from fastenet._runtime.limits import fits_in_memory

_LARGE = 2**24  # values
_SAMPLED_ROWS, _LITTLE_CORRELATION = 24, 1.25
_LOOKING = 1e-4  # seconds
_FEW_OF_ALL = 0.2  # of the features, for which a whole X'X is not worth forming
_WEAK_RIDGE = 1e-5  # of a typical variance
_ROOM_FOR_CODES = 0.21  # of a very tall X
_LEAST_SET = 450  # features, for whose X'X and factor there must be room too


def is_worth_rounding(data: Data, rows: int) -> bool:
    """Whether many problems of so many rows are quicker one by one. A compiled loop must be clearly beaten."""
    route, seconds = min(costs_for(data, rows).items(), key=lambda cost: cost[1])
    rounding = data.targets * rounded_seconds(rows, data.features, data.features / 2)[0]
    return rounding * (1 if route == WORKING_SET else 2) < seconds


def _is_very_tall(data: Data) -> bool:
    return data.rows > VERY_OBLONG * data.features and 2 * data.X.size > SMALL_WORKSPACE


def may_keep_all_codes(data: Data) -> bool:
    return data.features <= VERY_OBLONG * data.rows and not _is_very_tall(data) and fits_in_memory(16.0 * data.X.size)


def _room_for_codes(data: Data, selected: float) -> int:
    """In blocks of rows. A very tall X keeps its workspace under a quarter of its size."""
    if not _is_very_tall(data):
        return -(-data.rows // BLOCK_ROWS)
    for_set = 3 * moments_bytes(int(min(data.features, max(_LEAST_SET, 1.5 * selected))), 1)
    for_codes = min(_ROOM_FOR_CODES * data.X.nbytes, data.X.nbytes / 4 - for_set)
    return max(1, int(for_codes / (2 * BLOCK_ROWS * data.features)))


def _look_uncorrelated(data: Data) -> bool:
    """For standardised columns, the variance of two rows' dot is the sum of all the squared correlations."""
    rows = data.X[:: max(data.rows // _SAMPLED_ROWS, 1)][:_SAMPLED_ROWS].astype(float)
    rows -= rows.mean(axis=0)
    rows /= np.maximum(rows.std(axis=0), 1e-300)
    dots = np.einsum("ik,jk->ij", rows, rows)[~np.eye(len(rows), dtype=bool)]
    return bool(dots.var() < _LITTLE_CORRELATION * data.features)


def plan_rounding(data: Data, route: str, usual: float, seen: Glance, l1_ratio: float) -> tuple[float, int | None]:
    """The lesser of rounding's seconds and the `usual`. If that is rounding's, the room for codes."""
    n, p, hold, selected = data.rows, data.features, seen.hold, expected_set(data, seen.hold, 1.0)
    room = _room_for_codes(data, selected)
    share = min(room * BLOCK_ROWS / n, 1.0)
    seconds, keeps = rounded_seconds(n, p, expected_set(data, hold, share))
    if share == 1 and not keeps:  # it may pay after all, if no feature brings others with it
        lean = rounded_seconds(n, p, expected_set(data, hold, share, p / 4))[0]
        if lean < seconds - _LOOKING and _look_uncorrelated(data):
            seconds, keeps = lean, True
    is_a_waste = hold > STRONG_HOLD or (not keeps and selected < _FEW_OF_ALL * p)
    if (
        (route == MOMENTS and (seconds >= usual or seen.is_mostly_zeros))
        or (route == WORKING_SET and n * p > _LARGE and is_a_waste)
        or (l1_ratio > 0 and n < 2 * p and hold < WEAK_HOLD)
        or (l1_ratio == 0 and (n < p or seen.ridge < _WEAK_RIDGE))
    ):
        return usual, None
    return seconds, room * keeps
