"""`fit_resamples`."""

from typing import Any

import numpy as np

from fastenet._engine.base.routes import choose_route
from fastenet._engine.base.sample import Sample, values_are_good
from fastenet._engine.many.row_sets import Task, route_of, solve_sets
from fastenet._engine.solvers import grid_tops, prepare
from fastenet._inputs.data import IN_ORDER, Data
from fastenet._inputs.numbers import read_choice, read_count, read_real
from fastenet._inputs.options import (
    DEFAULT_MAX_ITER,
    DEFAULT_TOL,
    read_alpha,
    read_grid,
    read_options,
    read_running,
    read_starts,
)
from fastenet._kernels.machine.control import MODELS_FITTED
from fastenet._kernels.many.row_sets import RowSets
from fastenet._results.many import ResampleResult
from fastenet._runtime.job import Job
from fastenet._runtime.limits import require_memory

from .report import check_convergence, shaped, target_axis, wrap


def fit_resamples(
    X: Any,
    y: Any,
    alpha: Any = None,
    l1_ratio: float = 0.5,
    n_resamples: int = 100,
    method: str = "bootstrap",
    random_state: Any = None,
    *,
    alphas: Any = None,
    eps: float = 1e-3,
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
) -> ResampleResult:
    """A model for each random sample of the rows: a "bootstrap" one, or a "subsample" of half of them.

    `alphas`, in place of `alpha`, gives a path for each, on one grid as in `fit_path`. `random_state` is a seed
    or a NumPy generator, and decides the result whatever `n_jobs` is. The other options are those of `fit`.
    """
    job = Job(*read_running(n_jobs, progress))
    data = Data(X, y, sample_weight, n_jobs=job.threads).unless_faint()
    if (alpha is None) == (alphas is None):
        raise ValueError("Give either alpha or alphas.")
    count, method = read_count(n_resamples, "n_resamples"), read_choice(method, "method", ("bootstrap", "subsample"))
    require_memory(64.0 * count * data.targets, f"The result, of {count:,} resamples,")
    axes = {"resample": count, **target_axis(data)}
    shape = tuple(axes.values())
    options = read_options(data, fit_intercept, standardize, penalty_factor, bounds, positive, tol, max_iter)
    task = Task(read_real(l1_ratio, "l1_ratio", 0.0, 1.0), options, read_starts(coef_init, data, shape))
    if alphas is None:
        grid, relative = np.broadcast_to(read_alpha(alpha, shape), shape).reshape(count, -1, 1), False
    else:
        grid, relative = read_grid(alphas, eps, data.targets)
        axes["alpha"] = grid.shape[-1]
        require_memory(64.0 * count * grid.size, f"The result, of {count:,} paths,")
    eligible = data.weights > 0 if len(data.weights) else np.ones(data.rows, bool)
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    seeds = np.random.default_rng(random_state).integers(2**63, size=count)
    sets = RowSets(np.flatnonzero(eligible), IN_ORDER, seeds, method == "bootstrap")
    route, seconds, _ = route_of(data, sets, grid, task)

    def work() -> Any:
        if not values_are_good(data, job):
            data.refuse_values()
        values = grid
        if relative:
            alone = job.share(job.threads)  # so that the grid's last bits do not depend on n_jobs
            whole = prepare(Sample(data, data.weights), choose_route(data, data.rows, 1)[0], options, alone)
            values = grid * grid_tops(whole, data.targets, task.l1_ratio, alone)
        order = np.argsort(-values, axis=-1, kind="stable")
        downwards = np.broadcast_to(np.take_along_axis(values, order, -1), (count, data.targets, grid.shape[-1]))
        job.stage(MODELS_FITTED, downwards.size)
        models = solve_sets(data, sets, downwards, task, job)
        if np.any(np.diff(order) < 0):
            models = models.unsorted(np.broadcast_to(order, downwards.shape).reshape(-1, grid.shape[-1]))
        return models, values

    models, values = job.run(work, count * seconds)
    check_convergence(models.extras, options)
    return wrap(
        ResampleResult,
        models,
        axes,
        data,
        l1_ratio=task.l1_ratio,
        method=method,
        seeds=seeds,
        route=route,
        alpha=shaped(values, axes) if alphas is None else None,
        alphas=None if alphas is None else shaped(values, dict(list(axes.items())[1:])),
        eligible=np.packbits(eligible),
        n_rows=data.rows,
    )
