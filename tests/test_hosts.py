"""Threads, processes, signals, terminals and caches."""

import shutil
import signal
import sys
import time
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info

import fastenet
from fastenet._kernels.passes.scan import scan
from fastenet._runtime.job import Job

from .data import output_of, regression, run_python, start_python

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")
FIRST_CALL = "import fastenet; print(round(fastenet.elastic_net_gradient_descent([[0,0],[1,1],[2,2]], [0,1,2])[1], 4))"


def threaded_work(seed):
    tall, wide = regression(20_000, 30, seed), regression(80, 10_000, seed)
    descent = fastenet.elastic_net_gradient_descent(*wide, learning_rate=1e-5, max_iter=20, n_jobs=2)[0]
    return np.concatenate(
        [fastenet.fit(*tall, 0.1, n_jobs=2).coef, fastenet.fit_cv(*wide, [0.5], n_jobs=2).coef, descent]
    )


def test_many_threads_at_once_and_settings_left_as_found():
    def settings():
        pools = [pool["num_threads"] for pool in threadpool_info()]
        return (
            pools,
            numba.config.THREADING_LAYER,
            list(warnings.filters),
            np.random.get_state()[1].tolist(),
            np.geterr(),
        )

    expected, before = [threaded_work(seed) for seed in range(2)], settings()
    with ThreadPoolExecutor(8) as threads:
        assert_array_equal(list(threads.map(threaded_work, [0, 1] * 8)), expected * 8)
    fastenet.fit_resamples(*regression(30, 3), 0.1)
    assert settings() == before


@posix
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_child_processes_after_a_threaded_fit(method):
    code = f"""
        import multiprocessing, numpy as np
        from tests.test_hosts import threaded_work
        expected = threaded_work(0)
        with multiprocessing.get_context({method!r}).Pool(2) as children:
            print(all(np.allclose(result, expected) for result in children.map(threaded_work, [0, 0])))
    """
    assert run_python(code) == "True"


def test_joblib_workers_share_the_cores():
    cores = joblib.cpu_count()
    assert set(joblib.Parallel(max(cores, 2))(joblib.delayed(lambda: Job().threads)() for _ in range(4))) == {1}


@pytest.mark.skipif(sys.platform != "linux", reason="needs thread affinity")
def test_other_libraries_do_not_take_our_cores():
    code = """
        import os, threading, time
        from fastenet._runtime.job import Job
        from fastenet._runtime.pool import Task, pool
        threading.Thread(target=time.sleep, args=(99,), daemon=True).start()
        cpus, threads = os.sched_getaffinity(0), Job().threads
        os.environ.update(OMP_PROC_BIND="TRUE", OMP_NUM_THREADS="1")
        os.sched_setaffinity(0, {min(cpus)})
        task = pool.submit(Task(lambda: os.sched_getaffinity(0)), 1)
        print(task.wait() and Job().threads == threads, task.outcome() == cpus)
    """
    assert run_python(code) == "True True"


def test_a_thread_that_outlives_the_main_one():
    code = """
        import threading, numpy as np, fastenet
        def late():
            threading.main_thread().join()
            X = np.random.default_rng(0).normal(size=(50_000, 20))
            print(fastenet.fit(X, X[:, 0], 0.1, n_jobs=2).n_selected)
        threading.Thread(target=late).start()
    """
    assert run_python(code) == "1"


LONG_CALLS = {
    "small descent": "fastenet.elastic_net_gradient_descent(X[:9, :3], y[:9], max_iter=10**size, tol=0)",
    "wide descent": "fastenet.elastic_net_gradient_descent(X[:99], y[:99], 0.1, 0.1, 1e-4, 10**size, 0)",
    "path": "fastenet.fit_path(X, y, 12 * size**3, tol=1e-14)",
    "cv": "fastenet.fit_cv(X, y, 10 * size, cv=2 + 50 * (size - 1), progress=False)",
    "resamples": "fastenet.fit_resamples(X, y, 0.1, n_resamples=10 * size**4)",
}


@posix
@pytest.mark.parametrize("call", LONG_CALLS.values(), ids=LONG_CALLS)
def test_ctrl_c_stops_the_work(call):
    process = start_python(f"""
        import signal, time, warnings, fastenet
        from tests.data import regression
        signal.signal(signal.SIGINT, signal.default_int_handler)
        warnings.simplefilter("ignore")
        X, y = regression(1000, 600)
        size = 1
        first = {call}
        size = 11
        print(flush=True)
        try:
            {call}
        except KeyboardInterrupt:
            time.sleep(0.5)
            busy = time.process_time()
            time.sleep(0.3)
            print("idle" if time.process_time() - busy < 0.1 else "still working", fastenet.fit(X, y, 0.1).converged)
    """)
    process.stdout.readline()
    time.sleep(0.3)
    process.send_signal(signal.SIGINT)
    assert output_of(process) == "idle True"


