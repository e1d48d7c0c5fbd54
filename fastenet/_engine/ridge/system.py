"""The n x n system of wide ridge, on the space that the unpenalised columns leave."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from fastenet._engine.base.sample import blank_gram
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.solver.elimination import mirror_triangle
from fastenet._runtime.job import Job

from .hat import Basis, BlurredError, Hat
from .products import Right, product, removed
from .tridiagonal import Reducible


class System(Reducible):
    """With the rows of B an orthonormal basis of those columns, and P = I - B'B, K becomes P K P + c B'B.

    The last term keeps rounding from growing there. It takes over a `blank_gram` whose lower triangle is K.
    `Y` has a row for each target.
    """

    def __init__(self, K: Array, B: Array, Y: Array, job: Job) -> None:
        n = B.shape[1]
        super().__init__(K[:n, :n])
        mirror_triangle(K, n, True)
        self.B, self.Y, self._along = B, Y, product(K[:n], B.T, job).T
        half = (self._along + removed(self._along, B, job) - np.trace(self.matrix) / n * B) / 2
        Right(-np.vstack([half, B])).after(np.vstack([B, half]).T, job, K)

    @cached_property
    def _norm(self) -> float:
        return np.abs(self.matrix).sum(axis=1).max()

    def _rotated(self, vectors: Array, job: Job) -> Array:
        return self.reduction(job).rotate(removed(vectors, self.B, job), job)

    def own_hat(self, job: Job) -> Hat:
        """For the rows of the system."""
        reduction = self.reduction(job)
        rotated = Right(reduction.rotate(self.B, job))

        def basis(rows: Array, job: Job) -> Array:
            return reduction.rows(rows, job) - rotated.after(self.B[:, rows].T, job)

        return Hat(reduction.T, reduction.T.norm, 0.0, self._rotated(self.Y, job), basis, None)

    def basis_of(self, products: Array, free: Array, job: Job) -> Array:
        """For other rows, which have these `products` with the system's, and would be these columns of B."""
        return np.hstack([self._rotated(products - product(free, self._along, job), job), free])

    def hat(self, free_scale: float, basis: Basis, targets: Callable[[Array], Array], job: Job) -> Hat:
        """For other rows."""
        T, coordinates = self.reduction(job).T, np.hstack([self._rotated(self.Y, job), product(self.Y, self.B.T, job)])
        return Hat(T.widened(len(self.B)), T.norm, free_scale, coordinates, basis, targets)

    def hat_without(self, test: Array, job: Job) -> Hat:
        """For the `test` rows, from the others. What was taken from K is along B, and so changes no prediction."""
        train = np.delete(np.arange(len(self.matrix)), test)
        left, values, right = np.linalg.svd(self.B[:, train], full_matrices=False)
        if len(values) < len(self.B) or not values.all():
            raise BlurredError
        K = blank_gram(len(train))
        K[: len(train), : len(train)] = self.matrix[train].take(train, axis=1)
        part = System(K, right, self.Y[:, train], job)

        def basis(rows: Array, job: Job) -> Array:
            return part.basis_of(self.matrix[rows].take(train, axis=1), self.B[:, rows].T @ left / values, job)

        hat = part.hat(values.min(initial=1.0) ** -2, basis, self.Y.T.__getitem__, job)
        return hat._replace(scale=self._norm)
