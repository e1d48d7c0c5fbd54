"""Calls for many models, against a loop of fastenet's own calls. Doing them together must never cost more."""

from functools import partial

import numpy as np
import pytest
from sklearn.model_selection import LeaveOneOut, RepeatedKFold

import fastenet
from benchmarks import clock, datasets
from benchmarks.peers import OURS


def folds(splitter, X, y):
    alphas, pairs = fastenet.fit_path(X, y).alphas, list(splitter.split(X))

    def loop():
        for train, test in pairs:
            fastenet.fit_path(X[train], y[train], alphas).predict(X[test])

    return partial(fastenet.fit_cv, X, y, alphas, cv=pairs), loop


def listed_batch(X, y):
    Xs, ys = np.split(X, 8), np.split(y, 8)
    return partial(fastenet.fit_batch, Xs, ys, 0.02), lambda: [
        fastenet.fit(*pair, 0.02) for pair in zip(Xs, ys, strict=True)
    ]


def ridge_targets(X, y):
    Y = datasets.response(np.random.default_rng(0), X, 10, (20,))
    return partial(fastenet.fit, X, Y, 0.1, 0.0), lambda: [fastenet.fit(X, own, 0.1, 0.0) for own in Y.T]


CASES = {
    "repeated-folds-100000x60": (partial(folds, RepeatedKFold(n_splits=10, n_repeats=3, random_state=0)), 100_000, 60),
    "leave-one-out-1000x50": (partial(folds, LeaveOneOut()), 1000, 50),
    "listed-batch-8x10000x100": (listed_batch, 80_000, 100),
    "ridge-targets-20x300x5000": (ridge_targets, 300, 5000),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("contender", [OURS])
def test_form_sharing(name, contender, row, pytestconfig):
    make, n, p = CASES[name]
    together, loop = make(*datasets.dense(np.random.default_rng(pytestconfig.option.seed), n, p, 0.5))
    recorder = row(f"form-{name}", contender, 1)
    recorder.values["a loop"] = min(clock.timed(loop)[1] for _ in range(3))
    recorder.time(together)
