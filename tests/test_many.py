"""Each model of a batch, group, window or resample is that problem alone."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastenet
from fastenet import fit, fit_batch, fit_cv, fit_groups, fit_resamples, fit_rolling

from .data import named, regression
from .judge import assert_optimal

pytestmark = pytest.mark.filterwarnings("ignore::fastenet.GridEdgeWarning")
OPTIONS = {"standardize": True, "penalty_factor": [0, 1, 2, 1, np.inf], "bounds": (-0.2, 1.5)}


def batch(shapes):
    return map(list, zip(*(regression(n, p, seed) for seed, (n, p) in enumerate(shapes)), strict=True))


@pytest.mark.parametrize("stack", [list, np.array, np.asfortranarray])
def test_batch(route, stack):
    Xs, ys = batch([(30, 5)] * 4)
    weights, alphas = np.random.default_rng(0).random((4, 30)), [0.1, 0.0, 0.3, 9.0]
    result = fit_batch(stack(Xs), stack(ys), alphas, sample_weight=weights, coef_init=np.ones((4, 5)), **OPTIONS)
    for i in range(4):
        assert_optimal(result, Xs[i], ys[i], alphas[i], index=i, sample_weight=weights[i], **OPTIONS)
        assert_allclose(result.predict(stack(Xs))[i], Xs[i] @ result.coef[i] + result.intercept[i])


def test_unequal_and_degenerate_problems(route):
    Xs, ys = batch([(30, 5), (1, 3), (8, 40), (12, 5), (9, 3)])
    ys[3][:], Xs[4] = 2.5, sparse.csr_array(Xs[4])
    result = fit_batch(Xs, ys, 0.1, tol=1e-12)
    assert isinstance(result.coef, list)
    assert result.to_frame().shape == (5, 40)
    for i, predictions in enumerate(result.predict(Xs)):
        alone = fit(Xs[i], ys[i], 0.1, tol=1e-12)
        assert_allclose(result.coef[i], alone.coef, atol=1e-6)
        assert_allclose(predictions, alone.predict(Xs[i]), atol=1e-5)


def test_a_long_list_is_cut_into_slabs(monkeypatch):
    Xs, ys = batch([(20 + i, 4) for i in range(30)])
    expected = fit_batch(Xs, ys, np.linspace(0.1, 1, 30))
    monkeypatch.setattr("fastenet._inputs.batch._SLAB_VALUES", 500)
    assert_array_equal(fit_batch(Xs, ys, np.linspace(0.1, 1, 30)).coef, expected.coef)


@pytest.mark.parametrize("alpha", [0.1, "cv"])
def test_large_members_of_a_list_are_read_in_place(alpha):
    Xs, ys = batch([(40, 30), (60_000, 30), (25, 30), (9, 30), (50_000, 30)])
    fit_batch(Xs, ys, alpha)
    tracemalloc.start()
    result = fit_batch(Xs, ys, alpha)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < Xs[1].nbytes / 2
    for i in range(5):
        assert_optimal(result, Xs[i], ys[i], result.alpha[i], index=i)
    Xs[4][5, 2] = Xs[3][1, 7] = np.nan
    with pytest.raises(ValueError, match="Problem 3: X has NaN or a missing value at row 1, column 7"):
        fit_batch(Xs, ys, alpha)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5])
def test_large_and_small_groups_choose_as_fit_cv_does(l1_ratio):
    X, y = regression(40_000, 40)
    groups, weights = np.minimum(np.arange(40_000) % 400, 2), 1.0 + np.arange(40_000) % 3
    result = fit_groups(X, y, groups, "cv", l1_ratio, alphas=15, sample_weight=weights, tol=1e-12)
    for group in range(3):
        own = groups == group
        alone = fit_cv(X[own], y[own], 15, l1_ratio, sample_weight=weights[own], tol=1e-12)
        assert result.alpha[group] == pytest.approx(alone.alpha)


@pytest.mark.parametrize("weighted_rows", [8, 24])
def test_folds_without_weight_are_left_out_on_every_route(route, weighted_rows):
    X, y = regression(40, 5)
    weights = np.arange(40) < weighted_rows
    result = fit_batch([X], [y], "cv", alphas=15, sample_weight=[weights], tol=1e-12)
    X, y = X[weights], y[weights]
    expected = fit_cv(X, y, 15, cv=3, tol=1e-12).alpha if weighted_rows > 8 else fastenet.fit_path(X, y, 1).alphas[0]
    assert result.alpha[0] == pytest.approx(expected)


def test_frames_in_a_batch_are_matched_by_name(problem):
    X, y = named(problem[0]), problem[1]
    frames = [X, X.iloc[:, ::-1]]
    result = fit_batch(frames, [y, y], 0.1, penalty_factor={"c0": np.inf})
    assert_allclose(*result.coef, atol=1e-9)
    assert_allclose(*result.predict(frames), atol=1e-8)
    different = fit_batch([X[["c0", "c1"]], X[["c1", "c2"]]], [y, y], 0.1, penalty_factor={"c0": np.inf})
    assert different.to_frame().loc[0, "c0"] == 0
    assert np.isnan(different.to_frame().loc[1, "c0"])


@pytest.mark.parametrize("rule", ["min", "1se"])
def test_alpha_cv_is_fit_cv_on_each(route, rule):
    Xs, ys = batch([(33, 5), (3, 5), (1, 5), (50, 5)])
    result = fit_batch(Xs, ys, "cv", alphas=15, rule=rule, tol=1e-12)
    for i in (0, 1, 3):
        alone = fit_cv(Xs[i], ys[i], 15, cv=min(5, len(ys[i])), rule=rule, tol=1e-12)
        assert result.alpha[i] == pytest.approx(alone.alpha)
        assert_allclose(result.coef[i], alone.coef, atol=1e-5)
    assert (result.n_selected[2], result.intercept[2]) == (0, ys[2][0])


def test_one_hard_problem_costs_one_warning():
    Xs, ys = batch([(40, 30)] * 3)
    with pytest.warns(fastenet.ConvergenceWarning, match="1 of 3") as caught:
        result = fit_batch(Xs, ys, [99, 1e-4, 99], max_iter=1)
    assert len(caught) == 1
    assert result.converged.tolist() == [True, False, True]


@pytest.mark.parametrize("stack", [list, np.array])
def test_a_bad_problem_is_named(stack):
    Xs, ys = batch([(10, 3)] * 4)
    with pytest.raises(ValueError, match=r"Problem 1.*sample_weight"):
        fit_batch(stack(Xs), stack(ys), 0.1, sample_weight=np.ones((4, 10)) * [[1], [0], [1], [1]])
    Xs[2][7, 1] = np.inf
    with pytest.raises(ValueError, match="Problem 2: X has infinity at row 7, column 1"):
        fit_batch(stack(Xs), stack(ys), 0.1)
    with pytest.raises(ValueError, match="Group 'c'"):
        fit_groups(np.vstack(Xs), np.hstack(ys), np.repeat(list("abcd"), 10), 0.1)
    Xs[2][7, 1], ys[3][0] = 0.0, np.nan
    with pytest.raises(ValueError, match="Problem 3: y has NaN"):
        fit_batch(stack(Xs), stack(ys), 0.1)


LABELS = {
    "small integers": lambda codes: codes * 2,
    "large integers": lambda codes: codes * 10**12 - 5,
    "list": lambda codes: [f"g{code}" for code in codes],
    "categorical": lambda codes: pd.Series(codes).map(str).astype("category"),
    "polars": lambda codes: pl.Series([f"g{code}" for code in codes]),
    "dates": lambda codes: pd.Series(pd.to_datetime(codes, unit="D")),
}


@pytest.mark.parametrize("label", LABELS.values(), ids=LABELS)
@pytest.mark.parametrize("convert", [np.asfortranarray, sparse.csc_array])
def test_groups(route, label, convert):
    X, y = regression(90, 5)
    codes = np.random.default_rng(0).choice(3, 90, p=[0.1, 0.3, 0.6])
    result = fit_groups(convert(X), y, label(codes), [0.1, 0.2, 0.3], **OPTIONS)
    for g in range(3):
        assert_optimal(result, X[codes == g], y[codes == g], result.alpha[g], index=g, **OPTIONS)
    expected = (X * result.coef[codes]).sum(axis=1) + result.intercept[codes]
    assert_allclose(result.predict(convert(X[codes > 0]), label(codes[codes > 0])), expected[codes > 0])
    with pytest.raises(ValueError, match="no model was fitted for"):
        result.predict(X, label(codes + 1))


def test_group_labels(problem):
    labels = np.array(["b", "a"] * 60, object)
    result = fit_groups(*problem, labels, {"b": 0.5, "a": 0.1})
    assert (result.groups.tolist(), result.alpha.tolist()) == (["a", "b"], [0.1, 0.5])
    assert result.to_frame().index.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="'z'"):
        result.predict(problem[0][:1], ["z"])
    labels[9] = None
    for missing in (labels, pd.Series(labels), np.where(np.arange(120) == 9, np.nan, 1)):
        with pytest.raises(ValueError, match="missing label at row 9"):
            fit_groups(*problem, missing, 0.1)


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("window", "step", "min_rows", "halflife"),
    [(25, 1, None, None), (25, 7, 4, 10.0), (None, 3, 10, None), (None, 1, None, 5.0), (6, 11, None, None)],
)
def test_rolling(window, step, min_rows, halflife, convert):
    X, y = regression(100, 5)
    weights = np.random.default_rng(0).random(100)
    result = fit_rolling(convert(X), y, window, 0.1, 0.5, step, min_rows, halflife, sample_weight=weights, **OPTIONS)
    assert_array_equal(result.ends, np.arange(min_rows or window or 1, 101, step))
    expected = np.full(100, np.nan)
    for i, end in enumerate(result.ends):
        rows = np.arange(max(end - (window or end), 0), end)
        faded = weights[rows] * 0.5 ** ((end - 1 - rows) / (halflife or np.inf))
        assert_optimal(result, X[rows], y[rows], 0.1, index=i, sample_weight=faded, **OPTIONS)
        expected[end:] = X[end:] @ result.coef[i] + result.intercept[i]
    assert_allclose(result.forecast, expected)


def test_rolling_does_not_drift_after_an_outlier():
    X, y = regression(30_000, 4)
    X[:, 0] += 1.7e9
    X[100], y[100] = 1e14, -1e14
    result = fit_rolling(X, y, 50, 0.05)
    for i in (101, 150, 29_950):
        assert_optimal(result, X[i : i + 50], y[i : i + 50], 0.05, index=i)


def test_a_few_long_sparse_windows():
    X, y = sparse.random_array((2000, 400), density=0.01, random_state=0).tocsc(), np.sin(np.arange(2000))
    result = fit_rolling(X, y, 1500, 1e-3, step=250, halflife=900)
    assert_optimal(result, X[500:], y[500:], 1e-3, index=2, sample_weight=2 ** (np.arange(1500) / 900))


def test_rolling_on_wide_data():
    X, y = regression(30, 3000)
    result = fit_rolling(X, y, 25, 0.3)
    assert_optimal(result, X[5:], y[5:], 0.3, index=5)
    assert result.forecast[29] == pytest.approx(X[29] @ result.coef[4] + result.intercept[4])


@pytest.mark.parametrize("method", ["bootstrap", "subsample"])
def test_resamples(route, method):
    X, y = regression(61, 5)
    result = fit_resamples(X, y, None, 0.5, 40, method, 3, alphas=[0.1, 0.9], **OPTIONS)
    counts = np.array([result.row_counts(i) for i in range(40)])
    assert np.all(counts.sum(axis=1) == (61 if method == "bootstrap" else 30))
    assert (counts.max() > 1) == (method == "bootstrap")
    assert counts.any(axis=0).all()
    assert_optimal(result, X, y, 0.9, index=(7, 1), sample_weight=counts[7], **OPTIONS)
    assert_array_equal(result.selection_frequency, (result.coef != 0).mean(axis=0))


@pytest.mark.parametrize("shape", [(3000, 30), (60, 20_000)])
def test_resamples_depend_on_the_seed_and_not_on_n_jobs(shape):
    X, y = regression(*shape)
    one, two, other = (
        fit_resamples(X, y, alphas=4, n_resamples=16, random_state=seed, n_jobs=jobs)
        for seed, jobs in ((1, 1), (1, 2), (2, 2))
    )
    assert_array_equal(one.selection_frequency, (two.coef != 0).mean(axis=0))
    assert_array_equal(one.coef, two.coef)
    assert not np.array_equal(one.coef, other.coef)


def test_several_targets_everywhere(route):
    X, Y = regression(40, 4, targets=2)
    calls = [
        lambda y: fit_groups(X, y, np.arange(40) % 2, "cv", alphas=5, tol=1e-12),
        lambda y: fit_batch([X[:25], X[25:]], [y[:25], y[25:]], 0.1, tol=1e-12),
        lambda y: fit_rolling(X, y, 30, 0.1, tol=1e-12),
        lambda y: fit_resamples(X, y, alphas=3, n_resamples=3, random_state=0, tol=1e-12),
    ]
    for call in calls:
        assert_allclose(call(Y).coef[:, 1], call(Y[:, 1]).coef, atol=1e-5)
