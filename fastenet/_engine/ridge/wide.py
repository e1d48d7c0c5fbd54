"""Ridge on a wide dense X, where no coefficient is zero and so no working set helps: an n x n problem.

With K = sum of x_j x_j' / l2_j, the residual solves (K / alpha + I) r = y, and w_j = x_j'r / (alpha l2_j).
The duality gap at that r is |y - X w - r|^2 / 2. Unpenalised columns are first projected out of y and K.
At alpha = 0 that gives the perfect fit of least norm, if there is one.
"""

import threading
from collections.abc import Callable

import numpy as np

from fastenet._engine.base.models import Models, blank_models, mark_solved
from fastenet._engine.base.routes import WIDE_RIDGE
from fastenet._engine.base.survey import Survey
from fastenet._engine.base.unpenalised import ridge_terms
from fastenet._inputs.data import Data
from fastenet._kernels.data.moments import MEAN
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.solver.penalty import HUGE, ROUNDING, Options
from fastenet._runtime.job import Job

from .columns import FreeColumns, ScaledColumns
from .factor import Factor
from .spectrum import Spectrum, row_readers

_REFINEMENTS = 8
_SAFELY_DEFINITE = 1e-12


class WideRidge:
    """For targets that have the same penalty factors."""

    def __init__(self, survey: Survey, Z: ScaledColumns, free: FreeColumns) -> None:
        self.survey, self.Z, self.free = survey, Z, free
        self._lock, self._eigen = threading.Lock(), tuple[Array, ...]()

    def _decomposed(self, job: Job, K: Array | None = None) -> tuple[Array, ...]:
        """Empty if K overflows. It is formed unless it is given."""
        with self._lock:
            if not self._eigen:
                K = self.Z.system(self.free, True, job) if K is None else K
                self._eigen = tuple(np.linalg.eigh(K)) if np.trace(K) < np.inf else ()
        return self._eigen

    def _divider(self, alphas: Array, job: Job) -> Callable[[Array], Array] | None:
        """It divides each row of a matrix by K plus its own alpha."""
        K = None
        if alphas.min() == alphas.max() and not self._eigen:
            K = self.Z.system(self.free, len(alphas) > 1, job)
            least = _SAFELY_DEFINITE * np.trace(K)
            if not 0 < alphas[0] < least:
                factor = Factor(K, float(alphas[0] or least), len(alphas), job)
                return factor.divide if factor.exists else None
        if not self._decomposed(job, K):
            return None
        values, vectors = self._eigen
        shrinkage = 1 / (np.maximum(values, 0) + np.where(alphas, alphas, _SAFELY_DEFINITE * values[-1])[:, None])
        return lambda right: (shrinkage * (right @ vectors)) @ vectors.T

    @np.errstate(all="ignore")
    def solve(self, first_target: int, alphas: Array, tol: float, job: Job) -> Models | None:
        """A path for each row of `alphas`. None if rounding keeps any model from `tol`."""
        survey, free, p = self.survey, self.free, self.survey.data.features
        rows = blank_models(alphas.shape, p, alphas).reshape(alphas.size, -1)
        targets, each, alphas = slice(first_target, first_target + len(alphas)), alphas.shape[1], alphas.ravel()
        if not (divide := self._divider(alphas, job)):
            return None
        Y, by_blas = np.repeat(survey.targets(targets), each, axis=0), len(alphas) > 1 or bool(self._eigen)
        floors, misses = ROUNDING * np.square(Y).sum(axis=1), free.removed_from(Y)
        multipliers, coef = np.zeros(Y.shape), rows[:, :p]  # r / alpha, and w on Z
        for _ in range(_REFINEMENTS):
            multipliers = free.removed_from(multipliers + divide(misses))
            left_over = Y - self.Z.fit(multipliers, coef, by_blas, job)
            residuals = free.removed_from(left_over)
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

    def dual_spectrum(self, job: Job) -> Spectrum | None:
        """On the rows that have some weight."""
        if not self._decomposed(job):
            return None
        survey, (values, vectors) = self.survey, self._eigen
        constant = survey.intercept * survey.roots / np.sqrt(survey.weight)
        U = self.free.removed_from(vectors.T - np.outer(constant @ vectors, constant)).T.copy()
        coordinates = (survey.targets(slice(survey.data.targets)) @ U).T
        return Spectrum(values, np.ones(len(U)), np.full(len(U), values[-1]), coordinates, U.__getitem__, None)

    def spectrum(self, data: Data, job: Job) -> Spectrum | None:
        """For predictions on any rows of `data`."""
        if not (dual := self.dual_spectrum(job)):
            return None
        survey, free, n, loose = self.survey, self.free, self.Z.rows, len(self.free.basis)
        V = np.zeros((n + loose, data.features))
        fitted = self.Z.fit(dual.basis(np.arange(n)).T, V[:n], True, job)
        V *= self.Z.scales
        V[:, free.features] = free.fit(np.vstack([-fitted, free.basis]))
        coordinates = np.vstack([dual.coordinates, free.basis @ survey.targets(slice(data.targets)).T])
        values, scales = np.append(dual.values, np.ones(loose)), np.append(dual.scales, np.full(loose, free.blowup))
        readers = row_readers(V.T, 0.0, survey.summary, survey.intercept, data)
        return Spectrum(values, 1.0 * (np.arange(n + loose) < n), scales, coordinates, *readers)


@np.errstate(all="ignore")
def wide_ridge_for(survey: Survey, target: int, options: Options) -> WideRidge | None:
    """None if the problem is not of this kind."""
    n = len(survey.rows)
    if survey.data.features <= WIDE_RIDGE * n or not (terms := ridge_terms(survey.summary, target, options)):
        return None
    scales, loose = terms
    if not (np.count_nonzero(scales) + len(loose) > WIDE_RIDGE * n and 2 * len(loose) < n):
        return None
    free = FreeColumns(survey, loose)
    return WideRidge(survey, ScaledColumns(survey, scales), free) if free.is_clear else None
