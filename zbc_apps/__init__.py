"""Solo bets on the ZooBC blockchain.

The names here and in `zbc_apps.tools` are the public surface; every other module is internal.
They load on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from zbc_apps.blocks import Block, Deposit, Header
    from zbc_apps.chain.files import ChainWriter, read_blocks, read_genesis
    from zbc_apps.draft import Admitted, BlockResult, Draft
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
    from zbc_apps.events import Event, EventKind, NoOp
    from zbc_apps.genesis import Genesis
    from zbc_apps.history import Bet
    from zbc_apps.ledger.bank import BalanceChanges, Bank
    from zbc_apps.ledger.snapshot import SnapshotInfo
    from zbc_apps.ledger.store import WriteBatch
    from zbc_apps.module import HostDatabase, Module
    from zbc_apps.quotes import PoolStatus, Quote
    from zbc_apps.reader import Reader, Tip
    from zbc_apps.rules import ZBC, Rules, Upgrade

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
    "blocks",
    "events",
    "rules",
    "genesis",
    "ledger.store",
    "ledger.bank",
    "ledger.snapshot",
    "history",
    "quotes",
    "reader",
    "draft",
    "module",
    "chain.files",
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
