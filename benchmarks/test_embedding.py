"""Start-up, compiled callers, streams, Dask, threads and memory."""

import json
import os
import subprocess
import sys
from functools import partial
from unittest import mock

import numpy as np
import pytest

from benchmarks import clock, datasets, judge, probes
from benchmarks.peers import OURS, SOLVERS
from benchmarks.report import ROOT
from benchmarks.workloads import WORKLOADS, load

TINY, BATCH = "fit-tiny-100x10", "many-batch-5000x100x20"
DATA = "import numpy as np; X = np.random.default_rng(0).normal(size=(100, 10)); y = X[:, 0].copy(); "
FIT = DATA + "import fastenet; fastenet.fit(X, y, 0.1)"
DESCENT = DATA + "import fastenet; fastenet.elastic_net_gradient_descent(X, y)"
SKLEARN = "import sklearn.linear_model as linear"


def against(peer):
    return pytest.mark.parametrize("contender", [peer, OURS])


def python(*arguments, **environment):
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, env=os.environ | environment, cwd=ROOT, timeout=600)


def probe(*arguments):
    return json.loads(python("-m", probes.__name__, *arguments))


def assert_optimal(problem, answer):
    best = judge.objectives(problem, SOLVERS["sklearn-gram"].prepare("fit", problem, 1e-10)())
    assert judge.excess(judge.objectives(problem, answer), best) <= judge.ACCURACY


@against("sklearn")
def test_embed_warm_start(contender, row):
    code = FIT if contender == OURS else f"{DATA}{SKLEARN}; linear.ElasticNet(0.1).fit(X, y)"
    row("embed-warm-cache-import-and-fit", contender, 1).time(partial(python, "-c", code))


@against("import sklearn")
@pytest.mark.parametrize(("call", "code", "allowed"), [("descent", DESCENT, 4), ("fit", FIT, 15)], ids=["gd", "fit"])
def test_embed_empty_cache(call, code, allowed, contender, row, tmp_path):
    run = partial(python, "-c", code if contender == OURS else SKLEARN, NUMBA_CACHE_DIR=str(tmp_path))
    row(f"embed-empty-cache-first-{call}", contender, 1 / allowed).time(run, once=contender == OURS)


@against("sklearn")
def test_embed_njit(contender, row, pytestconfig):
    recorder, problem = row("embed-fit-from-njit-100x10", contender, 60), load(TINY, pytestconfig.option.seed)
    check, calls = partial(assert_optimal, problem), 1000
    if contender != OURS:
        return recorder.time(SOLVERS["sklearn"].prepare("fit", problem, 1e-4), check=check)
    import numba

    import fastenet

    @numba.njit
    def repeat(X, y, alpha, l1_ratio):
        for _ in range(calls):
            result = fastenet.fit(X, y, alpha, l1_ratio)
        return result.coef, result.intercept

    recorder.time(lambda: judge.Answer(*repeat(problem.X, problem.y, problem.alpha, problem.l1_ratio)), check=check)
    recorder.values[OURS] /= calls


@against("SGDRegressor")
def test_embed_stream(contender, row):
    recorder, measured = row("embed-stream-20000000x50", contender, 2), probe("stream", contender)
    recorder.values[contender] = measured["seconds"]
    if contender == OURS:
        row("embed-stream-peak-memory", OURS, 1, unit="B").values.update({OURS: measured["peak"], "limit": 500e6})


@against("X.T @ X")
def test_embed_dask(contender, row):
    recorder = row("embed-dask-2000000x100", contender, 1 / 1.5)
    try:
        import dask.array as da
        from distributed import Client, LocalCluster, wait
    except ImportError:
        recorder.skip("absent")
    local = {"host": "127.0.0.1", "dashboard_address": None, "n_workers": 2, "threads_per_worker": 1}
    # A cluster leaves thread and malloc settings in the environment, which would slow the peers that run as children.
    with mock.patch.dict(os.environ), LocalCluster(**local) as cluster, Client(cluster):
        X = da.random.default_rng(0).standard_normal((2_000_000, 100), chunks=(100_000, 100)).persist()
        y = X[:, :5].sum(axis=1).persist()
        wait([X, y])
        if contender != OURS:
            return recorder.time(lambda: (X.T @ X).compute())
        import fastenet

        def check(answer):
            assert np.flatnonzero(answer.coef).tolist() == list(range(5))

        recorder.time(lambda: fastenet.fit(X, y, 0.1), check=check)


@pytest.mark.parametrize("contender", [OURS])
@pytest.mark.parametrize(("n", "p"), [(100, 10), (20_000, 100)])
def test_embed_estimator(n, p, contender, row):
    import fastenet

    X, y = datasets.dense(np.random.default_rng(0), n, p)
    model, function = fastenet.ElasticNet(0.05), partial(fastenet.fit, X, y, 0.05)
    bare = min(clock.timed(function)[1] for _ in range(200))
    recorder = row(f"embed-estimator-{n}x{p}", contender, bare / (bare + max(100e-6, 0.05 * bare)))
    recorder.values["fit()"] = bare
    recorder.time(partial(model.fit, X, y), check=lambda _: np.testing.assert_allclose(model.coef_, function().coef))


@pytest.mark.parametrize("contender", [OURS])
def test_embed_threads(contender, row, pytestconfig):
    recorder, adapter = row("embed-batch-two-threads", contender, 1.7), SOLVERS[OURS].adapter
    problem = load(BATCH, pytestconfig.option.seed)
    one, two = (adapter.batch(problem, adapter.DEFAULT_TOL, n_jobs=n_jobs) for n_jobs in (1, 2))
    recorder.values["one thread"] = min(clock.timed(one)[1] for _ in range(20))
    recorder.time(two, check=lambda answer: np.testing.assert_allclose(answer.coef, one().coef))


@pytest.mark.parametrize("contender", [OURS])
@pytest.mark.parametrize("shape", ["tall", "wide"])
def test_embed_workspace(shape, contender, row, pytestconfig):
    recorder = row(f"embed-workspace-{shape}", contender, 4, unit="B")
    names = [name for name in WORKLOADS if name.startswith(f"fit-{shape}")]
    measured = [probe("workspace", name, str(pytestconfig.option.seed)) for name in names]
    recorder.values.update({OURS: max(m["workspace"] for m in measured), "size of X": measured[0]["X"]})
