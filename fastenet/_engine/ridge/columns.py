"""The columns of a wide ridge problem, which are read from X a few at a time."""

from collections.abc import Iterator
from functools import reduce
from itertools import pairwise
from operator import iadd

import numpy as np

from fastenet._engine.base.routes import PRODUCT_RATE, SMALL_WORKSPACE, SPARSE_RATE
from fastenet._engine.base.sample import blank_gram
from fastenet._engine.base.survey import Survey, dense_part
from fastenet._inputs.data import as_dense
from fastenet._kernels.data.blocks import BLOCK_ROWS
from fastenet._kernels.machine.vectors import LINE, Array
from fastenet._kernels.ridge.dual import add_fitted, add_system
from fastenet._runtime.job import WORTH_A_THREAD, Job

from .products import Right, blank_columns

_MODELS = 160  # for each pass over X
_SHARED_SYSTEM, _BAND = 700, 64  # rows from which threads share one K, and rows for each thread
_NO_MATRIX = np.empty((0, 0))
_NULL, _CLEAR = 1e-13, 1e-5  # singular values of unit columns that are lost in rounding, and that are far from it


class FreeColumns:
    """An orthonormal `basis` of unpenalised columns, as rows. It `is_clear` unless they are only nearly dependent."""

    @np.errstate(over="ignore")  # the general solver reports that
    def __init__(self, survey: Survey, features: Array) -> None:
        self.features = features
        X = dense_part(survey.data.X, slice(None), features)[survey.rows]
        columns = (X - survey.shifts[features]).T * survey.roots
        norms = np.linalg.norm(columns, axis=1, keepdims=True)
        left, values, right = np.linalg.svd(columns / norms, full_matrices=False)
        kept = values > _NULL
        self.is_clear = bool(np.all(values[kept] > _CLEAR) and np.isfinite(norms).all())
        self.blowup = 1 / values[kept].min(initial=1.0)  # of rounding, in their coefficients
        self.basis, self.to_coef = right[kept], (left[:, kept] / values[kept] / norms).T

    def fit(self, vectors: Array) -> Array:
        return vectors @ self.basis.T @ self.to_coef


class ScaledColumns:
    """Z: the columns times `scales`, so that K = ZZ'."""

    def __init__(self, survey: Survey, scales: Array) -> None:
        self.survey, self.scales, self.rows = survey, scales, len(survey.rows)

    def _parts(self, start: int, stop: int) -> Iterator[tuple]:
        """The first arguments of a kernel, for some features. Sparse ones are made dense a few at a time."""
        survey, step = self.survey, max(BLOCK_ROWS, SMALL_WORKSPACE // 32 // self.survey.data.rows)
        facts = survey.rows, survey.roots, survey.shifts, self.scales
        if survey.data.is_dense:
            yield survey.columns, (*facts, 0), start, stop
            return
        for first in range(start, stop, step):
            last = min(first + step, stop)
            yield as_dense(dense_part(survey.data.X, slice(None), slice(first, last))), (*facts, first), first, last

    def system(self, job: Job) -> Array:
        """A `blank_gram` with the lower triangle of K."""
        n, count = self.rows, len(self.scales)

        def add(span: tuple[int, int], band: tuple[int, int], K: Array) -> Array:
            for part in self._parts(*span):
                add_system(*part, band, K, job.control)
            return K

        seconds = count * n * (n / PRODUCT_RATE + 1 / SPARSE_RATE)
        if n >= _SHARED_SYSTEM:  # each thread takes a band of equal area
            edges = np.sqrt(np.linspace(0, 1, min(job.threads_for(seconds), n // _BAND) + 1)) * n
            K, bands = blank_gram(n), pairwise([*(int(edge) & -LINE for edge in edges[:-1]), n])
            return job.map(lambda band: add((0, count), band, K), bands)[0]
        affordable = max(2, count / (16 * n))  # threads, each with a K of its own
        spans = job.ranges(count, min(seconds, affordable * WORTH_A_THREAD))
        return reduce(iadd, job.map(lambda span: add(span, (0, n), blank_gram(n)), spans))

    def fitted(self, coef: Array, multipliers: Array | None, job: Job) -> Array:
        """coef Z', once the first columns of `coef` are set to any `multipliers` times Z. A model has a row in each."""
        n, count = self.rows, len(self.scales)

        def add_span(span: tuple[int, int]) -> Array:
            fitted = np.zeros((len(coef), n))
            for some in (slice(first, first + _MODELS) for first in range(0, len(coef), _MODELS)):
                given = _NO_MATRIX if multipliers is None else Right(multipliers[some].T).padded
                total = blank_columns(n, len(coef[some]))
                for part in self._parts(*span):
                    add_fitted(*part, given, coef[some], total, job.control)
                fitted[some] = total[:, : len(coef[some])].T
            return fitted

        return reduce(
            iadd, job.map(add_span, job.ranges(count, count * n * (4 * len(coef) / PRODUCT_RATE + 1 / SPARSE_RATE)))
        )
