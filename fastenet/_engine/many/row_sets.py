"""Many problems on sets of rows of one X: compiled loops if each is small, else as single fits."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastenet._engine.base.models import Models, blank_models
from fastenet._engine.base.routes import ITERATED, MOMENTS, ROUNDED, WORKING_SET, choose_route
from fastenet._engine.base.sample import Sample, blank_columns, blank_moments
from fastenet._engine.direct.orthogonal import resolve
from fastenet._engine.rounded.plan import is_worth_rounding
from fastenet._engine.single import solve_single
from fastenet._engine.solvers import prepare
from fastenet._inputs.data import Data
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.many.row_sets import RowSets, draw_weights, solve_row_sets
from fastenet._kernels.solver.designs import Gram
from fastenet._kernels.solver.models import STATUS
from fastenet._kernels.solver.penalty import Options
from fastenet._kernels.solver.solve import UNRESOLVED
from fastenet._runtime.job import Job

NO_SEEDS = np.empty(0, np.int64)
ONE_BY_ONE = WORKING_SET, ROUNDED, ITERATED  # the routes that have no compiled loop
PIECES = 16  # for each thread, so that they end together


class Task(NamedTuple):
    """What is asked of every problem."""

    l1_ratio: float
    options: Options
    start: Array | None  # broadcasts to (problems, targets, features)

    def start_of(self, problem: int, shape: tuple[int, ...]) -> Array | None:
        return None if self.start is None else np.broadcast_to(self.start, (*shape[:2], self.start.shape[-1]))[problem]


def rows_alone(data: Data, rows: Any, fading: Array | None = None) -> Sample:
    """Some rows as data of their own, so that a pass over them costs no more than they do."""
    Y, weights = data.Y[rows], data.weights[rows] if len(data.weights) else None
    if fading is not None:
        weights = fading if weights is None else weights * fading
    part = Data(data.X if len(Y) == data.rows else (data.X if data.is_dense else data.csr)[rows], Y, weights)
    return Sample(part, part.weights)


def sample_of_set(data: Data, sets: RowSets, i: int) -> Sample:
    if len(sets.seeds) == 0:
        start, stop = sets.offsets[i : i + 2]
        return rows_alone(data, sets.order[start:stop] if len(sets.order) else slice(start, stop))
    drawn = np.zeros(data.rows)
    draw_weights(sets.seeds[i], sets.with_replacement, sets.order, data.weights, drawn)
    return Sample(data, drawn)


def route_for(data: Data, rows: int, alphas: Array, task: Task, folds: int = 0) -> tuple[str, float]:
    return choose_route(data, rows, alphas.shape[-1], folds, (task.l1_ratio, alphas, task.options))


def route_of(data: Data, sets: RowSets, alphas: Array, task: Task) -> tuple[str, float, int]:
    """The route, the seconds for the largest problem, and its rows."""
    sizes = np.array([len(sets.order)]) if len(sets.seeds) else np.diff(sets.offsets)
    rows = int(sizes.max())
    route, seconds = route_for(data, rows, alphas, task)
    if alphas.shape[-1] == 1 and data.is_dense and is_worth_rounding(data, int(sizes.mean())):
        return ROUNDED, seconds, rows
    return route, seconds, rows


def blank_design(data: Data, route: str, rows: int) -> Any:
    if route == MOMENTS:
        return Gram(blank_moments(data.features, data.targets, 1)[0])
    return blank_columns(data.features, data.targets, rows)


def solve_alone(sample: Sample, alphas: Array, task: Task, start: Array | None, job: Job) -> Models:
    route = route_for(sample.data, sample.size, alphas, task)[0]
    data = sample.data.with_weights(sample.weights)
    if found := solve_single(data, route, alphas, task.l1_ratio, task.options, start, job):
        return found[0]
    return prepare(sample, route, task.options, job).solve(0, alphas, False, task.l1_ratio, start, job)


def finish(rows: Array, statuses: list[int], sample_of: Callable[[int], Sample], task: Task, job: Job) -> Models:
    if max(statuses) >= UNRESOLVED:
        for i in np.flatnonzero((rows[..., STATUS] == UNRESOLVED).any(axis=(1, 2))):
            resolve(sample_of(int(i)), 0, rows[i], task.l1_ratio, task.options, job)
    return Models.from_rows(rows)


def solve_sets(data: Data, sets: RowSets, alphas: Array, task: Task, job: Job) -> Models:
    """`alphas` is (problems, targets, alphas), running downwards."""
    route, seconds, most_rows = route_of(data, sets, alphas, task)
    count = len(alphas)
    if route in ONE_BY_ONE:
        inner = job.share(job.threads if len(sets.seeds) else count)  # resamples' bits must not depend on n_jobs

        def solve_one(i: int) -> Models:
            return solve_alone(sample_of_set(data, sets, i), alphas[i], task, task.start_of(i, alphas.shape), inner)

        return Models.join(job.map(solve_one, range(count)))
    rows = blank_models(alphas.shape, data.features, alphas, task.start)

    def solve_span(span: tuple[int, int]) -> int:
        return solve_row_sets(
            blank_design(data, route, most_rows), data.by_rows, data.dense_targets, data.weights, sets, span[0],
            task.l1_ratio, task.options, rows[span[0] : span[1]], int(task.start is not None), job.control,
        )  # fmt: skip

    statuses = job.map(solve_span, job.ranges(count, count * seconds, PIECES))
    return finish(rows, statuses, lambda i: sample_of_set(data, sets, i), task, job)
