"""`fit` and `predict` across input forms and options, against scikit-learn on the very same objects."""

from functools import lru_cache, partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import ElasticNet

import fastenet
from benchmarks import clock, datasets, judge, limits
from benchmarks.peers import OURS
from benchmarks.report import LIMIT

SHAPE = (60_000, 60)
FORMS = {
    "F": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "float32": lambda X: X.astype(np.float32),
    "integer": lambda X: (2 * X).astype(int),
    "frame": pd.DataFrame,
    "csr": lambda X: sparse.csr_matrix(X * (np.abs(X) > 2)),
    "csc": lambda X: sparse.csc_matrix(X * (np.abs(X) > 2)),
}
OPTIONS = {
    "weights": {"sample_weight": 1.0 + np.arange(SHAPE[0]) % 3},
    "positive": {"positive": True},
    "ridge": {"l1_ratio": 0.0},
}
CASES = [("fit", name) for name in [*FORMS, *OPTIONS]] + [("predict", name) for name in ["C", *FORMS]]


@lru_cache(maxsize=1)
def data_for(name, seed):
    X, y = datasets.dense(np.random.default_rng(seed), *SHAPE, 0.6)
    return FORMS.get(name, np.asarray)(X), y


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("call", "name"), CASES)
@pytest.mark.parametrize("contender", [OURS, "sklearn", "sklearn-gram"])
def test_form(call, name, contender, row, pytestconfig):
    X, y = data_for(name, pytestconfig.option.seed)
    options = {"alpha": 0.02, "l1_ratio": 0.5, **OPTIONS.get(name, {})}
    weights = options.pop("sample_weight", None)
    best = fastenet.fit(X, y, sample_weight=weights, tol=1e-12, **options).coef

    def excess(model):
        def objective(coef):
            residual = y - np.asarray(X @ coef.astype(float))
            residual -= np.average(residual, weights=weights)
            penalty = options["l1_ratio"] * np.abs(coef).sum() + (1 - options["l1_ratio"]) / 2 * coef @ coef
            return np.average(residual**2, weights=weights) / 2 + options["alpha"] * penalty

        return objective(model.coef if contender == OURS else model.coef_) / objective(best) - 1

    def fit(tol):
        if contender == OURS:
            return fastenet.fit(X, y, sample_weight=weights, tol=tol, **options)
        gram = contender == "sklearn-gram" and not sparse.issparse(X)
        return ElasticNet(precompute=gram, tol=tol, **options).fit(X, y, weights)

    tol = next(tol for tol in 10 ** -np.arange(1, 9, 0.5) if excess(fit(tol)) <= judge.ACCURACY)
    run = partial(fit, tol) if call == "fit" else partial(fit(tol).predict, X)
    recorder = row(f"form-{call}-{SHAPE[0]}x{SHAPE[1]}-{name}", contender, 3)
    recorder.time(run)
    if contender == OURS and call == "predict":
        recorder.values[LIMIT] = limits.seconds_to_read(X)


@pytest.mark.parametrize("contender", [OURS])
@pytest.mark.parametrize("l1_ratio", [0, 0.05])
def test_form_covariates(l1_ratio, contender, row, pytestconfig):
    """Correlated columns without a penalty may double the time of a path."""
    rng = np.random.default_rng(pytestconfig.option.seed)
    X, y = datasets.dense(rng, 200, 4000, 0.6)
    X[:, -8:] = np.column_stack([rng.uniform(20, 80, (200, 1)) ** [1, 2, 3], np.eye(5)[rng.integers(5, size=200)]])
    factors = 1.0 * (np.arange(4000) < 3992)
    alphas = fastenet.fit_path(X, y, 50, 0.05, 0.01, penalty_factor=factors).alphas
    plain = partial(fastenet.fit_path, X[:, :-8].copy(), y, alphas, l1_ratio)
    recorder = row(f"form-path-200x4000-covariates-ratio{l1_ratio}", contender, 0.5)
    recorder.values["without them"] = min(clock.timed(plain)[1] for _ in range(20))
    recorder.time(partial(fastenet.fit_path, X, y, alphas, l1_ratio, penalty_factor=factors))


@pytest.mark.parametrize("contender", [OURS])
def test_form_crowded_covariates(contender, row, pytestconfig):
    """And of a fit that selects nearly every feature."""
    X, y = datasets.dense(np.random.default_rng(pytestconfig.option.seed), 4000, 2000, 0.3)
    plain = partial(fastenet.fit, X, y, 0.01, 0.1)
    recorder = row("form-fit-4000x2000-covariates", contender, 0.5)
    recorder.values["without them"] = min(clock.timed(plain)[1] for _ in range(20))
    recorder.time(partial(plain, penalty_factor=1.0 * (np.arange(2000) >= 10)))


@pytest.mark.parametrize("contender", [OURS])
def test_form_automatic_grid(contender, row, pytestconfig):
    """The other rows give their alphas, and most users do not."""
    X, y = datasets.text_like(np.random.default_rng(pytestconfig.option.seed), 40_000, 100_000)
    automatic = partial(fastenet.fit_path, X, y, 100, 1.0, 0.01)
    given = partial(fastenet.fit_path, X, y, automatic().alphas, 1.0)
    recorder = row("form-path-sparse-40000x100000-automatic-grid", contender, 0.8)
    recorder.values["alphas given"] = min(clock.timed(given)[1] for _ in range(10))
    recorder.time(automatic)
