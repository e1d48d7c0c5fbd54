"""Cross-validation of ridge by the formula for held-out rows, against a closed form for each fold."""

import pickle
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import LeaveOneOut, RepeatedKFold, ShuffleSplit, TimeSeriesSplit, check_cv

from fastenet import fit_cv
from fastenet._engine.many import fold_sources
from fastenet._engine.many.ridge_folds import RidgeFolds
from fastenet._engine.ridge.hat import squared_misses

from .data import regression
from .judge import Judge, assert_optimal

pytestmark = pytest.mark.filterwarnings("error", "ignore::fastenet.GridEdgeWarning")
ALPHAS = [0.1, 30, 1e-3, 1.0]
WIDE, SUBSYSTEM = [((30, 90), False), ((30, 90), True)], "fastenet._engine.many.ridge_folds.repays_subsystem"
SPLITTERS = {
    "one": LeaveOneOut(),
    "uneven": 7,
    "repeated": RepeatedKFold(n_splits=4, n_repeats=2, random_state=0),
    "some": ShuffleSplit(3, test_size=5, random_state=0),
}


@pytest.fixture
def by_formula(monkeypatch):
    """Whether each call got its errors from the formula, which is tried wherever it applies."""
    outcomes, scores = [], RidgeFolds.scores
    monkeypatch.setattr("fastenet._engine.many.ridge_folds.repays_held_out_formula", lambda *_: True)
    monkeypatch.setattr("fastenet._engine.ridge.held_out._CACHED", 300)
    monkeypatch.setattr(RidgeFolds, "scores", lambda *given: outcomes.append(scores(*given)) or outcomes[-1])
    return lambda: [found is not None for found in outcomes]


def held_out_misses(X, y, train, test, alpha, sample_weight=None, **options):
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    judge = Judge(X[train], y[train], alpha, 0.0, weights[train], **options)
    movable = (judge.lower < judge.upper) & (judge.norms > 0)
    A = np.vstack([judge.A[:, movable], np.diag(np.sqrt(judge.l2[movable]))])
    units = np.linalg.norm(A, axis=0)
    coef = np.linalg.lstsq(A / units, np.pad(judge.b, (0, movable.sum())), rcond=1e-12)[0] / units
    misses = y - (X - X[0] * judge.fit_intercept)[:, movable] @ coef
    return (misses - judge.fit_intercept * np.average(misses[train], weights=weights[train]))[test], weights[test]


def check_errors(result, X, Y, cv, rtol, **options):
    for fold, (train, test) in enumerate(check_cv(cv).split(X)):
        for t, a in [(0, fold % 4), (1, 2)]:
            misses, weights = held_out_misses(X, Y[:, t], train, test, result.alphas[t, a], **options)
            assert_allclose(result.mse[t, a, fold] ** 0.5, np.average(misses**2, weights=weights) ** 0.5, rtol, rtol)


