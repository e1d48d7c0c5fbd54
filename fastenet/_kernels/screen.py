"""Which features a working set lacks. A feature's *urge* is its correlation over its penalty."""

from typing import Any

import numpy as np

from .access import item, load, store
from .compiler import entry, inline
from .simd import LANES, any_lane, if_greater, lane_sum, larger, splat
from .vectors import Array

# Rows of the gates. UP and DOWN are 1 / (l1 per alpha) for a feature that may move that way, and else 0.
# OUTSIDE is 1 or 0. ERROR times a residual's blur bounds the error of a correlation.
UP, DOWN, OUTSIDE, ERROR, URGE, GATE_ROWS = range(6)


@inline
def _urge(products: Array, gates: Array, inverse_alphas: Array, blurs: Array, b: int, j: int) -> Any:
    correlation, margin = load(products, (b, j)), load(gates, (ERROR, j)) * item(blurs, b)
    up, down = (margin + correlation) * load(gates, (UP, j)), (margin - correlation) * load(gates, (DOWN, j))
    return larger(up, down) * item(inverse_alphas, b)


@entry
def screen(products: Array, gates: Array, inverse_alphas: Array, blurs: Array) -> Array:
    """Count each residual's violators outside the set, and set URGE to the largest over the residuals."""
    counts = np.empty(len(inverse_alphas))
    for b in range(len(counts)):
        counts[b] = 0.0
    for j in range(0, gates.shape[1], LANES):
        most, outside = splat(0.0), load(gates, (OUTSIDE, j))
        for b in range(len(counts)):
            most = larger(_urge(products, gates, inverse_alphas, blurs, b, j), most)
        store(gates, (URGE, j), most)
        for b in range(len(counts) * any_lane(if_greater(most, 1.0, outside, 0.0))):
            counts[b] += lane_sum(if_greater(_urge(products, gates, inverse_alphas, blurs, b, j), 1.0, outside, 0.0))
    return counts
