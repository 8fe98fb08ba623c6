"""Ordered bytes-to-bytes storage, as the ledger sees it: in memory, or under a prefix of a LevelDB."""

import heapq
import threading
from collections.abc import Callable, Iterator
from typing import Protocol

from zbc_apps.ledger.batches import HOSTS_KEYS, HostBatches
from zbc_apps.ledger.database import ABOVE_ALL_KEYS, Changes, LevelWriter


class View(Protocol):
    """The store at one moment. Later writes do not show in it."""

    def get(self, key: bytes) -> bytes | None: ...

    def scan(self, start: bytes, stop: bytes, reverse: bool = False) -> Iterator[tuple[bytes, bytes]]:
        """The records from `start` up to, and not including, `stop`."""


def scan_all(view: View) -> Iterator[tuple[bytes, bytes]]:
    return view.scan(b"", HOSTS_KEYS)


class Overlay:
    """Unwritten changes over a view. It reads its own writes."""

    def __init__(self, base: View | None, changes: Changes | None = None) -> None:
        self.base = base
        self.changes = dict(changes or {})

    def get(self, key: bytes) -> bytes | None:
        if key in self.changes:
            return self.changes[key]
        return None if self.base is None else self.base.get(key)

    def scan(self, start: bytes, stop: bytes, reverse: bool = False) -> Iterator[tuple[bytes, bytes]]:
        changed = {key: value for key, value in self.changes.items() if start <= key < stop}
        own = sorted(((key, value) for key, value in changed.items() if value is not None), reverse=reverse)
        below = self.base.scan(start, stop, reverse) if self.base else ()
        return iter(heapq.merge(own, (record for record in below if record[0] not in changed), reverse=reverse))


class Store(Protocol):
    lock: threading.RLock
    troubles: dict[str, str]
    batches: HostBatches | None
    """None unless the store is part of a host's database."""

    def view(self) -> View: ...

    def generation(self) -> int | None:
        """While it stays the same, nothing has been written. None if that cannot be told without reading."""

    def is_empty(self) -> bool: ...

    def prepare(self, changes: Changes) -> Callable[[], None]:
        """Gives the call that makes the changes durable, all or none."""

    def compact(self) -> None:
        """Give back the disk that deleted records took."""

    def close(self, discard: bool = False) -> None:
        """`discard` removes a directory that this opening made."""


class LevelStore:
    def __init__(self, database: LevelWriter, prefix: bytes, *, is_hosts: bool) -> None:
        """A host's database is left open."""
        self._database = database
        self._prefix = prefix
        self._gate = database.new_gate()
        self.lock, self.troubles = database.lock, database.troubles
        self.batches = HostBatches(database, self._gate, prefix) if is_hosts else None

    def view(self) -> View:
        return self._database.view(self._gate, self._prefix)

    def generation(self) -> int | None:
        self._gate.check_open()
        return self._database.generation

    def is_empty(self) -> bool:
        return not any(self.view().scan(b"", ABOVE_ALL_KEYS if self._prefix else HOSTS_KEYS))

    def prepare(self, changes: Changes) -> Callable[[], None]:
        return self._database.prepare(self._gate, changes, self._prefix)

    def compact(self) -> None:
        self._database.compact(self._gate, self._prefix, self._prefix + ABOVE_ALL_KEYS)

    def close(self, discard: bool = False) -> None:
        if self.batches is None:
            self._database.close(discard=discard)
        elif self._gate.is_ours:
            self._gate.close()


class MemoryStore:
    """For tests and vectors: each write copies the whole store."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.troubles: dict[str, str] = {}
        self.batches: HostBatches | None = None
        self._view = Overlay(None)

    def view(self) -> View:
        return self._view

    def generation(self) -> int | None:
        return None

    def is_empty(self) -> bool:
        return not any(scan_all(self._view))

    def prepare(self, changes: Changes) -> Callable[[], None]:
        def write() -> None:
            self._view = Overlay(None, {**self._view.changes, **changes})

        return write

    def compact(self) -> None:
        self._view = Overlay(None, dict(scan_all(self._view)))

    def close(self, discard: bool = False) -> None:
        pass
