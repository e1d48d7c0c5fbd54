"""From the duality gap on a rounded X to one for X itself. docs/method.md derives it."""

import math

import numpy as np

from .._kernels.solver.penalty import NEGLIGIBLE
from .._kernels.vectors import Array
from .rounded import Rounded

MOST_TILT = 0.01  # beyond it, the unpenalised columns are too nearly dependent


class Proof:
    """`l1` and `l2` are the penalties, and `norms` those of the columns and then y."""

    def __init__(self, rounded: Rounded, l1: Array, l2: Array, movable: Array, norms: Array) -> None:
        self.rounded, self.l1, self.l2, self.norms = rounded, l1, l2, norms[:-1]
        self.unpenalised = movable & (l1 + l2 == 0)
        self.held = movable & ~self.unpenalised
        is_firm = (l1 > NEGLIGIBLE * norms[-1] * self.norms) | ((l1 == 0) & (l2 > NEGLIGIBLE * self.norms**2))
        self.applies = rounded.is_sound and bool(is_firm[self.held].all())

    def tilt(self) -> float:
        """How far the dual point must move, for each unit that the fit did, to suit the unpenalised features."""
        slots = self.unpenalised[self.rounded.features].nonzero()[0]
        if len(slots) == 0:
            return 0.0
        features = self.rounded.features[slots]
        norms = self.norms[features]
        error = np.linalg.norm(self.rounded.errors[features] / norms)
        least = np.linalg.eigvalsh(self.rounded.gram[np.ix_(slots, slots)] / np.outer(norms, norms))[0]
        return float(error / (math.sqrt(least) - error)) if least > 4 * error**2 else math.inf

    def true_gap(self, gap: float, objective: float, coef: Array, change: Array, moved: float) -> float:
        """Both gaps are relative. The surrogate made a `change`, by slot, that `moved` its fit and led to `coef`."""
        features, tilt = self.rounded.features, self.tilt()
        objective, slots = max(objective * self.rounded.weight, 1e-300), self.held[features]
        step = 2 * np.abs(change) @ self.rounded.errors[features] + tilt * moved  # from the residual to the dual point
        held, sizes = features[slots], np.abs(coef[slots])
        l1, l2, blurs = self.l1[held], self.l2[held], moved * (self.rounded.errors[held] + tilt * self.norms[held])

        def widened(distance: float) -> float:
            return (math.sqrt(gap) + distance / math.sqrt(2 * objective)) ** 2

        by_l2 = widened(step + math.sqrt(blurs @ (blurs / l2))) if l2.all() else math.inf
        by_l1 = math.inf
        if l1.all():
            shrink = (blurs / l1).max(initial=0.0)
            slack = sizes @ (shrink * (l1 + l2 * sizes / 2) + blurs)
            by_l1 = widened(step + shrink * math.sqrt(2 * objective)) + slack / objective
        return min(by_l1, by_l2) + moved * step / objective  # the last is what the objective itself may be off
