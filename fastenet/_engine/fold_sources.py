"""Where each fold gets its solver and its errors: from its rows, or from merged moments."""

from functools import partial
from typing import Any

import numpy as np

from .._inputs.data import IN_ORDER, Data
from .._inputs.folds import Folds, Parts
from .._kernels.control import ROWS_READ
from .._kernels.errors import add_errors_on_rows, errors_from_moments
from .._kernels.moments import HEADER, WEIGHT, complete
from .._kernels.row_sets import sort_rows
from .._kernels.solver.models import INTERCEPT
from .._kernels.solver.penalty import Options
from .._kernels.vectors import Array
from .._runtime.job import Job
from .._runtime.limits import require_memory
from .direct import DirectSolver
from .models import Models
from .prediction import predict_rows
from .routes import MOMENTS, SMALL_WORKSPACE, moments_bytes
from .sample import (
    Sample,
    blank_moments,
    check_skipped_rows,
    is_finite,
    merged,
    moments_of,
    seconds_to_summarize,
)
from .sketch import SharedSketch
from .solvers import Solver, prepare


def _require_weight(weight: float, side: str, fold: int) -> None:
    if weight == 0:
        raise ValueError(f"cv: the {side} set of fold {fold} has no rows, or only rows whose sample_weight is 0.")


class RowFolds:
    """Each fold solves on its own rows of X, which it reads where they are."""

    def __init__(self, data: Data, folds: Folds, route: str, options: Options) -> None:
        self.data, self.folds, self.route, self.options = data, folds, route, options
        self.count, self._sketch = folds.count, SharedSketch()
        for fold in range(folds.count if len(data.weights) else 0):
            _require_weight(data.weights[folds.train(fold)].sum(), "training", fold)
            _require_weight(data.weights[folds.test(fold)].sum(), "test", fold)

    def sample(self, fold: int | None) -> Sample:
        return Sample(self.data, self.data.weights, IN_ORDER if fold is None else self.folds.train(fold), self._sketch)

    def solver(self, fold: int | None, job: Job) -> Solver:
        """For a fold's training rows, or for all rows."""
        return prepare(self.sample(fold), self.route, self.options, job)

    def scorer(self, fold: int) -> Any:
        data, test = self.data, self.folds.test(fold)

        def score(first_target: int, models: Models, errors: Array) -> None:
            for t, own in enumerate(errors):
                some, target = slice(t * len(own), (t + 1) * len(own)), first_target + t
                if models.rows is not None:
                    rows = data.weights, test, 0, len(test)
                    add_errors_on_rows(data.by_rows, data.dense_targets, *rows, target, models.rows[some], own)
                else:
                    misses = predict_rows(data, test, models.coef[some])
                    misses += models.extras[some, INTERCEPT] - data.Y[test, target, None]
                    own[:] = np.average(misses**2, 0, data.weights[test] if len(data.weights) else None)

        return score


class MomentFolds:
    """Each fold merges the moments of its parts. `rows` is where they came from, if that is at hand."""

    def __init__(self, stack: Array, parts: Parts, features: int, options: Options, rows: RowFolds | None) -> None:
        self.stack, self.parts, self.features, self.options, self.rows = stack, parts, features, options, rows
        self.count = len(parts.train)
        for fold in range(self.count):
            _require_weight(stack[parts.train[fold], WEIGHT, HEADER].sum(), "training", fold)
            _require_weight(stack[parts.test[fold], WEIGHT, HEADER].sum(), "test", fold)

    def solver(self, fold: int | None, job: Job) -> Solver:
        moments = merged(self.stack, None if fold is None else self.parts.train[fold])
        sample = partial(self.rows.sample, fold) if self.rows else None
        return DirectSolver.from_moments(moments, self.features, self.options, sample)

    def scorer(self, fold: int) -> Any:
        moments = merged(self.stack, self.parts.test[fold])
        complete(moments, True)

        def score(first_target: int, models: Models, errors: Array) -> None:
            assert models.rows is not None
            cancelling = errors_from_moments(moments, first_target, models.rows.reshape(*errors.shape, -1), errors)
            if cancelling and self.rows:
                errors[:] = 0.0
                self.rows.scorer(fold)(first_target, models, errors)

        return score


def prepare_folds(data: Data, folds: Folds, route: str, options: Options, job: Job) -> RowFolds | MomentFolds:
    check_skipped_rows(data, job)
    rows = RowFolds(data, folds, route, options)
    size = moments_bytes(data.features, data.targets)
    # Parts must be few enough to hold, and for merging them to be quicker than reading rows again.
    one_for_each_fold = min(folds.count + 1, 64 * SMALL_WORKSPACE / size)
    limit = max(one_for_each_fold, min(max(data.values.nbytes / 4, SMALL_WORKSPACE) / size, data.rows / 50))
    parts = folds.parts(limit) if route == MOMENTS else None
    if parts is None:
        return rows
    count = len(parts.offsets) - 1
    require_memory(count * size, f"The moments of {count} sets of rows")
    stack = blank_moments(data.features, data.targets, count)
    order = np.arange(data.rows) if parts.labels is None else sort_rows(parts.labels, parts.offsets)
    seconds = seconds_to_summarize(data, data.rows)
    side_by_side = count % job.threads == 0 or seconds < 0.01 * count
    outer, inner = (job, job.share(count)) if side_by_side else (job.share(job.threads), job.share(1))

    def summarize_part(i: int) -> None:
        stack[i] = moments_of(Sample(data, data.weights, order[parts.offsets[i] : parts.offsets[i + 1]]), inner)

    job.stage(ROWS_READ, data.rows)
    outer.map(summarize_part, range(count), seconds)
    if not all(map(is_finite, stack)):
        data.refuse_values()
    return MomentFolds(stack, parts, data.features, options, rows)
