"""skglm's working-set solver."""

import skglm

from benchmarks.judge import Answer
from benchmarks.peers import Run, column_major
from benchmarks.workloads import Problem

FIRST_TOL = 1e-3


def _model(problem: Problem, tol: float) -> skglm.ElasticNet:
    return skglm.ElasticNet(problem.alpha, problem.l1_ratio, max_iter=1000, tol=tol)


def fit(problem: Problem, tol: float) -> Run:
    X, model = column_major(problem.X), _model(problem, tol)
    return lambda: Answer(model.fit(X, problem.y).coef_, model.intercept_)


def path(problem: Problem, tol: float) -> Run:
    X, model = column_major(problem.X), _model(problem, tol)

    def run() -> Answer:
        coef = model.path(X, problem.y, problem.alphas)[1]
        return Answer(coef[:-1].T, coef[-1])

    return run
