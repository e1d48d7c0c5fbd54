"""The objective in plain NumPy, independent of every solver."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from benchmarks.workloads import Problem

ACCURACY = 1e-6


class Answer(NamedTuple):
    """The fields that the judge reads. fastenet's results have them too."""

    coef: Any
    intercept: Any
    alpha: Any = None  # the choice of cross-validation


def objective(problem: Problem, coef: np.ndarray, intercept: Any) -> np.ndarray:
    """One value per alpha; `coef` has a row per alpha, or is one model to score at all of them."""
    coef = np.atleast_2d(coef.toarray() if sparse.issparse(coef) else coef)
    residual = problem.X @ coef.T + (np.ravel(intercept) - problem.y[:, None])
    l1, l2 = np.abs(coef).sum(axis=1), np.square(coef).sum(axis=1)
    penalty = problem.l1_ratio * l1 + (1 - problem.l1_ratio) / 2 * l2
    return np.square(residual).mean(axis=0) / 2 + problem.alphas * penalty


def judged_models(problem: Problem) -> list[tuple[Any, Problem]]:
    """Index and data of each model to judge: of thousands, an even sample, to keep the stored optima few."""
    X, y, alphas, ratio, rows = problem.X, problem.y, problem.alphas, problem.l1_ratio, problem.rows
    if rows is not None:
        sample = range(0, len(rows), len(rows) // 100)
        return [(i, Problem(X[rows[i]], y[rows[i]], alphas, ratio)) for i in sample]
    if y.ndim == 2:
        sample = range(0, y.shape[1], y.shape[1] // (100 if len(alphas) == 1 else 5))
        return [(i, Problem(X, y[:, i], alphas, ratio)) for i in sample]
    return [(None, problem)]


def objectives(problem: Problem, answer: Answer, cross_validated: bool = False) -> np.ndarray:
    """Judged models by alphas, flattened. Cross-validation leaves NaN at the alphas not chosen."""
    values = []
    for index, model in judged_models(problem):
        coef, intercept = answer.coef, answer.intercept
        if index is not None:
            coef, intercept = coef[index], intercept[index]
        value = np.nan_to_num(objective(model, coef, intercept), nan=np.inf)
        if cross_validated:
            chosen = answer.alpha if index is None else answer.alpha[index]
            value[np.arange(len(value)) != np.abs(model.alphas - chosen).argmin()] = np.nan
        values.append(value)
    return np.concatenate(values)


def excess(values: np.ndarray, best: np.ndarray | list[float]) -> float:
    """The worst relative distance above the best known objectives."""
    return float(np.nanmax(values / best - 1))
