"""Measurements that need a fresh process. `python -m benchmarks.probes NAME [ARG...]` prints one as JSON."""

import ctypes
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter

import numpy as np

STREAM_ROWS, CHUNK_ROWS, STREAM_COLUMNS, STREAM_FOLDS = 20_000_000, 100_000, 50, 10


def _memory(field: str) -> int:
    """A figure from Linux's status file, in bytes. `getrusage` would inherit the parent's peak."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))


def stream(solver: str) -> dict[str, float]:
    """Two chunks are served in turn, so that producing them takes no time. They are too large for a cache."""
    rng = np.random.default_rng(0)
    pool = [(X, X[:, :5].sum(axis=1) + X[::-1, 0]) for X in rng.normal(size=(2, CHUNK_ROWS, STREAM_COLUMNS))]

    def chunks(rows: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return (pool[i % 2] for i in range(rows // CHUNK_ROWS))

    def fit(rows: int) -> np.ndarray:
        if solver == "fastenet":
            from fastenet import Moments, fit_cv

            return fit_cv([Moments.from_chunks(chunks(rows // STREAM_FOLDS)) for _ in range(STREAM_FOLDS)]).coef
        from sklearn.linear_model import SGDRegressor

        model = SGDRegressor()
        for X, y in chunks(rows):
            model.partial_fit(X, y)
        return model.coef_

    fit(STREAM_FOLDS * CHUNK_ROWS)
    started = perf_counter()
    coef = fit(STREAM_ROWS)
    assert np.allclose(coef[:5], 1, atol=0.1)
    return {"seconds": perf_counter() - started, "peak": _memory("VmHWM")}


def workspace(workload: str, seed: str) -> dict[str, float]:
    from benchmarks.peers import fastenet
    from benchmarks.workloads import load

    problem = load(workload, int(seed))
    run = fastenet.fit(problem, fastenet.DEFAULT_TOL)
    run()  # loading kernels is not workspace
    ctypes.CDLL(None).malloc_trim(0)  # or the next run would reuse pages that are already resident
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _memory("VmRSS")
    run()
    return {"workspace": max(_memory("VmHWM") - before, 4096), "X": problem.X.nbytes}


if __name__ == "__main__":
    print(json.dumps({"stream": stream, "workspace": workspace}[sys.argv[1]](*sys.argv[2:])))
