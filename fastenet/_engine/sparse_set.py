"""A working set's columns, for sparse X. They never leave, so newcomers go at the end."""

import math
from typing import Any

import numpy as np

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

    def admit(self, features: Array, slots: Array, summary: Array, job: Job) -> None:
        survey, newcomers = self.survey, features[slots]
        X: Any = survey.data.by_columns
        used, means = self._starts[-1], survey.shifts[newcomers]
        shifts = means * survey.nearly_full[newcomers]
        size = used + np.where(shifts != 0, len(survey.rows), X.starts[newcomers + 1] - X.starts[newcomers]).sum()
        if size > len(self._values):
            self._values, self._rows = (lengthened(old, used, 2 * size) for old in (self._values, self._rows))
        self._starts = lengthened(self._starts, len(self._starts), len(features) + 1)
        stored = self._values, self._rows, self._starts[-len(newcomers) - 1 :]
        gather_sparse(X, survey.places, survey.roots, newcomers, shifts, *stored)
        offsets = means - shifts + survey.summary[newcomers, MEAN_REST] * survey.intercept
        self._offsets = np.append(self._offsets, offsets * math.sqrt(survey.weight))
        size = self._starts[-1]
        self.design = SparseColumns(
            summary, self._values[:size], self._rows[:size], self._starts, self._offsets, self.target_state
        )

    def residuals(self, models: Array, job: Job) -> Array:
        return sparse_residuals(self.design, models, job.control)
