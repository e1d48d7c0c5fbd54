"""A second attempt, by QR and SVD on X itself, at models that X'X cannot resolve."""

from typing import Any

import numpy as np

from fastenet._engine.base.routes import SMALL_WORKSPACE
from fastenet._engine.base.sample import Sample, moments_of
from fastenet._kernels.data.moments import HEADER, MEAN, WEIGHT
from fastenet._kernels.machine.vectors import Array
from fastenet._kernels.solver.models import ALPHA, GAP, INTERCEPT, OBJECTIVE, STATUS
from fastenet._kernels.solver.penalty import Options, penalty_terms
from fastenet._kernels.solver.solve import CONVERGED, UNRESOLVED
from fastenet._runtime.job import Job
from fastenet._runtime.limits import fits_in_memory

_MAX_COLUMNS = 4000
_SMALL_GAIN = 1e-14  # of the objective
_RISES = 1 + 2.0 ** np.minimum(np.arange(-12, 40), 0)  # so a raised grid is at most twice too high
_EPS = np.finfo(np.float64).eps


def resolve(
    sample: Sample, first_target: int, rows: Array, l1_ratio: float, options: Options, job: Job, relative: bool = False
) -> None:
    """Solve again those of `rows` (target, alpha) whose status is UNRESOLVED. A `relative` grid may be raised."""
    features = sample.data.features
    if features > _MAX_COLUMNS or not fits_in_memory(80.0 * features * features):
        return
    summary = moments_of(sample, job.share(job.threads))
    means = summary[: features + sample.data.targets, MEAN] * options.intercept
    R = _triangular_factor(sample, means, options.intercept, job)
    cutoff = _EPS * max(min(sample.size, 1000), features)

    def solve_again(model: Array, target: int) -> bool:
        """Returns whether a penalised coefficient has left the point that is nearest to 0."""
        l1, l2, lower, upper = penalty_terms(summary, target, l1_ratio, options)
        ridge = np.diag(np.sqrt(model[ALPHA] * l2))[model[ALPHA] * l2 > 0]  # as more rows
        A, b = np.vstack([R[:, :features], ridge]), np.append(R[:, features + target], np.zeros(len(ridge)))
        coef, objective, gap, solved = _solve(A, b, model[ALPHA] * l1, lower, upper, model[:features], cutoff, job)
        model[:features], model[OBJECTIVE], model[GAP] = coef, objective / summary[WEIGHT, HEADER], gap
        model[STATUS] = CONVERGED if solved else UNRESOLVED
        model[INTERCEPT] = means[features + target] - means[:features] @ coef
        return bool(np.any((l1 > 0) & (coef != np.clip(0.0, lower, upper))))

    for target, path in enumerate(rows, first_target):
        # The top of the grid came from a model of the unpenalised features that X'X could not resolve either.
        rises = _RISES if relative and path[0, STATUS] == UNRESOLVED else ()
        for rise in rises:
            if not solve_again(path[0], target):
                break
            path[:, ALPHA] *= rise
            path[:, STATUS] = UNRESOLVED
        for a in np.flatnonzero(path[:, STATUS] == UNRESOLVED):
            solve_again(path[a], target)


