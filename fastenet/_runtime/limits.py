"""The cores and the memory that this process may use."""

import contextlib
import math
import os
import sys
from functools import cache
from pathlib import Path

from .._errors import TooLargeError

_NEVER_TOO_LARGE = 2**26


def _cgroup_numbers(name: str) -> list[int]:
    with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
        return [int(word) for word in Path("/sys/fs/cgroup", name).read_text().split()]
    return []


@cache
def _cpu_quota() -> float:
    quota = _cgroup_numbers("cpu.max")
    return math.ceil(quota[0] / quota[1]) if quota else math.inf


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return int(min(cores, _cpu_quota()))


def default_threads() -> int:
    """joblib and Dask tell their worker processes their share of the cores through these variables."""
    shares = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"))
    return max(1, min([usable_cores(), *(int(share) for share in shares if share.isdigit())]))


def usable_memory() -> float:
    if sys.platform == "win32":
        return math.inf
    import resource

    page = os.sysconf("SC_PAGE_SIZE")
    limits = [os.sysconf("SC_PHYS_PAGES") * page, *_cgroup_numbers("memory.max")]
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space != resource.RLIM_INFINITY and sys.platform == "linux":
        limits.append(address_space - int(Path("/proc/self/statm").read_text().split()[0]) * page)
    return min(limits)


def fits_in_memory(size: float) -> bool:
    return size < _NEVER_TOO_LARGE or size <= usable_memory()


def require_memory(size: float, what: str) -> None:
    if not fits_in_memory(size):
        raise TooLargeError(
            f"{what} would take {size / 1e9:,.1f} GB of memory, and this process may use "
            f"{usable_memory() / 1e9:,.1f} GB. Ask for fewer models at a time, or use fewer columns."
        )
