"""`fit` and `fit_path` against peers and closed forms, and the equivalences that they promise."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import ElasticNet, enet_path

import fastenet
from fastenet import fit, fit_path

from .data import named, regression
from .judge import Judge, assert_optimal
from .stress import FORMS, run_case


def assert_same_model(a, b, atol=1e-6):
    assert_allclose(a.coef, b.coef, atol=atol)
    assert_allclose(a.intercept, b.intercept, atol=10 * atol)


@pytest.mark.parametrize("l1_ratio", [0.1, 1.0])
@pytest.mark.parametrize("shape", [(200, 20), (30, 90)])
def test_scikit_learn_agrees_and_has_the_same_zeros(route, shape, l1_ratio):
    X, y = regression(*shape)
    ours, theirs = (
        fit(X, y, 0.2, l1_ratio, tol=1e-12),
        ElasticNet(0.2, l1_ratio=l1_ratio, tol=1e-13, max_iter=10**6).fit(X, y),
    )
    assert ours.route == route
    assert_allclose(np.append(ours.coef, ours.intercept), np.append(theirs.coef_, theirs.intercept_), atol=1e-6)
    assert_array_equal(ours.coef == 0, theirs.coef_ == 0)


def test_the_automatic_grid_is_scikit_learns(route, problem):
    alphas, coef, _ = enet_path(*problem, tol=1e-13, max_iter=10**6)
    path = fit_path(*problem, fit_intercept=False, tol=1e-13)
    assert_allclose(path.alphas, alphas, rtol=1e-12)
    assert_allclose(path.coef, coef.T, atol=1e-5)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("convert", [np.array, sparse.csc_array])
def test_all_options_together_against_a_convex_solver(route, fit_intercept, convert):
    cp = pytest.importorskip("cvxpy")
    X, y = regression(60, 6)
    X *= [1, 10, 0.1, 1, 1, 1]
    weights, factors = np.random.default_rng(1).random(60), np.array([1, 0, 2, np.inf, 0.5, 1])
    lower, upper = np.array([-1, -np.inf, 0, -1, 0.1, -np.inf]), np.array([0.5, np.inf, 3, 1, np.inf, 0])
    result = fit(
        convert(X), y, 0.3, 0.7, sample_weight=weights, fit_intercept=fit_intercept, standardize=True,
        penalty_factor=factors, bounds=(lower, upper), tol=1e-12,
    )  # fmt: skip
    w, b, f = cp.Variable(6), cp.Variable(), np.where(np.isinf(factors), 0, factors)
    scaled = cp.multiply(np.sqrt(np.diag(np.cov(X.T, aweights=weights, ddof=0))), w)
    loss = weights @ cp.square(y - X @ w - b * fit_intercept) / 2 / weights.sum()
    objective = loss + 0.3 * f @ (0.7 * cp.abs(scaled) + 0.15 * cp.square(scaled))
    best = cp.Problem(cp.Minimize(objective), [w >= lower.clip(-1e3), w <= upper.clip(max=1e3), w[3] == 0]).solve(
        "CLARABEL"
    )
    assert result.objective == pytest.approx(best, rel=1e-6)
    assert_allclose(result.coef, w.value, atol=1e-4)


@pytest.mark.parametrize("shape", [(80, 10), (20, 40_000)])
def test_ridge_has_its_closed_form(shape):
    X, y = regression(*shape)
    centred, path = X - X.mean(axis=0), fit_path(X, y, 3, 0.0, tol=1e-12)
    for alpha, coef, intercept in zip(path.alphas, path.coef, path.intercept, strict=True):
        expected = centred.T @ np.linalg.solve(centred @ centred.T + len(y) * alpha * np.eye(len(y)), y - y.mean())
        assert_allclose(coef, expected, atol=1e-5 * np.linalg.norm(expected))
        assert intercept == pytest.approx(y.mean() - X.mean(axis=0) @ expected, abs=1e-5)
    assert path.alphas[0] == pytest.approx(X.var(axis=0).mean() * max(10, shape[1] / 30))


@pytest.mark.parametrize("alphas", [[0.7], [5.0, 0.01]])
@pytest.mark.parametrize("targets", [1, 3])
@pytest.mark.parametrize("order", "CF")
def test_wide_ridge_with_weights_and_factors_has_its_closed_form(order, targets, alphas):
    rng = np.random.default_rng(0)
    X, Y = np.asarray(5 + rng.normal(size=(131, 2500)), order=order), rng.normal(size=(131, targets))
    weights, factors = rng.integers(0, 4, 131), rng.choice([0.5, 2, np.inf], 2500)
    path = fit_path(X, Y, alphas, 0.0, sample_weight=weights, penalty_factor=factors, tol=1e-12)
    A, B = (np.repeat(values, weights, axis=0) for values in (X, Y))
    A, B = A - A.mean(axis=0), B - B.mean(axis=0)
    for a, alpha in enumerate(alphas):
        expected = (A / factors).T @ np.linalg.solve(A / factors @ A.T + len(A) * alpha * np.eye(len(A)), B)
        assert_allclose(path.coef[:, a], expected.T, atol=1e-6 * np.linalg.norm(expected))
    assert np.all(path.n_iter == 1)


def test_wide_ridge_gives_each_target_its_own_factors_and_grid():
    X, Y = regression(40, 1500, targets=3)
    factors = np.random.default_rng(0).choice([0.5, 4, np.inf], (3, 1500))
    path = fit_path(X, Y, 4, 0.0, penalty_factor=factors)
    assert np.all(path.n_iter == 1)
    for t in range(3):
        assert path.alphas[t, 0] == pytest.approx((X.var(axis=0) / factors[t]).sum() / 30)
        assert_optimal(path, X, Y[:, t], path.alphas[t, 3], 0.0, (t, 3), penalty_factor=factors[t])


@pytest.mark.parametrize("tol", [0.3, 1e-2, 1e-4])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
def test_a_loose_gap_is_still_a_bound(route, tol, l1_ratio):
    X, y = regression(50, 120, correlation=0.9)
    loose, tight = (fit_path(X, y, 25, l1_ratio, tol=t) for t in (tol, 1e-13))
    for a, alpha in enumerate(loose.alphas):
        objective = Judge(X, y, alpha, l1_ratio).objective
        assert 1 - objective(tight.coef[a]) / objective(loose.coef[a]) <= loose.gap[a] <= tol
        assert loose.objective[a] == pytest.approx(objective(loose.coef[a]))


@pytest.mark.parametrize("form", FORMS)
def test_input_forms_agree(route, form):
    X, y = regression(70, 30)
    X = X.astype(np.float32).astype(float)
    assert_same_model(fit(FORMS[form](X), y, 0.1, tol=1e-13), fit(X, y, 0.1, tol=1e-13))


def test_memory_mapped_and_read_only(route, problem, tmp_path):
    X, y = problem
    np.save(tmp_path / "X.npy", X)
    y.setflags(write=False)
    assert_array_equal(fit(np.load(tmp_path / "X.npy", mmap_mode="r"), y, 0.1).coef, fit(X, y, 0.1).coef)


@pytest.mark.parametrize("standardize", [False, True])
def test_weights_are_repeated_or_dropped_rows(route, problem, standardize):
    X, y = problem
    counts = np.arange(len(y)) % 4
    weighted = fit_path(X, y, 10, sample_weight=counts, standardize=standardize, tol=1e-13)
    repeated = fit_path(X.repeat(counts, axis=0), y.repeat(counts), 10, standardize=standardize, tol=1e-13)
    assert_allclose(weighted.alphas, repeated.alphas)
    assert_same_model(weighted, repeated)


def test_a_path_keeps_its_order_and_equals_single_fits_warm_or_cold(route, problem):
    alphas = [0.1, 2.0, 0.0, 0.1, 0.7]
    path = fit_path(*problem, alphas, tol=1e-13)
    assert_array_equal(path.alphas, alphas)
    for alpha, coef in zip(alphas, path.coef, strict=True):
        for start in (None, np.full(9, 50.0)):
            assert_allclose(fit(*problem, alpha, coef_init=start, tol=1e-13).coef, coef, atol=1e-6)


@pytest.mark.parametrize("convert", [np.array, sparse.csc_array])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_a_poor_start_on_wide_data_costs_about_as_much_as_none(convert, l1_ratio):
    rng = np.random.default_rng(3)
    X, y = rng.normal(size=(50, 900)), rng.normal(size=50)
    cold = fit(convert(X), y, 1e-6, l1_ratio)
    for start in (np.zeros(900), 10 * rng.normal(size=900), fit(X, y, 0.01, 0.0).coef):
        warm = fit(convert(X), y, 1e-6, l1_ratio, coef_init=start)
        assert warm.n_iter < 2 * cold.n_iter
        assert_allclose(warm.objective, cold.objective, rtol=2e-6)


def test_a_wild_start_leaves_no_rounding_in_the_objective(route):
    X = np.random.default_rng(0).normal(size=(30, 5))
    for size in np.geomspace(1e16, 1e22, 13):
        result = fit(X, X[:, 0], 1.0, penalty_factor=[0, *[np.inf] * 4], coef_init=size * np.eye(5)[0])
        assert abs(result.coef[0] - 1) < 1e-13
        assert result.objective < 1e-13


def test_a_solution_as_the_start_needs_no_iterations(route, problem):
    assert fit(*problem, 0.1, coef_init=fit(*problem, 0.1, tol=1e-12).coef).n_iter == 0


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
def test_shifts_signs_and_scales(route, problem, convert):
    X, y = (np.round(values * 1024) / 1024 for values in problem)  # so that the shift is exact
    base = fit(X, y, 0.1, 1.0)
    assert_allclose(fit(convert(X + np.eye(9)[0] * 2.0**31), y + 2.0**31, 0.1, 1.0).coef, base.coef, atol=1e-7)
    assert_allclose(fit(convert(X), -y, 0.1, 1.0).coef, -base.coef, atol=1e-7)
    for scale in (1e-8, 1e8):
        assert_allclose(fit(convert(X), y * scale, 0.1 * scale, 1.0).coef / scale, base.coef, atol=1e-7)


@pytest.mark.parametrize("shape", [(20_000, 30), (100, 20_000)])
def test_the_same_bits_twice_and_untouched_input(shape):
    X, y = regression(*shape)
    before = X.copy(), y.copy()
    assert_array_equal(fit_path(X, y, 20, n_jobs=2).coef, fit_path(X, y, 20, n_jobs=2).coef)
    assert_array_equal(X, before[0])
    assert_array_equal(y, before[1])


def test_targets_are_independent_models(route):
    X, Y = regression(50, 12, targets=3)
    factors = np.random.default_rng(0).random((3, 12))
    result, path = fit(X, Y, [0.1, 0.2, 0.3], penalty_factor=factors), fit_path(X, Y, 7)
    assert path.coef.shape == (3, 7, 12)
    assert path.predict(X[:5]).shape == (5, 3, 7)
    assert fit(X, Y[:, :1], 0.1).coef.shape == (1, 12)
    for t in range(3):
        assert_optimal(result, X, Y[:, t], result.alpha[t], index=t, penalty_factor=factors[t])
        assert_allclose(path.alphas[t], fit_path(X, Y[:, t], 7).alphas)


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
def test_each_column_on_the_others(route, problem, convert):
    X = problem[0]
    result = fit(convert(X), convert(X), 0.05, penalty_factor=np.where(np.eye(9), np.inf, 1), tol=1e-12)
    assert not np.diag(result.coef).any()
    assert_allclose(result.coef[0, 1:], fit(X[:, 1:], X[:, 0], 0.05, tol=1e-12).coef, atol=1e-6)


def test_options_are_matched_by_name(problem):
    X, y = problem
    by_name = fit(named(X), y, 0.1, penalty_factor={"c1": np.inf}, bounds=(None, pd.Series({"c3": 0.2, "c0": 0.1})))
    by_place = fit(X, y, 0.1, penalty_factor=[1, np.inf] + [1] * 7, bounds=(None, [0.1, None, None, 0.2] + [None] * 5))
    assert_same_model(by_name, by_place)
    assert by_name.coef[3] == 0.2
    with pytest.raises(ValueError, match="'typo'"):
        fit(named(X), y, 0.1, penalty_factor={"typo": 0})


def test_max_iter_gives_one_warning_at_the_callers_line(route):
    X, y = regression(60, 100, correlation=0.95)
    with pytest.warns(fastenet.ConvergenceWarning, match="max_iter") as caught:
        path = fit_path(X, y, [0.01, 0.001], 1.0, max_iter=1)
    assert [warning.filename for warning in caught] == [__file__]
    assert not path.converged.any()
    assert np.all(path.gap > 1e-6)


def test_a_large_sparse_support():
    rng = np.random.default_rng(0)
    X = sparse.random_array((3000, 6000), density=0.003, format="csr", random_state=rng)
    y = X @ rng.normal(size=6000)
    result = fit(X, y, 2e-5, 1.0)
    correlation = X.T @ (y - result.predict(X)) / 3000 / 2e-5
    assert result.n_selected > 1500
    assert np.abs(correlation).max() < 1 + 1e-6
    assert_allclose(correlation[result.coef != 0], np.sign(result.coef[result.coef != 0]), atol=1e-6)


@pytest.mark.parametrize("shape", [(40_000, 150), (20_000, 600), (400, 30_000)])
@pytest.mark.parametrize(("dtype", "order"), [(np.float64, "C"), (np.float32, "F")])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5])
def test_the_workspace_is_a_small_part_of_X(shape, dtype, order, l1_ratio):
    X, y = regression(*shape)
    X = np.asarray(X, dtype, order)
    fit(X, y, 0.1, l1_ratio).predict(X)
    tracemalloc.start()
    fit(X, y, 0.1, l1_ratio).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


def test_the_cost_model_can_be_inspected():
    for shape, route in (((100_000, 50), "moments"), ((50, 500), "columns"), ((300, 20_000), "working set")):
        costs = fastenet.route_costs(*shape)
        assert min(costs, key=costs.get) == route


@pytest.mark.filterwarnings("ignore::fastenet.GridEdgeWarning")
@pytest.mark.parametrize("first_seed", range(0, 1000, 200))
def test_a_slice_of_the_stress_run(first_seed):
    for seed in range(first_seed, first_seed + 200):
        run_case(seed)


def test_a_perfect_fit_with_unpenalised_features_ends():
    """Rounding makes ever new violators, unless a solve of no iterations leaves its model alone."""
    run_case(1143)


@pytest.mark.parametrize("seed", [24457, 25721, 44524])
def test_hard_cases_of_the_second_attempt(seed):
    """A faint null direction, a constant column at a huge bound, and a grid above collinear unpenalised columns."""
    run_case(seed)


def test_the_judge_rejects_a_slightly_wrong_model(problem):
    result = fit(*problem, 0.1)
    with pytest.raises(AssertionError, match="no bound"):
        Judge(*problem, 0.1).check(result.coef * 1.0001, result.intercept, result.gap, True)
