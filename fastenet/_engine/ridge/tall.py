"""Ridge for many targets or alphas from X'X, by one factor or one reduction.

With each column over the root of its l2, a model solves (A + alpha I) z = c. The duality gap is the squared miss of
that equation over 2 alpha. Unpenalised columns are first projected out of A and c.
"""

from typing import Any

import numpy as np

from fastenet._engine.base.models import Models, blank_models, mark_solved
from fastenet._engine.base.routes import reduction_work
from fastenet._engine.base.unpenalised import Unpenalised
from fastenet._inputs.data import Data
from fastenet._kernels.data.moments import FEATURES, HEADER, MEAN, SQUARES, TARGETS, WEIGHT
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.solver.designs import Gram
from fastenet._kernels.solver.penalty import ROUNDING, Options
from fastenet._runtime.job import Job
from fastenet._runtime.limits import fits_in_memory

from .factor import Factor
from .hat import BlurredError, Hat, row_readers
from .products import product
from .tridiagonal import Reducible

_LEAST_WORK = 2e5  # models times columns squared
_COLUMNS_PER_TARGET = 200  # up to which a factor is repaid
_USUAL_WORK = 200  # for each model and entry of X'X, without a reduction
_FEW_MODELS, _CACHED = 500, 2**16  # at a time: enough for a quick product, or as many values as stay in cache
_LEAST_ALPHA = 1e-13  # of A's diagonal, which would absorb much less
_SAMPLED, _NEARLY_ONE = 32, 1.4  # rows of X'X, and a mean square
_DISTINCT_ALPHAS = 25  # on a finer grid, warm starts make the others nearly free


def _takes_one_factor(moments: Array, alphas: Array) -> bool:
    return bool(len(alphas) == moments[TARGETS, HEADER] and alphas.min() == alphas.max())


