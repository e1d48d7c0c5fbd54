"""A Cholesky factor for many right-hand sides. LAPACK's would leave its threads spinning against ours."""

from functools import partial
from itertools import pairwise

import numpy as np

from fastenet._engine.base.routes import PRODUCT_RATE
from fastenet._engine.base.sample import aligned_array, odd_width
from fastenet._kernels.machine.vectors import LINE, Array, padded_size
from fastenet._kernels.solver.elimination import eliminate_block, mirror_triangle, substitute_back
from fastenet._kernels.solver.workspace import TABLE_ROWS
from fastenet._runtime.job import Job

_BAND = 128  # rows, whose block on the diagonal one thread does alone
_SIDES = 256  # right-hand sides that are solved together
_RATE = PRODUCT_RATE / 4


class Factor:
    """Of a matrix plus `alpha` times the identity, from its lower triangle. It `exists` unless a pivot failed."""

    def __init__(self, matrix: Array, alpha: float, sides: int, job: Job) -> None:
        self.size = size = len(matrix)
        self._edge, self._sides = padded_size(size), min(padded_size(sides), _SIDES)  # which go beside the factor
        self._U = U = aligned_array((self._edge + LINE, odd_width(self._edge + self._sides + 2 * LINE)))
        self._table, self._job = aligned_array((TABLE_ROWS, self._edge + LINE)), job
        U[:size, :size] = matrix
        U[np.diag_indices(size)] += alpha
        mirror_triangle(U, size, True)
        self.exists = all(map(self._eliminate_band, pairwise([*range(0, size, _BAND), size])))
        mirror_triangle(U, size, False)

    def _columns(self, start: int, stop: int, seconds: float) -> list[tuple[int, int]]:
        spans = self._job.ranges(padded_size(stop - start) // LINE, seconds)
        return [(start + LINE * left, min(start + LINE * right, stop)) for left, right in spans]

    def _eliminate_band(self, rows: tuple[int, int]) -> bool:
        job, stop = self._job, rows[1]
        exists = eliminate_block(self._U, self._table, rows, *rows, job.control)
        if exists and stop < self.size:
            spans = self._columns(stop, self.size, _BAND * stop * (self.size - stop) / _RATE)
            job.map(lambda span: eliminate_block(self._U, self._table, rows, *span, job.control), spans)
        job.check()
        return exists

    def divide(self, right: Array) -> Array:
        """Each row of `right` by the matrix."""
        U, size, job, solved = self._U, self.size, self._job, np.empty(right.shape)

        def divide_some(first: int, span: tuple[int, int]) -> None:
            some, beside = slice(*(first + column - self._edge for column in span)), U[:size, slice(*span)]
            beside[:] = right[some].T
            eliminate_block(U, self._table, (0, size), *span, job.control)
            substitute_back(U, self._table, size, *span, job.control)
            solved[some] = beside.T

        for first in range(0, len(right), self._sides):
            count = min(self._sides, len(right) - first)
            job.map(partial(divide_some, first), self._columns(self._edge, self._edge + count, count * size**2 / _RATE))
        return solved
