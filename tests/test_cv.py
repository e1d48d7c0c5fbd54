import pickle
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import model_selection as splitters
from sklearn.datasets import load_diabetes
from sklearn.linear_model import ElasticNetCV

import fastenet
from fastenet import fit, fit_cv, fit_path
from fastenet._engine.base.sample import merged, moments_of

from .data import regression

pytestmark = pytest.mark.filterwarnings("ignore::fastenet.GridEdgeWarning")


def test_scikit_learn_agrees(route, problem):
    ours = fit_cv(*problem, 20, [0.3, 1.0], cv=7, tol=1e-13)
    theirs = ElasticNetCV(alphas=20, l1_ratio=[0.3, 1.0], cv=7, tol=1e-12, max_iter=10**6).fit(*problem)
    assert_allclose(ours.mse, theirs.mse_path_, rtol=1e-5)
    assert (ours.alpha, ours.l1_ratio) == pytest.approx((theirs.alpha_, theirs.l1_ratio_))
    assert_allclose(ours.coef, theirs.coef_, atol=1e-6)
    assert_array_equal(ours.coef, ours.path.coef[ours.alphas == ours.alpha][0])


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    "cv",
    [
        splitters.KFold(4, shuffle=True, random_state=0),
        splitters.TimeSeriesSplit(3, gap=5, max_train_size=200),
        splitters.ShuffleSplit(2, train_size=0.5, test_size=0.2, random_state=0),
        splitters.RepeatedKFold(n_splits=3, n_repeats=4, random_state=0),
        splitters.GroupKFold(3),
        splitters.ShuffleSplit(9, train_size=0.2, test_size=0.01, random_state=0),
        [(np.arange(300).repeat(2)[7:], np.arange(250, 400))],
        [(np.arange(200), np.array([203, 201, 201, 204])), (np.arange(40).repeat(np.arange(40)), np.arange(400))],
    ],
)
def test_each_fold_is_a_fit_on_its_training_rows_alone(route, cv, convert):
    X, y = regression(400, 6)
    X *= np.linspace(1, 3, 400)[:, None]
    weights, options = np.random.default_rng(0).random(400), {"standardize": True, "positive": True, "tol": 1e-13}
    groups = np.arange(400) % 7 if isinstance(cv, splitters.GroupKFold) else None
    result = fit_cv(convert(X), y, [0.1, 1.0, 0.5], cv=cv, groups=groups, sample_weight=weights, **options)
    total, uses = np.zeros(400), np.zeros(400)
    for fold, (train, test) in enumerate(cv if isinstance(cv, list) else cv.split(X, y, groups)):
        predictions = fit_path(X[train], y[train], result.alphas, sample_weight=weights[train], **options).predict(
            X[test]
        )
        assert_allclose(
            result.mse[:, fold], np.average((predictions - y[test, None]) ** 2, 0, weights[test]), rtol=1e-6
        )
        total[test] += predictions[:, list(result.alphas).index(result.alpha)]
        uses[test] += 1
    assert_allclose(result.oof_predictions, total / np.where(uses, uses, np.nan), atol=1e-5)


def test_an_outlier_in_the_future_does_not_reach_the_past(problem):
    X, y = problem
    before = fit_cv(X, y, [0.1], cv=splitters.TimeSeriesSplit(4)).mse
    X[-1] = 1e15
    assert_array_equal(fit_cv(X, y, [0.1], cv=splitters.TimeSeriesSplit(4)).mse[:, :3], before[:, :3])


def test_one_standard_error_rule(problem):
    result = fit_cv(*problem, rule="1se")
    mean, best = result.mse.mean(axis=1), result.mse.mean(axis=1).argmin()
    limit = mean[best] + result.mse[best].std(ddof=1) / np.sqrt(5)
    assert (
        result.alpha == result.alpha_1se == result.alphas[mean <= limit].max() > result.alpha_min == result.alphas[best]
    )
    assert_allclose(result.coef, fit(*problem, result.alpha).coef, atol=1e-4)


def test_each_target_chooses_for_itself(route):
    X, Y = regression(60, 8, targets=3)
    Y[:, 1] = X.sum(axis=1) + 4 * np.random.default_rng(1).normal(size=60)
    together = fit_cv(X, Y, 12, [0.0, 1.0], tol=1e-12)
    assert together.l1_ratio.tolist() == [1.0, 0.0, 1.0]
    assert together.mse.shape == (3, 2, 12, 5)
    for t in range(3):
        alone = fit_cv(X, Y[:, t], 12, [0.0, 1.0], tol=1e-12)
        assert (together.alpha[t], together.l1_ratio[t]) == pytest.approx((alone.alpha, alone.l1_ratio))
        assert_allclose(together.path.coef[t], alone.path.coef, atol=1e-5)
        assert_allclose(together.oof_predictions[:, t], alone.oof_predictions, atol=1e-5)


@pytest.mark.parametrize("rows", [15, 16, 17, 29, 30, 31, 45])
@pytest.mark.parametrize("listed", [False, True])
def test_leave_one_out_ridge_has_its_closed_form(rows, listed):
    X, y = regression(rows, 3)
    A = np.column_stack([X, np.ones(rows)])
    hat = A @ np.linalg.solve(A.T @ A + np.diag([0.1 * (rows - 1)] * 3 + [0]), A.T)
    misses = (y - hat @ y) / (1 - np.diag(hat))
    result = fit_cv(X, y, [0.1], 0.0, cv=splitters.LeaveOneOut() if listed else rows, tol=1e-14)
    assert_allclose(result.mse[0], misses**2, atol=1e-5)
    assert_allclose(result.oof_predictions, y - misses, atol=1e-5)


