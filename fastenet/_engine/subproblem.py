"""The columns of a working set, in the form that the solver is quickest on."""

import math
from typing import Any

import numpy as np

from .._inputs.data import Data
from .._inputs.options import ABSENT
from .._kernels.control import MODELS_FITTED
from .._kernels.gather import cross_products, gather_dense, gather_sparse, residuals, scatter_products
from .._kernels.moments import HEADER, MEAN_REST, SQUARES
from .._kernels.solver.designs import Columns, Gram, SparseColumns
from .._kernels.solver.path import solve_targets
from .._kernels.solver.penalty import Options
from .._kernels.vectors import LINE, Array, padded_size
from .._runtime.job import Job
from .._runtime.limits import require_memory
from .routes import PRODUCT_RATE, SMALL_WORKSPACE, SPARSE_RATE
from .sample import aligned_array, blank_moments, blank_summary
from .survey import Survey

_ROUGH = 1e-3  # the tol for a set that is known to be incomplete
_VERY_WIDE = 20  # columns for each row
_MOST_KEPT = 20  # states
_REUSED_MEMORY = 30_000_000  # bytes; malloc gets larger blocks from the system each time, a page fault at a time


def _is_square(data: Data, rows: int) -> bool:
    """Then X'X or a factor is a large part of X, and there is no small workspace to aim for."""
    return data.features / 4 <= rows < 5 * data.features


def _usual_size(data: Data, rows: int) -> int:
    """How many columns may be copied while the workspace stays a small part of X."""
    if not data.is_dense:
        return data.features
    budget = max(data.values.nbytes / (2 if _is_square(data, rows) else 8), SMALL_WORKSPACE / 2)
    return min(int(budget / (8 * padded_size(rows))), data.features)


def _lengthened(array: Array, used: int, size: int) -> Array:
    longer = np.empty(size, array.dtype)
    longer[:used] = array[:used]
    return longer


