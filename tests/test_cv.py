import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import model_selection as splitters
from sklearn.linear_model import ElasticNetCV

import fastenet
from fastenet import fit, fit_cv, fit_path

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
        [(np.arange(300).repeat(2)[7:], np.arange(250, 400))],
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
    together = fit_cv(X, Y, 12, [0.2, 1.0], tol=1e-12)
    assert together.mse.shape == (3, 2, 12, 5)
    for t in range(3):
        alone = fit_cv(X, Y[:, t], 12, [0.2, 1.0], tol=1e-12)
        assert (together.alpha[t], together.l1_ratio[t]) == pytest.approx((alone.alpha, alone.l1_ratio))
        assert_allclose(together.path.coef[t], alone.path.coef, atol=1e-5)
        assert_allclose(together.oof_predictions[:, t], alone.oof_predictions, atol=1e-5)


def test_leave_one_out():
    X, y = regression(15, 3)
    misses = [fit(np.delete(X, i, 0), np.delete(y, i), 0.1).predict(X[[i]])[0] - y[i] for i in range(15)]
    assert_allclose(fit_cv(X, y, [0.1], cv=15, tol=1e-12).mse[0], np.square(misses), rtol=1e-3)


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
