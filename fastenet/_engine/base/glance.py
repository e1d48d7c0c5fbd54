"""What a few rows of a dense X suggest of the size of its model."""

import math
from typing import NamedTuple

from fastenet._inputs.data import Data
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.rounded.glance import glance
from fastenet._kernels.solver.penalty import Options

_MOSTLY_ZEROS = 0.5  # share of registers that are filled, under which moments skip most of their products
_SQUARE_PER_SPREAD = 1.6  # a normal variable's variance over its squared mean deviation
# A *hold* is the correlation with y that a typical feature needs. Under a weak one, rounding could decide the model.
WEAK_HOLD, STRONG_HOLD = 1e-4, 0.03
FEW_SIGNALS, _USUAL_SIGNALS = 100, 180  # features that y itself calls for, under a strong hold or another
_NOISE = 0.5  # of a correlation, times the root of the rows
_LEAST_SHARE = 0.2  # of the rows, on which to choose a set


def expected_set(data: Data, hold: float, share: float, most_signals: float = math.inf) -> float:
    """The features that signal brings in, and those that noise does, of which there is more in a share of the rows."""
    if share < _LEAST_SHARE:
        return data.features
    signal = min(FEW_SIGNALS if hold > STRONG_HOLD else _USUAL_SIGNALS, most_signals)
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
