"""Which features may join a working set. A feature's *urge* is its correlation over its penalty."""

import numpy as np

from .._kernels.screen import ERROR, OUTSIDE, URGE, open_gates
from .._kernels.vectors import Array

NEAR_MISS = 0.9  # an urge that earns a place in the set
_FEWEST_CANDIDATES = 100
_SHARE_OF_CANDIDATES = 1 / 50  # so many take about as long to bring in as a pass over X
_DEEPEST_URGE = 3  # of the features that a rough solve leaves out
_GREATEST_HEIGHT, _LONGEST_DROP = 1e9, 32
_NO_MASK = np.empty(0, bool)


def most_eager(urges: Array, mask: Array, room: int) -> Array:
    """The features of a mask with the greatest urges."""
    eager = mask.nonzero()[0]
    return eager[urges[eager].argpartition(-room)[-room:]] if len(eager) > room else eager


class Gates:
    """What the kernel `screen` takes. A violator is a feature outside the set whose urge is above 1."""

    def __init__(self, terms: Array, unchecked: Array = _NO_MASK) -> None:
        self.forced = np.empty(terms.shape[1], bool)
        self.padded = open_gates(terms, unchecked, self.forced)
        gates = self.padded[:, : len(self.forced)]
        self.members, self.urges = gates[OUTSIDE], gates[URGE]  # a member has 1, and the set's own features 0
        self.errors, self._height = gates[ERROR], np.inf

    def room(self, in_use: int) -> int:
        """How many features may join in one round."""
        return max(_FEWEST_CANDIDATES, in_use, int(len(self.urges) * _SHARE_OF_CANDIDATES))

    def chances(self, in_use: Array) -> tuple[Array, float]:
        """How likely each feature is to be selected, and the set's *yield*: the share of it that is `in_use`.

        Correlated features have a low yield, since a few of them stand for the rest.
        """
        share = len(in_use) / max(len(self.members) - self.members.sum(), 1)
        chances = (self.urges * self.members > 1) * share**2
        chances[in_use] = 1.0
        return chances, share

    def is_far(self) -> bool:
        """Whether the last model was for so much larger an alpha that a rough solve should come between."""
        return bool(min(self._height, self.urges.max()) > _LONGEST_DROP)

    def descend(self) -> float:
        """The multiple of alpha for a rough solve. Far below where the set would do, a model is slow and no guide."""
        suited = self.urges[self.members > 0].max(initial=0.0) / _DEEPEST_URGE
        self._height = min(max(suited, min(self._height, self.urges.max()) / _LONGEST_DROP, 1.0), _GREATEST_HEIGHT)
        return self._height
