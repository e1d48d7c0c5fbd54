"""Covariates without a penalty, as users give them: powers of one variable, and dummies that sum to 1."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from benchmarks.datasets import dense, text_like
from fastenet import fit, fit_path

from .judge import assert_optimal
from .stress import forced

pytestmark = pytest.mark.filterwarnings("error")


def with_covariates(X, y, rng):
    age = rng.uniform(20, 80, len(y))
    covariates = np.column_stack([age, age**2, age**3, np.eye(5)[rng.integers(5, size=len(y))]])
    X = sparse.hstack([covariates, X], "csc") if sparse.issparse(X) else np.hstack([covariates, X])
    return X, y + np.sin(age / 10), 1.0 * (np.arange(X.shape[1]) >= covariates.shape[1])


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("l1_ratio", [0, 0.05, 1])
@pytest.mark.parametrize(("draw", "n", "p"), [(dense, 60, 900), (dense, 700, 450), (text_like, 600, 5000)])
def test_paths_with_covariates_are_optimal(draw, n, p, l1_ratio, positive):
    rng = np.random.default_rng(n)
    X, y, factors = with_covariates(*draw(rng, n, p), rng)
    options = {"penalty_factor": factors, "positive": positive}
    path = fit_path(X, y, 30, l1_ratio, 0.01, **options)
    for a in (0, 14, 29):
        assert_optimal(path, X.toarray() if sparse.issparse(X) else X, y, path.alphas[a], l1_ratio, a, **options)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("alphas", [[0.3], [3.0, 1e-4]])
def test_wide_ridge_with_covariates_matches_least_squares(alphas, fit_intercept):
    rng = np.random.default_rng(0)
    X, y, factors = with_covariates(*dense(rng, 70, 700, 0.5), rng)
    weights, factors = rng.integers(0, 4, 70), factors * rng.choice([0.5, 2], len(factors))
    path = fit_path(X, y, alphas, 0, penalty_factor=factors, sample_weight=weights, fit_intercept=fit_intercept)
    assert np.all(path.n_iter == 1)  # the n x n system
    full, roots = np.column_stack([X, np.full(70, fit_intercept)]), np.sqrt(weights / weights.sum())
    units = np.abs(full).max(axis=0) + 1e-300
    for alpha, predicted in zip(alphas, path.predict(X).T, strict=True):
        stacked = np.vstack([full * roots[:, None], np.diag(np.sqrt(alpha * np.append(factors, 0)))])
        coef = np.linalg.lstsq(stacked / units, np.pad(y * roots, (0, len(units))), rcond=1e-12)[0] / units
        assert_allclose(predicted, full @ coef, atol=1e-6)


def test_wide_ridge_resolves_nearly_equal_covariates():
    rng = np.random.default_rng(0)
    X, y = dense(rng, 70, 700)
    difference, factors = rng.normal(size=70), 1.0 * (np.arange(700) >= 2)
    apart, close = X.copy(), X.copy()
    apart[:, 1], close[:, 1] = difference, X[:, 0] + 1e-6 * difference
    expected, result = (fit(A, y + difference, 0.5, 0, penalty_factor=factors) for A in (apart, close))
    assert result.objective == pytest.approx(expected.objective, rel=1e-6)


@pytest.mark.parametrize("way", ["iterated", "moments", "working set"])
def test_a_standardised_column_of_ones_stands_for_the_intercept(way):
    X, y = dense(np.random.default_rng(0), 60, 90, 0.5)
    with forced(way):
        path = fit_path(np.column_stack([X, np.ones(60)]), y + 9, [1, 0.1], 0, fit_intercept=False, standardize=True)
    assert_allclose(path.objective, fit_path(X, y + 9, [1, 0.1], 0, standardize=True).objective, 1e-5)


def test_wide_sparse_ridge_never_makes_its_covariates_dense():
    X, y = text_like(np.random.default_rng(0), 300, 5000)
    factors = 1.0 * (np.arange(5000) >= 110)
    with mock.patch("fastenet._engine.ridge.wide.FreeColumns") as made:
        result = fit(X, y, 1e-3, 0.0, penalty_factor=factors)
    assert result.converged and not made.called
