"""The one thread pool.

Its threads are daemons, unlike those of concurrent.futures, which refuses work once the main thread has ended.
"""

import atexit
import os
import queue
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

from .limits import allowed_cpus, usable_cores

_EXIT_WAIT = 10  # seconds


class _Pool:
    def __init__(self) -> None:
        self.tasks: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = queue.SimpleQueue()
        self.size = 0
        self.lock = threading.Lock()
        self.unfinished: set[Future[Any]] = set()

    def submit(self, function: Callable[[], Any], threads: int) -> Future[Any]:
        """Queue a call, with up to `threads` threads in the pool but never more than there are cores."""
        if self.size < threads:
            with self.lock:
                while self.size < min(threads, usable_cores()):
                    threading.Thread(target=self._serve, name="fastenet", daemon=True).start()
                    self.size += 1
        future: Future[Any] = Future()
        self.tasks.put((future, function))
        return future

    def finish_before_exit(self, future: Future[Any]) -> None:
        """After Ctrl-C a call may still be inside LAPACK, which crashes if the process ends around it."""
        self.unfinished.add(future)
        future.add_done_callback(self.unfinished.discard)

    def _serve(self) -> None:
        if sys.platform == "linux":
            os.sched_setaffinity(0, allowed_cpus())
        while True:
            self._run(*self.tasks.get())

    @staticmethod
    def _run(future: Future[Any], function: Callable[[], Any]) -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(error)


pool = _Pool()
atexit.register(lambda: wait(list(pool.unfinished), _EXIT_WAIT))
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Pool.__init__(pool))  # a child inherits no threads
