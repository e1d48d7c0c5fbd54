from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastenet import Moments, fit
from fastenet._engine.direct import strip
from fastenet._inputs.data import Data, as_dense
from fastenet._kernels.passes.strip import strip_sums
from fastenet._runtime.job import Job

from .data import regression


@pytest.fixture(scope="module")
def very_tall():
    return regression(80_003, 151, correlation=0.0)


def assert_same_model(result, expected):
    assert result.converged
    assert_allclose(result.coef, expected.coef, atol=1e-5)
    assert np.array_equal(result.coef == 0, expected.coef == 0)
    assert_allclose([result.intercept, result.objective], [expected.intercept, expected.objective], rtol=1e-5)
    assert_allclose(result.feature_variances, expected.feature_variances, rtol=1e-10)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("rows", "columns", "count"), [(1, 2, 0), (77, 5, 4), (803, 37, 7), (400, 64, 21), (9, 99, 8)])
def test_sums_match_numpy(rows, columns, count, order, dtype):
    rng = np.random.default_rng(count)
    X, y = np.asarray(rng.normal(size=(rows + 3, columns)), dtype, order=order), rng.normal(size=(rows + 3, 1))
    weights, shifts, chosen = rng.random(rows + 3), rng.normal(size=columns + 17), rng.permutation(columns)[:count]
    sums = strip_sums(as_dense(X), as_dense(y), weights, shifts, chosen, 3, rows + 3, Job().control)
    shifted, weights = (np.hstack([X, y]) - shifts[: columns + 1])[3:], weights[3:]
    assert_allclose(sums[:-2, :columns], shifted[:, [columns, *chosen]].T * weights @ shifted[:, :-1], atol=1e-11)
    assert_allclose(sums[-2:, [*range(columns), -1]], [weights @ shifted, weights @ shifted**2], atol=1e-11)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"standardize": True, "positive": True},
        {"penalty_factor": [1] * 149 + [0, np.inf]},
        {"bounds": ([-np.inf] * 150 + [0.25], 1.0)},
        {"sample_weight": np.arange(80_003) % 3},
    ],
)
@pytest.mark.parametrize("order", "CF")
def test_a_strip_gives_what_all_the_moments_do(very_tall, order, options):
    X, y = very_tall
    result = fit(np.asarray(X, order=order), y, 0.3, **options)
    assert result.route == "strip"
    penalty = {name: value for name, value in options.items() if name != "sample_weight"}
    assert_same_model(result, fit(Moments.from_data(X, y, options.get("sample_weight")), alpha=0.3, **penalty))


def test_a_feature_that_the_pilot_cannot_see_is_found(very_tall):
    X, y = (array.copy() for array in very_tall)
    unseen = np.setdiff1d(np.arange(len(y)), strip._pilot_rows(Data(X, y)))[:8000]
    X[:, 77] = 0.0
    X[unseen, 77] = np.resize([1.0, -1.0], 8000)
    y += 9 * X[:, 77]
    with mock.patch.object(strip, "_add_strip", wraps=strip._add_strip) as passes:
        result = fit(X, y, 0.3)
    assert (result.route, passes.call_count) == ("strip", 2)
    assert result.coef[77] > 1
    assert_same_model(result, fit(Moments.from_data(X, y), alpha=0.3))


def test_a_pilot_with_an_outlier_costs_no_digits(very_tall):
    X, y = (array.copy() for array in very_tall)
    X[:, 0] += 1e9
    X[:, 9], weights = 1e-3 * X[:, 9], np.ones(len(y))
    pilot = strip._pilot_rows(Data(X, y))
    X[pilot, 9], weights[pilot] = 1e6, 1e-18
    expected = fit(Moments.from_data(X, y, weights), alpha=0.3)
    assert_same_model(fit(X, y, 0.3, sample_weight=weights), expected)


@pytest.mark.parametrize("row", [0, 80_002])
def test_a_bad_value_is_named(very_tall, row):
    X, y = very_tall[0].copy(), very_tall[1]
    X[row, 150] = np.nan
    with pytest.raises(ValueError, match=f"row {row}, column 150"):
        fit(X, y, 0.3)
