"""Which features may join a working set. A feature's *urge* is its correlation over its penalty."""

import numpy as np

from fastenet._inputs.options import for_target
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.passes.screen import ERROR, NORM, OUTSIDE, URGE, open_gates
from fastenet._kernels.solver.penalty import Options

NEAR_MISS = 0.9  # an urge that earns a place in the set
_FEWEST_CANDIDATES = 100
_SHARE_OF_CANDIDATES = 1 / 50  # so many take about as long to bring in as a pass over X
_DEEPEST_URGE = 3  # of the features that a rough solve leaves out
_GREATEST_HEIGHT, _LONGEST_DROP = 1e9, 32
_ROUGH_TOL, _ROUGH_AIM = 0.05, 0.01  # for a model that only shows which features to admit
_NO_MASK = np.empty(0, bool)


def options_for(options: Options, target: int, features: Array, rough: bool, spent: float) -> Options:
    """For a solve on some features, after `spent` iterations."""
    factors, bounds, intercept, standardize, tol, aim, max_iter = for_target(options, target)
    return Options(
        factors[0, features][None] if len(factors) else factors,
        np.ascontiguousarray(bounds[:, features]) if len(bounds) else bounds,
        intercept, standardize, max(tol, _ROUGH_TOL * rough), max(aim, _ROUGH_AIM * rough), max_iter - int(spent),
    )  # fmt: skip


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
        self.errors, self.norms, self._height = gates[ERROR], gates[NORM], np.inf

    def room(self, in_use: int) -> int:
        """How many features may join in one round."""
        return max(_FEWEST_CANDIDATES, in_use, int(len(self.urges) * _SHARE_OF_CANDIDATES))

    def likely(self, features: Array, coef: Array) -> tuple[Array, Array, float]:
        """After a rough model on a set: the features that may be selected, their chances, and the set's *yield*.

        That is the share of it in use. It is low for correlated features, since a few of them stand for the rest.
        """
        in_use, eager = features[coef != 0], (self.urges > 1).nonzero()[0]
        violators, share = eager[self.members[eager] > 0], len(in_use) / len(features)
        return np.concatenate([in_use, violators]), np.repeat([1, share**2], [len(in_use), len(violators)]), share

    def is_far(self) -> bool:
        """Whether the last model was for so much larger an alpha that a rough solve should come between."""
        return bool(min(self._height, self.urges.max()) > _LONGEST_DROP)

    def descend(self) -> float:
        """The multiple of alpha for a rough solve. Far below where the set would do, a model is slow and no guide."""
        suited = self.urges[self.members > 0].max(initial=0.0) / _DEEPEST_URGE
        self._height = min(max(suited, min(self._height, self.urges.max()) / _LONGEST_DROP, 1.0), _GREATEST_HEIGHT)
        return self._height
