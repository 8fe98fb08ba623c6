"""Ordered bytes-to-bytes storage, as the ledger sees it."""

import heapq
from collections.abc import Callable, Iterator, Mapping
from typing import Protocol

from zbc_apps.errors import ErrorCode, InputError

Changes = Mapping[bytes, bytes | None]
"""New values by key; None deletes."""


class WriteBatch(Protocol):
    """A host's batch, such as plyvel's."""

    def put(self, key: bytes, value: bytes, /) -> None: ...

    def delete(self, key: bytes, /) -> None: ...


class View(Protocol):
    """The store at one moment. Later writes do not show in it."""

    def get(self, key: bytes) -> bytes | None: ...

    def scan(self, start: bytes, stop: bytes, reverse: bool = False) -> Iterator[tuple[bytes, bytes]]:
        """The records from `start` up to, and not including, `stop`."""


class Store(Protocol):
    def view(self) -> View: ...

    def write(self, changes: Changes, sync: bool = True) -> None:
        """All or none. Without `sync`, a power cut may lose it."""

    def check_batch(self, batch: WriteBatch) -> None:
        """Raises `InputError` if writing this batch of the host's would not reach the store."""

    def fill(self, batch: WriteBatch, changes: Changes) -> None:
        """Put the changes in the host's batch, to take effect when the host writes it."""

    def prepare(self, changes: Changes) -> Callable[[], None]:
        """`write` in two steps. The second waits on the disk, and may run on another thread."""

    def compact(self) -> None:
        """Give back the disk that deleted records took."""

    def close(self) -> None: ...


def scan_all(view: View) -> Iterator[tuple[bytes, bytes]]:
    return view.scan(b"", b"\xff")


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


class MemoryStore:
    """For tests and vectors: each write copies the whole store."""

    def __init__(self) -> None:
        self._view = Overlay(None)

    def view(self) -> View:
        return self._view

    def write(self, changes: Changes, sync: bool = True) -> None:
        self._view = Overlay(None, {**self._view.changes, **changes})

    def check_batch(self, batch: WriteBatch) -> None:
        raise InputError("a ledger in memory cannot commit in a host's write batch", code=ErrorCode.BATCH_MISUSED)

    def fill(self, batch: WriteBatch, changes: Changes) -> None:
        self.check_batch(batch)

    def prepare(self, changes: Changes) -> Callable[[], None]:
        return lambda: self.write(changes)

    def compact(self) -> None:
        self._view = Overlay(None, dict(scan_all(self._view)))

    def close(self) -> None:
        pass
