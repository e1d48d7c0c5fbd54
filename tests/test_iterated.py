"""Models that select very many features, and ridge paths, from products with X'X."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fastenet import ConvergenceWarning, Moments, fit, fit_cv, fit_path
from fastenet._engine.iterated.proximal import _Iteration

from .data import regression, with_covariates
from .judge import Judge, assert_optimal
from .stress import forced
from .test_smooth import closed_form

pytestmark = pytest.mark.filterwarnings("error")
FORMS = {"C": np.array, "F float32": lambda X: np.asfortranarray(X, np.float32), "csc": sparse.csc_array}


def problem(shape, form, plain, targets=None):
    X, y = regression(*shape, correlation=0.1, targets=targets)
    rng = np.random.default_rng(0)
    X = (X * (rng.random(shape) < 0.3)).astype(np.float32).astype(float)
    X[:, 3] = 0.0
    options = {
        "sample_weight": rng.integers(3, size=shape[0]),
        "penalty_factor": rng.choice([0.5, 3, np.inf], shape[1]),
        "fit_intercept": False,
        "standardize": True,
    }
    return FORMS[form](X), y, {} if plain else options


def words(rows, columns):
    rng = np.random.default_rng(0)
    X = sparse.random_array((rows, columns), density=20 / columns, format="csr", rng=rng)
    return X, X @ rng.normal(size=columns) + rng.normal(size=rows)


@pytest.fixture
def outcomes():
    """Whether each run of the iterations found its model."""
    found, run = [], _Iteration.run
    with mock.patch.object(_Iteration, "run", lambda self: found.append(run(self)) or found[-1]):
        yield lambda: [model is not None for model in found]


@pytest.mark.parametrize("tol", [1e-2, 1e-6, 1e-9])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.05, 1.0])
@pytest.mark.parametrize("shape", [(300, 90), (90, 300), (30, 700)])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("plain", [False, True])
def test_the_gap_is_a_bound(plain, form, shape, l1_ratio, tol, outcomes):
    X, y, options = problem(shape, form, plain)
    options |= {} if plain else {"bounds": (np.resize([-np.inf, -0.01, 0], shape[1]), 0.2)}
    with (
        forced("crowded set" if form == "csc" and l1_ratio else "iterated"),
        mock.patch("fastenet._engine.base.gates._FEWEST_CANDIDATES", 1),
    ):
        result = fit(X, y, 0.1, l1_ratio, tol=tol, coef_init=None if plain else np.eye(shape[1])[0], **options)
    assert outcomes() == [True]
    assert_optimal(result, X, y, 0.1, l1_ratio, tol=tol, **options)
    judge, weights = Judge(X, y, 0.1, l1_ratio, **options), options.pop("sample_weight", None)
    best = fit(Moments.from_data(X, y, weights), alpha=0.1, l1_ratio=l1_ratio, tol=1e-13, **options).coef
    assert 1 - judge.objective(best) / judge.objective(result.coef) <= result.gap <= tol
    if tol < 1e-6:
        assert np.array_equal(result.coef == 0, best == 0)


@pytest.mark.parametrize("tol", [1e-2, 1e-6, 1e-11])
@pytest.mark.parametrize("shape", [(300, 90), (90, 300)])
@pytest.mark.parametrize("convert", [np.array, lambda X: np.asfortranarray(X, np.float32)])
@pytest.mark.parametrize("plain", [False, True])
def test_the_gap_of_iterated_ridge_is_a_bound(plain, convert, shape, tol):
    X, y = regression(*shape)
    X, rng = convert(X), np.random.default_rng(0)
    X[:, 3] = 2.0
    factors = np.where(np.arange(shape[1]) == 3, np.inf, rng.choice([0.5, 3, np.inf], shape[1]))
    options = {"sample_weight": rng.integers(3, size=shape[0]), "penalty_factor": factors}
    options = {} if plain else {**options, "fit_intercept": False, "standardize": True}
    with forced("iterated"):
        result = fit(X, y, 0.5, 0.0, tol=tol, coef_init=None if plain else np.ones(shape[1]), **options)
    judge = Judge(X, y, 0.5, 0.0, **options)
    assert result.route == "iterated"
    assert 1 - judge.objective(closed_form(judge)) / judge.objective(result.coef) <= result.gap <= tol
    assert_optimal(result, X, y, 0.5, 0.0, tol=tol, **options)


@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0.01, 1.0), (1.0, 0.005)])
def test_a_large_dense_model_iterates(alpha, l1_ratio):
    X, y = regression(2000, 1500, correlation=0)
    result = fit(X, y, alpha, l1_ratio)
    assert result.route == "iterated"
    assert_optimal(result, X, y, alpha, l1_ratio)
    assert 0 < np.count_nonzero(result.coef) < 1500
    assert fit(X, y, 30 * alpha, l1_ratio).route != "iterated"
    with pytest.warns(ConvergenceWarning):
        assert not fit(X, y, alpha, l1_ratio, max_iter=2).converged


def test_the_working_set_goes_on_if_iterations_give_up(outcomes):
    X, y = regression(2000, 1500, correlation=0)
    with mock.patch("fastenet._engine.iterated.proximal.iterations_instead", return_value=0):
        result = fit(X, y, 0.01, 1.0)
    assert (outcomes(), result.route) == ([False], "rounded")
    assert_optimal(result, X, y, 0.01, 1.0)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_a_large_sparse_model_iterates(l1_ratio, outcomes):
    X, y = words(3000, 1500)
    result = fit(X, y, 3e-4, l1_ratio)
    assert outcomes() == [True]
    assert_optimal(result, X, y, 3e-4, l1_ratio)
    X.data[X.indptr[7]] = np.inf
    with pytest.raises(ValueError, match="infinity at row 7"):
        fit(X, y, 3e-4, l1_ratio)


@pytest.mark.parametrize(("offset", "iterates"), [(200, True), (1e7, False)])
def test_sparse_ridge_with_a_full_and_a_constant_column(offset, iterates, outcomes):
    X, y = words(3000, 1500)
    X = sparse.hstack([X, np.c_[offset + np.cos(y), np.full(3000, 0.1)]], "csr")
    result = fit(X, y, 3e-4, 0.0)
    assert any(outcomes()) == iterates
    assert_optimal(result, X, y, 3e-4, 0.0)
    assert result.feature_variances[-2] == pytest.approx(np.cos(y).var(), rel=1e-8)


@pytest.mark.parametrize("tol", [1e-2, 1e-6, 1e-9])
@pytest.mark.parametrize("shape", [(300, 90), (90, 300)])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("plain", [False, True])
def test_a_ridge_path_is_within_its_gaps_of_the_closed_form(plain, form, shape, tol):
    X, Y, options = problem(shape, form, plain, 2)
    alphas = [0.3, 100, 0.02, 3]
    with forced("iterated"), mock.patch("fastenet._engine.solvers.RidgePathSolver._usual_solver", None):
        path = fit_path(X, Y, alphas, 0.0, tol=tol, **options)
    for t, a in np.ndindex(path.gap.shape):
        judge = Judge(X, Y[:, t], alphas[a], 0.0, **options)
        assert 1 - judge.objective(closed_form(judge)) / judge.objective(path.coef[t, a]) <= path.gap[t, a] <= tol
        assert_optimal(path, X, Y[:, t], alphas[a], 0.0, (t, a), tol, **options)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.05, 1.0])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("plain", [False, True])
def test_covariates_are_projected_out(plain, form, l1_ratio, outcomes):
    X, Y, options = problem((300, 90), "C", plain, 2)
    X, Y, factors = with_covariates(X, Y)
    X, y = FORMS[form](X.astype(np.float32).astype(float)), Y[:, 1]
    options["penalty_factor"] = np.where(factors, options.get("penalty_factor", 1), 0)
    options["bounds"] = (np.where(factors, -0.1, -np.inf), None) if l1_ratio else None
    with forced("crowded set" if form == "csc" and l1_ratio else "iterated"):
        result = fit(X, y, 0.01, l1_ratio, coef_init=np.full(90, 1e-3 * plain * (form != "csc")), **options)
    with forced("iterated"), mock.patch("fastenet._engine.solvers.RidgePathSolver._usual_solver", None):
        path = fit_path(X, y, [1, 0.01], 0.0, **{**options, "bounds": None})
    assert outcomes() == [True]
    assert path.route == "iterated"
    assert_optimal(result, X, y, 0.01, l1_ratio, **options)
    assert_optimal(path, X, y, 0.01, 0.0, 1, **{**options, "bounds": None})


@pytest.mark.parametrize("difference", [1e-6, 1e-9])
def test_nearly_dependent_covariates_are_not_projected_out(difference):
    X, Y, factors = with_covariates(*regression(300, 90, targets=1), difference)
    with forced("iterated"):
        assert fit(X, Y, 0.01, 0.0, penalty_factor=factors).objective < 1e-3
        assert fit_path(X, Y, [1, 0.01], 0.0, penalty_factor=factors).objective.max() < 1e-3


def test_ridge_folds_agree_with_those_of_moments():
    X, y = words(6000, 1500)
    result = fit_cv(X, y, 100, 0.0, cv=3)
    expected = fit_cv([Moments.from_data(X[i : i + 2000], y[i : i + 2000]) for i in (0, 2000, 4000)], None, 100, 0.0)
    assert result.route == "iterated"
    assert_allclose(result.alphas, expected.alphas)
    assert_allclose(result.mse, expected.mse, rtol=1e-3)
    assert_optimal(result, X, y, result.alpha, 0.0)


@pytest.mark.parametrize("trouble", ["scales", "offset", "constant y", "tiny alpha"])
def test_a_ridge_path_that_products_do_not_suit_is_solved_anyway(trouble):
    X, Y, _ = problem((300, 250), "C", True, 2)
    X *= np.geomspace(1e-3, 1e3, 250) if trouble == "scales" else 1
    X[:, 0] += 1e6 * (trouble == "offset")
    Y[:, 1] *= trouble != "constant y"
    alphas = [1.0, 1e-12 if trouble == "tiny alpha" else 1e-3]
    with forced("iterated"):
        path = fit_path(sparse.csr_array(X), Y, alphas, 0.0)
        assert_optimal(path, X, Y[:, 1], alphas[1], 0.0, (1, 1))
        Y[5, 1] = np.nan
        with pytest.raises(ValueError, match="y has NaN"):
            fit_path(sparse.csr_array(X), Y, alphas, 0.0)
