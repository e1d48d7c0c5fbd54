"""Ridge and least squares on shapes that have routes of their own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastenet import fit, fit_path

from .data import regression
from .judge import Judge

pytestmark = pytest.mark.filterwarnings("error")


def closed_form(judge):
    movable = judge.lower < judge.upper
    A, coef = judge.A[:, movable], np.zeros(len(movable))
    coef[movable] = np.linalg.solve(A.T @ A + np.diag(judge.l2[movable]), A.T @ judge.b)
    return coef


def test_a_large_ridge_iterates_unless_it_is_ill_conditioned():
    X, y = regression(1200, 1200, correlation=0)
    for alpha, iterates in ((1.0, True), (1e-4, False)):
        result = fit(X, y, alpha, 0.0)
        assert (result.route == "iterated") == iterates
        expected = closed_form(Judge(X, y, alpha, 0.0))
        assert np.linalg.norm(result.coef - expected) < 2e-4 * np.linalg.norm(expected)
    X[7, 9] = np.nan
    with pytest.raises(ValueError, match="row 7, column 9"):
        fit(X, y, 1.0, 0.0)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_wide_least_squares_has_the_least_norm(l1_ratio):
    X, Y = regression(60, 2000, targets=2)
    expected = np.linalg.lstsq(X - X.mean(axis=0), Y - Y.mean(axis=0), rcond=1e-10)[0].T
    assert_allclose(fit(X, Y, 0.0, l1_ratio).coef, expected, atol=1e-8)
    assert_allclose(fit_path(X, Y, [0.1, 0.0], 0.0).coef[:, 1], expected, atol=1e-8)


def test_wide_least_squares_with_no_perfect_fit():
    X, y = regression(60, 2000)
    X[1] = X[0]
    assert fit(X, y, 0.0).objective == pytest.approx((y[0] - y[1]) ** 2 / 4 / 60)


def test_tall_least_squares_forms_its_products_once():
    X, y = regression(2500, 900)
    result = fit(X, y, 0.0)
    assert result.route == "moments"
    assert_allclose(result.coef, closed_form(Judge(X, y, 0.0)), atol=1e-8)
