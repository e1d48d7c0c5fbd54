"""Find and store each solver's loosest tolerance that meets the judge's accuracy.

This runs as its own process, which forks once per solver: a fork can be killed at a time limit, and is safe
only from a parent that has started no OpenMP threads.
"""

import argparse
import json
import multiprocessing
import os
import signal
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks import clock, judge
from benchmarks.peers import OURS, SOLVERS, contenders
from benchmarks.workloads import WORKLOADS, Problem, load

LOCAL = Path(__file__).with_name(".local")
TIME_LIMIT = 120.0
# A peer this many times slower than the fastest is left out of reruns.
SLOW = 4.0
# A run that is both inaccurate and this much slower than the fastest peer cannot lead to a win.
HOPELESS = 1.5
# Seconds allowed on top of a limit for set-up, judging and starting R.
OVERHEAD = 10.0
Entry = dict[str, Any]  # {"tol", "seconds"}, or {"skip": reason}


def _file(seed: int) -> Path:
    return LOCAL / f"calibration-{seed}.json" if seed else Path(__file__).with_name("calibration.json")


def stored(seed: int) -> dict[str, dict[str, Any]]:
    """By workload: the best known objectives under "best", and an entry per solver."""
    return json.loads(_file(seed).read_text()) if _file(seed).exists() else {}


def _save(name: str, record: dict[str, Any], seed: int) -> None:
    records = stored(seed) | {name: record}
    lines = [f'"{key}":{json.dumps(records[key], separators=(",", ":"))}' for key in WORKLOADS if key in records]
    _file(seed).parent.mkdir(exist_ok=True)
    _file(seed).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def is_pending(entry: Entry | None, all_peers: bool) -> bool:
    return entry is None or (all_peers and entry.get("skip") == "slow")


def _fastest_peer(record: dict[str, Any]) -> float:
    return min((record[peer].get("seconds", np.inf) for peer in record.keys() - {"best", OURS}), default=np.inf)


def skip_reason(record: dict[str, Any], solver: str, all_peers: bool = False) -> str | None:
    if solver.startswith(OURS):
        return None
    entry = record.get(solver, {"skip": "slow"})  # on fresh data, slow peers are not even calibrated
    slow = not all_peers and entry.get("seconds", 0) > SLOW * _fastest_peer(record)
    return entry.get("skip", "slow" if slow else None)


def _serve(pipe: Connection, solver: str, problem: Problem) -> None:
    os.setsid()
    # Threaded BLAS can be 50 times slower when a core is busy, which would get a good peer dropped as slow.
    threadpool_limits(1, "blas")
    cold = True
    while multiprocessing.parent_process().is_alive():
        if not pipe.poll(1):
            continue
        task, tol = pipe.recv()
        if task == "paths":
            answers = [(m, SOLVERS[solver].prepare("path", m, tol)()) for _, m in judge.judged_models(problem)]
            pipe.send((np.concatenate([judge.objectives(*pair) for pair in answers]), 0.0))
            continue
        run = SOLVERS[solver].prepare(task, problem, tol)
        answer, seconds = clock.timed(run)
        # A first run pays for fresh pages, and a short one is noisy. glmnet repeats inside R.
        if seconds < (5 if cold else 0.3) and solver != "glmnet":
            seconds = min(seconds, clock.timed(run)[1])
        cold = False
        pipe.send((judge.objectives(problem, answer, task.endswith("cv")), seconds))


class _Worker:
    """A forked solver that is killed, with its children, on leaving the block."""

    def __init__(self, solver: str, problem: Problem) -> None:
        self.pipe, child = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("fork").Process(target=_serve, args=(child, solver, problem))
        self.process.start()
        child.close()

    def __enter__(self) -> _Worker:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.join()

    def run(self, task: str, tol: float, limit: float) -> tuple[np.ndarray, float]:
        self.pipe.send((task, tol))
        if not self.pipe.poll(limit):
            raise TimeoutError
        return self.pipe.recv()


