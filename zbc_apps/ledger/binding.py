"""The way into LevelDB: plyvel, or its fork plyvel-next where plyvel has no wheel.

The two have the same interface and file format, but each has exception classes of its own.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from os import getpid
from threading import get_ident
from typing import Any, Protocol

from zbc_apps.errors import AppsError, InputError, LedgerBusy, StorageError, log

try:
    import plyvel
except ModuleNotFoundError:
    import plyvel_next as plyvel

__all__ = ["Gate", "LevelDB", "Snapshot", "disk_error", "leveldb_errors", "plyvel", "translate"]

# LevelDB reports a table that is missing or cut short as an I/O error.
_SIGNS_OF_DAMAGE = ("No such file", "Invalid argument")
_SIGNS_OF_NO_PERMISSION = ("Permission denied", "Operation not permitted", "Read-only file system")


class LevelDB(Protocol):
    """An open database of either binding."""

    def snapshot(self) -> object: ...

    def write_batch(self, *, transaction: bool, sync: bool) -> object: ...


class Gate:
    """Every call into LevelDB passes through here, as closing a database during one would crash the process.

    It takes no lock, so a read pays almost nothing for it, and a signal handler can close it.
    """

    def __init__(self, troubles: dict[str, str]) -> None:
        self._troubles = troubles
        self._process_id = getpid()
        self._closed = False
        self._handles: set[Any] = set()
        """The open snapshots and iterators. Held here, none can be freed by another thread during the closing."""
        self._threads_inside: list[int] = []

    @property
    def is_ours(self) -> bool:
        return getpid() == self._process_id

    def check_open(self) -> None:
        if not self.is_ours:
            raise LedgerBusy("the ledger belongs to the process that opened it, not to a forked child")
        if self._closed:
            raise InputError("the ledger is closed")

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        self._threads_inside.append(thread := get_ident())
        try:
            if self._closed:
                raise InputError("the ledger is closed")
            return function(*arguments)
        except leveldb_errors() as error:
            raise translate(error, self._troubles) from error
        finally:
            self._threads_inside.remove(thread)

    def open(self, make_handle: Callable[[], Any]) -> Any:
        def make() -> Any:
            self._handles.add(handle := make_handle())
            return handle

        return self.call(make)

    def release(self, handle: Any) -> None:
        def close() -> None:
            handle.close()
            self._handles.discard(handle)

        if self.is_ours:
            with suppress(InputError):  # the gate's own closing takes care of it
                self.call(close)

    def close(self) -> None:
        """Refuses all later calls, and waits for those of other threads.

        If this thread is inside too, a signal has interrupted it, and Python runs no handler while LevelDB is at work.
        """
        self._closed = True
        while set(self._threads_inside) - {get_ident()}:
            threading.Event().wait(0.001)
        with suppress(KeyError):
            while True:
                self._handles.pop().close()


class Snapshot:
    """The records under a prefix, at one moment."""

    def __init__(self, gate: Gate, database: LevelDB, prefix: bytes) -> None:
        self._gate = gate
        self._prefix = prefix
        self._snapshot = gate.open(database.snapshot)
        self._get = partial(self._snapshot.get, verify_checksums=True)

    def __del__(self) -> None:
        if hasattr(self, "_snapshot"):
            self._gate.release(self._snapshot)

    def get(self, key: bytes) -> bytes | None:
        value: bytes | None = self._gate.call(self._get, self._prefix + key)
        return value

    def scan(self, start: bytes, stop: bytes, reverse: bool = False) -> Iterator[tuple[bytes, bytes]]:
        """By the raw iterator: the usual one ends quietly at a damaged block, and can drop a key in reverse."""
        start, stop = self._prefix + start, self._prefix + stop
        cursor = self._gate.open(lambda: self._snapshot.raw_iterator(verify_checksums=True))

        def seek() -> None:
            cursor.seek(stop if reverse else start)
            if reverse:
                cursor.prev() if cursor.valid() else cursor.seek_to_last()

        def read_after(move: Callable[[], None]) -> tuple[bytes, bytes] | None:
            move()
            if cursor.valid() and start <= (key := cursor.key()) < stop:
                return key[len(self._prefix) :], cursor.value()
            return None

        try:
            move = seek
            while record := self._gate.call(read_after, move):
                yield record
                move = cursor.prev if reverse else cursor.next
        finally:
            self._gate.release(cursor)


def leveldb_errors() -> tuple[type[Exception], ...]:
    """A binding raises RuntimeError once its database is closed."""
    return (*_classes_named("Error"), RuntimeError)


def translate(error: Exception, troubles: dict[str, str]) -> AppsError:
    """The module's error for one of the binding's. Damage is also noted among the troubles."""
    text = " ".join(each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in error.args)
    if isinstance(error, RuntimeError):
        return InputError(f"the ledger's database is closed ({text})")
    if isinstance(error, _classes_named("IOError")) and not any(sign in text for sign in _SIGNS_OF_DAMAGE):
        return disk_error(text)
    troubles["damage"] = str(damage := StorageError.damage(text))
    return damage


def disk_error(cause: object) -> AppsError:
    """LevelDB gives only the text of the system's error."""
    if any(sign in str(cause) for sign in _SIGNS_OF_NO_PERMISSION):
        return InputError(
            f"this user lacks the permission to write the ledger's files, as even a reader must ({cause})"
        )
    if "Too many open files" in str(cause):
        return StorageError(
            f"the limit on open files is reached ({cause}). Raise it with `ulimit -n`, then start again"
        )
    log.error("the disk failed: %s", cause)
    return StorageError(f"the disk failed ({cause}). Free or repair it, then close the database and reopen it")


def _classes_named(name: str) -> tuple[type[Exception], ...]:
    """In each binding that is loaded, since a host may have opened its database with either."""
    return tuple(getattr(sys.modules[each], name) for each in ("plyvel", "plyvel_next") if sys.modules.get(each))
