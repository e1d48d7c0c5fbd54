"""The passes over X against NumPy, on shapes around the edges of their tiles."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastenet import Moments, fit
from fastenet._engine.base.sample import Sample
from fastenet._engine.base.survey import Survey
from fastenet._inputs.data import Data
from fastenet._runtime.job import Job

FORMS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "float32 F": lambda X: X.astype(np.float32, order="F"),
    "csc": sparse.csc_array,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("residuals", [1, 2, 8])
def test_a_scan_multiplies_every_column_by_every_residual(form, residuals):
    rng = np.random.default_rng(residuals)
    for n, p in [(2, 3), (3, 9), *rng.integers(2, 40, (30, 2)), (515, 35), (17, 1003)]:
        X, states = rng.integers(-9, 9, (n, p)) * 1.0, np.zeros((residuals, n + 16 & -8))
        states[:, :n] = rng.normal(size=(residuals, n))
        data = Data(FORMS[form](X), X[:, 0])
        survey, products = Survey(Sample(data, data.weights), form != "csc", Job(2)), np.ones((8, p + 7 & -8))
        survey.scan(survey.residuals(states, np.arange(residuals)), np.ones(p), products, Job(2))
        assert_allclose(products[:residuals, :p], states[:, :n] @ (X - survey.shifts), atol=1e-9)


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("p", [4, 12, 13, 28, 198, 199, 252, 256, 257, 515, 780])
def test_moments_of_narrow_and_packed_blocks(p, n_jobs):
    rng = np.random.default_rng(p)
    X, y = rng.normal(size=(901, p)), rng.normal(size=901)
    X[:300, p // 4 :] *= rng.random((300, 1)) < 0.3  # blocks with gaps, and then without
    moments, expected = Moments.from_data(X, y, n_jobs=n_jobs), np.cov(X.T, y, ddof=0) * len(X)
    assert_allclose(np.vstack([moments.xx, moments.xy]), expected[:, :p], atol=1e-9)


CONVERTED = {
    "integers": lambda X: X.astype(np.int64),
    "integers by columns": lambda X: X.astype(np.int32, order="F"),
    "big-endian": lambda X: X.astype(">f8"),
    "every other column": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed by columns": lambda X: np.asfortranarray(X[::-1])[::-1],
}


@pytest.mark.parametrize("form", CONVERTED)
def test_large_input_is_converted_on_threads(form):
    X = np.random.default_rng(0).integers(-9, 9, (9001, 37)) * 1.0
    y, given = X[:, :9].sum(axis=1), CONVERTED[form](X)
    assert_array_equal(Data(given, y, n_jobs=2).X, X)
    assert_allclose(fit(given, y, 0.1, n_jobs=2).coef, fit(X, y, 0.1).coef, atol=1e-9)
