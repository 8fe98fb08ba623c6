"""Worker processes that leave Ctrl-C to their parent, never outlive it, and cannot hang it by dying.

Each has a pipe of its own, so its death reads as the end of that pipe. The standard library's pools share one queue
between their workers, and wait for ever if one is killed while it writes there.
"""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Generic, TypeVar, cast

Task = TypeVar("Task")
Result = TypeVar("Result")

_THREADS = "/proc/self/task"


class Workers(Generic[Task, Result]):
    """Runs one function on tasks, and gives back the results in order. With no workers, it runs them here."""

    def __init__(self, function: Callable[[Task], Result], count: int) -> None:
        self._function = function
        self._pipes: deque[Connection] = deque()
        self._processes: list[multiprocessing.process.BaseProcess] = []
        self._waiting: deque[tuple[Task, Connection | None]] = deque()
        context = multiprocessing.get_context("fork") if _can_fork() else multiprocessing.get_context("spawn")
        if count and context.get_start_method() == "spawn":
            from multiprocessing import resource_tracker

            resource_tracker.ensure_running()  # or its start would unblock the signal before the first worker's
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # the workers inherit it
        try:
            for _ in range(count):
                ours, theirs = context.Pipe()
                with theirs:
                    process = context.Process(target=_work, args=(function, theirs), daemon=True)
                    process.start()
                self._pipes.append(ours)
                self._processes.append(process)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def submit(self, task: Task) -> None:
        pipe = self._pipes[0] if self._pipes else None
        self._pipes.rotate()
        if pipe is not None:
            with suppress(OSError):  # `take` finds out that the worker has died
                pipe.send(task)
        self._waiting.append((task, pipe))

    def take(self) -> Result:
        """The oldest task's result. A dead worker's tasks are run here."""
        task, pipe = self._waiting.popleft()
        if pipe is not None and pipe in self._pipes:
            try:
                return cast("Result", pipe.recv())
            except (EOFError, OSError):
                self._pipes.remove(pipe)
                pipe.close()
        return self._function(task)

    def close(self) -> None:
        for process in self._processes:
            process.kill()
            process.join()
        for pipe in self._pipes:
            pipe.close()


def _can_fork() -> bool:
    """A fork saves each worker its imports. It is safe only before any thread starts, and only Linux can tell."""
    return os.path.isdir(_THREADS) and len(os.listdir(_THREADS)) == 1


def _work(function: Callable[[Task], Result], pipe: Connection) -> None:
    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(0)

    def receive() -> None:
        """Tasks are taken at once, so that the parent never waits to send while this process waits to send."""
        with suppress(EOFError, OSError):
            while True:
                tasks.put(pipe.recv())
        os._exit(0)

    tasks = SimpleQueue[Task]()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    for job in (exit_with_parent, receive):
        threading.Thread(target=job, daemon=True).start()
    with suppress(OSError):
        while True:
            pipe.send(function(tasks.get()))
