"""Ridge and least squares on shapes that have routes of their own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fastenet import Moments, fit, fit_cv, fit_path
from fastenet._engine.ridge.factor import Factor
from fastenet._engine.ridge.tridiagonal import Reduction
from fastenet._runtime.job import Job

from .data import regression, with_covariates
from .judge import Judge, assert_optimal
from .stress import forced

pytestmark = pytest.mark.filterwarnings("error")


def closed_form(judge):
    movable = judge.lower < judge.upper
    A, coef = judge.A[:, movable], np.zeros(len(movable))
    coef[movable] = np.linalg.solve(A.T @ A + np.diag(judge.l2[movable]), A.T @ judge.b)
    return coef


def test_a_large_ridge_iterates_unless_it_is_ill_conditioned():
    X, y = regression(1200, 1200, correlation=0)
    for alpha, iterates in ((1.0, True), (1e-4, False)):
        result = fit(X, y, alpha, 0.0)
        assert (result.route == "iterated") == iterates
        expected = closed_form(Judge(X, y, alpha, 0.0))
        assert np.linalg.norm(result.coef - expected) < 1e-4 * np.linalg.norm(expected)
    X[7, 9] = np.nan
    with pytest.raises(ValueError, match="row 7, column 9"):
        fit(X, y, 1.0, 0.0)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_wide_least_squares_has_the_least_norm(l1_ratio):
    X, Y = regression(60, 2000, targets=2)
    expected = np.linalg.lstsq(X - X.mean(axis=0), Y - Y.mean(axis=0), rcond=1e-10)[0].T
    assert_allclose(fit(X, Y, 0.0, l1_ratio).coef, expected, atol=1e-8)
    assert_allclose(fit_path(X, Y, [0.1, 0.0], 0.0).coef[:, 1], expected, atol=1e-8)


def test_wide_least_squares_with_no_perfect_fit():
    X, y = regression(60, 2000)
    X[1] = X[0]
    assert fit(X, y, 0.0).objective == pytest.approx((y[0] - y[1]) ** 2 / 4 / 60)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("difference", [1, 0, 1e-4, 1e-7, 1e-10])
def test_tall_least_squares_iterates_if_no_columns_are_nearly_dependent(difference, form):
    X, y = regression(400, 30, correlation=0)
    X, y = X * (np.abs(X) > 0.3), y + X[:, 0]
    kept = X[:, int(difference == 0) :]
    best = Judge(kept, y, 0.0).objective(closed_form(Judge(kept, y, 0.0)))
    X[:, 0] = X[:, 29] + difference * X[:, 0]
    with forced("iterated"):
        result = fit(form(X), y, 0.0)
    assert (result.route == "iterated") == (difference in (0, 1))
    assert result.converged
    assert result.objective == pytest.approx(best, rel=1e-12 if difference in (0, 1) else 1e-3)


def test_tall_least_squares_forms_its_products_once():
    X, y = regression(2500, 900)
    result = fit(X, y, 0.0)
    assert result.route == "moments"
    assert_allclose(result.coef, closed_form(Judge(X, y, 0.0)), atol=1e-8)


def test_large_wide_least_squares_iterates_to_the_least_norm():
    X, y = regression(400, 6000, correlation=0)
    result = fit(X, y, 0.0, coef_init=np.ones(6000))
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-10)[0]
    assert result.route == "iterated"
    assert np.linalg.norm(result.coef - expected) < 1e-5 * np.linalg.norm(expected)
    X[1] = X[0]
    assert fit(X, y, 0.0).objective == pytest.approx((y[0] - y[1]) ** 2 / 4 / 400)


@pytest.mark.parametrize("alpha", [0.1, np.geomspace(1e-3, 10, 40)])
@pytest.mark.parametrize("plain", [False, True])
def test_ridge_targets_share_one_solve(plain, alpha):
    X, Y = regression(300, 120, targets=40)
    X[:, 3], Y[:, 5], rng = 2.0, 1.0, np.random.default_rng(0)
    options = {"sample_weight": rng.integers(3, size=300), "penalty_factor": rng.choice([0.5, 3, np.inf], 120)}
    options = {} if plain else {**options, "fit_intercept": False}
    result = fit(X, Y, alpha, 0.0, **options)
    assert np.all(result.n_iter == 1)
    for t, own in enumerate(np.broadcast_to(alpha, 40)):
        assert_allclose(result.coef[t], closed_form(Judge(X, Y[:, t], own, 0.0, **options)), atol=1e-9)
        assert_optimal(result, X, Y[:, t], own, 0.0, t, **options)


@pytest.mark.parametrize("alpha", [0.1, np.geomspace(1e-3, 10, 40)])
@pytest.mark.parametrize("trouble", [0, 1e-6, 1e-9])
def test_ridge_targets_with_covariates_share_it_unless_those_are_nearly_dependent(trouble, alpha):
    X, Y = regression(300, 120, targets=40)
    X, Y, factors = with_covariates(X, Y, trouble)
    result = fit(X, Y, alpha, 0.0, penalty_factor=factors)
    assert np.all(result.n_iter == 1) == (trouble == 0)
    assert np.all(result.objective[0] < 1e-3) == (trouble != 0)
    for t, own in list(enumerate(np.broadcast_to(alpha, 40)))[1::6]:
        assert_optimal(result, X, Y[:, t], own, 0.0, t, penalty_factor=factors)


@pytest.mark.parametrize("shape", [(900, 100), (200, 100), (60, 900)])
def test_the_ridge_folds_of_many_targets_are_those_of_each(shape):
    X, Y = regression(*shape, targets=6)
    alphas, weights = np.geomspace(100, 1e-3, 9), np.arange(shape[0]) % 3
    result = fit_cv(X, Y, alphas, 0.0, sample_weight=weights)
    assert np.all(result.path.n_iter <= 2)
    for t, (fold, test) in zip((0, 5, 3, 1, 2), enumerate(np.arange(shape[0]).reshape(5, -1)), strict=True):
        own = weights * ~np.isin(np.arange(shape[0]), test)
        misses = Y[:, t] - X @ closed_form(Judge(X, Y[:, t], alphas[4], 0.0, own))
        misses -= np.average(misses, weights=own)
        assert result.mse[t, 4, fold] == pytest.approx(np.average(misses[test] ** 2, weights=weights[test]))
        assert_optimal(result, X, Y[:, t], result.alpha[t], 0.0, t, sample_weight=weights)


def test_ridge_targets_that_one_solve_cannot_prove_are_solved_anyway():
    X, Y = regression(300, 120, targets=40)
    X *= np.geomspace(1e-6, 1e6, 120)
    assert_optimal(fit(Moments.from_data(X, Y), alpha=0.01, l1_ratio=0.0), X, Y[:, 7], 0.01, 0.0, 7)


@pytest.mark.parametrize(("alpha", "unpenalised"), [(0.0, 0), (1e-3, 3), (np.geomspace(1e-3, 1, 12), 3)])
def test_targets_that_inherit_a_factor(alpha, unpenalised, monkeypatch):
    monkeypatch.setattr("fastenet._engine.ridge.tall._LEAST_WORK", np.inf)
    X, Y = regression(200, 150, correlation=0.9, targets=12)
    factors = 1.0 * (np.arange(150) >= unpenalised)
    result = fit(X, Y, alpha, 0.0, penalty_factor=factors)
    for t, own in enumerate(np.broadcast_to(alpha, 12)):
        assert_optimal(result, X, Y[:, t], own, 0.0, t, penalty_factor=factors)


@pytest.mark.parametrize("difference", [1e-6, 1e-9, 1e-10])
def test_least_squares_finds_a_signal_in_the_difference_of_two_columns(difference):
    X, y = regression(400, 30, correlation=0)
    best = fit(X, y, 0.0).objective
    X[:, 0] = X[:, 29] + difference * X[:, 0]
    result = fit(X, y, 0.0)
    assert result.converged
    assert result.objective == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("size", "sides"), [(1, 1), (7, 3), (64, 9), (129, 300), (403, 17)])
def test_a_factor_divides_many_right_hand_sides(size, sides, threads):
    rng = np.random.default_rng(0)
    X, right = rng.normal(size=(size + 3, size)), rng.normal(size=(sides, size))
    factor = Factor(np.tril(X.T @ X), 0.5, sides, Job(threads))
    assert_allclose(factor.divide(right) @ (X.T @ X + 0.5 * np.eye(size)), right, atol=1e-10)
    assert factor.exists and not Factor(-X.T @ X, 0.0, sides, Job(threads)).exists


@pytest.mark.parametrize("most_reflected", [0, 999])
@pytest.mark.parametrize("kind", ["full", "low rank", "diagonal", "zero", "huge", "tiny"])
@pytest.mark.parametrize(("size", "sides"), [(1, 1), (2, 5), (7, 3), (64, 9), (301, 17)])
def test_a_reduction_divides_at_many_alphas(size, sides, kind, most_reflected, monkeypatch):
    monkeypatch.setattr("fastenet._engine.ridge.tridiagonal.MOST_REFLECTED", most_reflected)
    rng, job, unit = np.random.default_rng(0), Job(3), {"huge": 1e250, "tiny": 1e-250}.get(kind, 1.0)
    X, right = rng.normal(size=(2 if kind == "low rank" else size + 3, size)), rng.normal(size=(sides, size))
    A = X.T @ X * {"diagonal": np.eye(size), "zero": 0}.get(kind, unit)
    alphas = unit * (0.1 + rng.random((sides, 5)))
    inverses, reduction = np.linalg.inv(A + alphas[0, :, None, None] * np.eye(size)), Reduction(A, job)
    for vectors in (0, 3 * size):
        reduction.expect(vectors, job)
        solved = reduction.divide(right, alphas, job)
        assert_allclose(solved @ A + alphas[..., None] * solved - right[:, None], 0, atol=1e-9)
        assert_allclose(reduction.rows(np.arange(size), job).T @ right[0], reduction.rotate(right, job)[0], atol=1e-12)
        forms = reduction.T.forms(reduction.rotate(right, job), alphas[0])
        assert_allclose(forms, np.einsum("si,aij,sj->sa", right, inverses, right), rtol=1e-9)
    assert 1 - 1e-9 < reduction.T.inverse_norm(alphas[0, 0], job) / np.linalg.norm(inverses[0], 2) < size**0.5 + 1e-9
    assert reduction.T.inverse_norm(-np.trace(A) / size - 0.1 * unit, job) == np.inf


@pytest.mark.parametrize("shape", [(450, 450), (720, 900)])
def test_nearly_square_least_squares_needs_no_retry(shape):
    X, y = regression(*shape, correlation=0.99)
    result = fit(X, y, 0.0)
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-10)[0]
    assert result.n_iter == 1
    assert np.linalg.norm(result.coef - expected) < 1e-5 * np.linalg.norm(expected)


@pytest.mark.parametrize("correlation", [0, 0.9])
def test_one_ridge_path_takes_a_reduction_if_columns_are_correlated(correlation):
    X, y = regression(900, 120, correlation=correlation)
    path = fit_path(Moments.from_data(X, y), alphas=30, l1_ratio=0.0, tol=1e-10)
    assert np.all(path.n_iter == 1) == (correlation > 0)
    assert_allclose(path.coef[-1], closed_form(Judge(X, y, path.alphas[-1], 0.0)), atol=1e-4)
