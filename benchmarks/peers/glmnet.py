"""R's glmnet. Data crosses in binary files, and only the time measured inside R counts."""

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy import sparse

from benchmarks import clock
from benchmarks.judge import Answer
from benchmarks.peers import Run
from benchmarks.workloads import FOLDS, Problem

FIRST_TOL = 1e-8
_PROBE = ["Rscript", "-e", "find.package('glmnet')"]

if not shutil.which("Rscript") or subprocess.run(_PROBE, capture_output=True).returncode:
    raise ImportError("Rscript with glmnet is not on PATH")


def path(problem: Problem, tol: float, **extra: np.ndarray) -> Run:
    X = problem.X
    arrays = {"X": X.data, "indices": X.indices, "indptr": X.indptr} if sparse.issparse(X) else {"X": X.T}
    arrays |= {"y": problem.y, "alphas": problem.alphas, "l1_ratio": problem.l1_ratio, "tol": tol, **extra}

    def run() -> Answer:
        started = clock.now()
        with TemporaryDirectory() as folder:
            for name, values in arrays.items():
                np.ascontiguousarray(values, float).tofile(Path(folder, name))
            subprocess.run(["Rscript", Path(__file__).with_suffix(".R"), folder], check=True)
            output = np.fromfile(Path(folder, "answer"))
        models = output[2:].reshape(-1, X.shape[1] + 1)
        clock.count_as(started, output[0])
        return Answer(models[:, 1:], models[:, 0], output[1])

    return run


fit = path


def cv(problem: Problem, tol: float) -> Run:
    sizes = [len(fold) for fold in np.array_split(problem.y, FOLDS)]
    return path(problem, tol, folds=np.repeat(np.arange(1, FOLDS + 1), sizes))
