"""The columns of a wide ridge problem, which are read from X a few at a time."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from fastenet._engine.base.routes import PRODUCT_RATE, SMALL_WORKSPACE, SPARSE_RATE
from fastenet._engine.base.sample import aligned_array, blank_gram, odd_width
from fastenet._engine.base.survey import Survey, dense_part
from fastenet._kernels.machine.vectors import LINE, Array
from fastenet._kernels.passes.dual import add_system, fit_columns
from fastenet._kernels.passes.set_products import add_outer_products
from fastenet._runtime.job import WORTH_A_THREAD, Job

_NULL, _CLEAR = 1e-13, 1e-5  # singular values of unit columns that are lost in rounding, and that are far from it


def _centred(survey: Survey, features: Array | slice) -> Array:
    """Their columns as the solver sees them."""
    X, rows = dense_part(survey.data.X, slice(None), features), survey.rows
    columns = (X if len(rows) == survey.data.rows else X[rows]) - survey.shifts[features]
    return columns if np.all(survey.roots == 1) else np.multiply(columns, survey.roots[:, None], columns)


class FreeColumns:
    """An orthonormal `basis` of unpenalised columns, as rows. It `is_clear` unless they are only nearly dependent."""

    @np.errstate(over="ignore")  # the general solver reports that
    def __init__(self, survey: Survey, features: Array) -> None:
        self.features = features
        columns = _centred(survey, features).T
        norms = np.linalg.norm(columns, axis=1, keepdims=True)
        left, values, right = np.linalg.svd(columns / norms, full_matrices=False)
        kept = values > _NULL
        self.is_clear = bool(np.all(values[kept] > _CLEAR) and np.isfinite(norms).all())
        self.blowup = 1 / values[kept].min(initial=1.0)  # of rounding, in their coefficients
        self.basis, self._to_coef = right[kept], (left[:, kept] / values[kept] / norms).T

    def removed_from(self, vectors: Array) -> Array:
        return vectors - vectors @ self.basis.T @ self.basis if len(self.basis) else vectors

    def fit(self, vectors: Array) -> Array:
        return vectors @ self.basis.T @ self._to_coef

    def remove_from_system(self, K: Array) -> None:
        """K becomes P K P + c Q'Q, for the basis Q and P = I - Q'Q. The last term keeps rounding from growing there."""
        Q = self.basis
        QK = Q @ (np.tril(K) + np.tril(K, -1).T)
        half = Q.T @ (QK - (QK @ Q.T @ Q + np.trace(K) / len(K) * Q) / 2)
        K -= half + half.T


class ScaledColumns:
    """Z: the columns times `scales`, so that K = ZZ'.

    A single model on dense X is left to the kernels, and anything more to BLAS. Its threads would spin against ours.
    """

    def __init__(self, survey: Survey, scales: Array) -> None:
        self.survey, self.scales, self._facts = survey, scales, (survey.rows, survey.roots, survey.shifts, scales)
        self.rows = len(survey.rows)
        self._width = odd_width(self.rows + LINE)

    def _parts(self, job: Job) -> Iterator[tuple[slice, Array]]:
        step = max(self.rows, SMALL_WORKSPACE // 32 // self.rows)
        for some in (slice(first, first + step) for first in range(0, len(self.scales), step)):
            job.check()
            part = _centred(self.survey, some)
            yield some, np.multiply(part, self.scales[some], part)

    def system(self, free: FreeColumns, by_blas: bool, job: Job) -> Array:
        """K, of which only the lower triangle must be right."""
        survey, n, count = self.survey, self.rows, len(self.scales)

        def add_span(span: tuple[int, int]) -> Array:
            products = blank_gram(n)
            add_system(survey.columns, self._facts, *span, products, job.control)
            return products

        if by_blas:
            K = blank_gram(n)
            for _, part in self._parts(job):
                K[:n, :n] += part @ part.T
        else:
            affordable = max(2, count / (16 * n))  # threads, each with a K of its own
            seconds = min(count * n * (n / PRODUCT_RATE + 1 / SPARSE_RATE), affordable * WORTH_A_THREAD)
            K, *others = job.map(add_span, job.ranges(count, seconds))
            for products in others:
                K += products
        if survey.intercept:  # no residual has a mean, and rounding must not grow in that direction
            constant = aligned_array((1, self._width))
            constant[0, :n] = np.sqrt(np.trace(K) / n / survey.weight) * survey.roots
            add_outer_products(constant, 1, 0, n, K)
        if len(free.features):
            free.remove_from_system(K[:n, :n])
        return K[:n, :n]

    def fit(self, multipliers: Array, coef: Array, by_blas: bool, job: Job) -> Array:
        """Set coef = multipliers Z, and return coef Z'. Each has a row for each model."""
        n, count = self.rows, len(self.scales)
        if by_blas:
            fitted = np.zeros(multipliers.shape)
            for some, part in self._parts(job):
                fitted += np.matmul(multipliers, part, coef[:, some]) @ part.T
            return fitted
        X, padded = self.survey.columns, aligned_array((self._width,))
        padded[:n], spans = multipliers[0], job.ranges(count, count * n / SPARSE_RATE)
        parts = job.map(lambda span: fit_columns(X, self._facts, *span, padded, coef[0], job.control), spans)
        return reduce(np.add, parts)[None, :n]
