"""What a working set needs to know of all the columns: their means and spreads, and their products with r."""

from typing import Any

import numpy as np

from .._inputs.data import as_dense
from .._kernels.moments import MEAN, SQUARES
from .._kernels.scan import scan
from .._kernels.simd import LANES
from .._kernels.storage import Dense
from .._kernels.summarize import NEARLY_FULL
from .._kernels.vectors import Array
from .._runtime.job import Job
from .routes import READ_RATE, SPARSE_RATE
from .sample import Sample, aligned_zeros, blank_summary

_NO_SQUARES = np.empty((0, LANES))


def _column_spans(X: Any, job: Job) -> list[tuple[int, int]]:
    if isinstance(X, Dense):
        return job.ranges(X.columns, X.rows * X.columns / READ_RATE)
    shares = job.ranges(len(X.values) + 1, len(X.values) / SPARSE_RATE)  # of equal work
    edges = [0, *np.searchsorted(X.starts, [stop for _, stop in shares[:-1]]).tolist(), X.columns]
    return list(zip(edges, edges[1:], strict=False))  # noqa: RUF007


def _statistics(X: Any, pivots: Array, weights: Array, residual: Array, job: Job) -> tuple[Array, Array, Array]:
    """Each column's mean, centred sum of squares and product with a centred residual, from one pass."""
    linear, quadratic = aligned_zeros((2, X.rows, LANES))
    linear[:, 0], quadratic[:, 1], linear[:, 2] = weights, weights, weights * residual
    sums = aligned_zeros((X.columns, LANES))
    job.map(lambda span: scan(X, pivots, linear, quadratic, sums, *span, job.control), _column_spans(X, job))
    with np.errstate(all="ignore"):  # bad values are reported by the caller
        steps = sums[:, 0] / weights.sum()
        return pivots + steps, np.maximum(sums[:, 1] - steps * sums[:, 0], 0.0), sums[:, 2].copy()


def _dense_statistics(values: Array, weights: Array, residual: Array, job: Job) -> tuple[Array, Array, Array]:
    # Measuring from one of the rows makes a constant column's spread exactly 0.
    return _statistics(as_dense(values), values[weights.argmax()].astype(float), weights, residual, job)


class Survey:
    def __init__(self, sample: Sample, intercept: bool, job: Job) -> None:
        self.data = data = sample.data
        self.intercept = intercept
        weights, p = sample.weight_of_each_row(), data.features
        self.rows = np.flatnonzero(weights)
        self.roots = np.sqrt(weights[self.rows])
        self.weight = weights.sum()
        self.summary = summary = blank_summary(p, data.targets, self.weight)
        summary[p:-1, MEAN], summary[p:-1, SQUARES], _ = _dense_statistics(data.Y, weights, weights, job)
        with np.errstate(all="ignore"):
            residual = data.Y[:, 0] - summary[p, MEAN]
            # Sparse columns whose mean dwarfs their spread must be centred entry by entry.
            self.nearly_full = np.zeros(p, bool)
            if data.is_dense:
                means, squares, products = _dense_statistics(data.X, weights, residual, job)
            else:
                means, squares, products = _statistics(data.by_columns, np.zeros(p), weights, residual, job)
                self.nearly_full = full = self.weight * means**2 * (1 - NEARLY_FULL) > NEARLY_FULL * squares
                if full.any():
                    values, kept = data.csc[:, np.flatnonzero(full)][self.rows].toarray(), self.rows
                    exact = _dense_statistics(values, weights[kept], residual[kept], job)
                    means[full], squares[full], products[full] = exact
            summary[:p, MEAN], summary[:p, SQUARES] = means, squares
            # X'y for the first target comes free.
            self.first_products = products if intercept else products + self.weight * summary[p, MEAN] * means
        self.shifts = means if intercept else np.zeros(p)

    def target(self, t: int) -> Array:
        """y as the solver sees it."""
        mean = self.summary[self.data.features + t, MEAN] if self.intercept else np.float64(0)
        return (self.data.Y[self.rows, t] - mean) * self.roots

    def scan(self, residuals: Array, products: Array, then: Any, job: Job) -> list[Any]:
        """Set `products` to X'r for up to LANES residuals, and call `then` on each thread's span of columns."""
        X = self.data.by_columns
        weighted = aligned_zeros((X.rows, LANES))
        weighted[self.rows, : len(residuals)] = (residuals * self.roots).T

        def scan_span(span: tuple[int, int]) -> Any:
            scan(X, self.shifts, weighted, _NO_SQUARES, products, *span, job.control)
            return then(*span)

        return job.map(scan_span, _column_spans(X, job))
