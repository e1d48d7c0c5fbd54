"""The one thread pool.

Its threads are daemons, unlike those of concurrent.futures, which refuses work once the main thread has ended.
Waking a thread takes about as long as a short task, so between tasks that come in a row a thread *lingers* awake.
"""

import atexit
import os
import queue
import sys
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from fastenet._kernels.machine.control import signal_and_spin

from .limits import allowed_cpus, usable_cores

_EXIT_WAIT = 10  # seconds
_UNHEEDED = np.zeros(1, np.int64)


class Task:
    """A call for the pool. If it is a `part` of some work, its caller does another part, and more may follow."""

    def __init__(self, function: Callable[[], Any], is_part: bool = False) -> None:
        self.is_part = is_part
        self.result: Any = None
        self.error: BaseException | None = None
        self.ended = np.zeros(1, np.int64)  # for a caller that spins
        self._unclaimed, self.running = [function], threading.Lock()
        self.running.acquire()

    def claim(self) -> Callable[[], Any] | None:
        """The call, for the first thread to ask. One that its caller takes back holds no data while still queued."""
        try:
            return self._unclaimed.pop()
        except IndexError:
            return None

    def run(self, function: Callable[[], Any]) -> None:
        try:
            self.result = function()
        except BaseException as error:
            self.error = error

    def outcome(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.result

    def wait(self, seconds: float = -1) -> bool:
        """Whether it has ended."""
        if self.is_part and self.running.locked():
            signal_and_spin(_UNHEEDED, self.ended, 0)
        if has_ended := self.running.acquire(timeout=seconds):
            self.running.release()
        return has_ended


class _Pool:
    def __init__(self) -> None:
        self.tasks: deque[Task] = deque()
        self.posts = np.zeros(1, np.int64)  # changes with each task, for the threads that are lingering
        self.lingering: set[int] = set()
        self.wakings: queue.SimpleQueue[None] = queue.SimpleQueue()  # for the others
        self.running: set[Task] = set()
        self.size = 0
        self.lock = threading.Lock()

    def submit(self, task: Task, threads: int) -> Task:
        """Queue a task, with up to `threads` threads in the pool but never more than there are cores."""
        if self.size < threads:
            signal_and_spin(_UNHEEDED, _UNHEEDED, -1)  # a daemon must not be the one to compile it
            with self.lock:
                while self.size < min(threads, usable_cores()):
                    threading.Thread(target=self._serve, name="fastenet", daemon=True).start()
                    self.size += 1
        self.tasks.append(task)
        self.posts[0] += 1
        if len(self.tasks) > len(self.lingering):
            self.wakings.put(None)
        return task

    def finish(self) -> None:
        """After Ctrl-C a call may still be inside LAPACK, which crashes if the process ends around it."""
        for task in list(self.running):
            task.wait(_EXIT_WAIT)

    def _serve(self) -> None:
        if sys.platform == "linux":
            os.sched_setaffinity(0, allowed_cpus())
        while True:
            try:
                task = self.tasks.popleft()
            except IndexError:
                self.wakings.get()
                continue
            if function := task.claim():
                self.running.add(task)
                task.run(function)
                self.running.discard(task)
            ended, lingers = task.ended, task.is_part
            task.running.release()
            del task, function  # and with them the caller's data
            if lingers:
                self._linger(ended)

    def _linger(self, ended: Any) -> None:
        self.lingering.add(threading.get_ident())
        seen = self.posts.item()
        signal_and_spin(ended, self.posts, -1 if self.tasks else seen)
        self.lingering.discard(threading.get_ident())


pool = _Pool()
atexit.register(pool.finish)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Pool.__init__(pool))  # a child inherits no threads
