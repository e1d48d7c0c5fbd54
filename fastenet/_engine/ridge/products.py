"""Matrix products on the job's threads."""

import numpy as np

from fastenet._engine.base.routes import PRODUCT_RATE
from fastenet._engine.base.sample import aligned_array, odd_width
from fastenet._kernels.machine.vectors import LINE, Array
from fastenet._kernels.ridge.products import multiply
from fastenet._runtime.job import Job


def blank_columns(rows: int, count: int) -> Array:
    return aligned_array((rows, odd_width(count + LINE)))  # whole pairs of registers


class Right:
    """A matrix that is laid out to be the right side of products."""

    def __init__(self, matrix: Array) -> None:
        self.count, self.padded = matrix.shape[1], blank_columns(*matrix.shape)
        self.padded[:, : self.count] = matrix

    def after(self, left: Array, job: Job, total: Array | None = None) -> Array:
        """left @ this. It is added to a padded `total` if that is given."""
        left, out = np.ascontiguousarray(left), blank_columns(len(left), self.count) if total is None else total

        def multiply_span(span: tuple[int, int]) -> None:
            multiply(left[slice(*span)], self.padded, self.count, out[slice(*span)], job.control)

        job.map(multiply_span, job.ranges(len(left), len(left) * self.padded.size / PRODUCT_RATE))
        return out[:, : self.count]


def product(left: Array, right: Array, job: Job) -> Array:
    return Right(right).after(left, job)


def removed(vectors: Array, basis: Array, job: Job) -> Array:
    """The rows of `vectors`, less their parts along the orthonormal rows of `basis`."""
    return vectors - product(product(vectors, basis.T, job), basis, job) if len(basis) else vectors