def test_progress(problem, capsys, monkeypatch):
    X, y = regression(3000, 100)
    fastenet.fit_resamples(X, y, 0.1)
    assert capsys.readouterr().err == ""
    fastenet.fit_path(*problem, 17, progress=True)
    assert "17/17" in capsys.readouterr().err
    monkeypatch.setattr("fastenet._runtime.job.someone_is_watching", lambda: True)
    fastenet.fit_resamples(X, y, 0.1)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr("fastenet._runtime.job.PROGRESS_DELAY", 0)
    fastenet.fit_resamples(X, y, 0.1)
    assert "/100" in capsys.readouterr().err


@pytest.fixture
def installed(tmp_path):
    """A copy of the package with an empty cache."""
    shutil.copytree(Path(fastenet.__file__).parent, tmp_path / "fastenet", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


def test_processes_share_an_empty_cache_and_an_edit_invalidates_it(installed):
    watched = "import sys; sys.stderr.isatty = lambda: True; sys.stderr.write = sys.stdout.write; " + FIRST_CALL
    for output in [output_of(p) for p in [start_python(watched, installed, NUMBA_CACHE_DIR=None) for _ in range(3)]]:
        assert output.startswith("fastenet: compiling")
        assert output.endswith("0.2479")
    assert run_python(watched, installed, NUMBA_CACHE_DIR=None) == "0.2479"
    assert not list(installed.rglob("solve_*.nbc"))  # only what the call needed
    callee = installed / "fastenet/_kernels/descent/update.py"
    callee.write_text(callee.read_text().replace("rule.alpha1 * sign", "0.0 * sign"))
    expected = fastenet.reference.elastic_net_gradient_descent([[0, 0], [1, 1], [2, 2]], [0, 1, 2], alpha1=0)[1]
    assert run_python(FIRST_CALL, installed, NUMBA_CACHE_DIR=None) == str(round(expected, 4))


def test_no_writable_cache(installed):
    blocked = installed / "fastenet/_kernels/__pycache__"
    blocked.touch()  # a file in the way stops even root
    assert (
        run_python(FIRST_CALL, installed, NUMBA_CACHE_DIR=None, HOME=str(blocked), XDG_CACHE_HOME=str(blocked))
        == "0.2479"
    )
    assert not list(installed.rglob("*.nbc"))


def test_precompile_leaves_no_kernel_out():
    code = """
        import warnings, fastenet
        from fastenet._kernels.cache import KernelCache
        from tests.stress import run_case
        warnings.simplefilter("ignore")
        fastenet.precompile()
        load = KernelCache.load_overload
        KernelCache.load_overload = lambda self, *arguments: print(self.name) or load(self, *arguments)
        for seed in range(300):
            run_case(seed)
        print("done")
    """
    assert run_python(code) == "done"


def test_memory_is_flat_over_many_calls(problem):
    def calls():
        for _ in range(300):
            fastenet.fit(*problem, 0.1)
            fastenet.fit_path(*problem, 2)
            fastenet.elastic_net_gradient_descent(*problem)
        return tracemalloc.get_traced_memory()[0]

    calls()
    tracemalloc.start()
    first, second = calls(), calls()
    tracemalloc.stop()
    assert second - first < 20_000


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_a_memory_cap_is_respected():
    code = """
        import resource, numpy as np, fastenet
        resource.setrlimit(resource.RLIMIT_AS, (2**32, 2**32))
        try:
            fastenet.fit_resamples(np.eye(50), np.ones(50), 0.1, n_resamples=10**7)
        except fastenet.TooLargeError as error:
            print(error)
    """
    assert "4.5 GB" in run_python(code, OPENBLAS_NUM_THREADS="1")


def test_hot_loops_are_vectorised():
    from fastenet._engine.base.survey import as_dense
    from fastenet._kernels.machine.simd import LANES

    uncached = numba.njit(scan.py_func)
    X = as_dense(np.ones((2, 8)))
    R, products = np.ones((2, 2)), np.ones((3, 8))
    uncached(X, np.zeros(8), np.empty(0), R, products, 0, 8, np.zeros(16, np.int64))
    assert_array_equal(products, 2)
    assert f"fmul contract <{LANES} x double>" in uncached.inspect_llvm(uncached.signatures[0])
