import matplotlib
import pytest

from .data import regression
from .stress import forced

matplotlib.use("Agg")


@pytest.fixture
def problem():
    return regression(120, 9)


@pytest.fixture(params=["moments", "columns", "working set"])
def route(request):
    with forced(request.param):
        yield request.param
