"""What a rounded X can prove of a model."""

import math

import numpy as np

from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.rounded.proof import count_unpenalised, true_gap
from fastenet._kernels.rounded.surrogate import ERRORS, NORMS

from .products import Rounded

MOST_TILT = 0.01  # beyond it, the unpenalised columns are too nearly dependent


class Proof:
    def __init__(self, rounded: Rounded, terms: Array, alpha: float) -> None:
        self.rounded, self.terms, self.alpha = rounded, terms, alpha
        self._unpenalised = count_unpenalised(terms, alpha, rounded.facts)
        self.applies = rounded.is_sound and self._unpenalised >= 0

    def tilt(self) -> float:
        """How far the dual point must move, for each unit that the fit did, to suit the unpenalised features."""
        if self._unpenalised == 0:
            return 0.0
        l1, l2, lower, upper = self.terms[:, self.rounded.features]
        slots = np.flatnonzero((l1 + l2 == 0) & (lower < upper))
        errors, norms = self.rounded.facts[:, self.rounded.features[slots]][[ERRORS, NORMS]]
        error = np.linalg.norm(errors / norms)
        least = np.linalg.eigvalsh(self.rounded.gram[np.ix_(slots, slots)] / np.outer(norms, norms))[0]
        return float(error / (math.sqrt(least) - error)) if least > 4 * error**2 else math.inf

    def true_gap(self, gap: float, objective: float, coef: Array, change: Array, moved: float) -> float:
        rounded = self.rounded
        model, objective = (rounded.features, coef, change, moved), max(objective * rounded.weight, 1e-300)
        return true_gap(self.terms, self.alpha, rounded.facts, *model, self.tilt(), gap, objective)
