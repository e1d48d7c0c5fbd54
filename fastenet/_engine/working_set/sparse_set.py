"""A working set's columns, for sparse X. Plain ones are read in place, and others are copied to the end.

A few long columns are solved on through their X'X.
"""

import math
from typing import Any

import numpy as np

from fastenet._engine.base.routes import SPARSE_RATE
from fastenet._engine.base.sample import aligned_array, line_spans
from fastenet._engine.base.survey import Survey
from fastenet._inputs.data import frozen
from fastenet._kernels.data.moments import MEAN_REST
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.passes.gather import gather_sparse, sparse_residuals
from fastenet._kernels.passes.set_products import SPREAD_COLUMNS, SPREAD_ROWS, add_sparse_products
from fastenet._kernels.solver.designs import Gram, SparseColumns
from fastenet._runtime.job import Job

from .set_gram import grown_gram

# Costs, in sparse multiply-adds: of solving, for each entry of the columns or of X'X, and of starting on a column.
_SWEEPING, _GRAM_ENTRY, _VISIT = 10, 3, 5
_SET_UP = 5e-4  # seconds


def lengthened(array: Array, used: int, size: int) -> Array:
    longer = np.empty(size, array.dtype)
    longer[:used] = array[:used]
    return longer


class SparseSet:
    def __init__(self, survey: Survey, target_state: Array, is_path: bool) -> None:
        self.survey, self.target_state = survey, target_state
        self._sweeping = _SWEEPING * (1 + is_path)  # on a path, X'X serves later rounds too
        self.usual_size = survey.data.features
        self._values, self._rows, self._offsets = np.empty(0), np.empty(0, np.uint32), np.empty(0)
        self._starts = np.zeros(1, np.int64)
        self.design: Any = None
        self._is_in_place = (
            len(survey.rows) == survey.data.rows and (survey.roots == 1).all() and not survey.nearly_full.any()
        )

    def admit(self, features: Array, slots: Array, summary: Array, job: Job) -> None:
        survey, newcomers = self.survey, features[slots]
        X: Any = survey.columns
        means = survey.shifts[newcomers]
        shifts = means * survey.nearly_full[newcomers]
        offsets = means - shifts + survey.summary[newcomers, MEAN_REST] * survey.intercept
        self._offsets = np.append(self._offsets, offsets * math.sqrt(survey.weight))
        if self._is_in_place:
            values, rows, starts, stops = X.values, X.indices, X.starts[features], X.starts[features + 1]
        else:
            self._copy(X, newcomers, shifts)
            values, rows, starts, stops = frozen(self._values), frozen(self._rows), self._starts[:-1], self._starts[1:]
        entries = int((stops - starts).sum())
        self._columns = SparseColumns(summary, values, rows, starts, stops, entries, self._offsets, self.target_state)
        self.design = self._gram(len(slots), job) or self._columns

    def _gram(self, newcomers: int, job: Job) -> Gram | None:
        """None if the columns themselves are the better to solve on."""
        columns, rows, lengths = self._columns, len(self.survey.rows), self._columns.stops - self._columns.starts
        count, earlier = len(lengths), self.design if isinstance(self.design, Gram) else None
        to_spare = (self._sweeping * columns.entries - _GRAM_ENTRY * count * count) / SPARSE_RATE - _SET_UP
        if to_spare <= 0 or 2 * count > rows:  # nearer to square, X'X may be too near singular
            return None
        old = count - newcomers if earlier else 0
        known, new = np.argsort(-lengths[:old]), old + np.argsort(-lengths[old:])
        panels = np.arange(old, count) // SPREAD_COLUMNS + 1
        seconds = (columns.entries + panels @ (lengths[new] + _VISIT * (rows // SPREAD_ROWS + 1))) / SPARSE_RATE
        if seconds > to_spare:
            return None

        def multiply(*arguments: Any) -> None:
            add_sparse_products(columns, *arguments, job.control)

        return grown_gram(earlier, known, new, columns.summary, multiply, job.ranges(rows, seconds), job)

    def _copy(self, X: Any, newcomers: Array, shifts: Array) -> None:
        survey, used = self.survey, self._starts[-1]
        size = used + np.where(shifts != 0, len(survey.rows), X.starts[newcomers + 1] - X.starts[newcomers]).sum()
        if size > len(self._values):
            self._values, self._rows = (lengthened(old, used, 2 * size) for old in (self._values, self._rows))
        self._starts = lengthened(self._starts, len(self._starts), len(self._offsets) + 1)
        stored = self._values, self._rows, self._starts[-len(newcomers) - 1 :]
        gather_sparse(X, survey.places, survey.roots, newcomers, shifts, *stored)

    def residuals(self, models: Array, job: Job) -> Array:
        states = aligned_array((len(models), self.target_state.shape[1]), np.empty)
        spans = line_spans(states.shape[1], len(models) * self._columns.entries / SPARSE_RATE, job)
        job.map(lambda span: sparse_residuals(self._columns, models, *span, states), spans)
        return states
