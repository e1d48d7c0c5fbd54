"""What the hardware allows: the time that all cores take just to read X, or just to make the multiply-adds of X'X."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

import numba
import numpy as np
from scipy import sparse

from benchmarks.datasets import Matrix
from benchmarks.workloads import Problem
from fastenet._kernels.machine.access import load, prefetch
from fastenet._kernels.machine.simd import LANES, lane_sum, splat

ALL_CPUS = os.sched_getaffinity(0)
_SUMS = 10  # enough to hide the latency of a multiply-add
_LARGE = 10**6  # values


@numba.njit(nogil=True, fastmath={"contract"})
def _multiply_adds(count: int, x: float) -> float:
    a, b, c, d, e = splat(x), splat(x + 1), splat(x + 2), splat(x + 3), splat(x + 4)
    f, g, h, i, j = splat(x + 5), splat(x + 6), splat(x + 7), splat(x + 8), splat(x + 9)
    for _ in range(count // (_SUMS * LANES)):
        a, b, c, d, e = a * x + x, b * x + x, c * x + x, d * x + x, e * x + x
        f, g, h, i, j = f * x + x, g * x + x, h * x + x, i * x + x, j * x + x
    return lane_sum(a + b + c + d + e + f + g + h + i + j)


@numba.njit(nogil=True)
def _read(values: np.ndarray, repeats: int) -> float:
    even = odd = splat(0.0)
    for _ in range(repeats):
        for i in range(0, len(values) - 2 * LANES, 2 * LANES):
            prefetch(values, i + 512)
            prefetch(values, i + 512 + LANES)
            even, odd = even + load(values, i), odd + load(values, i + LANES)
    return lane_sum(even + odd)


def _best_seconds(work: Callable[[int], float]) -> float:
    work(0)
    seconds: list[float] = []
    with ThreadPoolExecutor(len(ALL_CPUS)) as pool:
        while len(seconds) < 3 or sum(seconds) < 0.4:
            started = perf_counter()
            list(pool.map(work, range(len(ALL_CPUS))))
            seconds.append(perf_counter() - started)
    return min(seconds)


def seconds_to_read(X: Matrix) -> float:
    """For as many bytes as X spans, which are as likely to be in cache."""
    if sparse.issparse(X):
        size = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes
    else:
        size = max(np.multiply(X.shape, np.asarray(X).strides))
    parts, repeats = np.array_split(np.ones(size // 8), len(ALL_CPUS)), 1 + 10**8 // size
    return _best_seconds(lambda core: _read(parts[core], repeats)) / repeats


def limit_of(name: str, task: str, problem: Problem) -> float | None:
    """None for small problems, and for those that have no one such cost."""
    n, p = problem.X.shape
    if task == "fit" and problem.X.size > _LARGE:
        return seconds_to_read(problem.X)
    if task == "resamples":
        n = sum(len(np.unique(rows)) for rows in problem.rows)
    elif task != "path" or sparse.issparse(problem.X) or "real" in name or "short" in name or n < p or n * p < _LARGE:
        return None
    return _best_seconds(lambda _: _multiply_adds(n * p * (p + 1) // 2 // len(ALL_CPUS), 0.5))
