"""A working set's columns, for sparse X. Plain ones are read in place, and others are copied to the end."""

import math
from typing import Any

import numpy as np

from .._inputs.data import frozen
from .._kernels.gather import gather_sparse, sparse_residuals
from .._kernels.moments import MEAN_REST
from .._kernels.solver.designs import SparseColumns
from .._kernels.vectors import Array
from .._runtime.job import Job
from .survey import Survey


def lengthened(array: Array, used: int, size: int) -> Array:
    longer = np.empty(size, array.dtype)
    longer[:used] = array[:used]
    return longer


class SparseSet:
    design: SparseColumns

    def __init__(self, survey: Survey, target_state: Array) -> None:
        self.survey, self.target_state = survey, target_state
        self.usual_size = survey.data.features
        self._values, self._rows, self._offsets = np.empty(0), np.empty(0, np.uint32), np.empty(0)
        self._starts = np.zeros(1, np.int64)
        self._is_in_place = (
            len(survey.rows) == survey.data.rows and (survey.roots == 1).all() and not survey.nearly_full.any()
        )

    def admit(self, features: Array, slots: Array, summary: Array, job: Job) -> None:
        survey, newcomers = self.survey, features[slots]
        X: Any = survey.data.by_columns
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
        self.design = SparseColumns(summary, values, rows, starts, stops, entries, self._offsets, self.target_state)

    def _copy(self, X: Any, newcomers: Array, shifts: Array) -> None:
        survey, used = self.survey, self._starts[-1]
        size = used + np.where(shifts != 0, len(survey.rows), X.starts[newcomers + 1] - X.starts[newcomers]).sum()
        if size > len(self._values):
            self._values, self._rows = (lengthened(old, used, 2 * size) for old in (self._values, self._rows))
        self._starts = lengthened(self._starts, len(self._starts), len(self._offsets) + 1)
        stored = self._values, self._rows, self._starts[-len(newcomers) - 1 :]
        gather_sparse(X, survey.places, survey.roots, newcomers, shifts, *stored)

    def residuals(self, models: Array, job: Job) -> Array:
        return sparse_residuals(self.design, models, job.control)
