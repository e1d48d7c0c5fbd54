"""Ridge on a wide dense X, where no coefficient is zero and so no working set helps: an n x n problem.

With K = sum of x_j x_j' / l2_j, the residual solves (K / alpha + I) r = y, and w_j = x_j'r / (alpha l2_j).
The duality gap at that r is |y - X w - r|^2 / 2. Unpenalised columns are first projected out of y and K.
At alpha = 0 that gives the perfect fit of least norm, if there is one.
"""

import threading
from collections.abc import Callable

import numpy as np

from fastenet._engine.base.models import Models, blank_models, mark_solved
from fastenet._engine.base.routes import is_wide
from fastenet._engine.base.survey import Survey
from fastenet._engine.base.unpenalised import ridge_terms
from fastenet._inputs.data import Data
from fastenet._kernels.data.moments import MEAN
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.solver.penalty import HUGE, ROUNDING, Options
from fastenet._runtime.job import Job

from .columns import FreeColumns, ScaledColumns
from .factor import Factor
from .hat import BlurredError, Hat, row_readers
from .products import removed
from .system import System

_REFINEMENTS = 8
_SAFELY_DEFINITE = 1e-15  # of K's trace


class WideRidge:
    """For some `targets` that have the same penalty factors."""

    def __init__(self, survey: Survey, targets: slice, Z: ScaledColumns, free: FreeColumns) -> None:
        self.survey, self._targets, self.Z, self.free = survey, targets, Z, free
        self._lock, self._constant = threading.Lock(), np.full(int(survey.intercept), survey.weight**-0.5)
        self._system: System | None = None

    @np.errstate(all="ignore")
    def system(self, job: Job) -> System:
        with self._lock:
            if not self._system:
                survey = self.survey
                B = np.vstack([np.outer(self._constant, survey.roots), self.free.basis])
                self._system = System(self.Z.system(job), B, survey.targets(self._targets), job)
        if not np.trace(self._system.matrix) < np.inf:
            raise BlurredError
        return self._system

    def _divider(self, alphas: Array, job: Job) -> Callable[[Array], Array] | None:
        """It divides each row of a matrix by K plus its own alpha."""
        try:
            system = self.system(job)
        except BlurredError:
            return None
        least = _SAFELY_DEFINITE * np.trace(system.matrix)
        if alphas.min() == alphas.max() and not (system.reduced or 0 < alphas[0] < least):
            factor = Factor(system.matrix, float(alphas[0] or least), len(alphas), job)
            return factor.divide if factor.exists else None
        return lambda right: system.reduction(job).divide(right, np.where(alphas, alphas, least)[:, None], job)[:, 0]

    @np.errstate(all="ignore")
    def solve(self, first_target: int, alphas: Array, tol: float, job: Job) -> Models | None:
        """A path for each row of `alphas`. None if rounding keeps any model from `tol`."""
        survey, free, p = self.survey, self.free, self.survey.data.features
        rows = blank_models(alphas.shape, p, alphas).reshape(alphas.size, -1)
        targets, each, alphas = slice(first_target, first_target + len(alphas)), alphas.shape[1], alphas.ravel()
        if not (divide := self._divider(alphas, job)):
            return None
        Y = np.repeat(survey.targets(targets), each, axis=0)
        floors, misses = ROUNDING * np.square(Y).sum(axis=1), removed(Y, free.basis, job)
        multipliers, coef = np.zeros(Y.shape), rows[:, :p]  # r / alpha, and w on Z
        for _ in range(_REFINEMENTS):
            multipliers = removed(multipliers + divide(misses), free.basis, job)
            left_over = Y - self.Z.fitted(rows, multipliers, job)
            residuals = removed(left_over, free.basis, job)
            misses = residuals - alphas[:, None] * multipliers
            squares = np.einsum("aj,aj->a", coef, coef)
            if not np.all((squares < HUGE) & ((squares > 1 / HUGE) | (floors == 0))):  # or the penalty is lost
                return None
            objectives = ((residuals**2).sum(axis=1) + alphas * squares) / 2
            gaps = (misses**2).sum(axis=1) / 2
            if np.all(gaps <= np.maximum(tol * objectives - floors, floors)):
                break
        else:
            return None
        coef *= self.Z.scales
        coef[:, free.features] = free.fit(left_over)
        means = np.repeat(survey.summary[p:][targets, MEAN], each)
        intercepts = survey.intercept * means - np.einsum("aj,j->a", coef, survey.shifts)
        gaps += floors
        mark_solved(rows, intercepts, objectives / survey.weight, gaps / np.maximum(objectives, gaps + 1e-300), 1)
        return Models.from_rows(rows)

    def hat(self, data: Data, rows: int, job: Job) -> Hat:
        """As `TallRidge.hat`."""
        survey, free, system = self.survey, self.free, self.system(job)

        def to_basis(part: Array, job: Job) -> Array:
            own = np.hstack([np.tile(self._constant, (len(part), 1)), part[:, free.features] @ free.to_coef.T])
            return system.basis_of(self.Z.fitted(np.multiply(part, self.Z.scales, order="C"), None, job), own, job)

        readers = row_readers(to_basis, survey.summary, survey.intercept, data)
        return system.hat(free.blowup * len(free.basis), *readers, job)


@np.errstate(all="ignore")
def wide_ridge_for(survey: Survey, target: int, options: Options) -> WideRidge | None:
    """None if the problem is not of this kind."""
    n = len(survey.rows)
    if not (is_wide(n, survey.data.features) and (terms := ridge_terms(survey.summary, target, options))):
        return None
    scales, loose = terms
    if not (2 * len(loose) < n <= 2 * (np.count_nonzero(scales) + len(loose))):
        return None
    free = FreeColumns(survey, loose)
    targets = slice(target, target + 1 if len(options.factors) > 1 else survey.data.targets)
    return WideRidge(survey, targets, ScaledColumns(survey, scales), free) if free.is_clear else None
