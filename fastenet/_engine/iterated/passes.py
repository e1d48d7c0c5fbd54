"""X'r and X'X times a vector, for one target, each from one pass over the rows of X."""

from functools import reduce
from typing import Any, Self

import numpy as np

from fastenet._engine.base.routes import READ_RATE, SPARSE_RATE
from fastenet._engine.base.sample import Sample, blank_summary, column_norms, is_finite
from fastenet._engine.base.survey import describe_dense, describe_nearly_full
from fastenet._inputs.data import Data, as_dense
from fastenet._kernels.data.moments import HEADER, MEAN, MEAN_REST, SQUARES, WEIGHT
from fastenet._kernels.data.summarize import centre
from fastenet._kernels.machine.vectors import LINE, Array, padded_size
from fastenet._kernels.passes.gradient import column_sums, exact_gradient, sparse_gradient
from fastenet._runtime.job import Job

_FAR_MEAN = 1e6  # standard deviations, from which centring a sparse column afterwards could hide its correlation
_ZERO_TARGET = as_dense(np.zeros((1, 1)))._replace(row_step=0)


def dot(a: Array, b: Array) -> float:
    return float(np.einsum("i,i", a, b))  # BLAS would leave its threads spinning against ours


class Passes:
    """`means` has the features' and then y's, and `null` is the centred X'y. Both are padded."""

    summary: Array
    means: Array
    null: Array
    is_sound: bool
    is_coded = False

    def __init__(self, data: Data, intercept: bool, job: Job) -> None:
        self.data, self.intercept, self.job = data, intercept, job

    @classmethod
    @np.errstate(all="ignore")  # bad values are reported by the caller
    def over(cls, data: Data, intercept: bool, job: Job) -> Self:
        self, p, weights = cls(data, intercept, job), data.features, Sample(data, data.weights).weight_of_each_row()
        self.summary = summary = blank_summary(p, 1, weights.sum(), -HEADER)
        self.means, self.null = np.zeros(padded_size(p) + LINE), np.zeros(padded_size(p))
        describe_dense(data.Y, weights, weights, summary[p:], job)
        residual = data.Y[:, 0] - summary[p, MEAN] - summary[p, MEAN_REST]
        if data.is_dense:
            self.null[:p] = describe_dense(data.X, weights, residual, summary, job)
        else:
            self.null[:p], totals, squares = self._summed(column_sums, weights, residual).T.copy()
            centre(summary, self.means, totals, squares, self.weight)
            describe_nearly_full(data, weights, residual, summary, self.null, job)
        spreads = np.sqrt(summary[:p, SQUARES])
        is_swamped = not data.is_dense and np.any((spreads > 0) & (self.norms()[:p] > _FAR_MEAN * spreads))
        self.is_sound = is_finite(summary) and not is_swamped
        self.means[: p + 1] = summary[: p + 1, MEAN]
        return self

    @property
    def weight(self) -> float:
        return self.summary.item(WEIGHT, HEADER)

    def norms(self) -> Array:
        """Of the features and then y, as their rounding sees them: sparse columns are centred only afterwards."""
        is_centred = np.arange(self.data.features + 1) >= (0 if self.data.is_dense else self.data.features)
        return column_norms(self.summary, is_centred & self.intercept)

    def _summed(self, kernel: Any, *arguments: Any) -> Array:
        data, job, X = self.data, self.job, self.data.by_rows
        spans = job.ranges(data.rows, data.values.size / (READ_RATE if data.is_dense else SPARSE_RATE))
        return reduce(np.add, job.map(lambda span: kernel(X, *arguments, *span, job.control), spans))

    def _for_target(self, Y: Any, mean: float, coef: Array) -> tuple[Array, float]:
        """The centred X'r and r'r."""
        data, p, padded = self.data, len(coef), np.zeros(len(self.means))
        padded[:p], rest = coef, self.summary[:p, MEAN_REST]
        if data.is_dense:
            sums = self._summed(exact_gradient, Y, data.weights, self.means, mean, padded)
        else:
            rest = self.means[:p]
            sums = self._summed(sparse_gradient, Y, data.weights, mean - dot(rest, coef), padded)
        sums[:p] -= rest * sums[-2]
        return sums[:-LINE], sums[-1] - sums[-2] ** 2 / self.weight

    def _uncentred(self, gradient: Array, squares: float, mean: float, coef: Array) -> tuple[Array, float]:
        if self.intercept:
            return gradient, squares
        offset = mean - dot(self.means[: len(coef)], coef)
        return gradient + self.weight * offset * self.means[:-LINE], squares + self.weight * offset**2

    def exact(self, coef: Array) -> tuple[Array, float]:
        """X'r, padded, and r'r."""
        mean, centred = self.means.item(len(coef)), (self.null, self.summary.item(len(coef), SQUARES))
        if np.count_nonzero(coef):
            centred = self._for_target(self.data.dense_targets, mean, coef)
        return self._uncentred(*centred, mean, coef)

    def gram_times(self, change: Array) -> Array:
        """X'X change, padded."""
        opposite = -change
        return self._uncentred(*self._for_target(_ZERO_TARGET, 0.0, opposite), 0.0, opposite)[0]
