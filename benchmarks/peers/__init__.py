"""One adapter per solver.

An adapter raises ImportError if its solver is absent. It has a loose tolerance `FIRST_TOL`, where calibration
starts, and one function per task. That function takes a problem and a tolerance, does the untimed set-up, and
returns the call to time.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.datasets import Matrix
from benchmarks.judge import Answer
from benchmarks.workloads import WORKLOADS, Problem

Run = Callable[[], Answer]
OURS = "fastenet"
_SINGLE = ("fit", "path")
_MANY = ("batch", "groups", "rolling", "targets", "resamples")


def column_major(X: Matrix) -> Matrix:
    return X if sparse.issparse(X) else np.asfortranarray(X)


@dataclass(frozen=True)
class Solver:
    module: str
    tasks: tuple[str, ...]
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def adapter(self) -> ModuleType:
        return import_module(f"{__name__}.{self.module}")

    def installed(self) -> bool:
        try:
            return bool(self.adapter)
        except ImportError:
            return False

    def prepare(self, task: str, problem: Problem, tol: float) -> Run:
        return getattr(self.adapter, task)(problem, tol, **self.options)


# The likeliest winners come first, since the fastest so far sets the time limit of the rest.
SOLVERS = {
    "sklearn-gram": Solver("sklearn", (*_SINGLE, "cv", *_MANY, "targets_cv"), {"gram": True}),
    "adelie": Solver("adelie", (*_SINGLE, "cv"), {"threads": 1}),
    "glmnet": Solver("glmnet", (*_SINGLE, "cv")),
    "adelie-threads": Solver("adelie", (*_SINGLE, "cv"), {"threads": 2}),
    "sklearn": Solver("sklearn", (*_SINGLE, "cv", *_MANY), {"gram": False}),
    "sklearn-loop": Solver("sklearn", ("targets_cv",), {"gram": False}),
    "skglm": Solver("skglm", _SINGLE),
    "celer": Solver("celer", _SINGLE),
    OURS: Solver("fastenet", (*_SINGLE, "cv", *_MANY, "targets_cv")),
}


def contenders(name: str) -> list[str]:
    workload = WORKLOADS[name]
    able = [solver for solver in workload.peers or SOLVERS if workload.task in SOLVERS[solver].tasks]
    # The Gram matrix of these would take gigabytes.
    unfit = {"sklearn-gram"} if "wide" in name or "sparse" in name else set()
    return [*(solver for solver in able if solver not in {OURS, *unfit}), OURS]
