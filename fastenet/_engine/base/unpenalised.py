"""Eliminating the unpenalised features. Their best coefficients are a linear function of the others'."""

import numpy as np

from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.solver.conditioning import FAR_ALONG, NULL
from fastenet._kernels.solver.models import GAP, INTERCEPT, OBJECTIVE
from fastenet._kernels.solver.penalty import HUGE, ROUNDING, Options, penalty_terms

_CLEAR = 1e-8  # an eigenvalue of their correlations that X'X gives to several digits
_NULL_SLACK = 16  # times the usual rounding, for the gradient along an exact dependence


class Unpenalised:
    """`strip` has their rows of X'X. Their columns times `whitening` are an orthonormal basis of their span.

    It `is_clear` unless they are only nearly dependent. Solving for them multiplies rounding by `blowup`.
    """

    def __init__(self, features: Array, strip: Array) -> None:
        self.features, self.strip, gram = features, strip, strip[:, features]
        norms = np.sqrt(gram.diagonal())
        values, vectors = np.linalg.eigh(gram / norms / norms[:, None])
        kept, vectors = values > NULL, vectors / norms[:, None]
        least = values[kept].min(initial=1.0)
        self.is_clear, self.blowup = bool(least > _CLEAR), least**-0.5
        self.whitening, self._null = vectors[:, kept] / np.sqrt(values[kept]), vectors[:, ~kept]

    def fit(self, products: Array) -> Array:
        """Their least-squares coefficients for vectors that have these products with them."""
        return products @ self.whitening @ self.whitening.T

    def restore(
        self, rows: Array, products: Array, norms: Array, target_norm: Array, means: Array, weight: float, tol: float
    ) -> bool:
        """Put them into models of the other features, given their `products` with y. False if `tol` is lost."""
        coef = rows[..., : self.strip.shape[1]]
        left = products - coef @ self.strip.T
        coef[..., self.features] = own = self.fit(left)
        size = target_norm + np.abs(coef) @ norms
        rows[..., INTERCEPT] -= own @ means[self.features]
        rows[..., GAP] += self.blowup * ROUNDING * size**2 / (weight * rows[..., OBJECTIVE])
        slack = _NULL_SLACK * ROUNDING * np.minimum(size, FAR_ALONG * target_norm)
        return bool(np.all(rows[..., GAP] <= tol) and np.all(np.abs(left @ self._null) <= slack[..., None]))


@np.errstate(divide="ignore")
def ridge_terms(summary: Array, target: int, options: Options) -> tuple[Array, Array] | None:
    """One over the root of each l2, or 0 for a feature that has none or stays at 0, and the unpenalised features.

    None if there are other bounds, or an l2 has been capped.
    """
    _, l2, lower, upper = penalty_terms(summary, target, 0.0, options)
    movable = lower < upper
    if not np.where(movable, np.isinf(lower) & np.isinf(upper) & (l2 < HUGE), lower == 0).all():
        return None
    return np.where(movable & (l2 > 0), l2**-0.5, 0.0), np.flatnonzero(movable & (l2 == 0))
