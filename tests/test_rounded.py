from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastenet import ConvergenceWarning, Moments, fit, fit_groups, fit_resamples
from fastenet._engine.rounded.products import Rounded
from fastenet._inputs.data import Data
from fastenet._kernels.rounded.glance import glance
from fastenet._kernels.rounded.surrogate import ERRORS
from fastenet._runtime.job import Job

from .data import regression
from .judge import Judge, assert_optimal

SHAPES = {"whole": (6003, 301), "kept": (901, 1203), "in parts": (13001, 403)}


@pytest.fixture(scope="module", params=list(SHAPES))
def problem(request):
    return regression(*SHAPES[request.param])


def rounded_of(X, y, weights, intercept, room):
    data = Data(X, y, weights)
    return Rounded(data, intercept, glance(data.by_rows, data.dense_targets, data.weights)[0], room, Job(2))


@pytest.mark.parametrize("room", [0, 2, 99])
@pytest.mark.parametrize(("order", "dtype"), [("C", float), ("F", float), ("C", np.float32), ("F", np.float32)])
@pytest.mark.parametrize(("rows", "columns"), [(3, 2), (128, 8), (1301, 37), (260, 530)])
def test_products_are_within_their_bounds(rows, columns, order, dtype, room):
    rng = np.random.default_rng(rows)
    X = np.asarray(rng.standard_cauchy((rows, columns)) * 10 ** rng.uniform(-9, 9, columns), dtype, order=order)
    y, weights, intercept = rng.normal(size=rows), rng.random(rows), rows % 2 == 1
    rounded, judge = rounded_of(X, y, weights, intercept, room), Judge(X, y, 1.0, 1.0, weights, intercept)
    for step, part in enumerate(np.array_split(rng.permutation(columns), min(columns, 3)) if room else ()):
        rounded.admit(part)
        if step == 1 and rounded.codes.share < 1:
            rounded.complete()
    A, b = judge.A * np.sqrt(weights.sum()), judge.b * np.sqrt(weights.sum())
    norms, features = np.linalg.norm(A, axis=0), rounded.features
    errors = rounded.facts[ERRORS, :columns]
    assert np.all(errors < 6e-4 * norms)
    allowed = np.outer(errors, norms)
    wrong = np.abs(rounded.gram[:columns, :columns] - (A.T @ A)[np.ix_(features, features)])
    assert np.all(wrong <= (allowed + allowed.T)[np.ix_(features, features)])

    coef = rng.normal(size=columns) / norms
    fitted = A @ coef
    gradient, squares = rounded.exact(coef)
    assert_allclose(gradient[:columns] / norms, A.T @ (b - fitted) / norms, atol=1e-10)
    assert squares == pytest.approx((b - fitted) @ (b - fitted), rel=1e-11)
    if room:
        assert_allclose(rounded.gram_times(coef)[:columns] / norms, A.T @ fitted / norms, atol=1e-3 * columns**0.5)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "option", ["plain", "standardize", "factors", "bounds", "weights", "no intercept", "warm", "unpenalised"]
)
def test_the_model_is_that_of_exact_moments(problem, order, option):
    X, y = problem
    n, p = X.shape
    options = {
        "standardize": {"standardize": True, "positive": True},
        "factors": {"penalty_factor": np.resize([1, 0.5, np.inf], p)},
        "bounds": {"bounds": (np.resize([-np.inf] * 150 + [0.25], p), 1.0)},
        "unpenalised": {"penalty_factor": 1.0 * (np.arange(p) % 50 > 0), "bounds": (-0.01, None)},
        "no intercept": {"fit_intercept": False},
        "warm": {"coef_init": np.resize([0, 0, 0, -1.0], p)},
    }.get(option, {})
    weights = np.arange(n) % 3 if option == "weights" else None
    result = fit(np.asarray(X, order=order), y, 0.1, 0.9, sample_weight=weights, **options)
    expected = fit(Moments.from_data(X, y, weights), alpha=0.1, l1_ratio=0.9, tol=1e-12, **options)
    assert (result.route, result.converged) == ("rounded", True)
    assert result.gap <= 1e-6
    assert_allclose(result.coef, expected.coef, atol=1e-4)
    assert np.array_equal(result.coef == 0, expected.coef == 0)
    assert result.objective == pytest.approx(expected.objective, rel=1e-9)
    assert_allclose(result.feature_variances, expected.feature_variances, rtol=1e-10)


@pytest.mark.parametrize("tol", [1e-3, 1e-6, 1e-11])
def test_the_gap_covers_the_one_that_numpy_finds(problem, tol):
    X, y = problem
    result, judge = fit(X, y, 0.1, 1.0, tol=tol), Judge(X, y, 0.1, 1.0)
    residual = judge.b - judge.A @ result.coef
    dual_point = residual * min(1.0, 0.1 / np.abs(judge.A.T @ residual).max())
    primal = judge.objective(result.coef)
    assert result.route == "rounded"
    assert primal - (dual_point @ judge.b - dual_point @ dual_point / 2) <= result.gap * primal <= tol * primal


