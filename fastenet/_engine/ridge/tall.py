"""Ridge for many targets from X'X: one factor or eigendecomposition, and then matrix products.

With each column over the root of its l2, a model solves (A + alpha I) z = c. The duality gap is the squared miss of
that equation over 2 alpha.
"""

from typing import Any

import numpy as np

from fastenet._engine.base.models import Models, blank_models, mark_solved
from fastenet._kernels.data.moments import FEATURES, HEADER, MEAN, SQUARES, TARGETS, WEIGHT
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.solver.designs import Gram
from fastenet._kernels.solver.penalty import NEGLIGIBLE, ROUNDING, Options, penalty_terms
from fastenet._runtime.job import Job
from fastenet._runtime.limits import fits_in_memory

_LEAST_WORK = 2e5  # models times columns squared
_COLUMNS_PER_TARGET, _COLUMNS_PER_MODEL = 200, 6  # up to which a factor, or an eigendecomposition, is repaid
_FEW_MODELS, _CACHED = 500, 2**16  # at a time: enough for a quick product, or as many values as stay in cache
_DISTINCT_ALPHAS = 25  # on a finer grid, warm starts make the others nearly free


def _takes_one_factor(moments: Array, alphas: Array) -> bool:
    return bool(len(alphas) == moments[TARGETS, HEADER] and alphas.min() == alphas.max())


def suits_tall_ridge(design: Any, alphas: Array, options: Options) -> bool:
    """`alphas` may be those of only some targets."""
    features, targets = design.summary[FEATURES : TARGETS + 1, HEADER].tolist()
    models = targets * min(alphas.shape[1], _DISTINCT_ALPHAS)
    return (
        targets > 1
        and isinstance(design, Gram)
        and models * features**2 > _LEAST_WORK
        and len(options.bounds) == 0
        and len(options.factors) <= 1
        and bool(options.factors.all())
        and features
        <= models * (_COLUMNS_PER_TARGET if _takes_one_factor(design.summary, alphas) else _COLUMNS_PER_MODEL)
        and fits_in_memory(64.0 * features**2)
    )


class TallRidge:
    """`moments` are complete."""

    @np.errstate(all="ignore")
    def __init__(self, moments: Array, options: Options) -> None:
        _, l2, lower, upper = penalty_terms(moments, 0, 0.0, options)
        self.moments, self.intercept, p = moments, options.intercept, len(l2)
        self.scales = np.where(lower < upper, l2**-0.5, 0.0)
        self.A = moments[:p, :p] * self.scales * self.scales[:, None]
        self._spectrum: tuple[Array, ...] = ()

    def _divided(self, C: Array, alphas: Array) -> Array:
        """Each row of C by A plus each of its alphas."""
        if _takes_one_factor(self.moments, alphas) and not self._spectrum:
            Z = np.linalg.solve(self.A + np.diag(np.full(len(self.A), alphas.max())), C.T).T
            return np.repeat(Z, alphas.shape[1], axis=0)
        values, vectors = self._spectrum = self._spectrum or tuple(np.linalg.eigh(self.A))
        return ((C @ vectors)[:, None] / (values + alphas[..., None])).reshape(alphas.size, -1) @ vectors.T

    @np.errstate(all="ignore")
    def solve(self, first_target: int, alphas: Array, tol: float, job: Job) -> Models | None:
        """None if rounding keeps any model from `tol`."""
        p, weight, norms = len(self.A), self.moments[WEIGHT, HEADER], np.sqrt(self.A.diagonal())
        if not alphas.min() > NEGLIGIBLE * norms.max() ** 2:
            return None
        rows = blank_models(alphas.shape, p, alphas)
        step = len(alphas) if alphas.shape[1] == 1 else max(1, max(_FEW_MODELS, _CACHED // p) // alphas.shape[1])
        for first in range(0, len(alphas), step):
            job.check()
            own, models = alphas[first : first + step], rows[first : first + step]
            targets = self.moments[p + first_target + first :][: len(own)]
            C, means = targets[:, :p] * self.scales, targets[:, MEAN, None]
            squares = targets[:, SQUARES, None] + (0.0 if self.intercept else weight * means**2)
            Z = self._divided(C, own)
            misses, Z = (Z @ self.A).reshape(*own.shape, p), Z.reshape(*own.shape, p)
            misses += own[..., None] * Z - C[:, None]
            objectives = (squares + np.vecdot(Z, misses) - np.vecdot(Z, C[:, None])) / 2
            size = np.sqrt(squares) + np.abs(Z) @ norms
            miss = np.sqrt(np.vecdot(misses, misses)) + ROUNDING * size * np.linalg.norm(norms)
            gaps = miss**2 / (2 * own) + ROUNDING * size**2
            if not np.all(gaps <= tol * objectives):
                return None
            np.multiply(Z, self.scales, models[..., :p])
            intercepts = self.intercept * (means - Z @ (self.scales * self.moments[:p, MEAN]))
            mark_solved(models, intercepts, objectives / weight, gaps / np.maximum(objectives, 1e-300), 1)
        return Models.from_rows(rows)
