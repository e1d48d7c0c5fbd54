"""`fit_rolling`."""

import math
from typing import Any

import numpy as np

from fastenet._engine.base.prediction import predict_chosen
from fastenet._engine.base.routes import READ_RATE
from fastenet._engine.base.sample import Sample, is_finite
from fastenet._engine.base.survey import Survey
from fastenet._engine.direct.solver import variances_of
from fastenet._engine.many.rolling import seconds_for, solve_rolling
from fastenet._engine.many.row_sets import Task
from fastenet._inputs.data import UNWEIGHTED, Data
from fastenet._inputs.numbers import read_count, read_positive, read_real
from fastenet._inputs.options import DEFAULT_MAX_ITER, DEFAULT_TOL, read_alpha, read_options, read_running, read_starts
from fastenet._kernels.machine.control import MODELS_FITTED
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.solver.models import INTERCEPT
from fastenet._results.many import RollingResult
from fastenet._runtime.job import Job

from .report import check_convergence, shaped, target_axis, wrap


def _windows(data: Data, window: Any, step: Any, min_rows: Any) -> tuple[Array, Array]:
    longest = data.rows if window is None else read_count(window, "window")
    shortest = (1 if window is None else longest) if min_rows is None else read_count(min_rows, "min_rows")
    for name, value in (("window", longest), ("min_rows", shortest)):
        if value > data.rows:
            raise ValueError(f"{name}={value} is longer than X, which has {data.rows} rows.")
    if shortest > longest:
        raise ValueError(f"min_rows={shortest} is more than window={longest}.")
    ends = np.arange(shortest, data.rows + 1, read_count(step, "step"))
    return np.maximum(ends - longest, 0), ends


def _require_weight(data: Data, starts: Array, ends: Array, halflife: float) -> None:
    latest = np.maximum.accumulate(np.where(data.weights > 0, np.arange(data.rows), -1))[ends - 1]
    empty = (latest < starts) | (ends - latest > 500 * halflife)  # faded to nothing
    if empty.any():
        i = np.argmax(empty)
        raise ValueError(f"sample_weight leaves no weight in window {i} (rows {starts[i]} to {ends[i] - 1}).")


def fit_rolling(
    X: Any,
    y: Any,
    window: int | None,
    alpha: Any,
    l1_ratio: float = 0.5,
    step: int = 1,
    min_rows: int | None = None,
    halflife: float | None = None,
    *,
    coef_init: Any = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    penalty_factor: Any = None,
    bounds: Any = None,
    positive: bool = False,
    tol: float = DEFAULT_TOL,
    max_iter: int = DEFAULT_MAX_ITER,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> RollingResult:
    """A model for each window of consecutive rows. `window=None` expands from the first row.

    The first window ends after `min_rows` rows (by default `window`, or 1 when expanding), and each later one
    `step` rows on. With `halflife`, a row's weight halves for every that many rows of age. `alpha` is a number
    or one for each window. The other options are those of `fit`.
    """
    job = Job(*read_running(n_jobs, progress))
    data = Data(X, y, sample_weight, n_jobs=job.threads).unless_faint()
    starts, ends = _windows(data, window, step, min_rows)
    halflife = math.inf if halflife is None else read_positive(halflife, "halflife")
    if len(data.weights):
        _require_weight(data, starts, ends, max(halflife, 0.002))
    axes = {"end": len(ends), **target_axis(data)}
    shape = tuple(axes.values())
    alphas = np.broadcast_to(read_alpha(alpha, shape), shape).reshape(len(ends), data.targets, 1)
    options = read_options(data, fit_intercept, standardize, penalty_factor, bounds, positive, tol, max_iter)
    task = Task(read_real(l1_ratio, "l1_ratio", 0.0, 1.0), options, read_starts(coef_init, data, shape))

    def work() -> Any:
        summary = Survey(Sample(data, UNWEIGHTED), True, job).summary
        if not is_finite(summary):
            data.refuse_values()
        job.stage(MODELS_FITTED, alphas.size)
        return solve_rolling(data, starts, ends, math.log(2) / halflife, alphas, task, job), summary

    (models, route), summary = job.run(
        work, seconds_for(data, min(int(ends[0]), 32), len(ends), 1) + data.values.size / READ_RATE
    )
    check_convergence(models.extras, options)
    latest = np.repeat(np.arange(len(ends)), np.diff(ends, append=data.rows))
    intercepts = models.extras[:, INTERCEPT].reshape(len(ends), -1)
    coef = models.coef if models.rows is None else models.rows  # contiguous, so not copied
    forecast = predict_chosen(data.X, coef, intercepts, np.append(np.zeros(ends[0], np.int64), latest))
    forecast[: ends[0]] = np.nan
    return wrap(
        RollingResult,
        models,
        axes,
        data,
        alpha=shaped(alphas, axes),
        l1_ratio=task.l1_ratio,
        starts=starts,
        ends=ends,
        forecast=forecast.reshape(data.rows, *shape[1:]),
        feature_variances=variances_of(summary, data.features),
        route=route,
    )
