"""Running one call's work: on threads, with a progress bar, and open to Ctrl-C.

Long work runs on the pool while the caller waits in Python, where a signal can reach it. It then raises a
flag that every kernel polls.
"""

import contextlib
import copy
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from typing import Any

import numpy as np
lazy from tqdm.auto import tqdm

from fastenet._kernels.cache import someone_is_watching
from fastenet._kernels.machine.control import CONTROL_SIZE, MODELS_FITTED, ROWS_READ, STEPS_TAKEN, STOP
from fastenet._kernels.machine.vectors import Array

from .limits import default_threads, usable_cores
from .pool import Task, pool

WORTH_A_THREAD = 4e-5  # seconds of work
WORTH_WATCHING = 2e-3  # estimated seconds; a hard problem may take a hundred times as long
PROGRESS_DELAY = 2.0
UNWATCHED = np.zeros(CONTROL_SIZE, np.int64)  # the control of work too short to stop
_POLL = 0.05
_UNITS = {ROWS_READ: "row", MODELS_FITTED: "model", STEPS_TAKEN: "step"}


def progress_bar(progress: bool | None, delay: float = PROGRESS_DELAY, **details: Any) -> Any:
    return tqdm(desc="fastenet", delay=0 if progress else delay, leave=bool(progress), **details)


def wants_progress(progress: bool | None) -> bool:
    return someone_is_watching() if progress is None else progress


@dataclass
class _Shared:
    controls: dict[int, Array] = field(default_factory=dict)  # by thread
    stopped: bool = False
    is_watched: bool = False
    stage: tuple[int, int] = (MODELS_FITTED, 0)


class Job:
    def __init__(self, n_jobs: int | None = None, progress: bool | None = False) -> None:
        if n_jobs is None:
            self.threads = default_threads()
        else:  # -1 is all the cores and -2 all but one, as in scikit-learn
            self.threads = n_jobs if n_jobs > 0 else max(1, usable_cores() + 1 + n_jobs)
        self._progress = progress
        self._shared = _Shared()
        self._leads = True

    @property
    def control(self) -> Array:
        """The array to hand to a kernel on this thread."""
        control = self._shared.controls.get(threading.get_ident())
        if control is None:
            control = self._shared.controls[threading.get_ident()] = np.zeros(CONTROL_SIZE, np.int64)
        self.check()
        return control

    def check(self) -> None:
        """End this thread's work if the job has been stopped."""
        if self._shared.stopped:
            raise CancelledError

    def stage(self, counter: int, total: int) -> None:
        """Say what the progress bar is to count from now on."""
        if self._leads:
            self._shared.stage = counter, total

    def share(self, tasks: int) -> Job:
        """The job as one of `tasks` tasks that run side by side should see it."""
        part = copy.copy(self)
        part.threads, part._leads = max(1, self.threads // tasks), False
        return part

    def divided(self, tasks: int, side_by_side: bool) -> tuple[Job, Job]:
        """The jobs for mapping over some tasks and for each of them. If they run in turn, each has all the threads."""
        return (self, self.share(tasks)) if side_by_side else (self.share(self.threads), self.share(1))

    def threads_for(self, seconds: float) -> int:
        return max(1, min(self.threads, int(seconds / WORTH_A_THREAD)))

    def ranges(self, count: int, seconds: float, per_thread: int = 1) -> list[tuple[int, int]]:
        """Cut `count` items, which take `seconds` in all, into runs for the threads."""
        threads = self.threads_for(seconds)
        pieces = min(count, max(threads, min(threads * per_thread, int(seconds / 1e-3))) if threads > 1 else 1)
        return [(count * i // pieces, count * (i + 1) // pieces) for i in range(pieces)]

    def map[Item, T](self, function: Callable[[Item], T], items: Iterable[Item], seconds: float = np.inf) -> list[T]:
        """The caller works too, and never waits for a task that has not started, so calls may nest."""
        pending = list(enumerate(items))[::-1]
        if len(pending) == 1:
            only = function(pending[0][1])
            self.check()
            return [only]
        results: list[Any] = [None] * len(pending)

        def work() -> None:
            while not self._shared.stopped:
                try:
                    position, item = pending.pop()
                except IndexError:
                    return
                try:
                    results[position] = function(item)
                except BaseException:
                    pending.clear()
                    raise

        threads = min(len(pending), self.threads_for(min(seconds, 1e9)))
        helpers = [pool.submit(Task(work, is_part=True), self.threads) for _ in range(threads - 1)]
        try:
            work()
        finally:
            for helper in [helper for helper in helpers if not helper.claim()]:
                helper.wait()
        for helper in helpers:
            helper.outcome()
        self.check()
        return results

    def run[T](self, work: Callable[[], T], seconds: float) -> T:
        """Do work that is expected to take about `seconds`. Short work may run a longer part of itself."""
        try:
            if self._shared.is_watched or not (
                self._progress or (seconds >= WORTH_WATCHING and threading.current_thread() is threading.main_thread())
            ):
                return work()
            self._shared.is_watched = True
            task = pool.submit(Task(work), self.threads)
            self._watch(task)
            return task.outcome()
        except BaseException:
            self._shared.stopped = True
            for control in list(self._shared.controls.values()):
                control[STOP] = 1
            raise

    def _watch(self, task: Task) -> None:
        shown_from = time.monotonic() + (0 if self._progress else PROGRESS_DELAY)
        with contextlib.ExitStack() as stack:
            bar, finished = None, False
            while not finished:
                finished = task.wait(_POLL)
                counter, total = self._shared.stage
                if bar is None and time.monotonic() >= shown_from and wants_progress(self._progress):
                    bar = stack.enter_context(progress_bar(self._progress, 0, total=total, unit=_UNITS[counter]))
                if bar is not None:
                    done = sum(int(control[counter]) for control in list(self._shared.controls.values()))
                    bar.total, bar.unit, bar.n = total, _UNITS[counter], min(done, total)
                    bar.refresh()