def test_repeated_folds_share_their_passes():
    X, y = regression(3000, 5)
    with mock.patch("fastenet._engine.many.fold_sources.moments_of", wraps=moments_of) as read:
        fit_cv(X, y, 5, cv=splitters.RepeatedKFold(n_splits=10, n_repeats=3, random_state=0))
    assert sum(call.args[0].size for call in read.call_args_list) == 3 * len(X)


def test_many_folds_merge_few_parts_each():
    X, y = regression(300, 5)
    with mock.patch("fastenet._engine.many.fold_sources.merged", wraps=merged) as merge:
        fit_cv(X, y, 2, cv=300)
    assert max(len(call.args[0]) for call in merge.call_args_list) <= 16


@pytest.mark.parametrize("convert", [np.asfortranarray, lambda X: X.astype(np.float32), sparse.csr_array])
def test_errors_on_rows_span_blocks_and_panels(convert):
    X, y = regression(420, 150)
    X, weights = X.astype(np.float32).astype(float), np.arange(420) % 4
    result = fit_cv(convert(X), y, 6, cv=3, sample_weight=weights, tol=1e-13)
    path = fit_path(X[140:], y[140:], result.alphas, sample_weight=weights[140:], tol=1e-13)
    assert_allclose(result.mse[:, 0], np.average((path.predict(X[:140]).T - y[:140]) ** 2, 1, weights[:140]), 1e-5)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
def test_the_units_of_standardised_columns_do_not_matter(route, problem, l1_ratio):
    X, y = problem
    units = np.geomspace(1e-4, 1e3, X.shape[1])
    plain, scaled = (fit_cv(A, y, 15, l1_ratio, standardize=True, tol=1e-13) for A in (X, X * units))
    assert_allclose(scaled.alphas, plain.alphas)
    assert_allclose(scaled.mse, plain.mse, 1e-5)


@pytest.mark.filterwarnings("error::fastenet.GridEdgeWarning")
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1), (1e-3, 1e4), (1e5, 1e-3)])
def test_the_ridge_grid_holds_the_best_alpha_in_any_units(x_unit, y_unit):
    X, y = load_diabetes(return_X_y=True)
    best = fit_cv(X, y, np.geomspace(1e-9, 1e3, 200), 0.0).mse.mean(axis=1).min()
    assert fit_cv(X * x_unit, y * y_unit, l1_ratio=0.0).mse.mean(axis=1).min() < 1.002 * best * y_unit**2


@pytest.mark.filterwarnings("error::fastenet.GridEdgeWarning")
def test_an_error_that_is_still_falling_is_reported(problem):
    X, y = problem
    X[:, 0] *= 1000
    with pytest.warns(fastenet.GridEdgeWarning, match=r"standardize.*eps"):
        assert fit_cv(X, y).at_grid_edge
    assert not fit_cv(X, y, standardize=True).at_grid_edge


def test_out_of_fold_predictions_are_stored_but_X_is_not():
    X, y = regression(5000, 20)
    result = fit_cv(X, y, 5)
    stored = pickle.dumps(result)
    assert len(stored) < X.nbytes / 10
    assert_array_equal(pickle.loads(stored).oof_predictions, result.oof_predictions)


def test_changing_X_before_the_second_pass_is_an_error(problem):
    X, y = problem
    result = fit_cv(X, y)
    X *= 2
    with pytest.raises(ValueError, match="changed"):
        _ = result.oof_predictions


def test_groups_without_a_splitter_and_weightless_folds(problem):
    with pytest.raises(ValueError, match="GroupKFold"):
        fit_cv(*problem, groups=np.arange(120) % 3)
    with pytest.raises(ValueError, match="fold 0"):
        fit_cv(*problem, sample_weight=np.arange(120) > 50)


@pytest.mark.parametrize(("shape", "l1_ratio"), [((90, 60), [0.5, 1.0]), ((90, 60), 0.0), ((40, 200), 0.0)])
def test_a_path_larger_than_the_data_is_made_later_from_a_copy(shape, l1_ratio, monkeypatch):
    (X, Y), weights = regression(*shape, targets=200), 1.0 + np.arange(shape[0]) % 3
    options = {"sample_weight": weights, "penalty_factor": np.linspace(1, 2, shape[1]), "tol": 1e-10}
    later, stored = (fit_cv(X, Y, 100, l1_ratio, 0.1, 3, **options) for _ in range(2))
    monkeypatch.setattr("fastenet._api.cv_later._LARGE_PATH", np.inf)
    at_once = fit_cv(X, Y, 100, l1_ratio, 0.1, 3, **options)
    assert "path" in vars(at_once) and "path" not in vars(later)
    X[:] = Y[:] = weights[:] = options["penalty_factor"][:] = 0.0
    for result in (later, pickle.loads(pickle.dumps(stored))):
        assert_allclose(result.path.coef, at_once.path.coef, atol=1e-4)
        assert_allclose(result.coef, at_once.coef, atol=1e-5)
        assert np.all(result.path.coef[7] == result.coef[7], axis=-1).any()
        assert result.path is result.path
