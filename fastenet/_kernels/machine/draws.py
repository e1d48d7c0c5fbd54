"""Random numbers that depend on their seed alone: SplitMix64."""

from typing import Any

import numpy as np

from fastenet._kernels.compiler import inline


@inline
def draw_uniform(state: Any) -> tuple[float, Any]:
    """A number in [0, 1), and the next uint64 state."""
    state += np.uint64(0x9E3779B97F4A7C15)
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53, state
