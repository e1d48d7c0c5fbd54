"""Ridge's errors on held-out rows, from the model on all rows.

With H the hat matrix and r the residual, leaving out the rows I makes their residual (1 - H_II)^-1 r_I.
"""

from collections.abc import Iterator

import numpy as np

from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.ridge.reduction import HELD
from fastenet._runtime.job import Job

from .hat import Hat, require_accuracy
from .products import product
from .system import System

_CACHED = 2**17  # values


def _least_eigenvalues(systems: Array) -> Array:
    return np.maximum((systems[:, 0] if systems.shape[1] == 1 else np.linalg.eigvalsh(systems))[:, 0], 0)


def _blowup(hat: Hat, U: Array, penalty: float, systems: Array, job: Job) -> Array:
    """Of rounding, for each fold. Its system is nearly singular if its rows alone determine some direction."""
    least, shrinkage = _least_eigenvalues(systems), hat.T.inverse_norm(penalty, job)
    condition = hat.scale * shrinkage + hat.free_scale
    if not hat.targets:
        return condition + shrinkage / least
    free = U[..., hat.T.bands[HELD] == 0]  # the penalty holds the other directions, whatever the rows
    free_share = _least_eigenvalues(np.eye(U.shape[1]) - free @ free.mT) / (1 + hat.free_scale)
    return np.minimum(condition / least, (1 + hat.scale / penalty) / free_share)


def _products(hat: Hat, U: Array, penalties: Array, job: Job) -> tuple[Array, Array]:
    """The block of H and of H y, by fold and alpha. Folds of equal weight have one row of `penalties` between them."""
    (folds, size, rank), alphas, rows = U.shape, penalties.shape[1], U.reshape(-1, U.shape[2])
    if size == len(penalties) == 1:
        inner, fitted = (
            hat.T.forms(rows, penalties[0]),
            product(rows, hat.solved(penalties.T, job).reshape(-1, rank).T, job),
        )
    else:
        shrunk = hat.T.divide(rows, np.arange(len(rows)).reshape(folds, 1, size), penalties[..., None], job)
        inner, fitted = shrunk @ U[:, None].mT, product(shrunk.reshape(-1, rank), hat.coordinates.T, job)
    return inner.reshape(folds, alphas, size, size), fitted.reshape(folds, alphas, size, -1)


def folds_at_a_time(hat: Hat, size: int, is_even: bool, alphas: int) -> int:
    targets, rank = hat.coordinates.shape
    each = targets if is_even and size == 1 else size * max(rank, targets)  # values for one fold and alpha
    return max(1, _CACHED // max(rank, each * alphas), 128 * (is_even and size == 1))


def held_out_residuals(
    hat: Hat, tests: Array, shares: Array, alphas: Array, tol: float, job: Job
) -> Iterator[tuple[slice, Array]]:
    """For some `alphas` at a time, weighted residuals of the shape (folds, alphas, rows, targets).

    `tests` has the rows of each fold, and `shares` the part of the weight that it trains on. `alphas` rise.
    """
    (folds, size), (targets, rank) = tests.shape, hat.coordinates.shape
    shares = shares[:1] if shares.min() == shares.max() else shares
    each = targets * max(rank, folds) if size == len(shares) == 1 else tests.size * max(rank, targets)
    U, step = hat.basis(tests.ravel(), job).reshape(folds, size, rank), max(1, 2 * _CACHED // each)
    Y = hat.targets(tests.ravel()).reshape(folds, 1, size, targets) if hat.targets else None
    for some in (slice(first, first + step) for first in range(0, len(alphas), step)):
        penalties = np.outer(shares, alphas[some])
        systems, residuals = _products(hat, U, penalties, job)
        if Y is not None:
            systems, residuals = np.eye(size) - systems, Y - residuals
        if some.start == 0:
            require_accuracy(_blowup(hat, U, penalties.min(), systems[:, 0], job).max(), tol)
        yield some, residuals / systems if size == 1 else np.linalg.solve(systems, residuals)


def subsystem_residuals(
    system: System, tests: Array, shares: Array, alphas: Array, tol: float, job: Job
) -> Iterator[tuple[slice, Array]]:
    """The same for one large fold of wide data, from the part of the system that it trains on."""
    hat, penalties = system.hat_without(tests[0], job), np.outer(alphas, shares)
    require_accuracy(hat.condition(penalties.min(), job), tol)
    return ((some, residuals.mT[None]) for some, residuals in hat.residuals(tests[0], penalties, job))
