"""A second attempt, by QR and SVD on X itself, at models that X'X cannot resolve."""

import numpy as np

from .._kernels.moments import HEADER, MEAN, SQUARES, WEIGHT
from .._kernels.solver.path import ALPHA, EXTRAS, GAP, INTERCEPT, OBJECTIVE, STATUS, solve_targets
from .._kernels.solver.penalty import Options, penalty_terms
from .._kernels.solver.solve import CONVERGED, UNRESOLVED
from .._kernels.vectors import Array
from .._runtime.job import Job
from .._runtime.limits import fits_in_memory
from .routes import SMALL_WORKSPACE
from .sample import Sample, blank_columns, moments_of

_MAX_COLUMNS = 4000
_NOTHING_LEFT = 1e-10  # of y'y: an objective this small is its own bound on the gap
_EPS = np.finfo(np.float64).eps


def resolve(sample: Sample, first_target: int, rows: Array, l1_ratio: float, options: Options, job: Job) -> None:
    """Solve again those of `rows` (target, alpha) whose status is UNRESOLVED."""
    features = sample.data.features
    if features > _MAX_COLUMNS or not fits_in_memory(80.0 * features * features):
        return
    summary = moments_of(sample, job.share(job.threads))
    means = summary[: features + sample.data.targets, MEAN] * options.intercept
    R = _triangular_factor(sample, means, options.intercept, job)
    for t, a in np.argwhere(rows[..., STATUS] == UNRESOLVED):
        model, target = rows[t, a], first_target + t
        l1, l2, lower, upper = penalty_terms(summary, target, l1_ratio, options)
        ridge = np.diag(np.sqrt(model[ALPHA] * l2))[model[ALPHA] * l2 > 0]  # as more rows
        A, b = np.vstack([R[:, :features], ridge]), np.append(R[:, features + target], np.zeros(len(ridge)))
        cutoff = _EPS * max(min(sample.size, 1000), features)
        coef, objective, model[GAP], model[STATUS] = _solve(A, b, model[ALPHA] * l1, lower, upper, cutoff, options, job)
        model[:features], model[OBJECTIVE] = coef, objective / summary[WEIGHT, HEADER]
        model[INTERCEPT] = means[features + target] - means[:features] @ coef


def _triangular_factor(sample: Sample, means: Array, intercept: bool, job: Job) -> Array:
    """R with R'R = [X y]'[X y], weighted and centred, from blocks of rows."""
    data, weights = sample.data, sample.weight_of_each_row()
    rows = np.flatnonzero(weights)
    step = max(2 * len(means), SMALL_WORKSPACE // 32 // len(means))
    X = data.X if data.is_dense else data.X.tocsr()
    R = np.empty((0, intercept + len(means)))
    for first in range(0, len(rows), step):
        job.check()
        block = rows[first : first + step]
        values = np.hstack([X[block] if data.is_dense else X[block].toarray(), data.Y[block]]) - means
        # A column of ones takes up whatever rounding has left of the means.
        values = np.hstack([np.ones((len(block), int(intercept))), values]) * np.sqrt(weights[block, None])
        R = np.linalg.qr(np.vstack([R, values]), mode="r")
    return R[int(intercept) :, int(intercept) :]


def _solve(
    A: Array, b: Array, l1: Array, lower: Array, upper: Array, cutoff: float, options: Options, job: Job
) -> tuple[Array, float, float, int]:
    """Minimise |b - A w|^2 / 2 + l1 . |w| within bounds. Returns w, that, the relative gap and a status."""
    coef, norms = np.clip(0.0, lower, upper), np.linalg.norm(A, axis=0)
    movable = (lower < upper) & (norms > 0)
    free = movable & (l1 == 0) & np.isinf(lower) & np.isinf(upper)
    held = movable & ~free
    b, yy = b - A[:, ~movable] @ coef[~movable], b @ b

    # Free features are solved exactly for any value of the others, which see what they leave over.
    U, singular_values, Vt = np.linalg.svd(A[:, free] / norms[free], full_matrices=False)
    kept = singular_values > cutoff * singular_values.max(initial=0)
    U, singular_values, Vt = U[:, kept], singular_values[kept], Vt[kept]
    gap, status = 0.0, CONVERGED
    if held.any():
        left = np.column_stack([A[:, held], b])
        left -= U @ (U.T @ left)
        left[:, :-1] *= np.linalg.norm(left[:, :-1], axis=0) > cutoff * norms[held]
        coef[held], gap, status = _solve_held(left, l1[held], lower[held], upper[held], options, job)
    coef[free] = Vt.T @ (U.T @ (b - A[:, held] @ coef[held]) / singular_values) / norms[free]

    residual = np.linalg.norm(b - A[:, movable] @ coef[movable])
    objective = residual**2 / 2 + l1 @ np.abs(coef)
    if objective < _NOTHING_LEFT * yy:
        gap, status = 1.0 if held.any() else gap, CONVERGED
    blur = _EPS * (np.linalg.norm(b) + norms @ np.abs(coef))  # of the residual
    return coef, objective, min(1.0, gap + blur * (residual + blur) / objective) if objective > 0 else 0.0, status


def _solve_held(
    Ab: Array, l1: Array, lower: Array, upper: Array, options: Options, job: Job
) -> tuple[Array, float, int]:
    rows, features = Ab.shape[0], Ab.shape[1] - 1
    design = blank_columns(features, 1, rows)
    design.matrix[:, :rows] = Ab.T
    design.summary[: features + 1, SQUARES] = (Ab * Ab).sum(axis=0)
    design.summary[WEIGHT, HEADER] = 1
    model = np.ones((1, 1, features + EXTRAS))
    plain = options._replace(factors=l1[None], bounds=np.array([lower, upper]), intercept=False, standardize=False)
    status = solve_targets(design, 0, 1.0, plain, model, 0, 0, False, job.control)
    if status != UNRESOLVED or l1.any():
        return model[0, 0, :features], model[0, 0, GAP], status

    from scipy.optimize import lsq_linear

    norms = np.linalg.norm(Ab, axis=0)
    norms[norms == 0] = 1
    units = norms[:-1] / norms[-1]
    fitted = lsq_linear(
        Ab[:, :-1] / norms[:-1], Ab[:, -1] / norms[-1], (lower * units, upper * units), "bvls", 1e-15,
        max_iter=50 * features,
    )  # fmt: skip
    # There is no finite dual bound here, so the better of two stationary points stands for the optimum.
    candidates = np.clip(fitted.x / units, lower, upper), model[0, 0, :features]
    best = min(candidates, key=lambda coef: np.linalg.norm(Ab[:, -1] - Ab[:, :-1] @ coef))
    return (best, options.tol / 2, CONVERGED) if fitted.success else (best, 1.0, status)
