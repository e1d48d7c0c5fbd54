"""adelie's `grpnet`, on one thread or two."""

import adelie
import numpy as np
from scipy import sparse

from benchmarks.judge import Answer
from benchmarks.peers import Run, column_major
from benchmarks.workloads import FOLDS, Problem

FIRST_TOL = 1e-8


def path(problem: Problem, tol: float, threads: int) -> Run:
    wrap = adelie.matrix.sparse if sparse.issparse(problem.X) else adelie.matrix.dense
    X = wrap(column_major(problem.X), n_threads=threads)

    def run(weights: np.ndarray | None = None) -> Answer:
        state = adelie.grpnet(
            X,
            adelie.glm.gaussian(np.ascontiguousarray(problem.y), weights=weights),
            alpha=problem.l1_ratio,
            lmda_path=problem.alphas,
            tol=tol,
            max_iters=10_000_000,
            n_threads=threads,
            early_exit=False,
            progress_bar=False,
        )
        return Answer(state.betas, state.intercepts)

    return run


fit = path


def cv(problem: Problem, tol: float, threads: int) -> Run:
    """`cv_grpnet` takes neither a grid nor folds, so this is its method: held-out rows get no weight."""
    solve, n = path(problem, tol, threads), len(problem.y)

    def run() -> Answer:
        error = np.zeros(len(problem.alphas))
        for test in np.array_split(np.arange(n), FOLDS):
            weights = np.full(n, 1 / (n - len(test)))
            weights[test] = 0
            coef, intercept, _ = solve(weights)
            residual = problem.X[test] @ coef.T + (intercept - problem.y[test, None])
            error += np.square(np.asarray(residual)).mean(axis=0)
        coef, intercept, _ = solve()
        best = error.argmin()
        return Answer(coef[best], intercept[best], problem.alphas[best])

    return run
