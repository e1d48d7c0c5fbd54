"""Ridge on a wide dense X, where no coefficient is zero and so no working set helps: an n x n problem.

With K = sum of x_j x_j' / l2_j, the residual solves (K / alpha + I) r = y, and w_j = x_j'r / (alpha l2_j).
The duality gap at that r is |y - X w - r|^2 / 2.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._kernels.gather import gather_dense
from .._kernels.moments import MEAN
from .._kernels.solver.models import GAP, INTERCEPT, ITERATIONS, OBJECTIVE, STATUS
from .._kernels.solver.penalty import ROUNDING
from .._kernels.solver.solve import CONVERGED
from .._kernels.vectors import Array, padded_size
from .._runtime.job import Job
from .models import Models, blank_models
from .routes import SMALL_WORKSPACE
from .survey import Survey

_REFINEMENTS = 8
_SAFELY_DEFINITE = 1e-12


def _blocks(survey: Survey, features: Array, l2: Array, job: Job) -> Iterator[tuple[Array, Array]]:
    """Some features at a time, and their columns over root l2, as rows."""
    step = max(64, SMALL_WORKSPACE // 32 // len(survey.rows))
    matrix = np.empty((step, padded_size(len(survey.rows))))
    for first in range(0, len(features), step):
        job.check()
        some = features[first : first + step]
        X, slots = survey.columns, np.arange(len(some))
        gather_dense(X, survey.rows, survey.roots, some, survey.shifts[some], matrix, slots)
        matrix[: len(some)] /= np.sqrt(l2[some, None])
        yield some, matrix[: len(some), : len(survey.rows)]


def _solver_for(K: Array, alphas: Array) -> Callable[[Array], Array]:
    """It divides each column of a matrix by K plus its own alpha. It takes K over."""
    if len(alphas) == 1 and alphas[0] > _SAFELY_DEFINITE * np.trace(K):
        K[np.diag_indices(len(K))] += alphas[0]
        return lambda right: np.linalg.solve(K, right)
    eigenvalues, vectors = np.linalg.eigh(K)
    shrinkage = 1 / (np.maximum(eigenvalues, 0)[:, None] + alphas)
    return lambda right: vectors @ (shrinkage * (vectors.T @ right))


def solve_wide_ridge(
    survey: Survey, target: int, features: Array, l2: Array, alphas: Array, tol: float, job: Job
) -> Models | None:
    """The path over `features`, with all others at 0. None if rounding keeps it from reaching `tol`."""
    p, y = survey.data.features, survey.target(target)
    rows = blank_models(alphas.shape, p, alphas)
    K: Any = sum(block.T @ block for _, block in _blocks(survey, features, l2, job))
    if survey.intercept:  # no residual has a mean, and rounding must not grow in that direction
        K = K + np.trace(K) / len(y) / survey.weight * np.outer(survey.roots, survey.roots)
    solve, floor = _solver_for(K, alphas), ROUNDING * (y @ y)
    rows[:, :p] = 0.0
    misses = np.repeat(y[:, None], len(alphas), axis=1)
    multipliers = np.zeros(misses.shape)  # r / alpha
    for _ in range(_REFINEMENTS):
        multipliers += solve(misses)
        residuals, penalties = np.repeat(y[:, None], len(alphas), axis=1), np.zeros(len(alphas))
        for some, block in _blocks(survey, features, l2, job):
            scaled = block @ multipliers
            residuals -= block.T @ scaled
            penalties += alphas * (scaled**2).sum(axis=0)
            rows[:, some] = scaled.T / np.sqrt(l2[some])
        misses = residuals - alphas * multipliers
        objectives, gaps = ((residuals**2).sum(axis=0) + penalties) / 2, (misses**2).sum(axis=0) / 2
        if np.all(gaps <= np.maximum(tol * objectives - floor, floor)):
            break
    else:
        return None
    rows[:, INTERCEPT] = survey.intercept * survey.summary[p + target, MEAN] - rows[:, :p] @ survey.shifts
    rows[:, OBJECTIVE], rows[:, GAP] = (
        objectives / survey.weight,
        (gaps + floor) / np.maximum(objectives, gaps + floor + 1e-300),
    )
    rows[:, ITERATIONS], rows[:, STATUS] = 1, CONVERGED
    return Models.from_rows(rows)
