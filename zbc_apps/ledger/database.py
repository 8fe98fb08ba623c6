"""One LevelDB and its one writer, which holds the lock and remembers a failed write for every module on it."""

import os
import re
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol
from weakref import WeakSet, WeakValueDictionary

from zbc_apps.errors import StorageError
from zbc_apps.ledger.binding import Gate, LevelDB, Snapshot, disk_error, leveldb_errors, plyvel, translate
from zbc_apps.ledger.directory import Directory

Changes = Mapping[bytes, bytes | None]
"""New values by key; None deletes."""

ABOVE_ALL_KEYS = b"\xff" * 256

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
_TICK_NANOSECONDS = 20_000_000
"""Two changes of a directory within this time may leave it with one time of modification."""


class WriteBatch(Protocol):
    """A `Batch`, or a write batch of plyvel's."""

    def put(self, key: bytes, value: bytes, /) -> None: ...

    def delete(self, key: bytes, /) -> None: ...


class LevelWriter:
    """A LevelDB that is checked as it opens and as it is read, and whose every write is atomic and synced."""

    def __init__(self, leveldb: Any, directory: Directory | None = None) -> None:
        """With no directory, the host opened the LevelDB and will close it."""
        self.leveldb = leveldb
        self.lock = threading.RLock()
        self.troubles: dict[str, str] = {}
        self.pending: dict[bytes, Any] = {}
        """By a ledger's prefix, its latest step that went into a host's batch."""
        self.log_is_in_doubt = directory is None
        """Whether a write of the host's own may have failed unseen. LevelDB would lose all after it in that log."""
        self.generation = None if directory is None else 0
        """Each write raises it. It is None if the host opened the LevelDB, and so may write unseen."""
        self._directory = directory
        self._gates = WeakSet[Gate]()
        self.gate = self.new_gate()
        self._path = os.path.abspath(os.fsdecode(leveldb.name))
        self._tables_seen_at: int | None = None

    def close(self, discard: bool = False) -> None:
        """The modules on it close too. `discard` removes it, if this opening made it."""
        if self.gate.is_ours:
            for gate in list(self._gates):
                gate.close()
            directory, self._directory = self._directory, None
            if directory:
                self.leveldb.close()
                directory.close(discard)

    def new_gate(self) -> Gate:
        self._gates.add(gate := Gate(self.troubles))
        return gate

    def view(self, gate: Gate, prefix: bytes) -> Snapshot:
        gate.check_open()
        self._check_tables(gate)
        return Snapshot(gate, self.leveldb, prefix)

    def prepare(self, gate: Gate, changes: Changes, prefix: bytes = b"") -> Callable[[], None]:
        """The only way to change the database. The call that it gives waits on the disk, and may run on any thread."""
        self.check_writable(gate)
        batch = gate.call(lambda: self.leveldb.write_batch(transaction=True, sync=True))
        gate.call(fill, batch, changes, prefix)
        return lambda: self.write(gate, batch)

    def write(self, gate: Gate, batch: Any) -> None:
        def write_and_acknowledge() -> None:
            batch.write()
            if directory := self._directory:
                directory.acknowledge()

        with self.lock:
            self.check_writable(gate)
            if self.generation is not None:
                self.generation += 1
            try:
                gate.call(write_and_acknowledge)
            except (StorageError, OSError) as error:
                failure = disk_error(error) if isinstance(error, OSError) else error
                self.troubles["write_failed"] = str(failure)
                if self._directory is None:
                    _failed.add(self)
                raise failure from error

    def compact(self, gate: Gate, start: bytes, stop: bytes) -> None:
        self.check_writable(gate)
        gate.call(lambda: self.leveldb.compact_range(start=start, stop=stop))
        self.log_is_in_doubt = False  # a compaction starts a new one
        self.prepare(gate, {})()  # LevelDB reports a failed compaction only to the next write

    def check_writable(self, gate: Gate) -> None:
        gate.check_open()
        if "write_failed" in self.troubles:
            raise StorageError(
                "an earlier write failed, and LevelDB would now report writes as done and lose them. Free or repair "
                "the disk, then close the database itself and reopen it; a new Module on the same handle is not enough"
            )
        self._check_tables(gate)

    def _check_tables(self, gate: Gate) -> None:
        """LevelDB reads the keys of a deleted table as absent. So look for every table whenever the files change."""
        try:
            if (modified := os.stat(self._path).st_mtime_ns) == self._tables_seen_at:
                return
            is_settled = time.time_ns() - modified > _TICK_NANOSECONDS
            lost = self._live_tables(gate) - {name.partition(".")[0].lstrip("0") for name in os.listdir(self._path)}
        except OSError as error:
            if self._directory is None or not isinstance(error, FileNotFoundError):
                return  # the host named it by a relative path and has moved, or no file can be opened just now
            cause = "its directory has been deleted"
        else:
            if not (lost and lost & self._live_tables(gate)):  # a compaction may just have replaced it
                self._tables_seen_at = modified if is_settled else None
                return
            cause = f"table {min(lost)} has been deleted"
        self.troubles["damage"] = str(damage := StorageError.damage(cause))
        raise damage

    def _live_tables(self, gate: Gate) -> set[str]:
        listing = gate.call(self.leveldb.get_property, b"leveldb.sstables")
        return set(re.findall(r"^ (\d+):", listing.decode("latin-1"), re.MULTILINE))


_adopted = WeakValueDictionary[int, LevelWriter]()
_failed: set[LevelWriter] = set()
"""A failure must be remembered for as long as the host's handle is open, even while no module is."""


def open_directory(path: str | os.PathLike[str], create: bool) -> LevelWriter:
    """Its files are checked before LevelDB may touch them."""
    try:
        directory = Directory(Path(path), create)
    except OSError as error:
        raise disk_error(error) from None
    leveldb = None
    try:
        directory.prepare()
        leveldb = plyvel.DB(os.fsencode(directory.absolute), create_if_missing=create, **_OPTIONS)
        directory.sync()
    except BaseException as error:
        if leveldb is not None:
            leveldb.close()
        directory.close(discard=True)
        if isinstance(error, leveldb_errors()):  # plyvel's IOError is an OSError too
            is_locked = "already held" in str(error) or "temporarily unavailable" in str(error)
            raise (directory.busy() if is_locked else translate(error, {})) from error
        if isinstance(error, OSError):
            raise disk_error(error) from None
        raise
    return LevelWriter(leveldb, directory)


def adopt(leveldb: LevelDB) -> LevelWriter:
    """The one `LevelWriter` for a handle that the host opened itself."""
    _failed.difference_update([each for each in _failed if each.leveldb.closed])
    return _adopted.setdefault(id(leveldb), LevelWriter(leveldb))


def fill(batch: WriteBatch, changes: Changes, prefix: bytes) -> None:
    put = batch.put
    for key, value in changes.items():
        if value is None:
            batch.delete(prefix + key)
        else:
            put(prefix + key, value)
