import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fastenet import Moments, fit, fit_cv, fit_path

from .data import named, regression

pytestmark = pytest.mark.filterwarnings("ignore::fastenet.GridEdgeWarning")


@pytest.mark.parametrize("targets", [None, 3])
@pytest.mark.parametrize("convert", [np.array, np.asfortranarray, sparse.csr_array, sparse.coo_matrix])
def test_chunks_merge_to_the_moments_of_the_whole(convert, targets):
    X, y = regression(700, 40, targets=targets)
    rng = np.random.default_rng(0)
    X *= rng.random(X.shape) < 0.04
    X[:, 7] = 2.0**40 + np.arange(700)  # a timestamp
    weights = rng.random(700) * (np.arange(700) >= 10)
    chunks = ((convert(X[a:b]), y[a:b], weights[a:b]) for a, b in ((0, 10), (10, 10), (10, 11), (11, 400), (400, 700)))
    moments = Moments.from_chunks(chunks)
    expected = np.cov(np.column_stack([X - X[0], y]).T, aweights=weights, ddof=0) * weights.sum()
    assert (moments.n_rows, moments.weight) == (700, pytest.approx(weights.sum()))
    assert_allclose(moments.x_mean, np.average(X, 0, weights))
    assert_allclose(moments.xx, expected[:40, :40], rtol=1e-11, atol=1e-9)
    assert_allclose(moments.xy, expected[40:, :40].squeeze(), rtol=1e-11, atol=1e-9)
    assert_allclose(moments.yy, np.diag(expected)[40:].squeeze())


def awkward_columns(rng, n):
    """Scaled indicators, and columns on which evenly spaced rows mislead."""
    indicators = np.eye(45)[rng.integers(45, size=n)]
    spaced = np.arange(n) % (n // 27 + 1) == 0
    X = np.column_stack([rng.normal(size=n), (indicators - 0.1) / 0.3, 1e9 + spaced, np.full(n, 0.1), np.arange(n)])
    return X, 1e6 * spaced + rng.normal(size=n)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("spread", [0, 3, 30])
@pytest.mark.parametrize("n", [131, 3001])
def test_moments_keep_their_digits_whatever_rows_are_sampled(n, spread, order):
    rng = np.random.default_rng(n)
    X, y = awkward_columns(rng, n)
    weights = np.exp(spread * rng.normal(size=n))
    moments = Moments.from_data(np.asarray(X, order=order), y, weights, n_jobs=1)
    both = np.column_stack([X, y]).astype(np.longdouble)
    both -= both[weights.argmax()]
    both -= weights @ both / weights.sum()
    expected = (weights * both.T @ both).astype(float)
    norms = np.sqrt(np.diag(expected))
    assert np.all(np.abs(np.vstack([moments.xx, moments.xy]) - expected[:, :-1]) <= 1e-13 * np.outer(norms, norms[:-1]))
    assert moments.yy == pytest.approx(expected[-1, -1], rel=1e-13)


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("columns", [701, 1203])
def test_many_sparse_columns_are_multiplied_in_batches(columns, n_jobs):
    rng = np.random.default_rng(columns)
    X, Y = rng.normal(2, size=(2500, columns)) * (rng.random((2500, columns)) < 0.04), rng.normal(size=(2500, 2))
    X[:, 0], X[9:, 300], X[:, -1], X[7] = 0.1, 1e3 + rng.normal(size=2491), 2.0**30 + np.arange(2500), 0.0
    weights = rng.random(2500) * (np.arange(2500) % 7 > 0)
    moments = Moments.from_data(sparse.csc_array(X), Y, weights, n_jobs=n_jobs)
    expected = np.cov(np.column_stack([X - X[1], Y]).T, aweights=weights, ddof=0) * weights.sum()
    norms = np.sqrt(np.diag(expected))
    assert np.all(np.abs(np.vstack([moments.xx, moments.xy]) - expected[:, :-2]) <= 1e-12 * np.outer(norms, norms[:-2]))
    assert_allclose(moments.yy, norms[-2:] ** 2)


def test_many_columns_share_one_matrix_between_threads():
    X, y = regression(300, 801)
    assert_allclose(Moments.from_data(X, y, n_jobs=2).xx, 300 * np.cov(X.T, ddof=0), atol=1e-9)


@pytest.mark.parametrize("options", [{}, {"fit_intercept": False, "standardize": True, "penalty_factor": {"c0": 0}}])
def test_moments_give_the_same_fit_path_and_cv(problem, options):
    X, y = named(problem[0]), problem[1]
    folds = [Moments.from_data(X[i : i + 24], y[i : i + 24]) for i in range(0, 120, 24)]
    whole = sum(folds)
    for _ in range(2):  # fitting leaves them as they were
        assert_allclose(fit(whole, alpha=0.1, **options).coef, fit(X, y, 0.1, **options).coef, atol=1e-8)
    assert_allclose(fit_path(whole, tol=1e-13, **options).coef, fit_path(X, y, tol=1e-13, **options).coef, atol=1e-5)
    streamed, direct = fit_cv(folds, tol=1e-13, **options), fit_cv(X, y, tol=1e-13, **options)
    assert_allclose(streamed.mse, direct.mse, rtol=1e-6)
    assert (streamed.feature_names, streamed.oof_predictions) == (list(X), None)


def test_merging_checks_columns(problem):
    X, y = named(problem[0]), problem[1]
    for other, cause in (
        (X.rename(columns={"c2": "z"}), "'z'"),
        (X.iloc[:, ::-1], "order"),
        (problem[0][:, 1:], "9 and 8"),
    ):
        with pytest.raises(ValueError, match=cause):
            Moments.from_data(X, y) + Moments.from_data(other, y)


def test_bad_streams(problem):
    X, y = problem
    with pytest.raises(ValueError, match="no chunks"):
        Moments.from_chunks([])
    with pytest.raises(ValueError, match="Chunk 1: X has NaN"):
        Moments.from_chunks([(X, y), (X * np.nan, y)])
    with pytest.raises(ValueError, match="10,000"):
        Moments.from_data(sparse.eye_array(20_000), np.ones(20_000))


def test_a_stream_holds_one_chunk_at_a_time():
    Moments.from_chunks([regression(5, 20)] * 2)
    tracemalloc.start()
    Moments.from_chunks((np.ones((10_000, 20)), np.ones(10_000)) for _ in range(100))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * 10_000 * 20 * 8