class Subproblem:
    """A feature keeps its slot while it stays, so that only newcomers are read from X."""

    def __init__(self, survey: Survey, target: int, l1_ratio: float, options: Options) -> None:
        self.survey, self.target, self.l1_ratio, self.options = survey, target, l1_ratio, options
        self.features = np.empty(0, np.int64)
        data, n = survey.data, len(survey.rows)
        self.usual_size = _usual_size(data, n)
        self._copies = aligned_array((0, padded_size(n)))
        self._values, self._rows, self._offsets = np.empty(0), np.empty(0, np.uint32), np.empty(0)
        self._starts, self._kept = np.zeros(1, np.int64), ABSENT
        self.target_state = aligned_array((1, padded_size(n + (not data.is_dense))))
        self.target_state[0, :n] = survey.target(target)
        self.columns: Any = None  # a design whose state is the residual
        self.design: Any = None

    def admit(self, newcomers: Array, vacant: Array, job: Job) -> None:
        """Put features into all of the `vacant` slots, and then into new ones."""
        count = len(self.features) + len(newcomers) - len(vacant)
        slots = np.concatenate([vacant, np.arange(len(self.features), count)])
        self.features = _lengthened(self.features, len(self.features), count)
        self.features[slots] = newcomers

        survey, n = self.survey, len(self.survey.rows)
        summary = blank_summary(count, 1, survey.weight, -HEADER)
        variables = np.append(self.features, survey.data.features + self.target)
        summary[:-1, SQUARES:] = survey.summary.take(variables, axis=0)[:, SQUARES:]
        if not survey.data.is_dense:
            self.design = self.columns = self._sparse(summary, newcomers)
        else:
            self.columns = None  # let go of the old copies, so that growing can free them
            self.design = self.design if isinstance(self.design, Gram) else None
            self.columns = Columns(summary, self._copy(newcomers, slots, job))
            # X'X is the quicker well past n columns. A very wide X does without, to keep its workspace small.
            most = n / 2 if survey.data.features > _VERY_WIDE * n else 1.5 * n
            self.design = self._gram(slots, job) if count <= most else self.columns

    def _copy(self, newcomers: Array, slots: Array, job: Job) -> Array:
        survey, count = self.survey, len(self.features)
        if count >= len(self._copies):
            size = 3 * count // 2
            if _is_square(survey.data, len(survey.rows)) and count <= self.usual_size:  # growing would read X again
                size = min(self.usual_size, max(2 * count, _REUSED_MEMORY // (8 * len(survey.rows))))
            shape = min(size, survey.data.features) + 1, self._copies.shape[1]
            require_memory(8.0 * math.prod(shape), f"A working set of {count:,} columns")
            if self._copies.nbytes > SMALL_WORKSPACE / 4:  # reading the old columns again spares holding two copies
                self._copies, newcomers, slots = self._copies[:0].copy(), self.features, np.arange(count)
            old, self._copies = self._copies, aligned_array(shape, np.empty)
            self._copies[: len(old)] = old
        X, shifts = survey.data.by_columns, survey.shifts[newcomers]

        def gather(span: tuple[int, int]) -> None:
            some = slice(*span)
            gather_dense(X, survey.rows, survey.roots, newcomers[some], shifts[some], self._copies, slots[some])

        job.map(gather, job.ranges(len(newcomers), 2 * len(newcomers) * len(survey.rows) / SPARSE_RATE))
        self._copies[count] = self.target_state[0]
        return self._copies[: count + 1]

    def _gram(self, changed: Array, job: Job) -> Gram:
        """X'X of the set, with new products only for the slots that have `changed`, and for y."""
        count, matrix = len(self.features), self.columns.matrix
        gram, is_new = blank_moments(count, 1, 1)[0], np.zeros(count + 1, bool)
        is_new[changed], is_new[count] = True, True
        slots, old = np.argsort(is_new, kind="stable"), count - len(changed)
        if old:
            before = slots[old - 1] + 1
            gram[:before, :before] = self.design.summary[:before, :before]
        spans = job.ranges(matrix.shape[1] // LINE, matrix.size * len(changed) / PRODUCT_RATE)
        parts = job.map(
            lambda span: cross_products(matrix, slots, old, span[0] * LINE, span[1] * LINE, job.control), spans
        )
        for part in parts[1:]:
            parts[0] += part
        scatter_products(parts[0], slots, old, gram)
        gram[: max(count + 1, 3), HEADER:] = self.columns.summary[: max(count + 1, 3), HEADER:]
        return Gram(gram)

    def _sparse(self, summary: Array, newcomers: Array) -> SparseColumns:
        """Sparse columns never leave, so newcomers go at the end."""
        survey = self.survey
        X: Any = survey.data.by_columns
        used, means = self._starts[-1], survey.shifts[newcomers]
        shifts = means * survey.nearly_full[newcomers]
        size = used + np.where(shifts != 0, len(survey.rows), X.starts[newcomers + 1] - X.starts[newcomers]).sum()
        if size > len(self._values):
            self._values, self._rows = (_lengthened(old, used, 2 * size) for old in (self._values, self._rows))
        self._starts = _lengthened(self._starts, len(self._starts), len(self.features) + 1)
        stored = self._values, self._rows, self._starts[-len(newcomers) - 1 :]
        gather_sparse(X, survey.places, survey.roots, newcomers, shifts, *stored)
        offsets = means - shifts + survey.summary[newcomers, MEAN_REST] * survey.intercept
        self._offsets = np.append(self._offsets, offsets * math.sqrt(survey.weight))
        size = self._starts[-1]
        return SparseColumns(
            summary, self._values[:size], self._rows[:size], self._starts, self._offsets, self.target_state
        )

    def solve(
        self, rows: Array, first: int, warm: int, relative: bool, job: Job, rough: bool = False, carried: int = 0
    ) -> None:
        """The first `carried` rows are the last of the call before."""
        factors, bounds = self.options.factors, self.options.bounds
        options = self.options._replace(
            factors=factors[min(self.target, len(factors) - 1), self.features][None] if len(factors) else factors,
            bounds=np.ascontiguousarray(bounds[:, self.features]) if len(bounds) else bounds,
        )
        if rough:
            options = options._replace(tol=max(options.tol, _ROUGH), aim=max(options.aim, _ROUGH))
        earlier, self._kept = self._kept, ABSENT
        if self.design is self.columns and len(rows) <= _MOST_KEPT:
            self._kept = aligned_array((len(rows), self.target_state.shape[1] + LINE), np.empty)
            self._kept[:, -1] = np.inf
            if carried and len(earlier):
                self._kept[:carried] = earlier[-carried:]
        del earlier
        control = job.control
        fitted = control[MODELS_FITTED]
        solve_targets(self.design, 0, self.l1_ratio, options, rows[None], first, warm, relative, self._kept, control)
        control[MODELS_FITTED] = fitted  # they count once they are checked

    def fresh_states(self, rows: Array, job: Job) -> tuple[Array, Array]:
        """The residuals of some models, as states and the positions to read there."""
        return residuals(self.columns, rows, job.control), np.arange(len(rows))

    def states(self, rows: Array, chosen: Array, job: Job) -> tuple[Array, Array]:
        """The same for rows[chosen], where `rows` have just been solved."""
        return (self._kept, chosen) if len(self._kept) else self.fresh_states(rows[chosen], job)