@pytest.mark.parametrize("tol", [1e-6, 1e-10])
@pytest.mark.parametrize("shape", [SHAPES["whole"], (1501, 803)])
def test_ridge_is_within_its_gap_of_the_closed_form(shape, tol):
    X, y = regression(*shape)
    with mock.patch("fastenet._engine.single.can_iterate", return_value=False):
        result = fit(X, y, 0.01, 0.0, tol=tol)
    judge = Judge(X, y, 0.01, 0.0)
    curvature = judge.A.T @ judge.A + 0.01 * np.eye(shape[1])
    miss = result.coef - np.linalg.solve(curvature, judge.A.T @ judge.b)
    assert result.route == "rounded"
    assert miss @ curvature @ miss / 2 <= result.gap * result.objective <= tol * result.objective


def test_dependent_unpenalised_columns_are_left_to_another_route(problem):
    X, y = problem[0].copy(), problem[1]
    X[:, 1], factors = X[:, 0] + 1e-5 * y, 1.0 * (np.arange(X.shape[1]) > 1)
    result = fit(X, y, 0.1, penalty_factor=factors)
    assert result.route != "rounded"
    assert_optimal(result, X, y, 0.1, penalty_factor=factors)


def test_a_violator_that_the_codes_hide_is_found():
    X, y = regression(*SHAPES["kept"])
    with mock.patch.object(Rounded, "gram_times", lambda self, change: self.exact(0 * change)[0]):
        result = fit(X, y, 0.1, 0.9)
    assert_optimal(result, X, y, 0.1, 0.9)


@pytest.mark.parametrize("factor", [0.0, 1.0])
def test_a_feature_that_only_the_later_rows_show_is_found(factor):
    X, y = regression(*SHAPES["in parts"])
    X[:, 9], rows = 0.0, slice(4 * 128, 5 * 128)
    X[rows, 9] = 10 * y[rows]
    factors = np.where(np.arange(X.shape[1]) == 9, factor, 1.0)
    guessed, complete = [], Rounded.complete
    with mock.patch.object(Rounded, "complete", lambda self: (guessed.extend(self.features), complete(self))):
        result = fit(X, y, 0.1, penalty_factor=factors)
    assert 0 in guessed
    assert 9 not in guessed
    assert result.route == "rounded"
    assert result.coef[9] != 0
    assert_optimal(result, X, y, 0.1, penalty_factor=factors)


def test_a_few_targets_are_fitted_one_by_one():
    X, Y = regression(2001, 803, targets=2)
    factors, alphas = np.random.default_rng(0).uniform(1, 2, (2, 803)), [0.2, 0.1]
    result = fit(X, Y, alphas, coef_init=np.eye(2, 803), penalty_factor=factors)
    assert result.route == "rounded"
    for t in range(2):
        assert_optimal(result, X, Y[:, t], alphas[t], 0.5, t, penalty_factor=factors[t])


def test_large_groups_and_resamples_are_rounded():
    X, y = regression(8000, 600)
    groups = np.arange(8000) % 2
    by_group, resampled = fit_groups(X, y, groups, 0.1), fit_resamples(X, y, 0.1, n_resamples=2, random_state=0)
    assert by_group.route == resampled.route == "rounded"
    assert_optimal(by_group, X, y, 0.1, 0.5, 1, sample_weight=groups)
    assert_optimal(resampled, X, y, 0.1, 0.5, 1, sample_weight=resampled.row_counts(1))
    assert np.array_equal(resampled.coef, fit_resamples(X, y, 0.1, n_resamples=2, random_state=0, n_jobs=1).coef)


def test_timestamps_and_outliers_cost_no_digits(problem):
    X, y = (array.copy() for array in problem)
    X[:, 0] += 1e9
    X[5, 1], X[:, 2] = 1e4, 7.0
    result = fit(X, y, 0.1)
    assert result.route == "rounded"
    assert_optimal(result, X, y, 0.1)


def test_columns_that_differ_by_less_than_the_rounding(problem):
    X, y = problem[0].copy(), problem[1]
    X[:, 1] = X[:, 0] + 1e-6 * y
    result = fit(X, y, 1e-6 if len(X) > X.shape[1] else 0.1, 1.0)
    assert_optimal(result, X, y, result.alpha, 1.0)


def test_the_iteration_limit_is_reported(problem):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert not fit(*problem, 0.01, max_iter=1).converged


@pytest.mark.parametrize("row", [0, -1])
def test_a_bad_value_is_named(problem, row):
    X, y = problem[0].copy(), problem[1]
    X[row, 300] = np.inf
    with pytest.raises(ValueError, match=f"row {row % len(X)}, column 300"):
        fit(X, y, 0.1)
