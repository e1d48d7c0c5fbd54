"""Predictions, frames, displays and plots."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastenet import fit, fit_batch, fit_cv, fit_groups, fit_path, fit_resamples, fit_rolling

from .data import named, regression
from .stress import FORMS

pytestmark = pytest.mark.filterwarnings("ignore::fastenet.GridEdgeWarning")
AWKWARD = ["<script>alert(1)</script>", r"$\bad{$", "_hidden", "a&b"]


def every_result(X, y):
    return [
        fit(X, y, 0.1),
        fit_path(X, y, 6),
        fit_cv(X, y, 6),
        fit_cv(X, y, 6, [0.5, 1.0]),
        fit_batch([X, X], [y, y], 0.1),
        fit_groups(X, y, np.arange(len(y)) % 2, 0.1),
        fit_rolling(X, y, 40, 0.1),
        fit_resamples(X, y, 0.1, n_resamples=3),
        fit_resamples(X, y, alphas=4, n_resamples=3),
    ]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(50, 11), (20_001, 70), (40, 12_000)])
def test_predict(form, shape):
    X, y = regression(*shape)
    X = X.astype(np.float32).astype(float)
    for result in (fit(X, y, 0.1), fit_path(X, y)):
        assert_allclose(result.predict(FORMS[form](X)), X @ result.coef.T + result.intercept, rtol=1e-9, atol=1e-9)


IN_PLACE = {
    "integers": lambda X: X.astype(np.int64),
    "integers by columns": lambda X: X.astype(np.int64, order="F"),
    "all but a column": lambda X: np.column_stack([X, np.full(len(X), np.nan)])[:, :-1],
    "every other row": lambda X: np.repeat(X, 2, axis=0).astype(np.float32, order="F")[::2],
    "the first rows": lambda X: np.asfortranarray(np.vstack([X, X * np.nan]))[: len(X)],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "csr": sparse.csr_array,
    "csc": sparse.csc_array,
}


@pytest.mark.parametrize("form", IN_PLACE)
def test_one_model_reads_large_input_where_it_is(form):
    rng = np.random.default_rng(0)
    X = rng.integers(-9, 9, (9001, 37)) * (rng.random((9001, 37)) < rng.random((9001, 1)) ** 4) * 1.0
    result = fit(X, X[:, :9].sum(axis=1) + 2, 0.1)
    assert_allclose(result.predict(IN_PLACE[form](X)), X @ result.coef + result.intercept, atol=1e-12)
    if "integers" not in form:
        X[8000, 30] = np.nan
        assert result.coef[30] == 0
        with pytest.raises(ValueError, match="row 8000, column 30"):
            result.predict(IN_PLACE[form](X))


@pytest.mark.parametrize("convert", [sparse.csr_array, sparse.csc_array])
def test_spare_sparse_storage_is_never_followed(problem, convert):
    X, y = problem[0][:, :3], problem[1]
    result, spare = fit(X, y, 0.1), convert(X)
    spare.data = np.append(spare.data, np.full(50, np.nan))
    spare.indices = np.append(spare.indices, np.full(50, 2**31 - 1, np.int32))
    assert_allclose(result.predict(spare), result.predict(X))


def test_predict_matches_columns_by_name(problem):
    X, y = named(problem[0]), problem[1]
    for result in (fit(X, y, 0.1), fit_path(X, y, 3)):
        for reordered in (X.iloc[:, ::-1], pl.from_pandas(X.iloc[:, ::-1])):
            assert_allclose(result.predict(reordered), result.predict(problem[0]))
        with pytest.raises(ValueError, match="lacks 'c0' and also has 'new'"):
            result.predict(X.rename(columns={"c0": "new"}))
        with pytest.raises(ValueError, match="8 columns"):
            result.predict(problem[0][:, 1:])
        with pytest.raises(ValueError, match="row 0, column 'c8'"):
            result.predict(X.assign(c8=np.nan))
        assert len(result.predict(X[:0])) == 0


def test_frames(problem):
    X, y = named(problem[0]), problem[1]
    result, path = fit(X, y, 0.1), fit_path(X, X[["c0", "c1"]], 3)
    assert_allclose(result.to_frame()["coef_times_sd"], result.coef * X.std(ddof=0))
    assert result.to_frame().index.tolist() == list(X)
    assert_array_equal(path.to_frame().loc[("c1", path.alphas[1, 2])], path.coef[1, 2])


def test_a_large_sparse_path_is_stored_compactly():
    X, y = regression(40, 30_000)
    path = fit_path(X, y)
    stored = pickle.dumps(path)
    assert len(stored) < 1e6
    assert_array_equal(pickle.loads(stored).coef, path.sparse_coef.toarray())


@pytest.mark.parametrize("targets", [None, 2])
def test_every_result_shows_names_as_text(targets):
    X, y = regression(50, 4, targets=targets)
    for result in every_result(named(X).set_axis(AWKWARD, axis=1), y):
        html = result._repr_html_()
        assert "<script>" not in html
        assert "&lt;script&gt;" in html
        assert len(repr(result)) < 160
        assert result.to_frame().size in (result.coef.size, 8)
        if hasattr(result, "plot"):
            figure, ax = plt.subplots()
            assert result.plot(ax) is ax
            figure.canvas.draw()
            texts = {text.get_text() for text in figure.findobj(plt.Text)}
            assert set(AWKWARD) <= texts or "selected features" in texts
            plt.close(figure)


def test_the_cv_plot_marks_both_choices(problem):
    result = fit_cv(*problem)
    ax = result.plot()
    assert [line.get_xdata()[0] for line in ax.lines[1:]] == [result.alpha_min, result.alpha_1se]
    assert_allclose(ax.lines[0].get_ydata(), result.mse.mean(axis=1)[::-1])
    plt.close(ax.figure)
