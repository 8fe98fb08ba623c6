from .chain.chain_files import decode_block, encode_block, read_blocks, read_genesis
from .chain.lines import ChainWriter
from .errors import (
    AppsError,
    ErrorCode,
    ForeignCode,
    InputError,
    InvalidBlock,
    LedgerBusy,
    LimitExceeded,
    NotFound,
    Refused,
    StorageError,
    VerificationFailed,
)
from .host.activity import Metrics
from .host.audit_findings import Audit, Mismatch
from .host.banks import Bank, SeparateBank, Step
from .host.bets import Bet, Instalment, Status
from .host.branch import Branch
from .host.draft import BlockResult, Draft
from .host.history import PoolPoint
from .host.location import Database, HostDatabase, open_database
from .host.mempool import Admitted, CheckState, LeftOut
from .host.module import Module
from .host.quotes import LossLimit, PoolStatus, Quote
from .host.reader import Reader, Tip
from .host.receipts import Receipt
from .ledger.batches import Batch
from .ledger.database import WriteBatch
from .ledger.records import BalanceChanges, HeightRange
from .ledger.snapshot import SnapshotInfo
from .protocol.blocks import Block, Deposit, Header
from .protocol.envelopes import Envelope
from .protocol.events import Event, EventKind, NoOp
from .protocol.genesis import Genesis
from .protocol.parameters import PluginGame, Rules, Upgrade
from .wire.primitives import ZBC

__version__: str

__all__ = [
    "ZBC",
    "Admitted",
    "AppsError",
    "Audit",
    "BalanceChanges",
    "Bank",
    "Batch",
    "Bet",
    "Block",
    "BlockResult",
    "Branch",
    "ChainWriter",
    "CheckState",
    "Database",
    "Deposit",
    "Draft",
    "Envelope",
    "ErrorCode",
    "Event",
    "EventKind",
    "ForeignCode",
    "Genesis",
    "Header",
    "HeightRange",
    "HostDatabase",
    "InputError",
    "Instalment",
    "InvalidBlock",
    "LedgerBusy",
    "LeftOut",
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
    "decode_block",
    "encode_block",
    "open_database",
    "read_blocks",
    "read_genesis",
]
