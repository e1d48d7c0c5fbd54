"""Ridge at every alpha and for every target, from one eigendecomposition."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastenet._engine.base.routes import SMALL_WORKSPACE
from fastenet._engine.base.survey import dense_part
from fastenet._inputs.data import Data
from fastenet._kernels.data.moments import MEAN, MEAN_REST
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.solver.penalty import ROUNDING
from fastenet._runtime.job import Job

_MODELS = 400  # at a time: enough for a quick product, and few enough to stay in cache
_ACCURACY = 0.01  # of the root of tol, which is what a fitted fold would promise of its residuals


class Spectrum(NamedTuple):
    """H = U diag(1 / (values + alpha held)) U' on weighted rows. With no `targets`, that is (1 - H) / alpha."""

    values: Array
    held: Array  # 1, or 0 for a direction that has no penalty
    scales: Array  # of the terms whose rounding is in each value
    coordinates: Array  # U'y, with a column for each target
    basis: Callable[[Array], Array]  # some rows of U
    targets: Callable[[Array], Array] | None  # and of y


def is_blurred(blowup: float, tol: float) -> bool:
    return not ROUNDING * blowup <= _ACCURACY * math.sqrt(tol)


def row_readers(
    V: Array, offsets: Array | float, summary: Array, intercept: bool, data: Data
) -> tuple[Callable, Callable]:
    """`basis` and `targets` for U = X V + `offsets`, on any rows. X and y are centred as in `summary`."""
    p, roots = data.features, np.sqrt(data.weights)[:, None]
    means, rests = (intercept * summary[: p + data.targets, column] for column in (MEAN, MEAN_REST))
    offsets = offsets - rests[:p] @ V

    def basis(rows: Array) -> Array:
        part = dense_part(data.X, rows, slice(None))
        U = np.subtract(part, means[:p], part) @ V
        U += offsets
        return np.multiply(U, roots[rows], U) if len(roots) else U

    def targets(rows: Array) -> Array:
        return (data.Y[rows] - means[p:] - rests[p:]) * (roots[rows] if len(roots) else 1.0)

    return basis, targets


def squared_misses(spectrum: Spectrum, rows: Array, width: int, alphas: Array, tol: float, job: Job) -> Array | None:
    """Their weighted sum on rows of that `width`, by target and alpha. None if rounding could spoil it."""
    assert spectrum.targets
    values, held, scales, coordinates = spectrum[:4]
    if is_blurred(scales.max() / alphas.min() + scales[held == 0].sum(), tol):
        return None
    total, step = np.zeros(alphas.shape), max(len(values), SMALL_WORKSPACE // 8 // width)
    each, coordinates = max(1, _MODELS // alphas.shape[1]), coordinates.T
    shared = 1 / (values + alphas[0, :, None] * held) if np.all(alphas == alphas[0]) else None
    for some in (rows[first : first + step] for first in range(0, len(rows), step)):
        U, Y = spectrum.basis(some), spectrum.targets(some).T.copy()
        for own in (slice(first, first + each) for first in range(0, len(alphas), each)):
            job.check()
            shrinkage = 1 / (values + alphas[own, :, None] * held) if shared is None else shared
            misses = ((coordinates[own, None] * shrinkage).reshape(-1, len(values)) @ U.T).reshape(
                *total[own].shape, -1
            )
            misses -= Y[own, None]
            total[own] += np.vecdot(misses, misses)
    return total
