"""Crashes and failures, placed around every durable write of a node."""

import os
import random
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from zbc_apps.ledger.binding import plyvel


class Crash(BaseException):
    """The process has died. Nothing that it does from here on reaches a disk."""


class BankFailure(Exception):
    pass


class Faults:
    def __init__(self, draw: random.Random, counts: Counter[str]) -> None:
        self._draw = draw
        self._counts = counts
        self._rate = draw.choice([0.002, 0.01, 0.03])
        self.is_dead = False
        self.databases: dict[str, Any] = {}
        """The latest handle of each directory."""

    def may_crash(self, moment: str) -> None:
        if not self.is_dead and self._strikes():
            self.is_dead = True
            self._counts["crashes"] += 1
            self._counts[f"crashes {moment}"] += 1
        if self.is_dead:
            raise Crash

    def write(self, store: str, write: Callable[[], object], failure: Exception) -> None:
        """A write that fails may have reached the disk all the same."""
        self.may_crash(f"before a {store} write")
        if self._strikes():
            self._counts[f"failed {store} writes"] += 1
            if self._draw.random() < 0.3:
                write()
            raise failure
        write()
        self.may_crash(f"after a {store} write")

    @contextmanager
    def paused(self) -> Iterator[None]:
        rate, self._rate = self._rate, 0
        try:
            yield
        finally:
            self._rate = rate

    def _strikes(self) -> bool:
        return self._draw.random() < self._rate


class FaultyDatabase:
    """A real LevelDB, whose batches go through the faults."""

    def __init__(self, faults: Faults, name: str | bytes, **options: Any) -> None:
        self._faults = faults
        self._database = faults.databases[os.fsdecode(name)] = plyvel.DB(name, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._database, name)

    def write_batch(self, transaction: bool, sync: bool) -> "_FaultyBatch":
        # The simulation loses writes on purpose, so it need not wait for the disk.
        return _FaultyBatch(self._faults, self._database.write_batch(transaction=transaction))


class _FaultyBatch:
    def __init__(self, faults: Faults, batch: Any) -> None:
        self._faults = faults
        self._batch = batch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def write(self) -> None:
        self._faults.write("LevelDB", self._batch.write, plyvel.IOError(b"IO error: No space left on device"))
