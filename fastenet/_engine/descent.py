"""Choosing the route of a descent run, and explaining one that diverges."""

import math
from typing import Any

import numpy as np
lazy from scipy.sparse.linalg import LinearOperator, eigsh

from fastenet._errors import DivergenceError
from fastenet._inputs.data import IN_ORDER, UNWEIGHTED, Data, as_dense, as_sparse, by_rows, frozen
from fastenet._kernels.data.summarize import summarize
from fastenet._kernels.descent.data_route import ERROR, TARGET, DenseLines, SparseLines
from fastenet._kernels.descent.loop import STATUS, WHOLE_MATRIX_FEATURES, descend_large, descend_small, new_run
from fastenet._kernels.descent.moments_route import HalfMatrix, quadratic_form
from fastenet._kernels.descent.update import FINISHED, WEIGHTS, Rule
from fastenet._kernels.machine.control import STEPS_TAKEN
from fastenet._kernels.machine.vectors import Array, padded_size
from fastenet._runtime.job import UNWATCHED, WORTH_A_THREAD, Job

from .base.routes import SMALL_WORKSPACE, SPARSE_RATE, SWEEP_RATE, moments_bytes
from .base.sample import Sample, aligned_array, moments_of, seconds_to_summarize, values_are_good

_TINY = 5e6  # multiply-adds, of set-up and steps, that are too few to plan for
_WORTH_SHARING = 4e-6  # seconds of one step for each thread
_STEP = 2e-8


def descend(data: Data, rule: Rule, n_jobs: int | None, progress: bool | None) -> tuple[Array, float]:
    p, work = data.features, (data.features + 8) ** 2 * (data.rows + rule.max_iter)
    if work < _TINY and p <= min(WHOLE_MATRIX_FEATURES, 2 * data.rows + 8) and rule.max_iter > 0 and not progress:
        moments = summarize(by_rows(data.X), as_dense(data.Y), UNWEIGHTED, IN_ORDER, 0, data.rows, UNWATCHED)
        state, status = descend_small(moments, p, rule, UNWATCHED)
    else:
        state, status = _plan_and_run(data, rule, Job(n_jobs, progress))
    if status != FINISHED:
        if not values_are_good(data, Job(n_jobs)):
            data.refuse_values()
        raise _divergence(data, rule)
    return state[WEIGHTS, :p].copy(), state.item(WEIGHTS, p)


def _plan_and_run(data: Data, rule: Rule, job: Job) -> tuple[Array, int]:
    p, steps = data.features, rule.max_iter + 1
    if rule.max_iter == 0:
        return np.zeros((1, p + 1)), FINISHED if values_are_good(data, job) else 0
    on_data = 2 * data.X.size / SWEEP_RATE if data.is_dense else (2 * data.X.nnz + sum(data.X.shape)) / SPARSE_RATE
    on_moments = p * p / 2 / SWEEP_RATE
    set_up = seconds_to_summarize(data, data.rows)
    affordable = moments_bytes(p, 1) <= max(1.1 * data.values.nbytes, SMALL_WORKSPACE)
    if affordable and set_up + steps * on_moments < steps * on_data:
        return job.run(lambda: _on_moments(data, rule, on_moments, job), set_up + steps * (_STEP + on_moments))
    return job.run(lambda: _on_data(data, rule, on_data, job), steps * (_STEP + on_data))


def _on_moments(data: Data, rule: Rule, step_seconds: float, job: Job) -> tuple[Array, int]:
    moments = moments_of(Sample(data, UNWEIGHTED), job)
    job.stage(STEPS_TAKEN, rule.max_iter)
    if data.features <= WHOLE_MATRIX_FEATURES:
        return descend_small(moments, data.features, rule, job.control)
    matrix, mean_square = quadratic_form(moments, True)
    return _run(HalfMatrix(matrix, data.features), data.features + 1, rule, mean_square, step_seconds, job)


def _on_data(data: Data, rule: Rule, step_seconds: float, job: Job) -> tuple[Array, int]:
    n, p, y = data.rows, data.features, data.Y[:, 0]
    vectors = aligned_array((2, padded_size(n)))
    vectors[TARGET, :n], vectors[ERROR, :n] = y, -y
    route: Any
    if data.is_dense:
        route = DenseLines(frozen(data.X), n, p, data.X.flags.c_contiguous, vectors)
    else:
        route = SparseLines(*as_sparse(data.X), data.X.format == "csr", vectors)
    job.stage(STEPS_TAKEN, rule.max_iter)
    mean_square = float(np.einsum("i,i", vectors[TARGET], vectors[TARGET])) / n
    return _run(route, p if route.by_rows else n, rule, mean_square, step_seconds, job)


def _run(route: Any, length: int, rule: Rule, mean_square: float, step_seconds: float, job: Job) -> tuple[Array, int]:
    worthwhile = min(
        step_seconds / (_WORTH_SHARING + length / SPARSE_RATE), step_seconds * rule.max_iter / WORTH_A_THREAD
    )
    shards = max(1, min(job.threads, int(worthwhile)))
    state, sums, board = new_run(route.features, shards, length)
    job.map(lambda home: descend_large(route, state, sums, rule, mean_square, board, home, job.control), range(shards))
    return state, int(board[STATUS])


def _largest_curvature(data: Data, alpha2: float) -> float:
    """The top eigenvalue of [X 1]'[X 1] / n, with 2 alpha2 added for each weight."""
    n, p, X = data.rows, data.features, data.X
    if p <= WHOLE_MATRIX_FEATURES:
        hessian = quadratic_form(moments_of(Sample(data, UNWEIGHTED), Job()), False)[0][: p + 1, : p + 1]
        return np.linalg.eigvalsh(hessian + np.diag([2 * alpha2] * p + [0]))[-1]

    def multiply(v: Array) -> Array:
        e = (X @ v[:p].astype(X.dtype) + v[p]) / n
        scale = np.abs(e).max() or 1.0  # keeps a float32 product in range
        return np.append(X.T @ (e / scale).astype(X.dtype) * scale + 2 * alpha2 * v[:p], e.sum())

    operator = LinearOperator((p + 1, p + 1), multiply, dtype=np.float64)
    return eigsh(operator, 1, which="LA", v0=np.random.default_rng(0).normal(size=p + 1), tol=1e-6)[0][0]


def _divergence(data: Data, rule: Rule) -> DivergenceError:
    limit = 2 / _largest_curvature(data, rule.alpha2)
    unit = 10.0 ** (math.floor(math.log10(limit)) - 3)
    return DivergenceError(
        f"Gradient descent diverged with learning_rate={rule.learning_rate:g}. The largest stable learning_rate for "
        f"this data is {(math.ceil(limit / unit) - 1) * unit:.4g}. Use a smaller one, or scale the columns of X to "
        "mean zero and unit variance. fastenet.fit needs neither."
    )
