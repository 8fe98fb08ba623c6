from .chain.chain_files import read_blocks, read_genesis
from .chain.chain_writer import ChainWriter
from .errors import (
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
from .host.audit_findings import Audit, Mismatch
from .host.bets import Bet, Instalment, Status
from .host.draft import Admitted, BlockResult, Draft
from .host.history import PoolPoint
from .host.location import HostDatabase
from .host.metrics import Metrics
from .host.module import Module
from .host.quotes import LossLimit, PoolStatus, Quote
from .host.reader import Reader, Tip
from .host.receipt_types import Receipt
from .ledger.bank import BalanceChanges, Bank, SeparateBank, Step
from .ledger.records import HeightRange
from .ledger.snapshot import SnapshotInfo
from .ledger.store import WriteBatch
from .protocol.blocks import Block, Deposit, Header
from .protocol.envelopes import Envelope
from .protocol.events import Event, EventKind, NoOp
from .protocol.genesis import Genesis
from .protocol.parameters import PluginGame, Rules, Upgrade
from .wire.amounts import ZBC

__version__: str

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
