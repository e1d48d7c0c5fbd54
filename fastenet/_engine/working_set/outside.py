"""Checking the features outside a working set.

They are at 0. One whose correlation with the residual is within its penalty adds nothing to the duality gap, so a
set that leaves no violator outside has the gap of the whole problem.
"""

from functools import cached_property
from typing import Any

import numpy as np

from fastenet._engine.base.gates import Gates
from fastenet._engine.base.sample import aligned_array, column_norms
from fastenet._engine.base.survey import Survey
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.passes.gather import bends
from fastenet._kernels.passes.scan import BATCH, NARROW
from fastenet._kernels.passes.screen import BLUR, DOWN, DRIFT, INVERSE_ALPHA, TERMS, UP, screen
from fastenet._kernels.solver.penalty import HUGE
from fastenet._runtime.job import Job

from .sketch import Sketch

_MOST_BLUR = 0.15  # of an urge, for all features but
_BLURRED_FEATURES = 100
_LONGEST_REACH = 2 * BATCH - 1


class Outside(Gates):
    def __init__(self, survey: Survey, terms: Array, is_path: bool, job: Job) -> None:
        super().__init__(terms, survey.nearly_full)  # those cannot be checked accurately from outside
        self.survey, self.job = survey, job
        if is_path:  # only then can a residual have a drift
            self.norms[:] = column_norms(survey.summary, survey.intercept)[: len(self.norms)]
        self._products = aligned_array((NARROW + 1, self.padded.shape[1]))
        self._violators = np.empty(0, np.int64)
        self._sketch: Sketch | None = None
        self.reach = _LONGEST_REACH  # how many alphas the next pass can be expected to check

    def _usual(self, sizes: Array) -> float:
        """The size over its l1 per alpha that only a few features exceed."""
        relative = sizes * self.padded[[UP, DOWN], : len(sizes)].max(axis=0)
        rank = max(len(relative) - _BLURRED_FEATURES, 0)
        return np.partition(relative, rank)[rank]

    @cached_property
    def _usual_norm(self) -> float:
        return self._usual(self.norms)

    @np.errstate(all="ignore")
    def use_sketch(self, sketch: Sketch) -> None:
        """From now on an urge may be an upper bound. A feature that is wrongly let in just stays at 0."""
        self._sketch, self.errors[:] = sketch, sketch.errors
        self._usual_error = self._usual(sketch.errors)

    @np.errstate(all="ignore")  # alpha may be 0
    def check(self, states: tuple[Array, Array] | None, alphas: Array) -> Array:
        """Set the urges, and count the violators of the first residuals: all, or at least BATCH.

        None stands for the first target's y.
        """
        knots, drifts = self._knots(states, alphas)
        terms = np.zeros((TERMS, len(knots)))
        terms[DRIFT], terms[INVERSE_ALPHA] = drifts, 1 / np.maximum(alphas[knots], 1 / HUGE)
        if states is None:
            self._products[0, : len(self.urges)] = self.survey.first_products
        else:
            if len(alphas) > NARROW and len(self._products) < BATCH:
                self._products = aligned_array((BATCH, self._products.shape[1]))
            terms[BLUR] = self._scan(self.survey.residuals(states[0], states[1][knots]), terms[INVERSE_ALPHA])
        counts = screen(self._products, self.padded, terms)
        self._violators = (self.urges > 1).nonzero()[0]
        return counts if knots[-1] < len(knots) else np.interp(np.arange(len(alphas)), knots, counts)

    def _knots(self, states: Any, alphas: Array) -> tuple[Array, Array | float]:
        """The residuals to scan, and their drifts. Where a path is nearly straight, they answer for those between."""
        if len(alphas) > BATCH:
            knots = np.arange(BATCH) * (len(alphas) - 1) // (BATCH - 1)
            drifts = bends(*states, self.survey.unit, self.survey.roots, alphas, knots)
            if self._usual_norm * np.max(drifts / alphas[knots]) < _MOST_BLUR:
                return knots, drifts
            self.reach = BATCH
        return np.arange(min(len(alphas), BATCH)), 0.0

    def has_violators(self) -> bool:
        """Whether some from the last check are still outside."""
        return bool(np.count_nonzero(self.members[self._violators]))

    def _scan(self, R: Array, inverse_alphas: Array) -> Array | float:
        """Set the products, from the sketch if that would wrongly let in few features. Returns the blurs."""
        if self._sketch and len(inverse_alphas) > NARROW:
            data = self.survey.data
            by_columns = (R if data.X.flags.c_contiguous else R.T)[: data.rows]
            norms = np.hypot.reduce(by_columns)
            blurs = norms[: len(inverse_alphas)]
            if self._usual_error * np.max(blurs * inverse_alphas) < _MOST_BLUR:
                self._sketch.scan(by_columns, norms, self.survey.shifts, self._products, self.job)
                return blurs
        self.survey.scan(R, self.members, self._products, self.job)
        return 0.0