def _best_known(problem: Problem) -> np.ndarray:
    tall = not sparse.issparse(problem.X) and problem.X.shape[0] > problem.X.shape[1]
    solver, tol = ("sklearn-gram", 1e-5) if tall else ("adelie", 1e-11)
    if not SOLVERS[solver].installed():
        solver, tol = "sklearn", 1e-5
    with _Worker(solver, problem) as worker:
        best = worker.run("paths", tol, TIME_LIMIT)[0]
        with suppress(TimeoutError):
            best = np.minimum(best, worker.run("paths", tol / 1000, TIME_LIMIT / 4)[0])
    return best


def _loosest(passes: Callable[[float], bool], first: float) -> float | None:
    """Walk in decades from `first` to the edge of accuracy, then try the half decade beyond it."""
    tol = first
    if passes(tol):
        while tol < 0.05 and passes(tol * 10):
            tol *= 10
    else:
        while not passes(tol := tol / 10):
            if tol < first * 1e-8:
                return None
    return tol * 3 if passes(tol * 3) else tol


def _calibrate(solver: str, task: str, problem: Problem, best: np.ndarray, fastest: float) -> Entry:
    """Lowers `best` in place wherever this solver improves on it."""
    if solver == OURS and task == "resamples":
        # The judge does not know the rows that fit_resamples draws, so its gap has to certify the accuracy.
        return {"tol": judge.ACCURACY}
    limit = TIME_LIMIT * 5 if solver == OURS else min(TIME_LIMIT, SLOW * fastest + OVERHEAD)
    seconds = {}

    def passes(tol: float, task: str) -> bool:
        values, seconds[tol] = worker.run(task, tol, limit)
        np.fmin(best, values, out=best)
        accurate = judge.excess(values, best) <= judge.ACCURACY
        if not accurate and seconds[tol] > max(HOPELESS * fastest, 0.2):
            raise TimeoutError
        return accurate

    # Cross-validation returns one model, so its tolerance comes from whole paths on all the rows.
    ladder_task = {"cv": "path", "targets_cv": "paths"}.get(task, task)
    try:
        with _Worker(solver, problem) as worker:
            tol = _loosest(lambda tol: passes(tol, ladder_task), SOLVERS[solver].adapter.FIRST_TOL)
            while tol and task != ladder_task and not passes(tol, task):
                tol = tol / 3 if tol > 1e-16 else None
    except TimeoutError:
        return {"skip": "slow" if limit < TIME_LIMIT else "timed out"}
    except EOFError:
        return {"skip": "failed"}
    return {"tol": float(f"{tol:.3g}"), "seconds": float(f"{seconds[tol]:.2g}")} if tol else {"skip": "inaccurate"}


def warm_up(solver: str, task: str, problem: Problem) -> None:
    """skglm compiles anew in each process; a corner of the problem is enough to trigger that."""
    if solver == "skglm":
        corner = Problem(problem.X[:50, :20], problem.y[:50], problem.alphas[:3] / 1e3, problem.l1_ratio)
        SOLVERS[solver].prepare(task, corner, 1e-4)()


def calibrate(name: str, solvers: list[str], seed: int, all_peers: bool, again: bool) -> None:
    record, task = stored(seed).get(name, {}), WORKLOADS[name].task
    if again:
        record = {key: value for key, value in record.items() if key not in solvers}
    for solver in contenders(name):
        if solver not in solvers or not is_pending(record.get(solver), all_peers):
            continue
        if not SOLVERS[solver].installed():
            continue
        problem = load(name, seed)
        best = np.array(record["best"]) if "best" in record else _best_known(problem)
        warm_up(solver, task, problem)
        fastest = np.inf if all_peers or solver == OURS else _fastest_peer(record)
        entry = _calibrate(solver, task, problem, best, fastest)
        print(f"calibrated {name} {solver}: {entry}", flush=True)
        if solver == OURS and "skip" in entry:
            continue  # a fault of ours must fail the run, not be skipped in later ones
        record |= {solver: entry, "best": [float(f"{value:.9g}") for value in best]}
        _save(name, record, seed)


def main() -> None:
    parser = argparse.ArgumentParser(description="Calibrate solvers, given as JSON: {workload: [solver]}.")
    parser.add_argument("wanted", type=json.loads)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--all-peers", action="store_true")
    parser.add_argument("--again", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for name, solvers in args.wanted.items():
        calibrate(name, solvers, args.seed, args.all_peers, args.again)


if __name__ == "__main__":
    main()
