"""fastenet's public functions, on arrays as NumPy users hold them: C order, or CSC."""

from functools import partial
from typing import Any

import fastenet
from benchmarks.peers import Run
from benchmarks.workloads import FOLDS, TARGET_FOLDS, Problem

FIRST_TOL = 1e-3
DEFAULT_TOL = 1e-6


def _call(function: str, problem: Problem, tol: float, *data: Any, **options: Any) -> Run:
    data = data or (problem.X, problem.y)
    penalty = {"alphas": problem.alphas} if function in ("fit_path", "fit_cv") else {"alpha": problem.alpha}
    return partial(getattr(fastenet, function), *data, **penalty, l1_ratio=problem.l1_ratio, tol=tol, **options)


fit = targets = partial(_call, "fit")
path = partial(_call, "fit_path")
cv = partial(_call, "fit_cv", cv=FOLDS)
targets_cv = partial(_call, "fit_cv", cv=TARGET_FOLDS)


def batch(problem: Problem, tol: float, **options: Any) -> Run:
    return _call("fit_batch", problem, tol, problem.X[problem.rows], problem.y[problem.rows], **options)


def groups(problem: Problem, tol: float) -> Run:
    return _call("fit_groups", problem, tol, groups=problem.labels())


def rolling(problem: Problem, tol: float) -> Run:
    return _call("fit_rolling", problem, tol, window=problem.rows.shape[1])


def resamples(problem: Problem, tol: float) -> Run:
    return _call("fit_resamples", problem, tol, n_resamples=len(problem.rows), random_state=0)