def _triangular_factor(sample: Sample, means: Array, intercept: bool, job: Job) -> Array:
    """R with R'R = [X y]'[X y], weighted and centred, from blocks of rows."""
    data, weights = sample.data, sample.weight_of_each_row()
    rows = np.flatnonzero(weights)
    step = max(2 * len(means), SMALL_WORKSPACE // 32 // len(means))
    X = data.X if data.is_dense else data.X.tocsr()
    R: Any = np.empty((0, intercept + len(means)))
    for first in range(0, len(rows), step):
        job.check()
        block = rows[first : first + step]
        values = np.hstack([X[block] if data.is_dense else X[block].toarray(), data.Y[block]]) - means
        # A column of ones takes up whatever rounding has left of the means.
        values = np.hstack([np.ones((len(block), int(intercept))), values]) * np.sqrt(weights[block, None])
        R = np.linalg.qr(np.vstack([R, values]), mode="r")
    return R[int(intercept) :, int(intercept) :]


@np.errstate(divide="ignore", invalid="ignore")  # open bounds meet steps of 0
def _solve(
    A: Array, b: Array, l1: Array, lower: Array, upper: Array, start: Array, cutoff: float, job: Job
) -> tuple[Array, float, float, bool]:
    """Minimise |b - A w|^2 / 2 + l1 . |w| within bounds, by an active set with an SVD of each face.

    Returns w, that minimum, the relative gap, and whether the optimality conditions were met.
    """
    norms = np.linalg.norm(A, axis=0)
    is_empty = norms == 0
    norms[is_empty] = 1.0
    A, l1, w = A / norms, l1 / norms, start.copy()  # w stays in the user's units, so that bounds are met exactly
    signs = np.sign(w)
    face = (lower < w) & (w < upper) & ((w != 0) | (l1 == 0))
    gain = np.inf
    for _ in range(50 + 10 * len(w)):
        job.check()
        U, values, Vt = np.linalg.svd(A[:, face], full_matrices=False)
        kept = values > cutoff * values.max(initial=0)
        U, values, Vt = U[:, kept], values[kept], Vt[kept]
        rest, slope = b - A[:, ~face] @ (w * norms)[~face], (l1 * signs)[face]
        shrinkage, unseen = Vt @ slope / values, slope - Vt.T @ (Vt @ slope)
        unseen -= Vt.T @ (Vt @ unseen)  # once more, since a long step along it must leave the fit alone
        best = Vt.T @ ((U.T @ rest - shrinkage) / values) / norms[face]
        noise = min(1e-8, 10 * cutoff * values.max(initial=0) / values.min(initial=np.inf))  # in `unseen`, relative
        if np.linalg.norm(unseen) > noise * np.linalg.norm(slope):  # the penalty falls where the fit does not change
            step, longest = -unseen / norms[face], np.inf
        else:
            step, longest = best - w[face], 1.0
        ends = np.where(step > 0, upper[face], lower[face])
        ends = np.where((slope * step < 0) & (ends * step > 0), 0.0, ends)
        reach = np.where(step != 0, (ends - w[face]) / step, np.inf)
        if reach.min(initial=np.inf) < longest:
            first = reach.argmin()
            w[face] = np.clip(w[face] + reach[first] * step, lower[face], upper[face])
            leaving = np.flatnonzero(face)[first]
            w[leaving], face[leaving] = ends[first], False
            continue
        w[face] = np.clip(best, lower[face], upper[face])

        # The part of the residual off the face comes from a projection, in which no large terms cancel.
        inside, left = U.T @ A, rest - U @ (U.T @ rest)
        outside = A - U @ inside
        lengths = np.linalg.norm(outside, axis=0)
        pull = (outside.T @ left) * (lengths > cutoff) + inside.T @ shrinkage
        up = np.where(w < upper, pull - np.where(w < 0, -l1, l1), 0.0)
        down = np.where(w > lower, np.where(w > 0, l1, -l1) - pull, 0.0)
        rounding = 1e-8 * l1 + cutoff * (lengths * np.linalg.norm(rest) + np.linalg.norm(shrinkage))
        gains = (np.maximum(np.maximum(up, down) - rounding, 0) * ~face / np.maximum(lengths, cutoff)) ** 2 / 2
        gain = gains.sum()
        if gain <= _SMALL_GAIN * (left @ left + l1 @ np.abs(w * norms)):
            break
        entering = gains.argmax()
        face[entering], signs[entering] = True, np.sign(w[entering]) or (1 if up[entering] > down[entering] else -1)
        gain = np.inf

    residual = np.linalg.norm(b - A @ (w * norms))
    objective = residual**2 / 2 + l1 @ np.abs(w * norms)
    blur = 4 * _EPS * (np.linalg.norm(b) + np.abs(w * norms)[~is_empty].sum())  # of the residual
    uncertain = gain + blur * (residual + blur) + 1e-8 * l1 @ np.abs(w * norms)
    return w, float(objective), min(uncertain / max(objective, 1e-300), 1.0), bool(gain < np.inf)
