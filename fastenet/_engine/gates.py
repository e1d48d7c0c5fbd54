"""Which features may join a working set. A feature's *urge* is its correlation over its penalty."""

import numpy as np

from .._kernels.screen import DOWN, ERROR, GATE_ROWS, OUTSIDE, UP, URGE
from .._kernels.solver.penalty import HUGE
from .._kernels.vectors import Array, padded_size
from .sample import aligned_array

NEAR_MISS = 0.9  # an urge that earns a place in the set
_FEWEST_CANDIDATES = 100
_SHARE_OF_CANDIDATES = 1 / 50  # so many take about as long to bring in as a pass over X
_DEEPEST_URGE = 3  # of the features that a rough solve leaves out
_GREATEST_HEIGHT, _LONGEST_DROP = 1e9, 32


def most_eager(urges: Array, mask: Array, room: int) -> Array:
    """The features of a mask with the greatest urges."""
    eager = mask.nonzero()[0]
    return eager[urges[eager].argpartition(-room)[-room:]] if len(eager) > room else eager


class Gates:
    """What the kernel `screen` takes. A violator is a feature outside the set whose urge is above 1."""

    def __init__(self, l1: Array, may_rise: Array, may_fall: Array) -> None:
        self.padded = aligned_array((GATE_ROWS, padded_size(len(l1))))
        gates = self.padded[:, : len(l1)]
        self.members, self.urges = gates[OUTSIDE], gates[URGE]  # a member has 1, and the set's own features 0
        self.errors, self.members[:] = gates[ERROR], 1.0
        self._height = np.inf
        self.inverse = 1 / np.maximum(l1, 1 / HUGE) * (may_rise | may_fall)
        np.multiply(self.inverse, may_rise, out=gates[UP])
        np.multiply(self.inverse, may_fall, out=gates[DOWN])

    def room(self, in_use: int) -> int:
        """How many features may join in one round."""
        return max(_FEWEST_CANDIDATES, in_use, int(len(self.urges) * _SHARE_OF_CANDIDATES))

    def is_far(self) -> bool:
        """Whether the last model was for so much larger an alpha that a rough solve should come between."""
        return bool(min(self._height, self.urges.max()) > _LONGEST_DROP)

    def descend(self) -> float:
        """The multiple of alpha for a rough solve. Far below where the set would do, a model is slow and no guide."""
        suited = self.urges[self.members > 0].max(initial=0.0) / _DEEPEST_URGE
        self._height = min(max(suited, min(self._height, self.urges.max()) / _LONGEST_DROP, 1.0), _GREATEST_HEIGHT)
        return self._height
