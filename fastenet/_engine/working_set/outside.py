"""Checking the features outside a working set.

They are at 0. One whose correlation with the residual is within its penalty adds nothing to the duality gap, so a
set that leaves no violator outside has the gap of the whole problem.
"""

import numpy as np

from fastenet._engine.base.gates import Gates
from fastenet._engine.base.sample import aligned_array
from fastenet._engine.base.survey import Survey
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.passes.scan import BATCH, NARROW
from fastenet._kernels.passes.screen import DOWN, UP, screen
from fastenet._kernels.solver.penalty import HUGE
from fastenet._runtime.job import Job

from .sketch import Sketch

_MOST_BLUR = 0.15  # of an urge, for all features but
_BLURRED_FEATURES = 100
_SHARP = np.zeros(BATCH)


class Outside(Gates):
    def __init__(self, survey: Survey, terms: Array, job: Job) -> None:
        super().__init__(terms, survey.nearly_full)  # those cannot be checked accurately from outside
        self.survey, self.job = survey, job
        self._products = aligned_array((NARROW + 1, self.padded.shape[1]))
        self._violators = np.empty(0, np.int64)
        self._sketch: Sketch | None = None

    def use_sketch(self, sketch: Sketch) -> None:
        """From now on an urge may be an upper bound. A feature that is wrongly let in just stays at 0."""
        self._sketch = sketch
        self.errors[:] = self._sketch.errors
        with np.errstate(over="ignore"):
            relative = sketch.errors * self.padded[[UP, DOWN], : len(sketch.errors)].max(axis=0)
        rank = max(len(relative) - _BLURRED_FEATURES, 0)
        self._usual_error = np.partition(relative, rank)[rank]

    def check(self, states: tuple[Array, Array] | None, alphas: Array) -> Array:
        """Set the urges, and count each residual's violators. None stands for the first target's y."""
        inverse_alphas, blurs = 1 / np.maximum(alphas, 1 / HUGE), _SHARP
        if states is None:
            self._products[0, : len(self.urges)] = self.survey.first_products
        else:
            if len(alphas) > NARROW and len(self._products) < BATCH:
                self._products = aligned_array((BATCH, self._products.shape[1]))
            blurs = self._scan(self.survey.residuals(*states), inverse_alphas)
        counts = screen(self._products, self.padded, inverse_alphas, blurs)
        self._violators = (self.urges > 1).nonzero()[0]
        return counts

    def has_violators(self) -> bool:
        """Whether some from the last check are still outside."""
        return bool(np.count_nonzero(self.members[self._violators]))

    def _scan(self, R: Array, inverse_alphas: Array) -> Array:
        """Set the products, from the sketch if that would wrongly let in few features. Returns the blurs."""
        if self._sketch and len(inverse_alphas) > NARROW:
            data = self.survey.data
            by_columns = (R if data.X.flags.c_contiguous else R.T)[: data.rows]
            norms = np.hypot.reduce(by_columns)
            with np.errstate(over="ignore", invalid="ignore"):  # alpha may be 0
                blur = self._usual_error * np.max(norms[: len(inverse_alphas)] * inverse_alphas)
            if blur < _MOST_BLUR:
                self._sketch.scan(by_columns, norms, self.survey.shifts, self._products, self.job)
                return norms
        self.survey.scan(R, self.members, self._products, self.job)
        return _SHARP