@pytest.mark.parametrize("cv", SPLITTERS)
@pytest.mark.parametrize(("shape", "by_subsystem"), [((45, 12), False), ((40, 44), False), *WIDE])
@pytest.mark.parametrize("form", [np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("kind", ["plain", "weights", "no intercept", "covariates"])
def test_errors_and_predictions_are_those_of_the_folds(kind, form, shape, by_subsystem, cv, by_formula, monkeypatch):
    monkeypatch.setattr(SUBSYSTEM, lambda *_: by_subsystem)
    (X, Y), rng, cv = regression(*shape, targets=2), np.random.default_rng(0), SPLITTERS[cv]
    X[:, :3], X[:, 4], X[:, 5] = np.eye(3)[np.arange(shape[0]) % 3], 7.0, X[:, 5] + 100
    options = {
        "plain": {},
        "weights": {"sample_weight": rng.lognormal(size=shape[0])},
        "no intercept": {"fit_intercept": False, "penalty_factor": np.resize([1, 0.3, np.inf, 2, 1, 1, 0], shape[1])},
        "covariates": {"penalty_factor": 1.0 * (np.arange(shape[1]) > 5), "sample_weight": 1.0 + np.arange(len(X)) % 2},
    }[kind]
    result = fit_cv(form(X), Y, ALPHAS, 0.0, cv=cv, **options)
    assert by_formula() == [True]
    check_errors(result, X, Y, cv, 1e-7, **options)
    assert_optimal(result, X, Y[:, 1], result.alpha[1], 0.0, 1, **options)
    assert_optimal(result.path, X, Y[:, 0], ALPHAS[2], 0.0, (0, 2), **options)
    total, uses = np.zeros((2, len(X)))
    for train, test in check_cv(cv).split(X):
        total[test] += Y[test, 1] - held_out_misses(X, Y[:, 1], train, test, result.alpha[1], **options)[0]
        uses[test] += 1
    stored = pickle.loads(pickle.dumps(result))
    assert_allclose(stored.oof_predictions[:, 1], total / np.where(uses, uses, np.nan), atol=1e-6)


@pytest.mark.parametrize("shape", [(400, 20), (60, 500)])
def test_leaving_one_out_agrees_with_scikit_learn(shape):
    (X, y), alphas = regression(*shape), np.logspace(-6, 6, 13)
    result = fit_cv(X, y, alphas / (len(y) - 1), 0.0, cv=LeaveOneOut())
    assert np.all(result.path.n_iter <= 2)
    assert_allclose(result.mse[3:], RidgeCV(alphas[3:], store_cv_results=True).fit(X, y).cv_results_.T, 1e-6, 1e-9)
    for row in range(50):  # on wide data, the peer loses digits at the least alphas
        misses, _ = held_out_misses(X, y, np.delete(np.arange(len(y)), row), row, result.alphas[0])
        assert result.mse[0, row] == pytest.approx(misses**2, rel=1e-8)


@pytest.mark.parametrize(("shape", "by_subsystem"), [((45, 12), False), *WIDE])
@pytest.mark.parametrize("trouble", ["outlier", "lone level", "near copy", "heavy row"])
def test_folds_are_fitted_where_rounding_would_spoil_the_formula(trouble, shape, by_subsystem, by_formula, monkeypatch):
    monkeypatch.setattr(SUBSYSTEM, lambda *_: by_subsystem)
    (X, Y), factors, weights = regression(*shape, targets=2), np.ones(shape[1]), np.ones(shape[0])
    if trouble == "outlier":
        X[3, 0] = 1e8
    elif trouble == "lone level":
        X[:, 0], factors[0] = np.arange(len(X)) == 3, 0
    elif trouble == "near copy":
        X[:, 0], factors[:2] = X[:, 1] + 1e-8 * Y[:, 0], 0
    else:
        weights[3] = 1e14
    options = {"penalty_factor": factors, "sample_weight": weights}
    result = fit_cv(X, Y, ALPHAS, 0.0, cv=LeaveOneOut(), tol=1e-6 if trouble == "near copy" else 1e-10, **options)
    assert by_formula() == [False]
    check_errors(result, X, Y, LeaveOneOut(), 1e-2, **options)


@pytest.mark.parametrize(
    "keywords",
    [{"standardize": True}, {"positive": True}, {"cv": TimeSeriesSplit(4)}, {"sample_weight": np.arange(45) % 3}],
)
def test_the_formula_is_only_for_folds_that_share_the_problem(keywords, by_formula):
    fit_cv(*regression(45, 12), ALPHAS, 0.0, **keywords)
    assert by_formula() == []


@pytest.mark.parametrize(("summed", "route"), [(1, "iterated"), (40, "working set")])
def test_a_trial_decides_between_iterating_and_the_formula(summed, route):
    X, y = regression(1000, 5000, correlation=0)
    X = sum(np.roll(X, shift, axis=1) for shift in range(summed))
    result = fit_cv(X, y, 100, 0.0)
    X, y = X - X[:800].mean(axis=0), y - y[:800].mean()
    K = X @ X[:800].T
    misses = y[800:] - K[800:] @ np.linalg.solve(K[:800] + 800 * result.alphas[-1] * np.eye(800), y[:800])
    assert result.route == route
    assert result.mse[-1, 4] == pytest.approx(np.mean(misses**2), rel=1e-3)


@pytest.mark.parametrize("shape", [(150, 60), (40, 300)])
@pytest.mark.parametrize("kind", ["standardize", "zero weights", "no intercept", "covariates", "scales apart"])
def test_each_fold_is_scored_from_its_own_hat_matrix_unless_that_is_blurred(kind, shape):
    (X, Y), cv = regression(*shape, targets=40), TimeSeriesSplit(3, test_size=8)
    X[:, :3], X[:, 4], X[:, 5] = np.eye(3)[np.arange(shape[0]) % 3], 7.0, X[:, 5] + 100
    X[:, 6] *= 1e7 if kind == "scales apart" else 1
    options = {
        "standardize": {"standardize": True},
        "zero weights": {"sample_weight": np.arange(shape[0]) % 4},
        "no intercept": {"fit_intercept": False, "penalty_factor": np.resize([1, 0.3, np.inf, 2], shape[1])},
        "covariates": {"penalty_factor": 1.0 * (np.arange(shape[1]) > 5)},
        "scales apart": {"tol": 1e-9},
    }[kind]
    found = []
    with mock.patch.object(
        fold_sources, "squared_misses", lambda *given: found.append(squared_misses(*given)) or found[-1]
    ):
        result = fit_cv(X, Y, ALPHAS, 0.0, cv=cv, **options)
    assert [errors is not None for errors in found] == [kind != "scales apart"] * 3
    options.pop("tol", None)
    check_errors(result, X, Y, cv, 1e-3 if kind == "scales apart" else 1e-7, **options)


def test_predictions_go_the_way_whose_rounding_was_tested(by_formula, monkeypatch):
    monkeypatch.setattr(SUBSYSTEM, lambda data, alphas, size: alphas > 1)
    monkeypatch.setattr("fastenet._engine.many.ridge_folds.held_out_residuals", None)
    X, y = regression(30, 90)
    result = fit_cv(X, y, ALPHAS, 0.0, cv=3)
    misses, _ = held_out_misses(X, y, np.arange(20), np.arange(20, 30), result.alpha)
    assert by_formula() == [True]
    assert_allclose(result.oof_predictions[20:], y[20:] - misses, atol=1e-6)
