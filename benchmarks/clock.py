"""A timer that can be told what a child process measured, so that start-up and transfer are not counted."""

from collections.abc import Callable
from time import perf_counter
from typing import Any

_correction = 0.0


def now() -> float:
    return perf_counter() + _correction


def count_as(started: float, seconds: float) -> None:
    """Make the time since `started`, a value of `now()`, read as `seconds`."""
    global _correction
    _correction += seconds - (now() - started)


def timed(run: Callable[[], Any]) -> tuple[Any, float]:
    started = now()
    return run(), now() - started
