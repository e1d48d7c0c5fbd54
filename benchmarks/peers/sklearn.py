"""scikit-learn, with and without a Gram matrix. Loops call `enet_path` unchecked, its cheapest call."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import ElasticNet, ElasticNetCV, enet_path
from sklearn.model_selection import KFold

from benchmarks import clock
from benchmarks.judge import Answer
from benchmarks.peers import Run, column_major
from benchmarks.workloads import FOLDS, TARGET_FOLDS, TARGET_STRIDE, Problem

FIRST_TOL = 1e-3


def _options(problem: Problem, tol: float) -> dict[str, Any]:
    return {"l1_ratio": problem.l1_ratio, "tol": tol, "max_iter": 1_000_000}


class _Design:
    """Centred columns and their Gram matrix, to be shared between targets."""

    def __init__(self, X: np.ndarray, gram: bool) -> None:
        self.mean = X.mean(axis=0)
        self.X = np.subtract(X, self.mean, order="F")
        self.gram = self.X.T @ self.X if gram else False

    def solve(self, y: np.ndarray, alphas: np.ndarray, **options: Any) -> Answer:
        y_mean = y.mean()
        y = y - y_mean
        Xy = None if self.gram is False else self.X.T @ y
        _, coef, _ = enet_path(
            self.X, y, alphas=alphas, precompute=self.gram, Xy=Xy, copy_X=False, check_input=False, **options
        )
        return Answer(coef.T, y_mean - self.mean @ coef)


def _stack(answers: Iterable[Answer]) -> Answer:
    return Answer(*map(np.array, zip(*answers, strict=True)))


def fit(problem: Problem, tol: float, gram: bool) -> Run:
    X, model = column_major(problem.X), ElasticNet(problem.alpha, precompute=gram, **_options(problem, tol))
    return lambda: Answer(model.fit(X, problem.y).coef_, model.intercept_)


def path(problem: Problem, tol: float, gram: bool) -> Run:
    X, y, options = column_major(problem.X), problem.y, _options(problem, tol)

    def sparse_path() -> Answer:
        mean = np.ravel(X.mean(axis=0))
        centring = {"X_offset": mean, "X_scale": np.ones_like(mean)}
        _, coef, _ = enet_path(X, y - y.mean(), alphas=problem.alphas, **centring, **options)
        return Answer(coef.T, y.mean() - mean @ coef)

    return sparse_path if sparse.issparse(X) else lambda: _Design(X, gram).solve(y, problem.alphas, **options)


def cv(problem: Problem, tol: float, gram: bool, folds: int = FOLDS, n_jobs: int = 2) -> Run:
    X = column_major(problem.X)
    model = ElasticNetCV(alphas=problem.alphas, cv=folds, precompute=gram, n_jobs=n_jobs, **_options(problem, tol))
    return lambda: Answer(model.fit(X, problem.y).coef_, model.intercept_, model.alpha_)


def _loop(problem: Problem, tol: float, gram: bool, selections: Iterable[Any]) -> Answer:
    """Fit each selection of rows, starting from the previous answer."""
    answers, start, options = [], None, _options(problem, tol)
    for rows in selections:
        design = _Design(problem.X[rows], gram)
        answers.append(design.solve(problem.y[rows], problem.alphas, coef_init=start, **options))
        start = answers[-1].coef[0].copy()
    return _stack(answers)


def batch(problem: Problem, tol: float, gram: bool) -> Run:
    slices = [slice(rows[0], rows[-1] + 1) for rows in problem.rows]
    return lambda: _loop(problem, tol, gram, slices)


rolling = batch


def groups(problem: Problem, tol: float, gram: bool) -> Run:
    labels = problem.labels()
    return lambda: _loop(problem, tol, gram, np.split(labels.argsort(), np.bincount(labels).cumsum()[:-1]))


def resamples(problem: Problem, tol: float, gram: bool) -> Run:
    return lambda: _loop(problem, tol, gram, problem.rows)


def targets(problem: Problem, tol: float, gram: bool) -> Run:
    columns, options = np.ascontiguousarray(problem.y.T), _options(problem, tol)

    def run() -> Answer:
        design = _Design(problem.X, gram)
        return _stack(design.solve(y, problem.alphas, **options) for y in columns)

    return run


def targets_cv(problem: Problem, tol: float, gram: bool) -> Run:
    """A loop on shared Gram matrices, or else a loop of ElasticNetCV, over a subset of the targets."""
    X, alphas, options = problem.X, problem.alphas, _options(problem, tol)
    folds = [(_Design(X[train], True), train, test) for train, test in KFold(TARGET_FOLDS).split(X)]
    whole = _Design(X, True)

    def shared(y: np.ndarray) -> Answer:
        error = np.zeros(len(alphas))
        for design, train, test in folds:
            coef, intercept, _ = design.solve(y[train], alphas, **options)
            error += np.square(X[test] @ coef.T + intercept - y[test, None]).mean(axis=0)
        chosen = alphas[[error.argmin()]]
        return whole.solve(y, chosen, **options)._replace(alpha=chosen[0])

    def estimator(y: np.ndarray) -> Answer:
        return cv(Problem(X, y, alphas, problem.l1_ratio), tol, True, TARGET_FOLDS, n_jobs=1)()

    def run() -> Answer:
        started = clock.now()
        subset = _stack(map(shared if gram else estimator, problem.y.T[::TARGET_STRIDE]))
        clock.count_as(started, (clock.now() - started) * TARGET_STRIDE)
        return Answer(*(values.repeat(TARGET_STRIDE, axis=0) for values in subset))

    return run
