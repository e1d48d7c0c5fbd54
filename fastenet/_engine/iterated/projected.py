"""Passes over X with the unpenalised columns projected out, since the gap needs their correlations to be exactly 0."""

from collections.abc import Callable

import numpy as np

from fastenet._engine.base.models import Models
from fastenet._engine.base.survey import rows_of_gram
from fastenet._engine.base.unpenalised import Unpenalised
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.solver.penalty import Options, penalty_terms

from .passes import Passes, dot


class _Projected(Passes):
    """Each product is made with their best coefficients in place, and what rounding leaves of them is removed."""

    def __init__(self, inner: Passes, free: Unpenalised) -> None:
        super().__init__(inner.data, inner.intercept, inner.job)
        self.summary, self.means, self.is_coded = inner.summary, inner.means, inner.is_coded
        self._inner, self._free = inner, free
        self.target_products = inner.exact(np.zeros(inner.data.features))[0][free.features]

    def _completed(self, coef: Array, products: Array | float) -> Array:
        free, whole = self._free, coef.copy()
        whole[free.features] = free.fit(products - np.einsum("fj,j", free.strip, coef))
        return whole

    def _without_them(self, gradient: Array) -> Array:
        free, rest = self._free, gradient.copy()
        rest[: free.strip.shape[1]] -= np.einsum("f,fj", free.fit(gradient[free.features]), free.strip)
        rest[free.features] = 0.0
        return rest

    def exact(self, coef: Array) -> tuple[Array, float]:
        gradient, squares = self._inner.exact(self._completed(coef, self.target_products))
        own = gradient[self._free.features]
        return self._without_them(gradient), squares - dot(own, self._free.fit(own))

    def gram_times(self, change: Array) -> Array:
        return self._without_them(self._inner.gram_times(self._completed(change, 0.0)))


def solve_projected(
    passes: Passes, options: Options, solve: Callable[[Passes, Options], Models | None]
) -> Models | None:
    """`solve` sees only penalised features. The others must have no bounds."""
    if not passes.is_sound or options.factors.all():
        return solve(passes, options) if passes.is_sound else None
    _, _, lower, upper = penalty_terms(passes.summary, 0, 0.0, options)
    is_free, p = (lower < upper) & (options.factors[0] == 0), passes.data.features
    features, means = np.flatnonzero(is_free), passes.intercept * passes.means[:p]
    free = Unpenalised(features, rows_of_gram(passes.data, features, means, passes.job))
    if not free.is_clear:
        return None
    projected, norms = _Projected(passes, free), passes.norms()
    found = solve(projected, options._replace(factors=np.where(is_free, np.inf, options.factors)))
    if not found or found.rows is None:
        return None
    facts = projected.target_products, norms[:p], norms[p], means, passes.weight
    return found if free.restore(found.rows, *facts, options.tol) else None
