from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fastenet import ConvergenceWarning, Moments, fit, fit_cv, fit_path
from fastenet._engine.base.sample import Sample
from fastenet._engine.base.survey import Survey
from fastenet._engine.working_set import sparse_set
from fastenet._engine.working_set.dense_set import DenseSet
from fastenet._engine.working_set.outside import Outside
from fastenet._engine.working_set.sketch import Sketch
from fastenet._engine.working_set.subproblem import Subproblem
from fastenet._inputs.data import Data
from fastenet._inputs.options import read_options
from fastenet._kernels.machine.vectors import padded_size
from fastenet._kernels.solver.models import EXTRAS
from fastenet._kernels.solver.penalty import penalty_terms
from fastenet._kernels.solver.saved import MEMBERS
from fastenet._runtime.job import Job

from .data import regression
from .judge import assert_optimal
from .stress import forced


@pytest.mark.parametrize("order", "CF")
def test_a_sketch_is_within_its_stated_error(order):
    rng = np.random.default_rng(0)
    X = rng.standard_t(1, (203, 1101)) * 10 ** rng.uniform(-30, 30, 1101)
    X[:, 5], X[:, 6], X[:, 7] = 0.1, 1e9 + np.arange(203), np.arange(203) == 9
    R, shifts = rng.normal(size=(203, 8)) * 10.0 ** np.arange(-60, 100, 20), X.mean(axis=0)
    sketch, products = Sketch(Data(np.asarray(X, order=order), R[:, 0]), Job()), np.zeros((8, 1104))
    sketch.scan(R, norms := np.linalg.norm(R, axis=0), shifts, products, Job())
    exact = R.T @ (X - shifts)
    assert np.all(np.abs(products[:, :1101] - exact) <= np.outer(norms, sketch.errors) + 1e-12 * np.abs(exact))
    assert np.all(sketch.errors <= np.sqrt(203) * np.ptp(X, axis=0) / 400 + 1e-290)


@pytest.mark.parametrize("options", [{}, {"positive": True, "fit_intercept": False}, {"standardize": True}])
@pytest.mark.parametrize("order", "CF")
def test_a_sketched_path_misses_no_feature(order, options):
    X, y = regression(70, 16_001, correlation=0.1)
    X[3, :50] *= 1000
    with forced("sketched"):
        result = fit_path(np.asarray(X, order=order), y, 40, 0.9, 0.01, **options)
    for a in (5, 22, 39):
        assert_optimal(result, X, y, result.alphas[a], 0.9, a, **options)


@pytest.mark.filterwarnings("ignore::fastenet.GridEdgeWarning")
def test_folds_share_a_sketch():
    X, y = regression(70, 16_001)
    X = X.astype(np.float32)  # which is never sketched
    with mock.patch("fastenet._engine.working_set.sketch.Sketch", wraps=Sketch) as drawn:
        assert_allclose(fit_cv(X.astype(float), y, 32, tol=1e-12).mse, fit_cv(X, y, 32, tol=1e-12).mse, rtol=1e-4)
    assert drawn.call_count == 1


@pytest.mark.parametrize("tol", [1e-2, 1e-6, 1e-11])
@pytest.mark.parametrize("convert", [np.array, sparse.csc_array])
def test_states_carried_along_a_long_path_stay_true(route, convert, tol):
    X, y = regression(60, 90)
    X *= np.random.default_rng(1).random(X.shape) < 0.3
    result = fit_path(convert(X), y, 600, 0.9, tol=tol)
    residuals = y[:, None] - result.predict(X)
    penalties = 0.9 * np.abs(result.coef).sum(axis=1) + 0.05 * (result.coef**2).sum(axis=1)
    objectives = (residuals**2).mean(axis=0) / 2 + result.alphas * penalties
    assert_allclose(result.objective, objectives, rtol=max(tol / 100, 1e-11))
    best = fit_path(X, y, result.alphas, 0.9, tol=0.0).objective
    assert np.all(objectives - best <= (result.gap + 1e-12) * objectives)
    assert np.all(result.gap <= max(tol, 1e-9))


@pytest.mark.parametrize("order", "CF")
def test_a_set_too_large_to_keep_is_read_in_pieces(order):
    rng = np.random.default_rng(0)
    X, weights = np.asarray(rng.normal(3, size=(7001, 1300)), order=order), np.arange(7001) % 50
    y = X[:, :330].sum(axis=1)
    with (
        mock.patch("fastenet._api.fit.solve_single", return_value=None),
        mock.patch.object(DenseSet, "_pieces", autospec=True, side_effect=DenseSet._pieces) as pieces,
    ):
        result = fit(X, y, 0.1, 1.0, sample_weight=weights)
    assert pieces.called
    assert_allclose(result.coef, fit(Moments.from_data(X, y, weights), alpha=0.1, l1_ratio=1.0).coef, atol=1e-7)


@pytest.mark.parametrize("shape", [(1, 1), (3000, 200), (40, 90_000)])
def test_compressed_rows_become_the_columns_that_scipy_makes(shape):
    X = sparse.random(*shape, 0.2, "csr", random_state=0)
    ours, theirs = Data(X, np.zeros(shape[0])).by_columns(Job(3)), X.tocsc()
    assert all(map(np.array_equal, ours[:3], (theirs.data, theirs.indices, theirs.indptr), strict=True))


def test_max_iter_counts_every_round():
    X, y = regression(60, 40_000)
    with pytest.warns(ConvergenceWarning):
        result = fit(X, y, 1e-4, 1.0, max_iter=25)
    assert (result.route, result.n_iter) == ("working set", 25)


