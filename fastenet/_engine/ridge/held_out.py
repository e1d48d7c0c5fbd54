"""Ridge's errors on held-out rows, from the model on all rows.

With H the hat matrix and r the residual, leaving out the rows I makes their residual (1 - H_II)^-1 r_I.
"""

from collections.abc import Iterator

import numpy as np

from fastenet._kernels.machine.vectors import Array
from fastenet._runtime.job import Job

from .spectrum import Spectrum, is_blurred

_CACHED = 2**16  # values


class BlurredError(Exception):
    """Rounding could spoil the formula."""


def _least_eigenvalues(systems: Array) -> Array:
    return np.maximum((systems[:, 0] if systems.shape[1] == 1 else np.linalg.eigvalsh(systems))[:, 0], 0)


def _blowup(spectrum: Spectrum, U: Array, penalties: Array, systems: Array) -> Array:
    """Of rounding, for each fold. Its system is nearly singular if its rows alone determine some direction."""
    least = _least_eigenvalues(systems)
    shrinkage = 1 / np.maximum(spectrum.values + penalties[:, None] * spectrum.held, 0)
    condition, is_free = (shrinkage * spectrum.scales).max(axis=1), spectrum.held == 0
    if not spectrum.targets:
        return condition + shrinkage.max(axis=1) / least
    free = U[..., is_free]  # the penalty holds the other directions, whatever the rows
    free_share = _least_eigenvalues(np.eye(U.shape[1]) - free @ free.mT) / (1 + spectrum.scales[is_free].sum())
    return np.minimum(condition / least, (1 + spectrum.scales.max() / penalties) / free_share)


def _products(spectrum: Spectrum, U: Array, penalties: Array) -> tuple[Array, Array]:
    """The block of H and of H y, by fold and alpha. Folds of equal weight have one row of `penalties` between them."""
    shrinkage, coordinates = 1 / (spectrum.values + penalties[..., None] * spectrum.held), spectrum.coordinates
    (folds, size, rank), alphas = U.shape, shrinkage.shape[1]
    if size == len(shrinkage) == 1:
        U, S = U[:, 0], shrinkage[0].T
        inner, fitted = U**2 @ S, U @ (S[..., None] * coordinates[:, None]).reshape(rank, -1)
    else:
        shrunk = (U[:, None] * shrinkage[:, :, None]).reshape(folds, -1, rank)
        inner, fitted = shrunk @ U.mT, shrunk.reshape(-1, rank) @ coordinates
    return inner.reshape(folds, alphas, size, size), fitted.reshape(folds, alphas, size, -1)


def held_out_residuals(
    spectrum: Spectrum, tests: Array, shares: Array, alphas: Array, tol: float, job: Job
) -> Iterator[tuple[slice, slice, Array]]:
    """For some folds and some `alphas` at a time, weighted residuals of the shape (folds, alphas, rows, targets).

    `tests` has the rows of each fold, and `shares` the part of the weight that it trains on. `alphas` rise.
    """
    (count, size), (rank, targets) = tests.shape, spectrum.coordinates.shape
    is_even = shares.min() == shares.max()
    each = targets if is_even and size == 1 else size * max(rank, targets)  # values for one fold and alpha
    alpha_step = max(1, 4 * _CACHED // max(each, rank * targets * (size == 1)))
    step = max(1, _CACHED // max(rank, each * len(alphas)), 64 * is_even // size)
    for folds in (slice(first, first + step) for first in range(0, count, step)):
        rows, own_shares = tests[folds], shares[:1] if is_even else shares[folds]
        U = spectrum.basis(rows.ravel()).reshape(*rows.shape, rank)
        Y = spectrum.targets(rows.ravel()).reshape(len(rows), 1, size, targets) if spectrum.targets else None
        for some in (slice(first, first + alpha_step) for first in range(0, len(alphas), alpha_step)):
            job.check()
            penalties = np.outer(own_shares, alphas[some])
            systems, residuals = _products(spectrum, U, penalties)
            if Y is not None:
                systems, residuals = np.eye(size) - systems, np.subtract(Y, residuals, residuals)
            blowup = _blowup(spectrum, U, penalties[:, 0], systems[:, 0]).max() if some.start == 0 else 0.0
            if is_blurred(blowup, tol):
                raise BlurredError
            yield folds, some, residuals / systems if size == 1 else np.linalg.solve(systems, residuals)
