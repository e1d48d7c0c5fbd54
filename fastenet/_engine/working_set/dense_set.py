"""A working set's columns, for dense X: centred copies, and their X'X when that is the quicker to solve on."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastenet._engine.base.routes import PRODUCT_RATE, SMALL_WORKSPACE, SPARSE_RATE, SWEEP_RATE, VERY_OBLONG
from fastenet._engine.base.sample import aligned_array, line_spans
from fastenet._engine.base.survey import Survey
from fastenet._inputs.data import Data
from fastenet._kernels.machine.vectors import LINE, Array, padded_size
from fastenet._kernels.passes.gather import dense_residuals, gather_dense
from fastenet._kernels.passes.set_products import add_cross_products
from fastenet._kernels.solver.designs import Columns, Gram
from fastenet._runtime.job import Job
from fastenet._runtime.limits import require_memory

from .set_gram import grown_gram

_REUSED_MEMORY = 30_000_000  # bytes; malloc gets larger blocks from the system each time, a page fault at a time
_PIECE = 512  # rows that are copied at a time, of a set too large to keep


def _usual_size(data: Data, rows: int) -> int:
    """How many columns may be copied while the workspace stays a small part of X.

    If X is about square, X'X or a factor is a large part of it anyway.
    """
    share = 8 if rows < data.features / 4 else 2 if rows < 5 * data.features else 5
    return min(int(max(data.values.nbytes / share, SMALL_WORKSPACE / 2) / (8 * padded_size(rows))), data.features)


class DenseSet:
    def __init__(self, survey: Survey, target_state: Array) -> None:
        self.survey, self.target_state = survey, target_state
        self.usual_size = _usual_size(survey.data, len(survey.rows))
        self._copies = aligned_array((0, target_state.shape[1]))  # of the features and then y, if they are kept
        self.design: Any = None

    def admit(self, features: Array, slots: Array, summary: Array, job: Job) -> None:
        """`slots` are the places in `features` that have changed."""
        self._features, self._summary = features, summary
        count, n, p = len(features), len(self.survey.rows), self.survey.data.features
        gram, self.design = self.design if isinstance(self.design, Gram) else None, None  # so that growing frees memory
        if count > self.usual_size and n >= p:
            self._copies = self._copies[:0].copy()
        else:
            self._copy(slots, job)
        # X'X is the quicker well past n columns. A very wide X does without, to keep its workspace small.
        is_few = count <= (n / 2 if p > VERY_OBLONG * n else 1.5 * n)
        self.design = self._gram(gram, slots, job) if is_few else Columns(summary, self._copies[: count + 1])

    def residuals(self, models: Array, job: Job) -> Array:
        count, states = len(self._features), aligned_array((len(models), self.target_state.shape[1]), np.empty)

        def fill(span: tuple[int, int]) -> None:
            if len(self._copies):
                return dense_residuals(self._copies[: count + 1], models, *span, states)
            for rows, matrix in self._pieces(*span):
                part = np.empty((len(models), matrix.shape[1]))
                dense_residuals(matrix, models, 0, matrix.shape[1], part)
                states[:, rows] = part
                job.check()

        job.map(fill, self._spans(count * (len(models) / SWEEP_RATE if len(self._copies) else 1 / SPARSE_RATE), job))
        return states

    def _spans(self, seconds_per_row: float, job: Job) -> list[tuple[int, int]]:
        rows = self.target_state.shape[1]
        return line_spans(rows, rows * seconds_per_row, job)

    def _gather(self, rows: slice, slots: Array, matrix: Array) -> None:
        survey, features = self.survey, self._features[slots]
        columns = survey.rows[rows], survey.roots[rows], features, survey.shifts[features]
        gather_dense(survey.columns, *columns, matrix, slots)

    def _pieces(self, start: int, stop: int) -> Iterator[tuple[slice, Array]]:
        """Copies of the rows start..stop, a few at a time. Each overwrites the last."""
        count = len(self._features)
        memory = aligned_array(((count + 1) * (_PIECE + LINE),), np.empty)
        for first in range(start, stop, _PIECE + LINE):  # an odd number of lines, which do not compete in the cache
            rows = slice(first, min(first + _PIECE + LINE, stop))
            matrix = memory[: (count + 1) * (rows.stop - first)].reshape(count + 1, -1)
            self._gather(rows, np.arange(count), matrix)
            matrix[count] = self.target_state[0, rows]
            yield rows, matrix

    def _copy(self, slots: Array, job: Job) -> None:
        count, n, p = len(self._features), len(self.survey.rows), self.survey.data.features
        if count >= len(self._copies):
            size = 3 * count // 2
            if n >= p / 4 and count <= self.usual_size:  # growing would read X again
                size = min(self.usual_size, max(2 * count, _REUSED_MEMORY // (8 * n)))
            shape = min(size, p) + 1, self._copies.shape[1]
            require_memory(8.0 * math.prod(shape), f"A working set of {count:,} columns")
            if self._copies.nbytes > SMALL_WORKSPACE / 4:  # reading the old columns again spares holding two copies
                self._copies, slots = self._copies[:0].copy(), np.arange(count)
            old, self._copies = self._copies, aligned_array(shape, np.empty)
            self._copies[: len(old)] = old
        spans = job.ranges(len(slots), 2 * len(slots) * n / SPARSE_RATE)
        job.map(lambda span: self._gather(slice(None), slots[slice(*span)], self._copies), spans)
        self._copies[count] = self.target_state[0]

    def _gram(self, earlier: Gram | None, changed: Array, job: Job) -> Gram:
        def multiply(slots: Array, old: int, start: int, stop: int, products: Array) -> None:
            if len(self._copies):
                return add_cross_products(self._copies, slots, old, start, stop, products, job.control)
            for _, matrix in self._pieces(start, stop):
                add_cross_products(matrix, slots, old, 0, matrix.shape[1], products, job.control)

        count = len(self._features)
        spans = self._spans(count * (len(changed) + 20) / PRODUCT_RATE, job)
        return grown_gram(earlier, np.delete(np.arange(count), changed), changed, self._summary, multiply, spans, job)
