"""adelie's `grpnet`, for pickled requests on standard input. This runs on Python 3.12."""

import os
import pickle
import sys
from collections.abc import Callable
from copy import deepcopy
from time import perf_counter
from typing import Any

import adelie
import numpy as np
from scipy import sparse
from threadpoolctl import ThreadpoolController


def prepare(
    X: Any, y: np.ndarray, alphas: np.ndarray, l1_ratio: float, tol: float, threads: int, folds: int
) -> Callable[[], tuple[Any, ...]]:
    X = deepcopy(X)  # into memory that NumPy allocates, which has huge pages, as a user's array would
    matrix = (adelie.matrix.sparse if sparse.issparse(X) else adelie.matrix.dense)(X, n_threads=threads)

    def path(weights: np.ndarray | None = None) -> tuple[Any, ...]:
        state = adelie.grpnet(
            matrix,
            adelie.glm.gaussian(np.ascontiguousarray(y), weights=weights),
            alpha=l1_ratio,
            lmda_path=alphas,
            tol=tol,
            max_iters=10_000_000,
            n_threads=threads,
            early_exit=False,
            progress_bar=False,
        )
        return state.betas, state.intercepts

    rows = np.ascontiguousarray(X) if folds and not sparse.issparse(X) else X

    def cross_validate() -> tuple[Any, ...]:
        """`cv_grpnet` takes neither a grid nor folds, so this is its method: held-out rows get no weight."""
        error = np.zeros(len(alphas))
        for test in np.array_split(np.arange(len(y)), folds):
            weights = np.full(len(y), 1 / (len(y) - len(test)))
            weights[test] = 0
            coef, intercept = path(weights)
            error += np.square(np.asarray(rows[test] @ coef.T + (intercept - y[test, None]))).mean(axis=0)
        (coef, intercept), best = path(), error.argmin()
        return coef[best], intercept[best], alphas[best]

    return cross_validate if folds else path


def serve() -> None:
    os.sched_setaffinity(0, os.sched_getaffinity(os.getppid()))  # importing adelie pins this thread to one core
    libraries = ThreadpoolController()
    while sys.stdin.buffer.peek(1):
        kind, *arguments = pickle.load(sys.stdin.buffer)
        if kind == "prepare":
            run, reply = prepare(*arguments), None
        else:
            with libraries.limit(limits=arguments[0], user_api="blas"):
                started = perf_counter()
                reply = run(), perf_counter() - started
        pickle.dump(reply, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve()
