"""Where each fold gets its solver and its errors: from its rows, or from merged moments.

Folds come in *families*, each of which shares one pass over X.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from fastenet._engine.base.models import Models, dense
from fastenet._engine.base.prediction import predict_rows
from fastenet._engine.base.routes import FEW_PARTS, MOMENTS, READ_RATE, SMALL_WORKSPACE, moments_bytes
from fastenet._engine.base.sample import (
    Sample,
    blank_moments,
    check_skipped_rows,
    is_finite,
    merged,
    moments_of,
    seconds_to_summarize,
)
from fastenet._engine.direct.solver import DirectSolver
from fastenet._engine.ridge.costs import repays_fold_hat
from fastenet._engine.ridge.hat import squared_misses
from fastenet._engine.ridge.products import product
from fastenet._engine.solvers import RidgePathSolver, Solver, prepare
from fastenet._engine.working_set.sketch import SharedSketch
from fastenet._inputs.data import IN_ORDER, Data
from fastenet._inputs.folds import Folds, Parts
from fastenet._kernels.data.labels import sort_rows
from fastenet._kernels.data.moments import HEADER, WEIGHT, complete
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.many.errors import add_errors_on_rows, errors_from_moments
from fastenet._kernels.solver.models import INTERCEPT
from fastenet._kernels.solver.penalty import Options
from fastenet._runtime.job import Job
from fastenet._runtime.limits import require_memory

_FEWEST_PARTS = 4  # with room for fewer, a pass for each fold is as quick
_PART_SECONDS = 3e-5  # of Python
_MANY_ENTRIES = 2e4  # of test rows, from which it pays to put the models side by side for each feature
_SPARSE_COST = 8  # of an entry, in dense values


def _require_weight(weight: float, side: str, fold: int) -> None:
    if weight == 0:
        raise ValueError(f"cv: the {side} set of fold {fold} has no rows, or only rows whose sample_weight is 0.")


class RowFolds:
    """Each fold solves on its own rows of X, which it reads where they are."""

    def __init__(self, data: Data, folds: Folds, first: int, route: str, options: Options) -> None:
        self.data, self.folds, self.route, self.options = data, folds, route, options
        self.members, self._sketch = range(first, folds.count), SharedSketch()

    def sample(self, fold: int | None) -> Sample:
        return Sample(self.data, self.data.weights, IN_ORDER if fold is None else self.folds.train(fold), self._sketch)

    def solver(self, fold: int | None, job: Job) -> Solver:
        """For a fold's training rows, or for all rows."""
        return prepare(self.sample(fold), self.route, self.options, job)

    def scorer(self, fold: int, is_ridge: bool, job: Job) -> Any:
        data, (test, uses) = self.data, np.unique(self.folds.test(fold), return_counts=True)
        weights = uses * data.weights[test] if len(data.weights) else uses
        roots = np.sqrt(weights / weights.sum())
        entries = 0 if data.is_dense else data.X.nnz * len(test) / data.rows
        is_worth_turning = entries > max(2 * data.features, _MANY_ENTRIES)

        def score_by_product(first_target: int, models: Models, errors: Array) -> None:
            step = max(1, SMALL_WORKSPACE // 8 // max(data.features, errors.size))
            for first in range(0, len(test), step):
                rows, own = test[first : first + step], roots[first : first + step]
                fitted = product(dense(models.coef), data.X[rows].T, job)
                misses = (fitted + models.extras[:, INTERCEPT, None]).reshape(*errors.shape, -1)
                misses -= data.Y[rows, first_target : first_target + len(errors)].T[:, None]
                errors += np.vecdot(misses**2, own**2)

        def score(first_target: int, models: Models, errors: Array) -> None:
            for t, own in enumerate(errors):
                some, target = slice(t * len(own), (t + 1) * len(own)), first_target + t
                if models.rows is not None and not is_worth_turning:
                    add_errors_on_rows(data.by_rows, data.dense_targets, test, roots, target, models.rows[some], own)
                else:
                    misses = predict_rows(data, test, models.coef[some])
                    misses += models.extras[some, INTERCEPT] - data.Y[test, target, None]
                    own[:] = np.average(misses**2, 0, weights)

        return score_by_product if is_ridge and data.is_dense else score

    def is_small(self, fold: int) -> bool:
        """Whether its test rows hold fewer numbers than their X'X."""
        data = self.data
        each = data.features if data.is_dense else _SPARSE_COST * data.X.nnz / data.rows
        return len(self.folds.test(fold)) * each < data.features**2


class MomentFolds:
    """Each fold merges the moments of its parts. `rows` is where they came from, if that is at hand."""

    def __init__(
        self, stack: Array, parts: Parts, first: int, features: int, options: Options, rows: RowFolds | None
    ) -> None:
        self.stack, self.features, self.options, self.rows = stack, features, options, rows
        self.members = range(first, first + len(parts.test))
        self._train, self._test = (dict(zip(self.members, side, strict=True)) for side in (parts.train, parts.test))
        for fold in self.members:
            _require_weight(stack[self._train[fold], WEIGHT, HEADER].sum(), "training", fold)
            _require_weight(stack[self._test[fold], WEIGHT, HEADER].sum(), "test", fold)

    def solver(self, fold: int | None, job: Job) -> Solver:
        moments = merged(self.stack, None if fold is None else self._train[fold])
        sample = partial(self.rows.sample, fold) if self.rows else None
        return DirectSolver.from_moments(moments, self.features, self.options, sample)

    def scorer(self, fold: int, is_ridge: bool, job: Job) -> Any:
        if self.rows and self.rows.is_small(fold):
            return self.rows.scorer(fold, is_ridge, job)
        moments = merged(self.stack, self._test[fold])
        complete(moments, True)

        def score(first_target: int, models: Models, errors: Array) -> None:
            assert models.rows is not None
            cancelling = errors_from_moments(moments, first_target, models.rows.reshape(*errors.shape, -1), errors)
            if cancelling and self.rows:
                errors[:] = 0.0
                self.rows.scorer(fold, is_ridge, job)(first_target, models, errors)

        return score


Family = RowFolds | MomentFolds


@np.errstate(all="ignore")
def errors_by_hat(family: Family, fold: int, solver: Solver, alphas: Array, job: Job) -> Array | None:
    """Of ridge, by target and alpha, without forming its models. None if those are the better way."""
    source = family if isinstance(family, RowFolds) else family.rows
    if source is None or isinstance(solver, RidgePathSolver) or len(source.options.factors) > 1 or not alphas.all():
        return None
    data, test = source.data, source.folds.test(fold)
    rank = min(data.rows - len(test), data.features)
    if not (repays_fold_hat(rank, data.features, len(test), alphas) and (ridge := solver.ridge())):
        return None
    total = squared_misses(ridge, data, test, alphas, source.options.tol, job)
    return None if total is None else total / (data.weights[test].sum() if len(data.weights) else len(test))


def _most_parts(data: Data, folds: int) -> int:
    """They must be few enough to hold, and setting them up and merging them must cost less than a pass."""
    size, seconds = moments_bytes(data.features, data.targets), seconds_to_summarize(data, data.rows)
    room = max(min(folds + 1, 64 * SMALL_WORKSPACE / size), max(data.values.nbytes / 4, SMALL_WORKSPACE) / size)
    worthwhile = min(math.sqrt(seconds / (size / 8 / READ_RATE)), seconds / _PART_SECONDS)
    return int(min(room, max(worthwhile, FEW_PARTS)))


def _summarize_parts(data: Data, parts: Parts, wanted: Array, stack: Array, job: Job) -> None:
    order = np.arange(data.rows) if parts.labels is None else sort_rows(parts.labels, parts.offsets)
    sizes = np.diff(parts.offsets)[wanted]
    seconds = seconds_to_summarize(data, sizes.sum())
    is_even = len(sizes) % job.threads == 0 or seconds < 0.01 * len(sizes)
    side_by_side = is_even and (sizes.max() - 1) * job.threads <= sizes.sum()
    outer, inner = job.divided(len(sizes), side_by_side)

    def summarize_part(i: int) -> None:
        stack[i] = moments_of(Sample(data, data.weights, order[parts.offsets[i] : parts.offsets[i + 1]]), inner)

    outer.map(summarize_part, wanted, seconds)
    if not all(is_finite(stack[i]) for i in wanted):
        data.refuse_values()


def families(data: Data, folds: Folds, route: str, options: Options, job: Job) -> Iterator[Family]:
    """Each one overwrites the last. Only the first can solve on all rows."""
    check_skipped_rows(data, job)
    for fold in range(0 if data.weights.all() else folds.count):
        _require_weight(data.weights[folds.train(fold)].sum(), "training", fold)
        _require_weight(data.weights[folds.test(fold)].sum(), "test", fold)
    limit = _most_parts(data, folds.count) if route == MOMENTS else 0
    first, stack = 0, np.empty(0)
    while first < folds.count:
        rows = RowFolds(data, folds, first, route, options)
        if limit < _FEWEST_PARTS or not (parts := folds.parts(first, limit)).test:
            yield rows
            return
        count = len(parts.offsets) - 1
        if count > len(stack):
            require_memory(count * moments_bytes(data.features, data.targets), f"The moments of {count} sets of rows")
            stack = blank_moments(data.features, data.targets, count)
        wanted = np.unique(np.concatenate(parts.train + parts.test)) if first else np.arange(count)
        _summarize_parts(data, parts, wanted, stack, job)
        yield MomentFolds(stack[:count], parts, first, data.features, options, rows)
        first += len(parts.test)
