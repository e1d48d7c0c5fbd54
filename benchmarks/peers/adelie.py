"""adelie, which has no build for this Python. It runs in a process of its own, and only the time there counts."""

import os
import pickle
import subprocess
from functools import cache, partial
from pathlib import Path
from typing import Any

from threadpoolctl import ThreadpoolController

from benchmarks import clock
from benchmarks.judge import Answer
from benchmarks.peers import Run, column_major
from benchmarks.workloads import FOLDS, Problem

FIRST_TOL = 1e-8
_PYTHON = Path(__file__).parents[1] / ".local" / "adelie" / "bin" / "python"

if not _PYTHON.exists():
    raise ImportError("install_peers.sh has not made adelie's environment")


@cache
def _worker(owner: int) -> subprocess.Popen:
    """One for each process, since calibration forks. It ends when its input does."""
    command = [_PYTHON, "-I", Path(__file__).with_name("adelie_worker.py")]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def _ask(*request: Any) -> Any:
    worker = _worker(os.getpid())
    pickle.dump(request, worker.stdin)
    worker.stdin.flush()
    return pickle.load(worker.stdout)


def _prepare(folds: int, problem: Problem, tol: float, threads: int) -> Run:
    """It replaces the problem before."""
    _ask("prepare", column_major(problem.X), problem.y, problem.alphas, problem.l1_ratio, tol, threads, folds)
    blas = ThreadpoolController().select(user_api="blas")

    def run() -> Answer:
        started = clock.now()
        answer, seconds = _ask("run", blas.lib_controllers[0].num_threads)
        clock.count_as(started, seconds)
        return Answer(*answer)

    return run


fit = path = partial(_prepare, 0)
cv = partial(_prepare, FOLDS)