@np.errstate(all="ignore")
def _looks_correlated(moments: Array, p: int) -> bool:
    """Or else sweeps are quick. It judges by the mean square of the correlation matrix's eigenvalues."""
    inverses, some = 1 / np.maximum(moments[:p, :p].diagonal(), 1e-300), slice(0, p, p // _SAMPLED + 1)
    return not np.vecdot(moments[some, :p] * inverses[some, None], moments[some, :p] * inverses).mean() < _NEARLY_ONE


def suits_tall_ridge(design: Any, alphas: Array, options: Options) -> bool:
    """`alphas` may be those of only some targets."""
    features, targets = design.summary[FEATURES : TARGETS + 1, HEADER].tolist()
    models = targets * min(alphas.shape[1], _DISTINCT_ALPHAS)
    if not (models > 1 and models * features**2 > _LEAST_WORK and isinstance(design, Gram)):
        return False
    if _takes_one_factor(design.summary, alphas):
        is_repaid = features <= models * _COLUMNS_PER_TARGET
    else:
        is_repaid = reduction_work(features) <= models * _USUAL_WORK * features**2
        is_repaid = is_repaid and (targets > 1 or _looks_correlated(design.summary, int(features)))
    return is_repaid and len(options.bounds) == 0 and len(options.factors) <= 1 and fits_in_memory(64.0 * features**2)


class TallRidge(Reducible):
    """`moments` are complete and finite. `scales` and the unpenalised `features` are from `ridge_terms`."""

    @np.errstate(all="ignore")
    def __init__(self, moments: Array, intercept: bool, scales: Array, features: Array) -> None:
        self.moments, self.intercept, self.scales, p = moments, intercept, scales, len(scales)
        self.norms, self.means = np.sqrt(moments[:p, :p].diagonal()), intercept * moments[:p, MEAN]
        self.free = Unpenalised(features, moments[features, :p])
        self._overlaps = self.free.whitening.T @ self.free.strip * self.scales  # of their basis with the other columns
        A = moments[:p, :p] * self.scales
        A *= self.scales[:, None]
        self._largest = A.diagonal().max()
        if len(features):
            A -= self._overlaps.T @ self._overlaps
        apart = np.flatnonzero(self.scales == 0)
        A[apart, apart] = self._largest  # or they would look like null directions
        super().__init__(A)

    def _divided(self, C: Array, alphas: Array, job: Job) -> tuple[Array, Array | None]:
        """Each row of C by A plus each of its alphas, and the misses. A factor leaves only rounding, and gives None."""
        if _takes_one_factor(self.moments, alphas) and not self.reduced:
            factor = Factor(self.matrix, alphas.max(), len(C), job)
            if factor.exists:
                return np.broadcast_to(factor.divide(C)[:, None], (*alphas.shape, len(self.matrix))), None
        self.reduction(job).expect(int(self.moments[TARGETS, HEADER]) * alphas.shape[1], job)
        Z = self.reduction(job).divide(C, alphas, job)
        misses = product(Z.reshape(alphas.size, -1), self.matrix, job).reshape(Z.shape)
        misses += alphas[..., None] * Z - C[:, None]
        return Z, misses

    def _fill(self, models: Array, targets: Array, alphas: Array, tol: float, job: Job) -> bool:
        """`targets` are their rows of the moments."""
        p, weight, free, norms = len(self.matrix), self.moments[WEIGHT, HEADER], self.free, self.norms * self.scales
        means, explained = targets[:, MEAN, None], targets[:, free.features] @ free.whitening
        squares = targets[:, SQUARES, None] + (0.0 if self.intercept else weight * means**2)
        C = targets[:, :p] * self.scales - explained @ self._overlaps
        Z, misses = self._divided(C, alphas, job)
        size = np.sqrt(squares) + np.vecdot(np.abs(Z), norms)
        fall = np.vecdot(explained, explained)[:, None] + np.vecdot(Z, C[:, None])
        miss = free.blowup * ROUNDING * size * np.linalg.norm(norms)
        if misses is None:  # the factor and its two substitutions each round as a product with A does
            miss += 3 * ROUNDING * (size * np.linalg.norm(norms) + alphas * np.sqrt(np.vecdot(Z, Z)))
        else:
            fall, miss = fall - np.vecdot(Z, misses), miss + np.sqrt(np.vecdot(misses, misses))
        objectives, gaps = (squares - fall) / 2, miss**2 / (2 * alphas) + ROUNDING * size**2
        np.multiply(Z, self.scales, models[..., :p])
        intercepts = self.intercept * means - np.vecdot(Z, self.scales * self.means)
        mark_solved(models, intercepts, objectives / weight, gaps / np.maximum(objectives, 1e-300), 1)
        facts = targets[:, None, free.features], self.norms, np.sqrt(squares), self.means, weight
        return bool(np.all(gaps <= tol * objectives)) and (len(free.features) == 0 or free.restore(models, *facts, tol))

    @np.errstate(all="ignore")
    def solve(self, first_target: int, alphas: Array, tol: float, job: Job) -> Models | None:
        """None if rounding keeps any model from `tol`."""
        p = len(self.matrix)
        if not (self.free.is_clear and _LEAST_ALPHA * self._largest < alphas.min()):
            return None
        rows, targets = blank_models(alphas.shape, p, alphas), self.moments[p + first_target :][: len(alphas)]
        step = len(alphas) if alphas.shape[1] == 1 else max(1, max(_FEW_MODELS, _CACHED // p) // alphas.shape[1])
        for some in (slice(first, first + step) for first in range(0, len(alphas), step)):
            job.check()
            if not self._fill(rows[some], targets[some], alphas[some], tol, job):
                return None
        return Models.from_rows(rows)

    def hat(self, data: Data, rows: int, job: Job) -> Hat:
        """For so many `rows` of `data`, which has those that the moments came from, and may have others."""
        p, free, moments = data.features, self.free, self.moments[: data.features + data.targets]
        if not (free.is_clear and self._largest < np.inf):
            raise BlurredError
        reduction = self.reduction(job)
        # A model shows whether the unpenalised columns that look dependent really are.
        if len(free.features) and not self.solve(0, np.full((data.targets, 1), self._largest), 1.0, job):
            raise BlurredError
        reduction.expect(rows, job)
        constant = self.moments[WEIGHT, HEADER] ** -0.5

        def to_basis(part: Array, job: Job, constant: float = constant) -> Array:
            own = part[:, free.features] @ free.whitening
            part *= self.scales
            if len(free.features):
                part -= product(own, self._overlaps, job)
            return np.hstack([reduction.rotate(part, job), own, np.full((len(part), int(self.intercept)), constant)])

        loose, unit_whitening = len(self._overlaps) + self.intercept, self.norms[free.features, None] * free.whitening
        scale = reduction.T.norm + self._largest + np.square(unit_whitening @ self._overlaps).sum(axis=0).max()
        coordinates, free_scale = to_basis(moments[p:, :p].copy(), job, 0.0), np.square(unit_whitening).sum() + loose
        readers = row_readers(to_basis, moments, self.intercept, data)
        return Hat(reduction.T.widened(loose), scale, free_scale, coordinates, *readers)
