import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastenet
from fastenet import elastic_net_gradient_descent, fit

from .data import regression, run_python


@numba.njit
def compiled_fit(X, y, alpha):
    return fit(X, y, alpha)


@numba.njit
def compiled_descent(X, y, rate):
    return elastic_net_gradient_descent(X, y, learning_rate=rate, max_iter=50)


@pytest.mark.parametrize("shape", [(100, 10), (20, 300)])
@pytest.mark.parametrize(
    "convert", [np.array, lambda X: np.asfortranarray(X, np.float32), lambda X: X.astype(int)[:, ::2]]
)
def test_the_same_answers(shape, convert):
    X, y = regression(*shape)
    X = convert(X)
    inside, outside = compiled_fit(X, y, 0.1), fit(X, y, 0.1)
    assert (inside.status, inside.converged) == (0, True)
    assert_allclose(np.append(inside.coef, inside.intercept), np.append(outside.coef, outside.intercept), atol=1e-7)
    expected = elastic_net_gradient_descent(X, y, learning_rate=1e-3, max_iter=50)
    assert_allclose(np.append(*compiled_descent(X, y, 1e-3)), np.append(*expected), rtol=1e-9)


def test_every_option_and_several_targets():
    def paths(X, Y, weights, factors):
        automatic = fastenet.fit_path(
            X, Y, 9, 0.8, eps=0.01, sample_weight=weights, fit_intercept=False, standardize=True,
            penalty_factor=factors, bounds=(None, 1), positive=True, tol=1e-12, max_iter=1000,
        )  # fmt: skip
        return automatic, fastenet.fit_path(X, Y[:, 0], np.array([0.1, 0.5]), coef_init=weights[:5], tol=1e-12)

    arguments = *regression(50, 5, targets=2), np.arange(50) % 3, np.array([0, 1, 2, np.inf, 1])
    for inside, outside in zip(numba.njit(paths)(*arguments), paths(*arguments), strict=True):
        assert_allclose(inside.alphas, outside.alphas)
        assert_allclose(inside.coef, outside.coef, atol=1e-5)
        assert inside.converged.all()


def test_prange_and_bad_input(problem):
    @numba.njit(parallel=True)
    def many(Xs, y):
        coef = np.empty((len(Xs), 9))
        for i in numba.prange(len(Xs)):
            coef[i] = fastenet.fit(Xs[i], y, 0.1).coef
        return coef

    X, y = problem
    Xs = np.array([X] * 8)
    Xs[3, 5, 5] = np.nan
    coef = many(Xs, y)
    assert np.isnan(coef[3]).all()
    assert_array_equal(np.delete(coef, 3, axis=0), [compiled_fit(X, y, 0.1).coef] * 7)
    for bad in (compiled_fit(X, y[:-1], 0.1), compiled_fit(X, y, -1.0), compiled_fit(X[:0], y[:0], 0.1)):
        assert np.isnan(bad.coef).all()
        assert (bad.converged, bad.status) == (False, 3)
    for weights, _ in (
        compiled_descent(X, y, 10.0),
        compiled_descent(Xs[3], y, 0.01),
        compiled_descent(X, y[1:], 0.01),
    ):
        assert np.isnan(weights).all()


def test_a_users_cached_function_loads_and_is_recompiled_after_an_upgrade(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import fastenet, numba\n@numba.njit(cache=True)\n"
        "def slope(X, y):\n    return fastenet.fit(X, y, 0.0).coef[0]\n"
    )
    code = """
        import numpy as np, mine
        from fastenet._integrations import linking
        {upgrade}
        print(round(mine.slope(np.arange(4.0)[:, None], 3 * np.arange(4.0)), 6), len(mine.slope.stats.cache_hits))
    """
    outputs = [
        run_python(code.format(upgrade=line), tmp_path) for line in ("", "", "linking._version = lambda: b'new'")
    ]
    assert outputs == ["3.0 0", "3.0 1", "3.0 0"]
