"""celer's path function. Its cross-validation does not run on current scikit-learn."""

import numpy as np
from celer import celer_path
from scipy import sparse

from benchmarks.judge import Answer
from benchmarks.peers import Run, column_major
from benchmarks.workloads import Problem

FIRST_TOL = 1e-3


def path(problem: Problem, tol: float) -> Run:
    X, y = column_major(problem.X), problem.y
    options = {"alphas": problem.alphas, "l1_ratio": problem.l1_ratio, "max_iter": 1000, "prune": True}

    def run() -> Answer:
        mean = np.ravel(X.mean(axis=0))
        centring = {"X_offset": mean, "X_scale": np.ones_like(mean)} if sparse.issparse(X) else {}
        coef = celer_path(X if centring else X - mean, y - y.mean(), "lasso", tol=tol, **centring, **options)[1]
        return Answer(coef.T, y.mean() - mean @ coef)

    return run


fit = path
