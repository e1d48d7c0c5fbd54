"""A coarse copy of a wide X, which clears most features of a working set's checks without reading X."""

import threading

import numpy as np

from .._inputs.data import Data, as_dense
from .._kernels.sketch import ERRORS, GROUP, draw_sketch, scan_sketch
from .._kernels.vectors import Array
from .._runtime.job import Job
from .routes import READ_RATE, SMALL_WORKSPACE
from .sample import Sample, aligned_array

_MOST_ROWS = 1500  # with more, the correlations that matter are lost in the sketch's errors
_FEWEST_ALPHAS = 32  # fewer need too few passes to repay drawing it


def is_worth_sketching(sample: Sample, alphas: int) -> bool:
    """Only for folds, which share one. It would take a single path's workspace past a quarter of X."""
    data = sample.data
    is_large = data.is_dense and data.X.itemsize == 8 and data.X.nbytes > SMALL_WORKSPACE
    return is_large and len(sample.order) > 0 and data.rows <= _MOST_ROWS and alphas >= _FEWEST_ALPHAS


class Sketch:
    def __init__(self, data: Data, job: Job) -> None:
        X, groups = as_dense(data.X), -(-data.features // GROUP)
        self.codes, self.scales = np.zeros((groups, data.rows * GROUP), np.int8), aligned_array((3, groups * GROUP))
        self.errors, self._seconds = self.scales[ERRORS, : data.features], data.X.size / READ_RATE
        job.map(lambda span: draw_sketch(X, self.codes, self.scales, *span, job.control), self._spans(job))

    def _spans(self, job: Job) -> list[tuple[int, int]]:
        return [
            (a * GROUP, min(b * GROUP, len(self.errors))) for a, b in job.ranges(len(self.codes), self._seconds / 4)
        ]

    def scan(self, R: Array, norms: Array, shifts: Array, products: Array, job: Job) -> None:
        """R has BATCH columns, whose norms are given."""
        unit, sums = np.ascontiguousarray(R / np.maximum(norms, 1e-300), np.float32), R.sum(axis=0)
        arguments = self.codes, self.scales, shifts, unit, norms, sums, products
        job.map(lambda span: scan_sketch(*arguments, *span), self._spans(job))


def sketch_of(data: Data, job: Job) -> Sketch:
    shared = vars(data)
    with shared.setdefault("sketch_lock", threading.Lock()):
        if "sketch" not in shared:
            shared["sketch"] = Sketch(data, job)
    return shared["sketch"]


def forget_sketch(data: Data) -> None:
    """For a result that keeps its data."""
    vars(data).pop("sketch", None)
