"""Solo bets on the ZooBC blockchain.

The names here and in `zbc_apps.tools`, `zbc_apps.games` and `zbc_apps.server` are the public surface; every other
module is internal. They load on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from zbc_apps.audit.findings import Audit, Mismatch
    from zbc_apps.errors import (
        AppsError,
        ErrorCode,
        InputError,
        InvalidBlock,
        LedgerBusy,
        LimitExceeded,
        NotFound,
        Refused,
        StorageError,
        VerificationFailed,
    )
    from zbc_apps.formats.chain_files import read_blocks, read_genesis
    from zbc_apps.formats.chain_writer import ChainWriter
    from zbc_apps.host.draft import Admitted, BlockResult, Draft
    from zbc_apps.host.location import HostDatabase
    from zbc_apps.host.metrics import Metrics
    from zbc_apps.host.module import Module
    from zbc_apps.ledger.bank import BalanceChanges, Bank, SeparateBank, Step
    from zbc_apps.ledger.records import HeightRange
    from zbc_apps.ledger.snapshot import SnapshotInfo
    from zbc_apps.ledger.store import WriteBatch
    from zbc_apps.primitives.amounts import ZBC
    from zbc_apps.protocol.blocks import Block, Deposit, Header
    from zbc_apps.protocol.envelopes import Envelope
    from zbc_apps.protocol.events import Event, EventKind, NoOp
    from zbc_apps.protocol.genesis import Genesis
    from zbc_apps.protocol.parameters import PluginGame, Rules, Upgrade
    from zbc_apps.queries.bets import Bet, Instalment, Status
    from zbc_apps.queries.history import PoolPoint
    from zbc_apps.queries.quotes import LossLimit, PoolStatus, Quote
    from zbc_apps.queries.reader import Reader, Tip
    from zbc_apps.queries.receipt_types import Receipt

__all__ = [
    "ZBC",
    "Admitted",
    "AppsError",
    "Audit",
    "BalanceChanges",
    "Bank",
    "Bet",
    "Block",
    "BlockResult",
    "ChainWriter",
    "Deposit",
    "Draft",
    "Envelope",
    "ErrorCode",
    "Event",
    "EventKind",
    "Genesis",
    "Header",
    "HeightRange",
    "HostDatabase",
    "InputError",
    "Instalment",
    "InvalidBlock",
    "LedgerBusy",
    "LimitExceeded",
    "LossLimit",
    "Metrics",
    "Mismatch",
    "Module",
    "NoOp",
    "NotFound",
    "PluginGame",
    "PoolPoint",
    "PoolStatus",
    "Quote",
    "Reader",
    "Receipt",
    "Refused",
    "Rules",
    "SeparateBank",
    "SnapshotInfo",
    "Status",
    "Step",
    "StorageError",
    "Tip",
    "Upgrade",
    "VerificationFailed",
    "WriteBatch",
    "read_blocks",
    "read_genesis",
]

_NAMES_BY_MODULE = {
    "audit.findings": ("Audit", "Mismatch"),
    "errors": (
        "AppsError",
        "ErrorCode",
        "InputError",
        "InvalidBlock",
        "LedgerBusy",
        "LimitExceeded",
        "NotFound",
        "Refused",
        "StorageError",
        "VerificationFailed",
    ),
    "formats.chain_files": ("read_blocks", "read_genesis"),
    "formats.chain_writer": ("ChainWriter",),
    "host.draft": ("Admitted", "BlockResult", "Draft"),
    "host.location": ("HostDatabase",),
    "host.metrics": ("Metrics",),
    "host.module": ("Module",),
    "ledger.bank": ("BalanceChanges", "Bank", "SeparateBank", "Step"),
    "ledger.records": ("HeightRange",),
    "ledger.snapshot": ("SnapshotInfo",),
    "ledger.store": ("WriteBatch",),
    "primitives.amounts": ("ZBC",),
    "protocol.blocks": ("Block", "Deposit", "Header"),
    "protocol.envelopes": ("Envelope",),
    "protocol.events": ("Event", "EventKind", "NoOp"),
    "protocol.genesis": ("Genesis",),
    "protocol.parameters": ("PluginGame", "Rules", "Upgrade"),
    "queries.bets": ("Bet", "Instalment", "Status"),
    "queries.history": ("PoolPoint",),
    "queries.quotes": ("LossLimit", "PoolStatus", "Quote"),
    "queries.reader": ("Reader", "Tip"),
    "queries.receipt_types": ("Receipt",),
}

if not TYPE_CHECKING:  # or a misspelt name would pass the type checker

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
