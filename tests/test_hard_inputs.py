"""Inputs that have broken elastic-net libraries: ordinary data is fitted, and bad data is named."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastenet
from benchmarks.datasets import text_like
from fastenet import Moments, fit, fit_batch, fit_cv, fit_groups, fit_path, fit_resamples, fit_rolling

from .data import named, regression
from .judge import Judge, assert_optimal

pytestmark = pytest.mark.filterwarnings("error")

ENTRIES = {
    "fit": lambda X, y, **options: fit(X, y, 0.1, **options),
    "path": lambda X, y, **options: fit_path(X, y, [1.0, 0.1], **options),
    "cv": lambda X, y, **options: fit_cv(X, y, [0.1], cv=3, **options),
    "batch": lambda X, y, **options: fit_batch([X], [y], 0.1, **_one_problem(options)),
    "groups": lambda X, y, **options: fit_groups(X, y, np.arange(len(y)) % 2, 0.1, **options),
    "rolling": lambda X, y, **options: fit_rolling(X, y, 20, 0.1, **options),
    "resamples": lambda X, y, **options: fit_resamples(X, y, 0.1, n_resamples=4, random_state=0, **options),
    "moments": lambda X, y, sample_weight=None, **rest: fit(Moments.from_data(X, y, sample_weight), alpha=0.1, **rest),
}
DATA_ENTRIES = {**ENTRIES, "descent": fastenet.elastic_net_gradient_descent}
every_entry = pytest.mark.parametrize("call", ENTRIES.values(), ids=ENTRIES)
every_reader = pytest.mark.parametrize("call", DATA_ENTRIES.values(), ids=DATA_ENTRIES)


def _one_problem(options):
    return {name: [value] if name == "sample_weight" else value for name, value in options.items()}


def coef_of(result):
    return result[0] if isinstance(result, tuple) else result.coef


@every_reader
def test_containers_and_dtypes(call):
    rng = np.random.default_rng(0)
    X, y = rng.integers(2, size=(40, 3)), rng.integers(9, size=40)
    expected = coef_of(call(X.astype(float), y.astype(float)))
    mixed = named(X).astype({"c0": "Int64", "c1": "boolean", "c2": "float32"})
    forms = [X.tolist(), *(X.astype(dtype) for dtype in (bool, np.uint8, np.float16, ">f8", object))]
    forms += [mixed, named(X).astype("Sparse[int]"), pl.from_pandas(mixed), np.ma.array(X), X[::-1][::-1]]
    for form, target in zip(forms, [y.tolist(), pd.Series(y), pl.Series(y)] * 4, strict=False):
        assert_allclose(coef_of(call(form, target)), expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("name", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
def test_sparse_formats(route, name, kind):
    X, y = regression(40, 12)
    X[np.random.default_rng(0).random(X.shape) < 0.9] = 0
    result, expected = (fit(A, y + 1e6, 0.01, tol=1e-13) for A in (getattr(sparse, f"{name}_{kind}")(X), X))
    assert_allclose(np.append(result.coef, result.intercept), np.append(expected.coef, expected.intercept), atol=1e-6)


def test_duplicate_sparse_entries_are_summed_in_a_copy():
    X = sparse.csr_array(([1.0, 2, 3, 4], [1, 0, 1, 0], [0, 3, 4, 4]), shape=(3, 2))
    assert_allclose(fit(X, [1, 2, 4], 0.1).coef, fit(X.toarray(), [1, 2, 4], 0.1).coef)
    assert_array_equal(X.indices, [1, 0, 1, 0])


def test_a_huge_sparse_matrix_stays_sparse():
    rng = np.random.default_rng(0)
    places = rng.integers(200_000, size=50_000), rng.integers(500_000, size=50_000)
    X = sparse.coo_array((np.ones(50_000), places), shape=(200_000, 500_000))
    result = fit(X, np.outer(X @ np.ones(500_000), np.arange(1, 6)), 1e-4)
    assert result.converged.all()
    assert result.predict(X.tocsr()[[0]]).shape == (1, 5)


def test_one_row_or_one_column(route):
    result = fit([[1.0, 2.0]], [5.0], 0.1)
    assert (result.coef.tolist(), result.intercept) == ([0, 0], 5)
    assert fit_path([[1.0], [2.0], [4.0]], [1, 2, 3], 4).coef.shape == (4, 1)


@every_entry
@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
def test_constant_columns(route, call, convert, problem):
    X, y = problem
    X[:, :3] = 0.1, 0, 1e9 / 3
    weights = np.random.default_rng(0).random(len(y))
    options = {"standardize": True, "sample_weight": weights, "bounds": ({1: 0.5}, None), "penalty_factor": {2: 0}}
    coef = call(convert(X), y, **options).coef
    assert np.all(coef[..., :3] == [0, 0.5, 0])


def test_a_column_that_is_constant_only_inside_a_window(problem):
    X, y = problem
    X[30:80, 0] = 0.7
    assert not fit_rolling(X, y, 20, 0.0, standardize=True).coef[30:61, 0].any()


@every_entry
def test_constant_y(route, call, problem):
    result = call(problem[0], np.full(120, 0.1))
    assert not np.any(result.coef)
    assert np.all(result.intercept == 0.1)
    assert np.all(np.isfinite(np.log(fit_cv(problem[0], np.full(120, 0.1)).alphas)))


@pytest.mark.parametrize("alpha", [0.0, 1e-4, 0.1])
def test_dependent_columns(route, alpha):
    X, y = regression(60, 5)
    for A in (np.hstack([X, X]), np.hstack([X, np.eye(4)[np.arange(60) % 4]]), regression(60, 200)[0]):
        assert_optimal(fit(A, y, alpha, 1.0), A, y, alpha, 1.0)
        assert_optimal(fit(Moments.from_data(A, y), alpha=alpha, l1_ratio=1.0), A, y, alpha, 1.0)


@pytest.mark.parametrize("options", [{"alpha": 0}, {"alpha": 3, "penalty_factor": 0}])
def test_least_squares(route, problem, options):
    X, y = problem
    result = fit(X, y, **options)
    assert_allclose(np.append(result.coef, result.intercept), np.linalg.lstsq(np.c_[X, np.ones(120)], y)[0], atol=1e-9)


@pytest.mark.parametrize("l1_ratio", [1e-4, 0.5, 1.0])
def test_the_top_of_the_grid_allows_for_unpenalised_features(route, problem, l1_ratio):
    X, y = problem
    options = {"penalty_factor": {0: 0, 5: 0}, "bounds": (-3, None), "tol": 1e-13}
    path = fit_path(X, y, 2, l1_ratio, 0.99, **options)
    assert_array_equal(np.flatnonzero(path.coef[0]), [0, 5])
    assert_array_equal(np.flatnonzero(fit(X, y, path.alphas[0], l1_ratio, **options).coef), [0, 5])
    assert path.n_selected[1] > 2
    assert_allclose(X[:, [0, 5]].T @ (y[:, None] - path.predict(X)), 0, atol=1e-4)


def powers(noise):
    x = np.linspace(0, 1, 200)
    return x[:, None] ** np.arange(1, 16), np.sin(20 * x) + noise * np.random.default_rng(0).normal(size=200)


@pytest.mark.parametrize("noise", [0, 1e-3, 0.3])
def test_powers_reach_the_objective_of_lstsq(route, noise):
    X, y = powers(noise)
    ones = np.c_[X, np.ones(200)]
    best = np.mean((y - ones @ np.linalg.lstsq(ones, y)[0]) ** 2)
    results = [
        fit(X, y, 0), fit(sparse.csr_array(X), y, 0), fit_path(X, y, [1, 0]), fit_batch([X], [y], 0),
        fit_rolling(X, y, 200, 0), fit_cv(X, y, [0]), fit(X, y, 0, bounds=(-1e13, 1e13)), fit(X, y, 1e-30),
    ]  # fmt: skip
    for result in results:
        assert np.mean((y - X @ result.coef.reshape(-1, 15)[-1] - np.ravel(result.intercept)[-1]) ** 2) < 1.01 * best
    with pytest.warns(fastenet.ConvergenceWarning, match="nearly dependent"):
        assert not fit(Moments.from_data(X, y), alpha=0).converged


@pytest.mark.parametrize("shape", [(200, 25), (25, 200)])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
def test_wildly_scaled_columns(route, shape, l1_ratio):
    X, y = regression(*shape)
    X *= np.geomspace(1e-6, 1e6, shape[1])
    assert_optimal(fit(X, y, 0.01, l1_ratio), X, y, 0.01, l1_ratio)


@pytest.mark.parametrize(("columns", "options"), [(12_000, {}), (700, {"bounds": (-1e9, None)})])
def test_wildly_scaled_ridge_on_more_columns_than_the_usual_factor_holds(columns, options):
    X, y = regression(60, columns)
    X *= np.geomspace(1e-6, 1e3, columns)
    assert_optimal(fit(X, y, 0.01, 0.0, **options), X, y, 0.01, 0.0, **options)


def test_a_rare_indicator_in_a_million_float32_rows():
    X, y = regression(1_000_000, 3)
    X[:, 0] = np.arange(len(y)) % 200_000 == 7
    X, y = X.astype(np.float32), y + 50 * X[:, 0]
    result = fit(X, y, 1e-6, tol=1e-12)
    assert result.converged
    assert_allclose(result.coef, fit(X.astype(float), y, 1e-6, tol=1e-12).coef, rtol=1e-9)


def test_tol_zero_ends_at_the_rounding_floor(route, problem):
    result = fit(*problem, 0.01, tol=0)
    assert result.converged
    assert result.objective <= Judge(*problem, 0.01).best_objective(result.coef) * (1 + 1e-13)


@every_reader
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, "overflow")])
@pytest.mark.parametrize("convert", [named, sparse.csc_array])
def test_bad_values_are_located(route, call, problem, value, cause, convert):
    X, y = problem
    bad_X, bad_y = X.copy(), y.copy()
    bad_X[17, 4] = bad_y[23] = value
    with pytest.raises(ValueError, match=rf"X has .*{cause}.* row 17, column ('c4'|4)"):
        call(convert(bad_X), y)
    with pytest.raises(ValueError, match=rf"y has .*{cause}.* row 23\."):
        call(convert(X), bad_y)


@every_entry
def test_a_bad_value_is_an_error_even_where_it_has_no_effect(route, call, problem):
    X, y = problem
    X[5, 2] = np.nan
    for options in ({"sample_weight": np.arange(120) != 5}, {"penalty_factor": {2: np.inf}}):
        with pytest.raises(ValueError, match="row 5, column 2"):
            call(X, y, **options)


def test_missing_values():
    column = [1, None, 3]
    masked = np.ma.array([[1.0], [2], [3]], mask=[[0], [1], [0]])
    for X in (pd.DataFrame({"a": column}, dtype="Int64"), pl.DataFrame({"a": column}), [[v] for v in column], masked):
        with pytest.raises(ValueError, match="missing value at row 1"):
            fit(X, [1, 2, 3], 0.1)


@every_reader
@pytest.mark.parametrize(
    ("column", "kind"),
    [
        (["1.5"] * 30, "text"),
        (pd.Categorical([1, 2] * 15), "categorical"),
        (pd.date_range("2020", periods=30), "date"),
        (np.ones(30, complex), "complex"),
    ],
)
def test_columns_that_are_not_numbers(call, column, kind):
    frame = pd.DataFrame({"fine": np.arange(30.0), "odd": column})
    with pytest.raises(ValueError, match=f"'odd' holds {kind}"):
        call(frame, np.ones(30))
    if kind in ("text", "date"):
        with pytest.raises(ValueError, match=f"'odd' holds {kind}"):
            call(pl.from_pandas(frame), np.ones(30))


@every_reader
def test_bad_shapes(call, problem):
    X, y = problem
    for A, b, cause in ((X, y[:-1], "119"), (X[:0], y[:0], "no rows"), (X[:, :0], y, "no columns"), (y, y, "2-D")):
        with pytest.raises(ValueError, match=cause):
            call(A, b)


@every_entry
@pytest.mark.parametrize(
    "options",
    [
        {"sample_weight": -np.ones(120)}, {"sample_weight": np.zeros(120)}, {"sample_weight": np.ones(7)},
        {"penalty_factor": -1}, {"penalty_factor": np.nan}, {"penalty_factor": [1, 2]}, {"l1_ratio": 1.5},
        {"bounds": (1, 0)}, {"bounds": (np.nan, 0)}, {"bounds": (None, -1), "positive": True},
        {"bounds": (1, 2), "penalty_factor": np.inf}, {"tol": -1}, {"max_iter": 0}, {"n_jobs": 0},
        {"coef_init": np.ones(3)},
    ],
)  # fmt: skip
def test_bad_options_are_named(call, problem, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        call(*problem, **options)


def test_bad_penalties_folds_and_windows(problem):
    for alpha in (-1, np.nan, [0.1, 0.2]):
        with pytest.raises(ValueError, match="alpha"):
            fit(*problem, alpha)
    for alpha in ("cv", None):
        with pytest.raises(TypeError, match="alpha"):
            fit(*problem, alpha)
    with pytest.raises(ValueError, match="more folds"):
        fit_cv(*problem, cv=121)
    with pytest.raises(ValueError, match="window=121"):
        fit_rolling(*problem, 121, 0.1)
    for index in (120, -1):
        with pytest.raises(ValueError, match="out of range"):
            fit_cv(*problem, cv=[([0, 1, index], [2])])


@pytest.mark.parametrize(
    ("name", "field", "value"),
    [
        ("csr", "indices", 9),
        ("csc", "indices", -1),
        ("csr", "indptr", 10**6),
        ("coo", "row", 120),
        ("bsr", "indices", 99),
    ],
)
def test_malformed_sparse_structure(problem, name, field, value):
    X = getattr(sparse, f"{name}_array")(problem[0])
    getattr(X, field)[3] = value
    for call in (lambda: fit(X, problem[1], 0.1), lambda: fit(*problem, 0.1).predict(X)):
        with pytest.raises(ValueError, match="malformed"):
            call()


def test_too_large_says_how_large(problem):
    for call in (lambda: fit_path(*problem, 10**12), lambda: fit_resamples(*problem, alphas=10**6, n_resamples=10**6)):
        with pytest.raises(fastenet.TooLargeError, match="GB"):
            call()


def test_a_reordered_index_is_ambiguous(problem):
    X, y = named(problem[0]), pd.Series(problem[1])
    with pytest.raises(ValueError, match="another order"):
        fit(X, y[::-1], 0.1)


@pytest.mark.parametrize("l1_ratio", [0.99, 1.0])
@pytest.mark.parametrize("correlation", [0.0, 0.9999])
def test_a_very_weak_penalty_on_wide_data_takes_few_iterations(route, correlation, l1_ratio):
    X, _ = regression(200, 1300, correlation=correlation)
    y = X[:, ::3] @ np.random.default_rng(1).normal(size=434)
    alpha = 1e-6 * fit_path(X, y, 1, l1_ratio).alphas[0]
    assert_optimal(fit(X, y, alpha, l1_ratio, max_iter=1500), X, y, alpha, l1_ratio)


def test_a_top_alpha_that_overflows_ends():
    X, y = regression(100, 70)
    assert fit(X, y, 1e300, 1.0, penalty_factor=np.full(70, 1e-320)).converged


@pytest.mark.parametrize("seed", range(3))
def test_bounded_least_squares_on_nearly_equal_columns_takes_few_iterations(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(30, 3)) @ rng.normal(size=(3, 450)) + 1e-4 * rng.normal(size=(30, 450))
    y = X[:, :150] @ rng.normal(size=150) + 0.01 * rng.normal(size=30)
    bounds = rng.choice([-np.inf, -1, -0.1, 0, 0.05], 450), rng.choice([0.05, 0.3, np.inf], 450)
    assert_optimal(fit(X, y, 0.0, bounds=bounds, max_iter=3000), X, y, 0.0, bounds=bounds)


def test_slow_progress_at_a_weak_penalty_is_not_taken_for_rounding():
    rng = np.random.default_rng(4)
    X = text_like(rng, 500, 20_000, 0.8)[0]
    y = X @ (rng.normal(size=20_000) * (rng.random(20_000) < 0.1))
    y = y / y.std() + 0.3 * rng.normal(size=500)
    result = fit(X, y, 1e-7 * np.abs(X.T @ (y - y.mean())).max() / 500, 1.0)
    residual = y - result.predict(X)
    assert result.converged
    assert np.abs(X.T @ residual).max() / 500 == pytest.approx(result.alpha, rel=1e-4)


@every_entry
@pytest.mark.parametrize("unit", [1e-150, 1e-170, 1e-310])
def test_data_whose_squares_underflow_are_refused(call, unit, problem):
    X, y = problem
    X[:70], y[:70] = X[:70] * (np.arange(70) > 40)[:, None], 0.0
    for name, arguments in (("X", (X * unit, y)), ("y", (X, y * unit)), ("y", (X, np.column_stack([y, y * unit])))):
        with pytest.raises(ValueError, match=f"{name} has values .* underflow"):
            call(*arguments)
    X[:, 0] *= unit
    assert np.all(call(X, np.column_stack([y, 0 * y])).converged)


def test_folds_of_moments_whose_squares_underflow_are_refused(problem):
    X, y = problem
    with pytest.raises(ValueError, match="underflow"):
        fit_cv([Moments.from_data(X[k::2], y[k::2] * 1e-170) for k in range(2)])
