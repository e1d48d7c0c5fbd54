"""Many problems on sets of rows of one X: compiled loops if each is small, else as single fits."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._inputs.data import Data
from .._inputs.folds import ContiguousFolds, Folds, ListedFolds
from .._kernels.row_sets import RowSets, draw_weights, score_row_sets, solve_row_sets
from .._kernels.solver.designs import Gram
from .._kernels.solver.models import STATUS
from .._kernels.solver.penalty import Options
from .._kernels.solver.solve import CONVERGED, ITERATION_LIMIT, UNRESOLVED
from .._kernels.vectors import Array
from .._kernels.windows import LEVEL_BITS, solve_windows
from .._runtime.job import Job
from .choice import choose
from .cross_validation import cross_validate
from .fold_sources import families
from .models import Models, blank_models, dense
from .orthogonal import resolve
from .routes import (
    MOMENTS,
    ROUNDED,
    SMALL_WORKSPACE,
    WORKING_SET,
    choose_route,
    is_smooth,
    moments_bytes,
    moments_seconds,
)
from .sample import Sample, blank_columns, blank_moments, seconds_to_summarize
from .single import is_worth_rounding, solve_single
from .solvers import prepare

NO_SEEDS = np.empty(0, np.int64)
_ONE_BY_ONE = WORKING_SET, ROUNDED  # the routes that have no compiled loop
_PIECES = 16  # for each thread, so that they end together
_HEAVY = 5e-4  # seconds of reading a problem's folds
_READINGS, _FIRST_READINGS = 12, 4  # of a row, by the windows that share it, and of the first window, by the threads
_ONE_FIT = 3e-4  # seconds of Python
_LONG = 4  # rows for each feature, from which reading them takes longer than solving


class Task(NamedTuple):
    """What is asked of every problem."""

    l1_ratio: float
    options: Options
    start: Array | None  # broadcasts to (problems, targets, features)

    def start_of(self, problem: int, shape: tuple[int, ...]) -> Array | None:
        return None if self.start is None else np.broadcast_to(self.start, (*shape[:2], self.start.shape[-1]))[problem]


def _rows_alone(data: Data, rows: Any, fading: Array | None = None) -> Sample:
    """Some rows as data of their own, so that a pass over them costs no more than they do."""
    Y, weights = data.Y[rows], data.weights[rows] if len(data.weights) else None
    if fading is not None:
        weights = fading if weights is None else weights * fading
    part = Data(data.X if len(Y) == data.rows else (data.X if data.is_dense else data.csr)[rows], Y, weights)
    return Sample(part, part.weights)


def _sample_of(data: Data, sets: RowSets, i: int) -> Sample:
    if len(sets.seeds) == 0:
        start, stop = sets.offsets[i : i + 2]
        return _rows_alone(data, sets.order[start:stop] if len(sets.order) else slice(start, stop))
    drawn = np.zeros(data.rows)
    draw_weights(sets.seeds[i], sets.with_replacement, sets.order, data.weights, drawn)
    return Sample(data, drawn)


def _choose(data: Data, rows: int, alphas: Array, task: Task, folds: int = 0) -> tuple[str, float]:
    return choose_route(data, rows, alphas.shape[-1], folds, is_smooth(task.l1_ratio, alphas, task.options))


def route_of(data: Data, sets: RowSets, alphas: Array, task: Task) -> tuple[str, float, int]:
    """The route, the seconds for the largest problem, and its rows."""
    sizes = np.array([len(sets.order)]) if len(sets.seeds) else np.diff(sets.offsets)
    rows = int(sizes.max())
    route, seconds = _choose(data, rows, alphas, task)
    if alphas.shape[-1] == 1 and data.is_dense and is_worth_rounding(data, int(sizes.mean())):
        return ROUNDED, seconds, rows
    return route, seconds, rows


def seconds_for(data: Data, rows: int, count: int, alphas: int) -> float:
    return count * choose_route(data, rows, alphas)[1]


def _workspace(data: Data, route: str, rows: int) -> Any:
    if route == MOMENTS:
        return Gram(blank_moments(data.features, data.targets, 1)[0])
    return blank_columns(data.features, data.targets, rows)


def _solve_alone(sample: Sample, alphas: Array, task: Task, start: Array | None, job: Job) -> Models:
    route = _choose(sample.data, sample.size, alphas, task)[0]
    data = copy.copy(sample.data)
    data.weights = sample.weights
    if found := solve_single(data, route, alphas, task.l1_ratio, task.options, start, job):
        return found[0]
    return prepare(sample, route, task.options, job).solve(0, alphas, False, task.l1_ratio, start, job)


def _finish(rows: Array, statuses: list[int], sample_of: Callable[[int], Sample], task: Task, job: Job) -> Models:
    if max(statuses) >= UNRESOLVED:
        for i in np.flatnonzero((rows[..., STATUS] == UNRESOLVED).any(axis=(1, 2))):
            resolve(sample_of(int(i)), 0, rows[i], task.l1_ratio, task.options, job)
    return Models.from_rows(rows)


def solve_sets(data: Data, sets: RowSets, alphas: Array, task: Task, job: Job) -> Models:
    """`alphas` is (problems, targets, alphas), running downwards."""
    route, seconds, most_rows = route_of(data, sets, alphas, task)
    count = len(alphas)
    if route in _ONE_BY_ONE:
        inner = job.share(job.threads if len(sets.seeds) else count)  # resamples' bits must not depend on n_jobs

        def solve_one(i: int) -> Models:
            return _solve_alone(_sample_of(data, sets, i), alphas[i], task, task.start_of(i, alphas.shape), inner)

        return Models.join(job.map(solve_one, range(count)))
    rows = blank_models(alphas.shape, data.features, alphas, task.start)

    def solve_span(span: tuple[int, int]) -> int:
        return solve_row_sets(
            _workspace(data, route, most_rows), data.by_rows, data.dense_targets, data.weights, sets, span[0],
            task.l1_ratio, task.options, rows[span[0] : span[1]], int(task.start is not None), job.control,
        )  # fmt: skip

    statuses = job.map(solve_span, job.ranges(count, count * seconds, _PIECES))
    return _finish(rows, statuses, lambda i: _sample_of(data, sets, i), task, job)


class Tuning(NamedTuple):
    """How each problem is to choose its alpha."""

    grid: Array  # (targets, alphas), running downwards
    relative: bool
    folds: int
    rule: str


def _usable_folds(part: Data, count: int) -> tuple[Folds, bool]:
    """The contiguous folds that have weight on both sides. If none has, a stand-in and False."""
    even = ContiguousFolds(min(count, part.rows), part.rows)
    has_weight = np.add.reduceat(part.weights, even.edges[:-1]) > 0 if len(part.weights) else np.ones(even.count, bool)
    if has_weight.sum() < 2:
        return ListedFolds([(np.arange(part.rows),) * 2], part.rows), False  # type: ignore[list-item]
    if has_weight.all():
        return even, True
    return ListedFolds([(None, even.test(fold)) for fold in has_weight.nonzero()[0].tolist()], part.rows), True


def choose_alphas(data: Data, sets: RowSets, search: Tuning, task: Task, job: Job) -> tuple[Array, Array, bool]:
    """Each problem's and target's alpha, whether its error was still falling, and whether all folds converged."""
    grid, count = search.grid, len(sets.offsets) - 1
    # The compiled loop reads a problem's rows again for each fold. With many, sharing moments repays some Python.
    sizes = np.diff(sets.offsets)
    is_light = sizes * search.folds * seconds_to_summarize(data, data.rows) < _HEAVY * data.rows
    is_light |= sizes < _LONG * data.features
    most_rows = int(sizes[is_light].max(initial=1))
    route, seconds = choose_route(data, most_rows, grid.shape[1])
    folds = min(search.folds, most_rows)
    chosen, falling = np.empty((count, data.targets)), np.empty((count, data.targets), bool)

    def record(problems: slice, alphas: Array, mse: Array) -> None:
        choice = choose(alphas, mse)
        chosen[problems] = alphas[np.arange(len(alphas)), 0, choice.by_rule(search.rule)].reshape(-1, data.targets)
        falling[problems] = choice.still_falling.reshape(-1, data.targets)

    def score_span(span: tuple[int, int]) -> None:
        workspace, step = _workspace(data, route, most_rows), max(1, 2**17 // (grid.size * folds))
        for first in range(*span, step):
            tops = np.ones((min(step, span[1] - first), data.targets))
            errors = np.zeros((*tops.shape, folds, grid.shape[1]))
            score_row_sets(
                workspace, data.by_rows, data.dense_targets, data.weights, sets, first, task.l1_ratio,
                task.options, grid, search.relative, tops, errors, statuses[first:], job.control,
            )  # fmt: skip
            alphas = (tops[..., None] * grid).reshape(tops.size, 1, -1)
            record(slice(first, first + len(tops)), alphas, errors.reshape(tops.size, 1, folds, -1).swapaxes(2, 3))

    def score_one(inner: Job, i: int) -> bool:
        part = _sample_of(data, sets, i).data
        usable, can_be_scored = _usable_folds(part, search.folds)
        source = families(part, usable, _choose(part, part.rows, grid, task, usable.count)[0], task.options, inner)
        scores = cross_validate(
            source, usable.count, data.features, grid, search.relative, [task.l1_ratio], None, inner
        )
        record(slice(i, i + 1), scores.alphas, scores.mse if can_be_scored else scores.mse * np.nan)
        return len(scores.fold_failures) == 0

    statuses = np.where(is_light & (route not in _ONE_BY_ONE), CONVERGED, UNRESOLVED)
    if np.any(statuses == CONVERGED):
        job.map(score_span, job.ranges(count, count * folds * seconds, _PIECES))
    alone = np.flatnonzero(statuses == UNRESOLVED)
    converged = all(
        job.map(partial(score_one, job.share(max(len(alone), 1))), alone[np.argsort(-sizes[alone])].tolist())
    )
    return chosen, falling, converged and not np.any(statuses == ITERATION_LIMIT)


def solve_rolling(
    data: Data, starts: Array, ends: Array, decay: float, alphas: Array, task: Task, job: Job
) -> tuple[Models, str]:
    """`alphas` is (windows, targets, 1). Weights fall by the factor exp(-decay) for each row of age."""
    count, longest = len(ends), int((ends - starts).max())

    def window(i: int) -> Sample:
        fading = np.exp(-decay * np.arange(ends[i] - starts[i])[::-1]) if decay else None
        return _rows_alone(data, slice(starts[i], ends[i]), fading)

    def solve_span_one_by_one(span: tuple[int, int]) -> Models:
        start, inner, models = task.start_of(span[0], alphas.shape), job.share(count), []
        for i in range(*span):
            models.append(_solve_alone(window(i), alphas[i], task, start, inner))
            start = dense(models[-1].coef)
        return Models.join(models)

    # Updating moments costs the same whatever the window, so they serve far past the shape that suits one fit.
    # But they take rows as dense ones, and several times each.
    route, seconds = choose_route(data, longest, 1)
    readings = _FIRST_READINGS * longest + _READINGS * (ends[-1] - ends[0])
    updating = moments_seconds(readings, data.features, data.targets, None)
    is_large = route != MOMENTS and 4 * moments_bytes(data.features, data.targets) > SMALL_WORKSPACE
    if is_large or updating > count * (seconds + _ONE_FIT):
        return Models.join(job.map(solve_span_one_by_one, job.ranges(count, count * seconds))), route
    rows = blank_models(alphas.shape, data.features, alphas, task.start)

    def solve_span(span: tuple[int, int]) -> int:
        some = slice(*span)
        levels = 1 + -(-(span[1] - span[0] - 1).bit_length() // LEVEL_BITS)
        return solve_windows(
            blank_moments(data.features, data.targets, levels), data.by_rows, data.dense_targets, data.weights,
            starts[some], ends[some], decay, task.l1_ratio, task.options, rows[some], int(task.start is not None),
            job.control,
        )  # fmt: skip

    statuses = job.map(solve_span, job.ranges(count, seconds_for(data, min(longest, 32), count, 1), 2))
    return _finish(rows, statuses, window, task, job), MOMENTS
