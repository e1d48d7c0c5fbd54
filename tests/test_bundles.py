from unittest import mock

import numpy as np
import pytest
from scipy import sparse

from fastenet import ConvergenceWarning, fit_path
from fastenet._engine.direct import bundles

from .judge import assert_optimal


def many_features(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 450)) if kind == "dense" else sparse.random(1500, 4000, 0.01, "csc", random_state=0)
    return X, X @ rng.normal(size=X.shape[1]) + rng.normal(size=X.shape[0]) + 5


@pytest.fixture
def outcomes():
    """Of each bundle that is tried."""
    seen, solve = [], bundles.solve_bundle
    with mock.patch.object(bundles, "solve_bundle", lambda *arguments: seen.append(solve(*arguments)) or seen[-1]):
        yield seen


@pytest.mark.parametrize("options", [{"l1_ratio": 1.0}, {"l1_ratio": 0.3, "standardize": True, "bounds": (-0.5, 1.0)}])
@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_bundled_models_are_optimal(kind, n_jobs, options, outcomes):
    X, y = many_features(kind)
    result = fit_path(X, y, 45, eps=0.1, n_jobs=n_jobs, **options)
    assert sum(outcomes) >= 2
    assert not result.coef[0].any()
    with mock.patch.object(bundles, "FEWEST_ALPHAS", 99):
        best = fit_path(X, y, result.alphas, tol=1e-12, **options)
    assert np.all(result.objective - best.objective <= result.gap * result.objective)
    assert np.all(result.gap <= 1e-6)
    assert_optimal(result, X, y, result.alphas[-1], index=-1, **options)
    assert np.array_equal(result.coef, fit_path(X, y, 45, eps=0.1, n_jobs=n_jobs, **options).coef)


@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_bundles_take_unpenalised_features(kind, outcomes):
    X, y = many_features(kind)
    factors = 1.0 * (np.arange(X.shape[1]) % 100 > 0)
    result = fit_path(X, y, 41, 1.0, 0.1, penalty_factor=factors)
    assert len(outcomes) >= 2 and all(outcomes)
    assert_optimal(result, X, y, result.alphas[-3], 1.0, -3, penalty_factor=factors)


@pytest.mark.parametrize("seed", range(6))
def test_the_top_of_a_grid_keeps_its_zeros_beside_unpenalised_features(seed):
    X = sparse.random(2000, 4000, 0.01, "csc", random_state=seed)
    y = X @ np.random.default_rng(seed).normal(size=4000)
    result = fit_path(X, y, 9, 1.0, 0.7, penalty_factor=1.0 * (np.arange(4000) > 2))
    assert result.n_selected[0] == 3


def test_bundles_leave_nearly_dependent_unpenalised_features_alone(outcomes):
    X, y = many_features("dense")
    X[:, :9] = np.linspace(1, 2, len(X))[:, None] ** np.arange(1, 10)
    factors = 1.0 * (np.arange(X.shape[1]) > 8)
    result = fit_path(X, y, 20, 1.0, 0.1, penalty_factor=factors)
    assert outcomes and not any(outcomes)
    assert_optimal(result, X, y, result.alphas[-1], 1.0, -1, penalty_factor=factors)


def test_columns_with_a_common_part_take_few_sweeps():
    X = sparse.random(5000, 1000, 0.02, "csc", random_state=0)
    y = X @ np.random.default_rng(0).normal(size=1000)
    result = fit_path(X, y, 49, 1.0, 0.01, fit_intercept=False)
    assert result.n_iter.max() < 40  # a fixed order takes hundreds
    assert_optimal(result, X, y, result.alphas[-1], 1.0, -1, fit_intercept=False)


def test_a_path_goes_on_after_a_bundle_gives_up(outcomes):
    X, y = many_features("dense")
    X[:, 1::2] = X[:, ::2] + 0.02 * X[:, 1::2]
    result = fit_path(X, y, 40, 0.5)
    assert not all(outcomes)
    assert result.converged.all()
    assert_optimal(result, X, y, result.alphas[-1], index=-1)


def test_bundles_keep_to_max_iter():
    X, y = many_features("dense")
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert fit_path(X, y, 40, 1.0, max_iter=2).n_iter.max() == 2
