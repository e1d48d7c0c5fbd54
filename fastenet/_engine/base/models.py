"""Fitted models, on their way from the kernels to a result."""

import math
from typing import Any, NamedTuple

import numpy as np
lazy from scipy import sparse

from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.solver.models import ALPHA, EXTRAS, GAP, INTERCEPT, ITERATIONS, OBJECTIVE, STATUS
from fastenet._kernels.solver.solve import CONVERGED
from fastenet._runtime.limits import require_memory


def blank_models(shape: tuple[int, ...], features: int, alphas: Any, start: Array | None = None) -> Array:
    """Rows for the kernels to fill, with the alpha axis last in `shape`. `start` seeds each first alpha."""
    count = math.prod(shape)
    require_memory(8.0 * count * (features + EXTRAS), f"The result, {count:,} models of {features:,} columns,")
    rows = np.empty((*shape, features + EXTRAS))
    rows[..., ALPHA] = alphas
    if start is not None:
        rows[..., 0, :features] = start
    return rows


def mark_solved(rows: Array, intercepts: Any, objectives: Any, gaps: Any, iterations: int) -> None:
    """Fill in the extras of models that were proved outside the kernels."""
    rows[..., INTERCEPT], rows[..., OBJECTIVE], rows[..., GAP] = intercepts, objectives, gaps
    rows[..., ITERATIONS], rows[..., STATUS] = iterations, CONVERGED


def dense(coef: Any) -> Array:
    return coef if type(coef) is np.ndarray else coef.toarray()


def nonzero_part(rows: Array, features: Array) -> tuple[Array, ...]:
    """Of models on some `features`: the values that are not 0, their features, how many each has, and the extras."""
    models, places = (rows[:, :-EXTRAS] != 0).nonzero()
    return rows[models, places], features[places], np.bincount(models, minlength=len(rows)), rows[:, -EXTRAS:].copy()


class Models(NamedTuple):
    coef: Any  # (models, features): an array, or a CSR array
    extras: Array  # (models, EXTRAS)
    rows: Array | None = None  # both side by side, if that is how they are stored

    @staticmethod
    def from_rows(rows: Array) -> Models:
        flat = rows.reshape(-1, rows.shape[-1])
        return Models(flat[:, :-EXTRAS], flat[:, -EXTRAS:], flat)

    @staticmethod
    def from_nonzero_parts(parts: list[tuple[Array, ...]], features: int) -> Models:
        values, columns, counts, extras = map(np.concatenate, zip(*parts, strict=True))
        return Models(
            sparse.csr_array((values, columns, np.append(0, np.cumsum(counts))), (len(counts), features)), extras
        )

    @staticmethod
    def join(parts: list[Models]) -> Models:
        if len(parts) == 1:
            return parts[0]
        extras = np.concatenate([part.extras for part in parts])
        if all(isinstance(part.coef, np.ndarray) for part in parts):
            return Models(np.concatenate([part.coef for part in parts]), extras)
        return Models(sparse.vstack([sparse.csr_array(part.coef) for part in parts], format="csr"), extras)

    def widened(self, features: int) -> Models:
        """With zero coefficients added at the end."""
        if self.coef.shape[1] == features:
            return self
        if isinstance(self.coef, np.ndarray):
            return Models(np.pad(self.coef, ((0, 0), (0, features - self.coef.shape[1]))), self.extras)
        self.coef.resize(len(self.extras), features)
        return self

    def take(self, positions: Array) -> Models:
        if self.rows is not None:
            return Models.from_rows(self.rows[positions])
        return Models(self.coef[positions], self.extras[positions])

    def replaced(self, positions: Array, others: Models) -> Models:
        """With `others` at some positions. It may be changed in place."""
        if self.rows is not None and others.rows is not None:
            self.rows[positions] = others.rows
            return self
        order = np.arange(len(self.extras))
        order[positions] = len(order) + np.arange(len(positions))
        return Models.join([self, others]).take(order)

    def unsorted(self, order: Array) -> Models:
        """Undo the sorting of each path's alphas by `order`, which has a row for each path or one for all."""
        firsts = np.arange(0, len(self.extras), order.shape[-1])[:, None]
        return self.take((np.argsort(order, axis=-1) + firsts).ravel())
