"""Where a ledger can live, and opening it there."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, Self

from zbc_apps.errors import InputError
from zbc_apps.ledger.batches import HOSTS_KEYS, Batch
from zbc_apps.ledger.binding import LevelDB, Snapshot
from zbc_apps.ledger.database import ABOVE_ALL_KEYS, LevelWriter, adopt, open_directory
from zbc_apps.ledger.ledger import Ledger
from zbc_apps.ledger.store import LevelStore, MemoryStore, Store
from zbc_apps.protocol.blocks import check_bytes


class Database:
    """A host's LevelDB, from `open_database`. Every read is checked, and every write is atomic and synced."""

    def __init__(self, writer: LevelWriter, hosts_prefix: bytes) -> None:
        self._writer, self._hosts_prefix = writer, hosts_prefix

    def get(self, key: bytes, default: bytes | None = None) -> bytes | None:
        value = self._view().get(key)
        return default if value is None else value

    def scan(self, prefix: bytes) -> Iterator[tuple[bytes, bytes]]:
        """The records whose keys start with the prefix, in order."""
        return self._view().scan(prefix, prefix + ABOVE_ALL_KEYS)

    def batch(self) -> Batch:
        return Batch(self._writer, self._hosts_prefix)

    def close(self) -> None:
        """The modules on it close too."""
        self._writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _view(self) -> Snapshot:
        return self._writer.view(self._writer.gate, self._hosts_prefix)


def open_database(path: str | os.PathLike[str], *, create: bool = True, in_a_ledger: bool = False) -> Database:
    """Open or make a LevelDB for a host to share with the module, with the checks that a ledger's own directory has.

    With `in_a_ledger`, it is a ledger's own directory, in which the host's keys are kept apart. `Module` then takes it
    in place of a path.
    """
    return Database(open_directory(path, create), HOSTS_KEYS if in_a_ledger else b"")


@dataclass(frozen=True, slots=True)
class HostDatabase:
    """A place for the ledger inside the host's open database."""

    database: Database | LevelDB
    """From `open_database`; or a `plyvel.DB` or `plyvel_next.DB`."""
    prefix: bytes
    """No key of the host's may start with it."""

    def __post_init__(self) -> None:
        check_bytes("the prefix", self.prefix)
        if isinstance(self.database, Database) and self.database._hosts_prefix:
            raise InputError("a database that was opened in_a_ledger goes to Module as it is, with no prefix")
        if hasattr(self.database, "prefix"):  # a bank would read from the part, and write to the whole
            raise InputError("give the whole database, and put the prefix of its part in front of the ledger's")
        if not self.prefix:
            raise InputError("the prefix is empty, so the ledger's keys could not be told from the host's")


class HostDirectory(NamedTuple):
    """The database of a host that is not running, which a command opens for itself. It is never created."""

    directory: str
    prefix: bytes


Location = str | os.PathLike[str] | Database | HostDatabase | HostDirectory


@contextmanager
def opening(location: Location | None, create: bool) -> Iterator[Ledger]:
    """With None, it is in memory. It stays open, unless the caller fails: then nothing that this made is left."""
    store = _open_store(location, create)
    try:
        with store.lock:
            yield Ledger(store)
    except BaseException:
        store.close(discard=True)
        raise


def _open_store(location: Location | None, create: bool) -> Store:
    if location is None:
        return MemoryStore()
    if isinstance(location, Database):
        if not location._hosts_prefix:
            raise InputError("give the ledger a prefix with HostDatabase, or open the database with in_a_ledger=True")
        return LevelStore(location._writer, b"", is_hosts=True)
    if isinstance(location, HostDatabase):
        handle = location.database
        database = handle._writer if isinstance(handle, Database) else adopt(handle)
        return LevelStore(database, location.prefix, is_hosts=True)
    if isinstance(location, HostDirectory):
        return LevelStore(open_directory(location.directory, create=False), location.prefix, is_hosts=False)
    return LevelStore(open_directory(location, create), b"", is_hosts=False)
