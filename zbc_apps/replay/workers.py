"""Worker processes that leave Ctrl-C to their parent, and never outlive it."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from multiprocessing.connection import wait
from typing import TypeVar

Argument = TypeVar("Argument")
Result = TypeVar("Result")

_THREADS = "/proc/self/task"


class Workers:
    def __init__(self, count: int) -> None:
        method = "fork" if _can_fork() else "spawn"  # a fork saves each worker its imports
        self._pool = ProcessPoolExecutor(count, multiprocessing.get_context(method), _start_worker)
        self.submit(int, 0)  # the first task is what forks them

    def submit(self, function: Callable[[Argument], Result], argument: Argument) -> Future[Result]:
        # A worker starts inside `submit`, and inherits this mask.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            return self._pool.submit(function, argument)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


def collect_garbage_rarely() -> None:
    """For a process that only replays: it makes millions of short-lived tuples, and few cycles."""
    gc.set_threshold(100_000)


def _can_fork() -> bool:
    """It is safe only before any thread starts, a library's included, and only Linux can tell."""
    return os.path.isdir(_THREADS) and len(os.listdir(_THREADS)) == 1


def _start_worker() -> None:
    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            wait([parent.sentinel])
            os._exit(0)

    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    collect_garbage_rarely()
    threading.Thread(target=exit_with_parent, daemon=True).start()
