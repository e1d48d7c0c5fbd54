"""The units of X and y change nothing, even near the ends of the floating-point range."""

import numpy as np
import pytest

from fastenet import fit, fit_path

from .data import regression
from .stress import forced

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("way", ["chosen", "working set", "iterated"])
@pytest.mark.parametrize("shape", [(200, 40), (30, 90)])
@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1e140), (1e-100, 1), (1e-100, 1e100), (1e100, 1e-100)])
def test_a_path_in_extreme_units(x_unit, y_unit, l1_ratio, shape, way):
    X, y = regression(*shape, correlation=0.2)
    alpha = 0.05 * x_unit * (y_unit if l1_ratio else x_unit)
    with forced(way):
        path = fit_path(X * x_unit, y * y_unit, [9 * alpha, alpha], l1_ratio)
    assert path.objective / y_unit**2 == pytest.approx(fit_path(X, y, [0.45, 0.05], l1_ratio).objective, rel=1e-5)


@pytest.mark.parametrize("way", ["chosen", "moments", "working set", "iterated", "rounded"])
@pytest.mark.parametrize("shape", [(200, 40), (30, 90)])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("strengths", [[0.5], [0.5, 0.1]])
@pytest.mark.parametrize("unit", [1e140, 3e150])
def test_a_ridge_term_too_large_to_hold_is_refused_and_never_weakened(unit, strengths, standardize, shape, way):
    X, Y = regression(*shape, correlation=0.2, targets=3)
    expected = fit_path(X, Y, strengths, 0.0, standardize=standardize).objective
    alphas = np.multiply(strengths, 1.0 if standardize else unit**2)
    try:
        with forced(way):
            assert fit_path(X * unit, Y, alphas, 0.0, standardize=standardize).objective == pytest.approx(
                expected, 1e-5
            )
    except ValueError as error:
        assert unit > 1e145 and "overflows" in str(error)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_the_largest_factor_excludes_a_feature(route, l1_ratio):
    (X, y), factors = regression(60, 20), np.where(np.arange(20) == 1, np.inf, 1.0)
    huge, excluded = (fit(X, y, 0.1, l1_ratio, penalty_factor=own) for own in (np.nan_to_num(factors), factors))
    assert huge.coef == pytest.approx(excluded.coef, abs=1e-5)


def test_an_automatic_grid_in_extreme_units(route):
    X, y = regression(60, 20)
    assert fit_path(X * 1e40, y * 1e130, 3, 1.0).alphas / 1e170 == pytest.approx(fit_path(X, y, 3, 1.0).alphas)
