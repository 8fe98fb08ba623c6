"""Where a ledger can live, and opening it there."""

import os
from dataclasses import dataclass

from zbc_apps.consensus.transition import apply_genesis
from zbc_apps.ledger.binding import LevelDB
from zbc_apps.ledger.leveldb import OwnLevelDB, SharedLevelDB
from zbc_apps.ledger.pool_ledger import PoolLedger
from zbc_apps.ledger.store import MemoryStore, Store
from zbc_apps.protocol.genesis import Genesis


@dataclass(frozen=True, slots=True)
class HostDatabase:
    """A place for the ledger inside the host's open database."""

    database: LevelDB
    """A `plyvel.DB` or a `plyvel_next.DB`."""
    prefix: bytes
    """No key of the host's may start with it."""


Location = str | os.PathLike[str] | HostDatabase


def open_ledger(location: Location | None, genesis: Genesis | None = None) -> PoolLedger:
    """With None for a location, it is in memory. Only a genesis can create it."""
    return PoolLedger(open_store(location, create=genesis is not None), genesis, apply_genesis)


def open_store(location: Location | None, create: bool) -> Store:
    if location is None:
        return MemoryStore()
    if isinstance(location, HostDatabase):
        return SharedLevelDB(location.database, location.prefix)
    return OwnLevelDB(location, create=create)