@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"sample_weight": np.arange(9001) % 3}])
def test_long_sparse_columns_are_solved_on_their_products(options):
    X, y = regression(9001, 150)
    X = sparse.csc_array(X * (np.random.default_rng(1).random(X.shape) < 5 / np.arange(5, 155)))
    with forced("sparse products"), mock.patch.object(sparse_set, "grown_gram", wraps=sparse_set.grown_gram) as grown:
        result = fit_path(X, y, 20, 0.9, n_jobs=2, **options)
    assert grown.call_count > 2
    assert result.n_selected[-1] > 100
    for a in (1, 10, 19):
        assert_optimal(result, X.toarray(), y, result.alphas[a], 0.9, a, **options)


def test_the_iterations_of_all_rounds_count_towards_a_second_attempt(monkeypatch):
    monkeypatch.setattr("fastenet._engine.working_set.solver.HOPELESS", 3)
    X, y = regression(30, 200)
    with forced("working set"):
        assert_optimal(fit(X, y, 0.01, 1.0, max_iter=5), X, y, 0.01, 1.0)


@pytest.mark.parametrize("given", [False, True])
def test_only_a_path_that_stops_early_leaves_the_moments_route(given):
    X, y = regression(2500, 1200)
    top = fit_path(X, y, 1, 1.0).alphas[0]
    for eps, route in ((0.1, "working set"), (1e-3, "moments")):
        path = fit_path(X, y, np.geomspace(top, eps * top, 30) if given else 30, 1.0, eps)
        assert path.route == route
        assert_optimal(path, X, y, path.alphas[-1], 1.0, -1)


def test_the_saved_factor_follows_the_set_as_features_come_and_go():
    (X, y), job = regression(900, 500, correlation=0.99), Job()
    data, centred, rng = Data(X, y), X - X.mean(axis=0), np.random.default_rng(0)
    options = read_options(data, True, False, None, None, False, 1e-6, 10_000)
    subproblem = Subproblem(Survey(Sample(data, data.weights), True, job), 0, 1.0, options, False)
    for newcomers, vacated in zip(np.split(np.arange(500), [70, 75, 480]), (0, 1, 1, 2), strict=True):
        subproblem.admit(newcomers, rng.choice(len(subproblem.features), vacated, replace=False), job)
        rows = np.zeros((1, len(subproblem.features) + EXTRAS))
        rows[0, :-EXTRAS] = np.linalg.lstsq(centred[:, subproblem.features], y)[0] + 1e-3
        subproblem.solve(rows, 0, 1, False, job)
        saved, size = subproblem._saved, len(subproblem.features)
        U = np.triu(saved[:size, :size], 1) + np.diag(1 / saved[-1, :size])
        columns = centred[:, subproblem.features[saved[MEMBERS, :size].astype(int)]]
        np.testing.assert_allclose(U.T @ U, columns.T @ columns, atol=1e-6)
    assert np.any(np.diff(saved[MEMBERS, :size]) < 0)  # a factor formed afresh would be in order


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("convert", [np.array, sparse.csc_array])
def test_the_ends_of_a_chord_bound_the_urges_between(convert, fit_intercept):
    rng, alphas = np.random.default_rng(0), np.geomspace(0.1, 0.05, 15)
    X, weights = (1 + rng.normal(size=(61, 90))) * (rng.random((61, 90)) < 0.4), rng.integers(3, size=61) * 1.0
    data, roots = Data(convert(X), rng.normal(size=61), weights), np.sqrt(weights[weights > 0])
    survey = Survey(Sample(data, data.weights), fit_intercept, Job())
    options = read_options(data, fit_intercept, False, None, None, False, 1e-6, 100)
    X = (X - fit_intercept * np.average(X, 0, weights))[weights > 0] * roots[:, None]
    residuals = np.outer(alphas, X[:, 0] - X[:, 1])
    residuals[5] += 1e-3 * X[:, 2] * np.sign(X[:, 2] @ residuals[5])  # which only a scan of that one would see
    states, offsets = np.zeros((15, padded_size(len(roots) + 1))), rng.normal(size=15)
    states[:, : len(roots)], states[:, -1] = (
        residuals + np.outer(offsets, survey.unit * roots),
        offsets * bool(survey.unit),
    )
    outside = Outside(survey, penalty_terms(survey.summary, 0, 1.0, options), True, Job())
    assert len(outside.check((states, np.arange(15)), alphas)) == 15
    urges = np.max(np.abs(residuals @ X) / alphas[:, None], axis=0) / weights.sum()
    assert np.all((urges <= outside.urges + 1e-12) & (outside.urges < urges + 0.05))
    assert outside.urges[2] == pytest.approx(urges[2])


@pytest.mark.parametrize("convert", [np.array, sparse.csc_array])
def test_a_path_needs_under_one_pass_for_ten_alphas(convert):
    X, y = regression(80, 9000, correlation=0)
    with mock.patch.object(Survey, "scan", autospec=True, side_effect=Survey.scan) as scans:
        result = fit_path(convert(X), y, 200, 1.0, 0.1)
    assert scans.call_count < 20
    urges = np.abs(X.T @ (y[:, None] - result.predict(X))) / 80 / result.alphas
    assert urges[result.coef.T == 0].max() < 1 + 1e-3


def test_an_automatic_grid_starts_with_few_features():
    X, y = regression(50, 20_000, correlation=0)
    with mock.patch.object(Subproblem, "admit", autospec=True, side_effect=Subproblem.admit) as admitted:
        path = fit_path(X, y, 5, 1.0, 0.9)
    assert len(admitted.call_args_list[0].args[1]) < 20
    assert path.alphas[0] == pytest.approx(np.abs(X.T @ (y - y.mean())).max() / 50)
