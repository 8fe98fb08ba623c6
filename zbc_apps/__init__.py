"""Solo bets on the ZooBC blockchain.

The names here and in `zbc_apps.tools` are the public surface; every other module is internal.
They load on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from zbc_apps.errors import (
        AppsError,
        InputError,
        InvalidBlock,
        LedgerBusy,
        LimitExceeded,
        NotFound,
        Refused,
        StorageError,
        VerificationFailed,
    )
    from zbc_apps.formats.chain_files import ChainWriter, read_blocks, read_genesis
    from zbc_apps.host.draft import Admitted, BlockResult, Draft
    from zbc_apps.host.module import HostDatabase, Module
    from zbc_apps.ledger.bank import BalanceChanges, Bank
    from zbc_apps.ledger.snapshot import SnapshotInfo
    from zbc_apps.ledger.store import WriteBatch
    from zbc_apps.primitives.amounts import ZBC
    from zbc_apps.protocol.blocks import Block, Deposit, Header
    from zbc_apps.protocol.events import Event, EventKind, NoOp
    from zbc_apps.protocol.genesis import Genesis
    from zbc_apps.protocol.parameters import Rules, Upgrade
    from zbc_apps.queries.history import Bet
    from zbc_apps.queries.quotes import PoolStatus, Quote
    from zbc_apps.queries.reader import Reader, Tip

__all__ = [
    "ZBC",
    "Admitted",
    "AppsError",
    "BalanceChanges",
    "Bank",
    "Bet",
    "Block",
    "BlockResult",
    "ChainWriter",
    "Deposit",
    "Draft",
    "Event",
    "EventKind",
    "Genesis",
    "Header",
    "HostDatabase",
    "InputError",
    "InvalidBlock",
    "LedgerBusy",
    "LimitExceeded",
    "Module",
    "NoOp",
    "NotFound",
    "PoolStatus",
    "Quote",
    "Reader",
    "Refused",
    "Rules",
    "SnapshotInfo",
    "StorageError",
    "Tip",
    "Upgrade",
    "VerificationFailed",
    "WriteBatch",
    "read_blocks",
    "read_genesis",
]

_HOMES = (
    "errors",
    "primitives.amounts",
    "protocol.blocks",
    "protocol.events",
    "protocol.parameters",
    "protocol.genesis",
    "ledger.store",
    "ledger.bank",
    "ledger.snapshot",
    "queries.history",
    "queries.quotes",
    "queries.reader",
    "host.draft",
    "host.module",
    "formats.chain_files",
)

if not TYPE_CHECKING:  # or a misspelt name would pass the type checker

    def __getattr__(name: str) -> object:
        for home in _HOMES if name in __all__ else ():
            if hasattr(module := import_module(f"{__name__}.{home}"), name):
                globals()[name] = getattr(module, name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
