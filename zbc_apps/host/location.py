"""Where a ledger can live, and opening it there."""

import os
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from typing import NamedTuple

from zbc_apps.consensus.transition import apply_genesis
from zbc_apps.ledger.binding import LevelDB
from zbc_apps.ledger.leveldb import OwnLevelDB, SharedLevelDB, new_directory
from zbc_apps.ledger.pool_ledger import PoolLedger
from zbc_apps.ledger.store import MemoryStore, Store
from zbc_apps.protocol.blocks import check_bytes
from zbc_apps.protocol.genesis import Genesis, require_games


@dataclass(frozen=True, slots=True)
class HostDatabase:
    """A place for the ledger inside the host's open database."""

    database: LevelDB
    """A `plyvel.DB` or a `plyvel_next.DB`."""
    prefix: bytes
    """No key of the host's may start with it."""

    def __post_init__(self) -> None:
        check_bytes("the prefix", self.prefix)


class HostDirectory(NamedTuple):
    """The database of a host that is not running, which a command opens for itself. It is never created."""

    directory: str
    prefix: bytes


Location = str | os.PathLike[str] | HostDatabase | HostDirectory


def open_ledger(location: Location | None, genesis: Genesis | None = None) -> PoolLedger:
    """With None for a location, it is in memory. Only a genesis can create it."""
    if genesis is not None:
        require_games(genesis.rules, *genesis.upgrades)  # before anything is created
    ledger = PoolLedger(open_store(location, create=genesis is not None), genesis, apply_genesis)
    try:
        require_games(ledger.genesis.rules, *ledger.genesis.upgrades)
    except BaseException:
        ledger.close()
        raise
    return ledger


def new_store(location: Location) -> AbstractContextManager[Store]:
    """A store to import into. If the import fails, a directory that this made is removed."""
    if isinstance(location, HostDatabase | HostDirectory):
        return closing(open_store(location, create=True))
    return new_directory(location)


def open_store(location: Location | None, create: bool) -> Store:
    if location is None:
        return MemoryStore()
    if isinstance(location, HostDatabase):
        return SharedLevelDB(location.database, location.prefix)
    if isinstance(location, HostDirectory):
        return OwnLevelDB(location.directory, create=False, prefix=location.prefix)
    return OwnLevelDB(location, create=create)
