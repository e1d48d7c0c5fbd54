"""Ridge and least squares, against the scikit-learn estimators that are made for them."""

from functools import partial

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import fastenet
from benchmarks import datasets, judge
from benchmarks.peers import OURS

CASES = [
    (5000, 2000, 0.1),
    (1000, 5000, 0.1),
    (300, 20_000, 0.1),
    (100_000, 100, 0.1),
    (5000, 1000, 0),
    (1000, 3000, 0),
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("n", "p", "alpha"), CASES)
@pytest.mark.parametrize("contender", [OURS, "sklearn-cholesky", "sklearn-sparse_cg"])
def test_form_smooth(n, p, alpha, contender, row, pytestconfig):
    X, y = datasets.dense(np.random.default_rng(pytestconfig.option.seed), n, p, 0.5)

    def objective(coef):
        return (y - X @ coef).var() / 2 + alpha * coef @ coef / 2

    def fit(tol):
        if contender == OURS:
            return fastenet.fit(X, y, alpha, 0.0, tol=tol).coef
        return Ridge(n * alpha, solver=contender.removeprefix("sklearn-"), tol=tol).fit(X, y).coef_

    # A perfect fit has no relative error, so it is held to the square of the accuracy.
    bar = (1 + judge.ACCURACY) * objective(Ridge(n * alpha, solver="svd").fit(X, y).coef_) + judge.ACCURACY**2
    tol = next(tol for tol in 10 ** -np.arange(1, 10, 0.5) if objective(fit(tol)) <= bar)
    row(f"form-{'ridge' if alpha else 'least-squares'}-{n}x{p}", contender, 3).time(partial(fit, tol))
