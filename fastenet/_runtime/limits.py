"""The cores and the memory that this process may use."""

import contextlib
import math
import os
import sys
from functools import cache
from pathlib import Path
lazy import resource

from fastenet._errors import TooLargeError

_NEVER_TOO_LARGE = 2**26
# joblib and Dask tell their worker processes their share of the cores through these. They are read once, as BLAS
# reads them, because starting a local Dask cluster also sets them in the parent.
_SETTINGS = [os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS")]
_SHARES = [int(setting) for setting in _SETTINGS if setting.isdigit()]


@cache
def _cgroup_numbers(name: str) -> list[int]:
    with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
        return [int(word) for word in Path("/sys/fs/cgroup", name).read_text().split()]
    return []


def _cpu_quota() -> float:
    quota = _cgroup_numbers("cpu.max")
    return math.ceil(quota[0] / quota[1]) if quota else math.inf


def allowed_cpus() -> set[int]:
    """Linux only. OMP_PROC_BIND, which some libraries set on import, pins the calling thread but not the process."""
    cpus = os.sched_getaffinity(0)
    for thread in os.listdir("/proc/self/task") if "OMP_PROC_BIND" in os.environ else ():
        with contextlib.suppress(OSError):  # it has ended
            cpus |= os.sched_getaffinity(int(thread))
    return cpus


def usable_cores() -> int:
    cores = len(allowed_cpus()) if sys.platform == "linux" else os.process_cpu_count() or 1
    return int(min(cores, _cpu_quota()))


def default_threads() -> int:
    return max(1, min([usable_cores(), *_SHARES]))


def usable_memory() -> float:
    if sys.platform == "win32":
        return math.inf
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
