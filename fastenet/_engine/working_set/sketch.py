"""A coarse copy of a wide X, which clears most features of a working set's checks without reading X."""

import threading

import numpy as np

from fastenet._engine.base.routes import READ_RATE, SMALL_WORKSPACE
from fastenet._engine.base.sample import Sample, aligned_array
from fastenet._inputs.data import Data, as_dense
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.passes.sketch import ERRORS, GROUP, draw_sketch, scan_sketch
from fastenet._runtime.job import Job

_MOST_ROWS = 1500  # with more, the correlations that matter are lost in the sketch's errors
_FEWEST_ALPHAS = 32  # fewer need too few passes to repay drawing it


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


class SharedSketch:
    """Drawn by the first fold that asks. A single path has none, to keep its workspace under a quarter of X."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.drawn: Sketch | None = None


def sketch_for(sample: Sample, alphas: int, job: Job) -> Sketch | None:
    data, shared = sample.data, sample.sketch
    is_large = data.is_dense and data.X.itemsize == 8 and data.X.nbytes > SMALL_WORKSPACE
    if not (shared and is_large and data.rows <= _MOST_ROWS and alphas >= _FEWEST_ALPHAS):
        return None
    with shared.lock:
        shared.drawn = shared.drawn or Sketch(data, job)
    return shared.drawn
