"""Ridge's predictions at every alpha and for every target, without its models."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastenet._engine.base.routes import SMALL_WORKSPACE
from fastenet._engine.base.survey import dense_part
from fastenet._inputs.data import Data
from fastenet._kernels.data.moments import MEAN, MEAN_REST
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.solver.penalty import ROUNDING
from fastenet._runtime.job import Job

from .products import Right
from .tridiagonal import Tridiagonal

_MODELS = 400  # at a time: enough for a quick product, and few enough to stay in cache
_ACCURACY = 0.01  # of the root of tol, which is what a fitted fold would promise of its residuals

type Basis = Callable[[Array, Job], Array]


class BlurredError(Exception):
    """Rounding could spoil the predictions, so the folds must be fitted."""


def require_accuracy(blowup: float, tol: float) -> None:
    if not ROUNDING * blowup <= _ACCURACY * math.sqrt(tol):
        raise BlurredError


class Hat(NamedTuple):
    """H = U (T + alpha)^-1 U' on weighted rows. With no `targets`, that is (1 - H) / alpha."""

    T: Tridiagonal
    scale: float  # of the terms whose rounding is in T
    free_scale: float  # the same for the directions that have no penalty
    coordinates: Array  # y'U, with a row for each target
    basis: Basis  # some rows of U
    targets: Callable[[Array], Array] | None  # and of y

    def condition(self, alpha: float, job: Job) -> float:
        return self.scale * self.T.inverse_norm(alpha, job) + self.free_scale

    def solved(self, alphas: Array, job: Job) -> Array:
        """y'U (T + alpha)^-1, by alpha and target. `alphas` has a column for each target, or one for all."""
        return self.T.divide(self.coordinates, np.arange(len(self.coordinates)), alphas, job)

    def residuals(self, rows: Array, alphas: Array, job: Job) -> Iterator[tuple[slice, Array]]:
        """For some of such `alphas` at a time, weighted residuals of the shape (alphas, targets, rows)."""
        assert self.targets
        U, Y = Right(self.basis(rows, job).T), self.targets(rows).T.copy()
        step = max(1, _MODELS // len(Y))
        for some in (slice(first, first + step) for first in range(0, len(alphas), step)):
            Z = self.solved(alphas[some], job)
            yield some, Y - U.after(Z.reshape(-1, Z.shape[2]), job).reshape(-1, *Y.shape)


def row_readers(to_basis: Basis, summary: Array, intercept: bool, data: Data) -> tuple[Basis, Callable]:
    """`basis` and `targets` on any rows. `to_basis` takes rows of X that are centred as in `summary`."""
    p, roots = data.features, np.sqrt(data.weights)[:, None]
    means, rests = (intercept * summary[: p + data.targets, column] for column in (MEAN, MEAN_REST))

    def basis(rows: Array, job: Job) -> Array:
        part = dense_part(data.X, rows, slice(None))
        part -= means[:p]
        U = to_basis(np.subtract(part, rests[:p], part), job)
        return np.multiply(U, roots[rows], U) if len(roots) else U

    def targets(rows: Array) -> Array:
        return (data.Y[rows] - means[p:] - rests[p:]) * (roots[rows] if len(roots) else 1.0)

    return basis, targets


def squared_misses(ridge: Any, data: Data, rows: Array, alphas: Array, tol: float, job: Job) -> Array | None:
    """A tall or wide ridge's weighted sum on some rows, by target and alpha. None if rounding could spoil it."""
    try:
        hat = ridge.hat(data, len(rows), job)
        require_accuracy(hat.condition(alphas.min(), job), tol)
    except BlurredError:
        return None
    total, step = np.zeros(alphas.T.shape), max(hat.coordinates.shape[1], SMALL_WORKSPACE // 8 // data.features)
    for first in range(0, len(rows), step):
        for some, misses in hat.residuals(rows[first : first + step], alphas.T, job):
            total[some] += np.vecdot(misses, misses)
    return total.T
