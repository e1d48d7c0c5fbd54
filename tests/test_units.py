"""The units of X and y change nothing, even near the ends of the floating-point range."""

import pytest

from fastenet import fit_path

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
