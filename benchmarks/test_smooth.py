"""Ridge and least squares, against the scikit-learn estimators that are made for them."""

from functools import partial

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, Ridge, RidgeCV

import fastenet
from benchmarks import datasets, judge
from benchmarks.peers import OURS

DENSE = [
    (5000, 2000, 0.1),
    (1000, 5000, 0.1),
    (300, 20_000, 0.1),
    (100_000, 100, 0.1),
    (5000, 1000, 0),
    (1000, 3000, 0),
]
SPARSE = [(20_000, 50_000, 1 / 20_000), (100_000, 5000, 1 / 100_000), (50_000, 5000, 0)]
CASES = [
    *(("", *case, peer) for case in DENSE for peer in (OURS, "sklearn-cholesky", "sklearn-sparse_cg")),
    *(("sparse-", *case, peer) for case in SPARSE for peer in (OURS, "sklearn-lsqr", "sklearn-sparse_cg")),
]
RIDGE_CV = [
    (3000, 1000, 150, 5),
    (500, 2000, 150, 5),
    (3000, 300, 1, 5),
    (400, 5000, 1, 5),
    (1000, 50, 1, 1000),
    (300, 5000, 1, 300),
]
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize(("kind", "n", "p", "alpha", "contender"), CASES)
def test_form_smooth(kind, n, p, alpha, contender, row, pytestconfig):
    X, y = (datasets.text_like if kind else datasets.dense)(np.random.default_rng(pytestconfig.option.seed), n, p, 0.5)
    X = X.tocsr() if kind else X

    def objective(coef):
        return (y - X @ coef).var() / 2 + alpha * coef @ coef / 2

    def fit(tol):
        if contender == OURS:
            return fastenet.fit(X, y, alpha, 0.0, tol=tol).coef
        return Ridge(n * alpha, solver=contender.removeprefix("sklearn-"), tol=tol).fit(X, y).coef_

    # A perfect fit has no relative error, so it is held to the square of the accuracy.
    best = Ridge(n * alpha, solver="lsqr" if kind else "svd", tol=1e-12).fit(X, y).coef_
    bar = (1 + judge.ACCURACY) * objective(best) + judge.ACCURACY**2
    tol = next(tol for tol in 10 ** -np.arange(1, 10, 0.5) if objective(fit(tol)) <= bar)
    name = f"form-{'ridge' if alpha else 'least-squares'}-{kind}{n}x{p}"
    row(name, contender, 3).time(partial(fit, tol))


@pytest.mark.parametrize("contender", [OURS, "sklearn-LinearRegression"])
def test_form_square_least_squares(contender, row, pytestconfig):
    X, y = datasets.dense(np.random.default_rng(pytestconfig.option.seed), 1000, 1000, 0.5)
    run = partial(fastenet.fit, X, y, 0.0) if contender == OURS else partial(LinearRegression(tol=0).fit, X, y)

    def check(model):
        assert np.allclose(model.predict(X), y, atol=1e-5)

    row("form-least-squares-1000x1000", contender, 3).time(run, check=check)


def targets(n, p, count, seed):
    rng = np.random.default_rng(seed)
    X, _ = datasets.dense(rng, n, p, 0.95)
    return X, datasets.response(rng, X, 20, (count,))


@pytest.mark.parametrize("contender", [OURS, "sklearn-cholesky"])
def test_form_ridge_targets(contender, row, pytestconfig):
    X, Y = targets(3000, 1000, 300, pytestconfig.option.seed)
    peer = partial(Ridge(0.01 * len(X), solver="cholesky").fit, X, Y)
    run = partial(fastenet.fit, X, Y, 0.01, 0.0) if contender == OURS else peer

    def check(model):
        assert np.allclose(model.coef if contender == OURS else model.coef_, peer().coef_, atol=1e-8)

    row("form-ridge-targets-300x3000x1000", contender, 3).time(run, check=check)


@pytest.mark.parametrize(("n", "p", "count", "folds"), RIDGE_CV)
@pytest.mark.parametrize("contender", [OURS, "sklearn-RidgeCV"])
def test_form_ridge_cv(n, p, count, folds, contender, row, pytestconfig):
    """RidgeCV leaves one row out, by a formula that needs no folds."""
    (X, Y), alphas = targets(n, p, count, pytestconfig.option.seed), np.geomspace(10, 1e-3, 20)
    peer = partial(RidgeCV(n * alphas, alpha_per_target=True).fit, X, Y)
    run = partial(fastenet.fit_cv, X, Y, alphas, 0.0, cv=folds) if contender == OURS else peer
    row(f"form-ridge-cv-{count}x{n}x{p}-{folds}folds", contender, 3).time(run)
