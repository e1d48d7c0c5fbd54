"""What a working set needs to know of all the columns: their means and spreads, and their products with r."""

from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from fastenet._inputs.data import Data, as_dense
from fastenet._kernels.data.moments import HEADER, MEAN, MEAN_REST, SQUARES, WEIGHT
from fastenet._kernels.data.sparse_products import NEARLY_FULL
from fastenet._kernels.data.storage import Dense
from fastenet._kernels.data.summarize import centre
from fastenet._kernels.machine.vectors import LINE, Array, padded_size
from fastenet._kernels.passes.gather import place_residuals
from fastenet._kernels.passes.scan import BATCH, NARROW, scan
from fastenet._runtime.job import Job

from .routes import READ_RATE, SPARSE_RATE
from .sample import Sample, aligned_array, blank_summary

_ALL_COLUMNS = np.empty(0)


def _column_spans(X: Any, job: Job) -> list[tuple[int, int]]:
    firsts: Any
    if isinstance(X, Dense):
        firsts = [start for start, _ in job.ranges(X.columns, X.rows * X.columns / READ_RATE)]
    else:  # a column costs as much as ten entries
        work = X.starts[::LINE] + np.arange(0, 10 * len(X.starts), 10 * LINE)
        total = int(work[-1])
        pieces = 3 * job.threads_for(total / SPARSE_RATE) - 2  # skipped columns make spans uneven
        firsts = [LINE * first for first in work.searchsorted([total * i // pieces for i in range(pieces)]).tolist()]
    return list(pairwise([*sorted({first // LINE * LINE for first in firsts} - {X.columns}), X.columns]))


def _scan(X: Any, shifts: Array, wanted: Array, R: Array, products: Array, job: Job) -> None:
    if not (isinstance(X, Dense) and X.column_step == 1 and X.rows > X.columns):
        job.map(lambda span: scan(X, shifts, wanted, R, products, *span, job.control), _column_spans(X, job))
        return

    def scan_rows(span: tuple[int, int]) -> Array:  # short rows are read whole, or the prefetcher loses them
        (first, stop), part = span, aligned_array(products.shape)
        place = first * X.row_step
        rows = X._replace(double=X.double[place:], single=X.single[place:], rows=stop - first)
        scan(rows, shifts, wanted, R[first:], part, 0, X.columns, job.control)
        return part

    products[:] = sum(job.map(scan_rows, job.ranges(X.rows, X.rows * X.columns / READ_RATE)))


def _room_for_residuals(X: Any, count: int) -> tuple[Array, Array]:
    """Zeros in the layout that `scan` takes, and a view of them as (residuals, rows)."""
    width = BATCH if count > NARROW else NARROW if isinstance(X, Dense) else count
    if isinstance(X, Dense) and X.column_step != 1:
        R = aligned_array((width, padded_size(X.rows)))
        return R, R[:count, : X.rows]
    R = aligned_array((X.rows, width))
    return R, R.T[:count, : X.rows]


def _describe(X: Any, pivots: Array, weights: Array, residual: Array, summary: Array, job: Job) -> Array:
    """From one pass, fill in a summary and return the products with a centred residual."""
    R, view = _room_for_residuals(X, NARROW if isinstance(X, Dense) or (weights != 1).any() else 1)
    view[0], view[1:] = weights * residual, weights
    sums = aligned_array((NARROW + 1, padded_size(X.columns)))
    _scan(X, pivots, _ALL_COLUMNS, R, sums, job)
    products, totals, squares = sums[:, : X.columns]
    centre(summary, pivots, totals, squares, weights.sum())
    return products


def describe_dense(values: Array, weights: Array, residual: Array, summary: Array, job: Job) -> Array:
    # Measuring from one of the rows makes a constant column's spread exactly 0.
    return _describe(as_dense(values), values[weights.argmax()].astype(float), weights, residual, summary, job)


def describe_nearly_full(
    data: Data, weights: Array, residual: Array, summary: Array, products: Array, job: Job
) -> Array:
    """Describe again, entry by entry, the sparse columns whose mean dwarfs their spread. Returns a mask of them."""
    means, squares = summary[: data.features, MEAN], summary[: data.features, SQUARES]
    is_full = summary[WEIGHT, HEADER] * (1 / NEARLY_FULL - 1) * means**2 > squares
    if len(full := np.flatnonzero(is_full)):
        kept, own = np.flatnonzero(weights), summary[full]
        products[full] = describe_dense(data.X[:, full][kept].toarray(), weights[kept], residual[kept], own, job)
        summary[full] = own
    return is_full


def dense_part(X: Any, rows: Any, columns: Any) -> Array:
    """In float64. One index is a slice, and it is a copy if the other is an array."""
    return np.asarray(X[rows, columns] if type(X) is np.ndarray else X[rows, columns].toarray(), float)


def rows_of_gram(data: Data, features: Array, shifts: Array, job: Job) -> Array:
    """Those of some features, for weighted columns whose `shifts` are their means or 0. A pass gives BATCH of them."""
    X, weights = data.by_columns(job), Sample(data, data.weights).weight_of_each_row()
    strip = aligned_array((len(features) + BATCH, padded_size(data.features)))
    for first in range(0, len(features), BATCH):
        some = features[first : first + BATCH]
        columns = dense_part(data.X, slice(None), some).T - shifts[some, None]
        if shifts.any():  # a mean's own rounding would meet the means of sparse columns
            columns -= np.average(columns, 1, weights, keepdims=True)
        R, view = _room_for_residuals(X, BATCH)
        view[: len(some)] = columns * weights
        _scan(X, shifts, _ALL_COLUMNS, R, strip[first : first + BATCH], job)
    return strip[: len(features), : data.features]


class Survey:
    @np.errstate(all="ignore")  # bad values are reported by the caller
    def __init__(self, sample: Sample, intercept: bool, job: Job) -> None:
        self.data = data = sample.data
        self.sample, self.intercept, self.columns = sample, intercept, data.by_columns(job)
        weights, p = sample.weight_of_each_row(), data.features
        self.rows = np.flatnonzero(weights > 0)
        self._kept: Any = slice(None) if len(self.rows) == data.rows else self.rows
        self.roots = np.sqrt(weights[self._kept])
        self.weight = weights.sum()
        self.unit = 0.0 if data.is_dense else self.weight**-0.5  # as `place_residuals` takes it
        self.summary = summary = blank_summary(p, data.targets, self.weight, -HEADER)
        describe_dense(data.Y, weights, weights, summary[p:], job)
        residual = data.Y[:, 0] - summary[p, MEAN] - summary[p, MEAN_REST]
        self.nearly_full = np.zeros(p, bool)
        if data.is_dense:
            products = describe_dense(data.X, weights, residual, summary, job)
        else:
            products = _describe(self.columns, np.zeros(p), weights, residual, summary, job)
            self.nearly_full = describe_nearly_full(data, weights, residual, summary, products, job)
        means = summary[:p, MEAN].copy()
        # X'y for the first target comes free.
        self.first_products = products.copy() if intercept else products + self.weight * summary[p, MEAN] * means
        self.shifts = means if intercept else np.zeros(p)

    @cached_property
    def places(self) -> Array:
        """Each row's position among those of positive weight, or -1."""
        places = np.full(self.data.rows, -1)
        places[self.rows] = np.arange(len(self.rows))
        return places

    def targets(self, some: slice) -> Array:
        """As the solver sees them, a row for each."""
        summary = self.summary[self.data.features :][some] * self.intercept
        return (self.data.Y[self._kept, some].T - summary[:, MEAN, None] - summary[:, MEAN_REST, None]) * self.roots

    def residuals(self, states: Array, chosen: Array) -> Array:
        """Up to BATCH states of a design, as weighted residuals on all rows, in the layout that `scan` takes."""
        R, view = _room_for_residuals(self.columns, len(chosen))
        steps = (stride // 8 for stride in view.strides)
        place_residuals(states, chosen, self.unit, self.rows, self.roots, R.ravel(), *steps)
        return R

    def scan(self, R: Array, wanted: Array, products: Array, job: Job) -> None:
        """Set `products` to X'R. Only the `wanted` features must be right."""
        _scan(self.columns, self.shifts, wanted, R, products, job)
