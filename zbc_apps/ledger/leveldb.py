"""The store on LevelDB: under a prefix of the host's database, or in a directory of its own."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from zbc_apps.errors import ErrorCode, InputError, LedgerBusy, StorageError
from zbc_apps.ledger import directory
from zbc_apps.ledger.binding import error_classes, plyvel
from zbc_apps.ledger.gate import Gate, error_text, translate
from zbc_apps.ledger.store import Changes, View, WriteBatch

_OPTIONS = {
    # Without this, a flipped byte in the log silently loses records.
    "paranoid_checks": True,
    # Most reads ask after an app id that is not there.
    "bloom_filter_bits": 12,
    # Signatures and hashes barely compress, and trying tripled the cost of compaction.
    "compression": None,
    "write_buffer_size": 16 * 2**20,
    # LevelDB maps every open table into memory, so this bounds the resident size.
    "max_open_files": 120,
}


class SharedLevelDB:
    """Part of a database that the host opened and will close."""

    def __init__(self, database: Any, prefix: bytes) -> None:
        self._database = database
        self._prefix = prefix
        self._process_id = os.getpid()
        self._gate = Gate()
        self._write_failed = False

    def view(self) -> View:
        self._check_process()
        return _Snapshot(self._gate, self._gate.open(self._database.snapshot), self._prefix)

    def check_batch(self, batch: WriteBatch) -> None:
        # A binding's batch does not show its database, but the garbage collector can see it.
        owners = [each for each in gc.get_referents(batch) if type(each).__name__ == "DB"]
        ours = getattr(self._database, "db", self._database)
        if owners and type(ours).__name__ == "DB" and ours not in owners:
            raise InputError("the write batch is of another database than the ledger's", code=ErrorCode.BATCH_MISUSED)

    def fill(self, batch: WriteBatch, changes: Changes) -> None:
        self._check_writable()
        self._gate.call(self._fill, batch, changes)

    def write(self, changes: Changes, sync: bool = True) -> None:
        self.prepare(changes, sync)()

    def prepare(self, changes: Changes, sync: bool = True) -> Callable[[], None]:
        self._check_writable()
        batch = self._gate.call(lambda: self._database.write_batch(transaction=True, sync=sync))
        self.fill(batch, changes)

        def write() -> None:
            self._check_writable()
            try:
                self._gate.call(batch.write)
            except StorageError:
                self._write_failed = True
                raise

        return write

    def compact(self) -> None:
        self._check_writable()
        self._gate.call(lambda: self._database.compact_range(start=self._prefix, stop=self._prefix + b"\xff"))

    def close(self) -> None:
        if os.getpid() == self._process_id:
            self._gate.close()

    def _fill(self, batch: WriteBatch, changes: Changes) -> None:
        prefix, put = self._prefix, batch.put
        for key, value in changes.items():
            if value is None:
                batch.delete(prefix + key)
            else:
                put(prefix + key, value)

    def _check_writable(self) -> None:
        self._check_process()
        if self._write_failed:
            # LevelDB would report success, and lose the write on reopening.
            raise StorageError("an earlier write failed; fix the disk, then reopen the ledger")

    def _check_process(self) -> None:
        if os.getpid() != self._process_id:
            raise LedgerBusy("the ledger belongs to the process that opened it, not to a forked child")


class OwnLevelDB(SharedLevelDB):
    """A directory that holds one ledger, locked while it is open."""

    def __init__(self, location: str | os.PathLike[str], *, create: bool, prefix: bytes = b"") -> None:
        path = Path(location)
        with ExitStack() as stack:
            stack.enter_context(directory.locked(path, create))
            directory.check_contents(path, create)
            try:
                database = plyvel.DB(os.fsencode(path.resolve()), create_if_missing=create, **_OPTIONS)
            except error_classes() as error:
                is_locked = error_text(error).startswith("IO error: lock")
                raise (directory.busy(path) if is_locked else translate(error)) from error
            stack.callback(database.close)
            self._resources = stack.pop_all()
        super().__init__(database, prefix)

    def check_batch(self, batch: WriteBatch) -> None:
        raise InputError(
            "a ledger in a directory of its own cannot commit in a host's write batch; open it with HostDatabase",
            code=ErrorCode.BATCH_MISUSED,
        )

    def close(self) -> None:
        super().close()
        if os.getpid() == self._process_id:
            self._resources.close()


@contextmanager
def new_directory(location: str | os.PathLike[str]) -> Iterator[OwnLevelDB]:
    """A store that, if the caller fails, leaves behind no file or directory that was not there before."""
    path = Path(location)
    missing = [folder for folder in (path, *path.parents) if not folder.exists()]
    existed = (path / "CURRENT").exists()
    store = OwnLevelDB(path, create=True)
    with ExitStack() as on_failure:
        if not existed:
            on_failure.callback(directory.destroy, path, missing)
        with closing(store):
            yield store
        on_failure.pop_all()


class _Snapshot:
    def __init__(self, gate: Gate, snapshot: Any, prefix: bytes) -> None:
        self._gate = gate
        self._snapshot = snapshot
        self._prefix = prefix
        self._process_id = os.getpid()
        self._get = partial(snapshot.get, verify_checksums=True)

    def __del__(self) -> None:
        if os.getpid() == self._process_id:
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
