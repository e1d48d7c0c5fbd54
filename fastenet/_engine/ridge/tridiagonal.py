"""A symmetric matrix as Q T Q'. With T tridiagonal, each alpha is as cheap as with eigenvalues, which cost far more."""

import threading
from typing import Any, NamedTuple

import numpy as np

from fastenet._engine.base.routes import MOST_REFLECTED, PRODUCT_RATE
from fastenet._engine.base.sample import aligned_array, blank_gram
from fastenet._kernels.machine.vectors import Array, padded_size
from fastenet._kernels.ridge.reduction import BANDS, BESIDE, DIAGONAL, HELD, tridiagonalize
from fastenet._kernels.ridge.shifted import PANEL_WIDTH, quadratic_forms, transform
from fastenet._runtime.job import Job

from .products import Right

_NO_MATRIX, _NO_ALPHAS = np.empty((0, 0)), np.empty(0)
HANDLING = 40  # of each value, in multiply-adds


def _transformed(turn: tuple[Array, bool], bands: Array, rows: Array, chosen: Array, alphas: Array, job: Job) -> Array:
    rows, out = np.ascontiguousarray(rows), np.empty((len(chosen), rows.shape[1]))

    def transform_span(span: tuple[int, int]) -> None:
        some = slice(PANEL_WIDTH * span[0], PANEL_WIDTH * span[1])
        transform(*turn, bands, rows, chosen[some], alphas[some], out[some], job.control)

    job.map(
        transform_span, job.ranges(-(-len(out) // PANEL_WIDTH), out.size * (2 * len(turn[0]) + HANDLING) / PRODUCT_RATE)
    )
    return out


class Tridiagonal(NamedTuple):
    bands: Array

    def widened(self, count: int) -> Tridiagonal:
        """With more directions, which have a 1 on the diagonal and no penalty."""
        return Tridiagonal(np.hstack([self.bands, np.tile(1.0 * (np.arange(BANDS) == DIAGONAL)[:, None], count)]))

    def divide(self, rows: Array, chosen: Array, alphas: Any, job: Job, reflections: Array = _NO_MATRIX) -> Array:
        """rows[chosen] by T + alphas. Those two are broadcast."""
        shape = np.broadcast(chosen, alphas).shape
        each = np.full(shape, chosen).ravel(), np.full(shape, alphas).ravel()
        return _transformed((reflections, False), self.bands, rows, *each, job).reshape(*shape, -1)

    def forms(self, rows: Array, alphas: Array) -> Array:
        """u' (T + alpha)^-1 u, by row and alpha."""
        out = aligned_array((padded_size(len(rows)), padded_size(len(alphas))), np.empty)
        quadratic_forms(self.bands, np.ascontiguousarray(rows), np.ascontiguousarray(alphas), out)
        return out[: len(rows), : len(alphas)]

    @property
    def norm(self) -> float:
        """At least T's greatest eigenvalue, and at most three times that."""
        return self.bands[DIAGONAL].max() + 2 * np.abs(self.bands[BESIDE]).max()

    def inverse_norm(self, alpha: float, job: Job) -> float:
        """The greatest row sum of |(T + alpha)^-1|, among penalised directions. Infinite unless that is definite.

        Making the entries beside the diagonal negative changes only signs in the inverse, and leaves none negative.
        """
        bands = self.bands.copy()
        bands[BESIDE] = -np.abs(bands[BESIDE])
        sums = Tridiagonal(bands).divide(bands[HELD, None], np.zeros(1, int), alpha, job)
        return sums.max() if sums.min() >= 0 else np.inf


class Reduction:
    """Of a finite matrix with no negative eigenvalues. A large one gets its eigenvectors, by LAPACK on all cores."""

    def __init__(self, matrix: Array, job: Job) -> None:
        size = len(matrix)
        self.T = Tridiagonal(bands := np.zeros((BANDS, size)))
        self._formed: tuple[Right, ...] = ()  # Q and Q'
        if size > MOST_REFLECTED:
            bands[DIAGONAL], Q = np.linalg.eigh(matrix)
            self._formed = Right(Q), Right(Q.T)
        else:
            self._reflections, unit = blank_gram(size), matrix.diagonal().max() or 1.0
            np.divide(matrix, unit, self._reflections[:size, :size])
            tridiagonalize(self._reflections, bands, job.control)
            job.check()
            bands *= unit
        bands[HELD] = 1.0

    def expect(self, vectors: int, job: Job) -> None:
        """A product with Q is twice as quick as the reflections, so many vectors repay forming it."""
        if not self._formed and vectors > 2 * (size := self.T.bands.shape[1]):
            Q = self.rotate(np.eye(size), job)
            self._formed = Right(Q), Right(Q.T)

    def rotate(self, rows: Array, job: Job) -> Array:
        """rows @ Q"""
        if self._formed:
            return self._formed[0].after(rows, job)
        return _transformed((self._reflections, True), self.T.bands, rows, np.arange(len(rows)), _NO_ALPHAS, job)

    def rows(self, chosen: Array, job: Job) -> Array:
        """Q[chosen]"""
        size = self.T.bands.shape[1]
        if self._formed:
            return self._formed[0].padded[chosen, :size]
        return self.rotate(1.0 * (chosen[:, None] == np.arange(size)), job)

    def divide(self, rows: Array, alphas: Array, job: Job) -> Array:
        """Each row by the matrix plus each of its own `alphas`."""
        problem = self.rotate(rows, job), np.arange(len(rows))[:, None], alphas, job
        if not self._formed:
            return self.T.divide(*problem, self._reflections)
        return self._formed[1].after(self.T.divide(*problem).reshape(alphas.size, -1), job).reshape(*alphas.shape, -1)


class Reducible:
    """A `matrix` that is reduced once, when a thread first needs that."""

    def __init__(self, matrix: Array) -> None:
        self.matrix, self._lock = matrix, threading.Lock()
        self.reduced: Reduction | None = None

    def reduction(self, job: Job) -> Reduction:
        with self._lock:
            self.reduced = self.reduced or Reduction(self.matrix, job)
        return self.reduced
