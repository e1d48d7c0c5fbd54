"""Whether to round a dense X for one fit, and how much of it to keep, judged from a few of its rows."""

import math
from typing import NamedTuple

import numpy as np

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
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.rounded.glance import glance
from fastenet._kernels.solver.penalty import Options
from fastenet._runtime.limits import fits_in_memory

_MOSTLY_ZEROS = 0.5  # share of registers that are filled, under which moments skip most of their products
_LARGE = 2**24  # values
_SQUARE_PER_SPREAD = 1.6  # a normal variable's variance over its squared mean deviation
# A *hold* is the correlation with y that a typical feature needs. Under a weak one, rounding could decide the model.
WEAK_HOLD, _STRONG_HOLD = 1e-4, 0.03
FEW_SIGNALS, _USUAL_SIGNALS = 100, 180  # features that y itself calls for, under a strong hold or another
_SAMPLED_ROWS, _LITTLE_CORRELATION = 24, 1.25
_LOOKING = 1e-4  # seconds
_NOISE = 0.5  # of a correlation, times the root of the rows
_LEAST_SHARE = 0.2  # of the rows, on which to choose a set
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


def expected_set(data: Data, hold: float, share: float, most_signals: float = math.inf) -> float:
    """The features that signal brings in, and those that noise does, of which there is more in a share of the rows."""
    if share < _LEAST_SHARE:
        return data.features
    signal = min(FEW_SIGNALS if hold > _STRONG_HOLD else _USUAL_SIGNALS, most_signals)
    noise = _NOISE * (math.sqrt(1 / share) + math.sqrt(1 / share - 1)) / math.sqrt(data.rows)
    return signal + max(data.features - signal, 0) * math.erfc(hold / noise / math.sqrt(2))


class Glance(NamedTuple):
    shifts: Array
    hold: float
    ridge: float  # over a typical variance
    is_mostly_zeros: bool


def glance_at(data: Data, alpha: float, l1_ratio: float, options: Options) -> Glance:
    shifts, spreads, filled = glance(data.by_rows, data.dense_targets, data.weights)
    own = spreads[: data.features][options.factors[0] > 0] if len(options.factors) else spreads[: data.features]
    spread = 1.0 if options.standardize else own.sum() / len(own)  # of the features that have a penalty
    hold = alpha * l1_ratio / (_SQUARE_PER_SPREAD * spreads[data.features] * spread)
    return Glance(shifts, hold, alpha * (1 - l1_ratio) / spread**2, filled < _MOSTLY_ZEROS)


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
    is_a_waste = hold > _STRONG_HOLD or (not keeps and selected < _FEW_OF_ALL * p)
    if (
        (route == MOMENTS and (seconds >= usual or seen.is_mostly_zeros))
        or (route == WORKING_SET and n * p > _LARGE and is_a_waste)
        or (l1_ratio > 0 and n < 2 * p and hold < WEAK_HOLD)
        or (l1_ratio == 0 and (n < p or seen.ridge < _WEAK_RIDGE))
    ):
        return usual, None
    return seconds, room * keeps
