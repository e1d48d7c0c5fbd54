"""A model for each window of rows: from moments that are updated, or else one by one."""

import numpy as np

from fastenet._engine.base.models import Models, blank_models, dense
from fastenet._engine.base.routes import MOMENTS, SMALL_WORKSPACE, choose_route, moments_bytes, moments_seconds
from fastenet._engine.base.sample import Sample, blank_moments
from fastenet._inputs.data import Data
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.many.windows import LEVEL_BITS, solve_windows
from fastenet._runtime.job import Job

from .row_sets import Task, finish, rows_alone, solve_alone

_READINGS, _FIRST_READINGS = 12, 4  # of a row, by the windows that share it, and of the first window, by the threads
_ONE_FIT = 3e-4  # seconds of Python


def seconds_for(data: Data, rows: int, count: int, alphas: int) -> float:
    return count * choose_route(data, rows, alphas)[1]


def solve_rolling(
    data: Data, starts: Array, ends: Array, decay: float, alphas: Array, task: Task, job: Job
) -> tuple[Models, str]:
    """`alphas` is (windows, targets, 1). Weights fall by the factor exp(-decay) for each row of age."""
    count, longest = len(ends), int((ends - starts).max())

    def window(i: int) -> Sample:
        fading = np.exp(-decay * np.arange(ends[i] - starts[i])[::-1]) if decay else None
        return rows_alone(data, slice(starts[i], ends[i]), fading)

    def solve_span_one_by_one(span: tuple[int, int]) -> Models:
        start, inner, models = task.start_of(span[0], alphas.shape), job.share(count), []
        for i in range(*span):
            models.append(solve_alone(window(i), alphas[i], task, start, inner))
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
    return finish(rows, statuses, window, task, job), MOMENTS
