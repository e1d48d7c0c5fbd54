"""The columns of a working set, in the form that the solver is quickest on."""

import math
from typing import Any

import numpy as np

from .._kernels.control import MODELS_FITTED
from .._kernels.gather import cross_products, gather_dense, gather_sparse, residuals
from .._kernels.moments import HEADER, SQUARES, complete
from .._kernels.solver.designs import Columns, Gram, InPlace, SparseColumns
from .._kernels.solver.path import solve_targets
from .._kernels.solver.penalty import Options
from .._kernels.vectors import Array, padded_size
from .._runtime.job import Job
from .routes import PRODUCT_RATE, SMALL_WORKSPACE, SPARSE_RATE
from .sample import aligned_zeros, blank_moments, blank_summary
from .survey import Survey


class Subproblem:
    """A feature keeps its slot while it stays, so that only newcomers are read from X."""

    def __init__(self, survey: Survey, target: int, l1_ratio: float, options: Options) -> None:
        self.survey, self.target, self.l1_ratio, self.options = survey, target, l1_ratio, options
        self.features = np.empty(0, np.int64)
        self.y = survey.target(target)
        data, n = survey.data, len(survey.rows)
        budget = max(data.values.nbytes / 8, SMALL_WORKSPACE)
        self.most_copied = int(budget / (8 * padded_size(n))) if data.is_dense else data.features
        self._copies = aligned_zeros((0, padded_size(n)))
        self.columns: Any = None  # a design whose state is the residual
        self.design: Any = None

    def admit(self, newcomers: Array, vacant: Array, job: Job) -> None:
        """Put features into the `vacant` slots, and then into new ones."""
        vacant = vacant[: len(newcomers)]
        count = len(self.features) + len(newcomers) - len(vacant)
        slots = np.concatenate([vacant, np.arange(len(self.features), count)])
        self.features = np.resize(self.features, count)
        self.features[slots] = newcomers

        survey, n = self.survey, len(self.y)
        summary, variables = blank_summary(count, 1, survey.weight), np.append(self.features, survey.data.features + self.target)
        summary[:-1, SQUARES:] = survey.summary[variables, SQUARES:]
        if not survey.data.is_dense:
            self.design = self.columns = self._sparse(summary)
        elif count > self.most_copied:
            self._copies = aligned_zeros((0, 0))
            vectors = aligned_zeros((3, padded_size(n)))
            vectors[0, :n], vectors[1, :n] = self.y, survey.roots
            X, intercept = survey.data.by_columns, survey.intercept
            self.design = self.columns = InPlace(summary, X, survey.rows, self.features, intercept, vectors)
        else:
            self.design = self.columns = Columns(summary, self._copy(newcomers, slots, job))
            if 2 * count <= n:
                self.design = self._gram(job)

    def _copy(self, newcomers: Array, slots: Array, job: Job) -> Array:
        survey, count = self.survey, len(self.features)
        if count >= len(self._copies):
            old, size = self._copies, min(2 * count, self.most_copied)
            self._copies = aligned_zeros((1 + (size if 3 * size < self.most_copied else self.most_copied), old.shape[1]))
            self._copies[: len(old)] = old
        X, shifts = survey.data.by_columns, survey.shifts[newcomers]

        def gather(span: tuple[int, int]) -> None:
            some = slice(*span)
            gather_dense(X, survey.rows, survey.roots, newcomers[some], shifts[some], self._copies, slots[some])

        job.map(gather, job.ranges(len(newcomers), 2 * len(newcomers) * len(self.y) / SPARSE_RATE))
        self._copies[count, : len(self.y)] = self.y
        return self._copies[: count + 1]

    def _gram(self, job: Job) -> Gram:
        count, matrix = len(self.features), self.columns.matrix
        gram = blank_moments(count, 1, 1)[0]
        shards = job.threads_for(matrix.size * count / 2 / PRODUCT_RATE)
        job.map(lambda shard: cross_products(matrix, count + 1, gram, shard, shards, job.control), range(shards))
        gram[: max(count + 1, 3), HEADER:] = self.columns.summary[: max(count + 1, 3), HEADER:]
        complete(gram, True)  # the columns are already centred, or not, as they should be
        return Gram(gram)

    def _sparse(self, summary: Array) -> SparseColumns:
        survey, n = self.survey, len(self.y)
        places = np.full(survey.data.rows, -1)
        places[survey.rows] = np.arange(n)
        means = survey.shifts[self.features]
        shifts = means * survey.nearly_full[self.features]
        columns = gather_sparse(survey.data.by_columns, places, survey.roots, self.features, shifts)
        target = aligned_zeros((1, padded_size(n + 1)))
        target[0, :n] = self.y
        return SparseColumns(summary, *columns, (means - shifts) * math.sqrt(survey.weight), target)

    def solve(self, rows: Array, first: int, warm: int, relative: bool, job: Job) -> None:
        factors, bounds = self.options.factors, self.options.bounds
        options = self.options._replace(
            factors=factors[min(self.target, len(factors) - 1), self.features][None] if len(factors) else factors,
            bounds=np.ascontiguousarray(bounds[:, self.features]) if len(bounds) else bounds,
        )
        control = job.control
        fitted = control[MODELS_FITTED]
        solve_targets(self.design, 0, self.l1_ratio, options, rows[None], first, warm, relative, control)
        control[MODELS_FITTED] = fitted  # they count once they are checked

    def residuals(self, rows: Array, job: Job) -> Array:
        states, n = residuals(self.columns, rows, job.control), len(self.y)
        if self.survey.data.is_dense:
            return states[:, :n]
        return states[:, :n] - states[:, -1:] * (self.survey.roots / math.sqrt(self.survey.weight))
