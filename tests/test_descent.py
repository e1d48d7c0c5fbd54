import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastenet
from fastenet import elastic_net_gradient_descent as descend
from fastenet import reference

from .data import regression
from .stress import FORMS

SMALL = [[0, 0], [1, 1], [2, 2]], [0, 1, 2]


def test_the_worked_example_stops_after_the_update_of_step_164():
    weights, bias = descend(*SMALL)
    assert_array_equal(weights.round(4), [0.3732, 0.3732])
    assert type(bias) is float
    assert round(bias, 4) == 0.2479
    assert descend(*SMALL, max_iter=164, tol=0)[1] == bias != descend(*SMALL, max_iter=163, tol=0)[1]


@pytest.mark.parametrize(
    ("X", "y", "weights", "bias"),
    [
        (*SMALL, [0.4442, 0.4442], 0.1133),
        (np.arange(1, 13).reshape(4, 3), [6, 15, 24, 33], [0.9835, 0.9971, 1.0107], 0.0288),
        ([[1], [2], [3], [4], [5]], [2, 4, 6, 8, 10], [1.9126], 0.2710),
    ],
)
def test_hybrid_examples(X, y, weights, bias):
    result = fastenet.hybrid_gradient_descent(X, y)
    assert_allclose([*result["weights"], result["bias"]], [*weights, bias], atol=5e-5)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("n", "p", "steps"), [(1, 1, 9), (40, 7, 300), (3001, 33, 200), (900, 151, 400), (37, 1003, 60), (701, 650, 7)]
)
def test_every_route_follows_the_reference(n, p, steps, form):
    X, y = regression(n, p)
    X = X.astype(np.float32).astype(float)
    if form in ("csr", "csc"):
        X *= np.random.default_rng(0).random(X.shape) < 0.08
    settings = {"alpha1": 0.01, "learning_rate": 0.2 / (p + 5), "max_iter": steps}
    expected = np.append(*reference.elastic_net_gradient_descent(X, y, **settings))
    assert_allclose(np.append(*descend(FORMS[form](X), y[:, None], **settings)), expected, rtol=1e-9, atol=1e-13)


def test_threads_give_the_same_bits_each_time():
    X, y = regression(300, 2000)
    first, second = (descend(X, y, learning_rate=1e-4, max_iter=50, n_jobs=2)[0] for _ in range(2))
    assert_array_equal(first, second)


@pytest.mark.parametrize("shape", [(50, 4), (30, 400)])
@pytest.mark.parametrize("convert", [np.array, np.asfortranarray, sparse.csr_array])
def test_divergence_names_the_largest_stable_rate(shape, convert):
    X, y = regression(*shape)
    ones = np.column_stack([X, np.ones(len(X))])
    limit = 2 / np.linalg.eigvalsh(ones.T @ ones / len(X) + np.diag([0.2] * shape[1] + [0]))[-1]
    for rate, steps in ((1.01 * limit, 1000), (50 * limit, 1), (1e300, 1000)):
        with pytest.raises(fastenet.DivergenceError, match="scale the columns") as caught:
            descend(convert(X), y, learning_rate=rate, max_iter=steps)
        stated = float(re.search(r"data is (\S+)\. ", str(caught.value))[1])
        assert 0.998 * limit < stated < limit
    assert np.abs(descend(convert(X), y, learning_rate=stated)[0]).max() < 100


def test_oscillation_round_zero_is_not_divergence(problem):
    X, y = problem
    assert np.abs(descend(X, y * 1e-9, alpha1=50.0, max_iter=5000)[0]).max() < 1


def test_no_steps(problem):
    weights, bias = descend(*problem, max_iter=0)
    assert not weights.any()
    assert bias == 0


def test_descent_walks_down_the_objective_of_fit(problem):
    weights, _ = descend(*problem, alpha1=0, alpha2=0.25, learning_rate=0.05, max_iter=50_000, tol=1e-12)
    assert_allclose(weights, fastenet.fit(*problem, 0.5, 0.0, tol=1e-12).coef, atol=1e-6)


@pytest.mark.parametrize(
    "bad", [{"alpha1": -1}, {"alpha2": np.nan}, {"learning_rate": 0}, {"max_iter": -1}, {"tol": -1}]
)
def test_bad_settings(problem, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        descend(*problem, **bad)
