"""A thread that keeps the books level with a ledger, whoever is writing to it."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from zbc_apps.analysis.books import Books
from zbc_apps.analysis.fairness import FairnessJson
from zbc_apps.errors import AppsError, InputError, NotFound, log
from zbc_apps.host.module import Module

_POLL_SECONDS = 1.0
_PATIENCE_SECONDS = 0.5
_REST_PER_REPORT = 20
"""A fairness report is reused for this many times as long as it took."""


class Bookkeeper:
    def __init__(self, module: Module, give_way: Callable[[], object]) -> None:
        """It starts on first use, and stops when the module closes. `give_way` is called between blocks."""
        self._module = module
        self._give_way = give_way
        self._books: Books | None = None
        self._failure: AppsError | None = None
        self._thread: threading.Thread | None = None
        self._wanted, self._level = threading.Event(), threading.Event()
        self._turnstile, self._lock = threading.Lock(), threading.Lock()
        self._report: tuple[float, int, FairnessJson] | None = None

    def start(self) -> None:
        with self._lock:
            if self._thread is None:
                self._books = self._new_books()
                self._thread = threading.Thread(target=self._run, name="zbc-apps books", daemon=True)
                self._thread.start()

    @contextmanager
    def books(self) -> Iterator[Books]:
        """They are level with the tip, unless that would take more than a moment."""
        self.start()
        self._level.clear()
        self._wanted.set()
        self._level.wait(_PATIENCE_SECONDS)
        with self._turnstile, self._lock:
            if self._failure or self._books is None:
                raise self._failure or InputError("the ledger is closed")
            yield self._books

    def fairness(self, books: Books) -> tuple[int, FairnessJson]:
        """The report, and the height that it reaches. To be called while the books are held."""
        if self._report is None or time.monotonic() >= self._report[0]:
            start, report = time.monotonic(), books.fairness.report(self._give_way)
            taken = time.monotonic() - start
            self._report = start + (_REST_PER_REPORT * taken if taken > 0.1 else 0), books.height, report
        return self._report[1:]

    def _new_books(self) -> Books:
        return Books(self._module.read(), self._module.genesis.rules.rollback_depth)

    def _run(self) -> None:
        try:
            while True:
                self._wanted.clear()
                self._catch_up()
                if not self._wanted.is_set():
                    self._level.set()
                self._wanted.wait(_POLL_SECONDS)
        except AppsError as error:
            self._failure, self._books = error, None
            log.info("the explorer's totals have stopped: %s", error)

    def _catch_up(self) -> None:
        while books := self._books:
            with suppress(NotFound):
                with self._lock:
                    books.switch_to(self._module.read())
                while not books.is_level:
                    self._give_way()
                    with self._turnstile:  # a waiting page goes first, as a lock is not fair
                        pass
                    with self._lock:
                        books.count_next_block()
                return
            with self._lock:  # pruning has overtaken them
                self._books = self._new_books()
