"""Every error that the module raises on purpose. Codes are stable; messages are for people."""

import logging
import reprlib
from enum import StrEnum, auto

log = logging.getLogger("zbc_apps")
log.addHandler(logging.NullHandler())  # silent until the program configures logging

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 90


def quoted(value: object) -> str:
    """A user's value for a message: cut short, with control characters escaped."""
    return _SHORT.repr(value)


class Name(StrEnum):
    """An enumeration whose members are strings in every way that a program can see, their `repr` included."""

    def __repr__(self) -> str:
        return repr(self.value)


class ErrorCode(Name):
    """Every code that an error may carry. Each is equal to its name in lower case."""

    # A block is invalid.
    BAD_HEIGHT = auto()
    BAD_PARENT = auto()
    BAD_TIMESTAMP = auto()
    BAD_SEED = auto()
    BAD_DEPOSIT = auto()
    # A transaction makes its block invalid, and is refused by the mempool.
    MALFORMED_TRANSACTION = auto()
    BAD_SIGNATURE = auto()
    EXPIRED_TRANSACTION = auto()
    DUPLICATE_TRANSACTION = auto()
    INSUFFICIENT_BALANCE = auto()
    # A transaction is a paid no-op in a block, and is refused by the mempool.
    MALFORMED_BET = auto()
    STAKE_TOO_SMALL = auto()
    DUPLICATE_APP_ID = auto()
    BET_TOO_LARGE = auto()
    POOL_OVERFLOW = auto()
    LOSS_LIMIT = auto()
    # Only a mempool or a node refuses it.
    NOT_A_SOLO_BET = auto()
    FEE_TOO_LOW = auto()
    MEMPOOL_FULL = auto()
    READ_ONLY = auto()
    REJECTED = auto()
    # A request cannot be carried out.
    LIMIT_EXCEEDED = auto()
    ROLLBACK_TOO_DEEP = auto()
    GENESIS_REQUIRED = auto()
    BANK_REQUIRED = auto()
    BANK_BEHIND = auto()
    BANK_AHEAD = auto()
    BATCH_MISUSED = auto()
    UNKNOWN_GAME = auto()
    GAME_MISMATCH = auto()
    PRUNED = auto()
    # A receipt contradicts itself. Where one field does not follow from the rest, that field's name is the code.
    RULES = auto()
    APP_TYPE = auto()
    REASON = auto()
    DRAW_HEIGHT = auto()
    INSTALMENTS = auto()


class AppsError(Exception):
    """The base of all the module's errors."""

    code: str | None = None
    """An `ErrorCode`, where one applies. A host may raise these errors with codes of its own."""
    height: int | None = None
    """The block concerned, where there is one."""

    def __init__(self, message: str, *, code: str | None = None, height: int | None = None) -> None:
        super().__init__(message)
        self.code = code or self.code
        self.height = height


class InputError(AppsError):
    """An argument or a file cannot be used as given. Nothing was changed."""


class LimitExceeded(InputError):
    """The input is larger than a stated limit."""

    code = ErrorCode.LIMIT_EXCEEDED


class Refused(AppsError):
    """A transaction cannot go in the next block; `code` names the check that it failed."""

    code: str


class InvalidBlock(AppsError):
    """A block breaks a consensus rule, and none of it was applied."""

    code: str
    height: int

    @classmethod
    def at(cls, height: int, code: str, cause: str) -> "InvalidBlock":
        return cls(f"block {height} is invalid ({code}): {cause}", code=code, height=height)


class VerificationFailed(AppsError):
    """A receipt, snapshot or result is not what it claims to be."""


class NotFound(AppsError):
    """There is no such bet, block or ledger."""

    @classmethod
    def pruned(cls, subject: str, first_height: int) -> "NotFound":
        cause = f"{subject} has been pruned: this ledger's history starts at block {first_height}. Ask an archive"
        return cls(cause, code=ErrorCode.PRUNED)


class LedgerBusy(AppsError):
    """The ledger is open elsewhere."""


class StorageError(AppsError):
    """The ledger is damaged, or the disk failed."""

    @classmethod
    def damage(cls, cause: object) -> "StorageError":
        log.error("damage found: %s", cause)
        return cls(
            f"the ledger is damaged ({cause}). Keep the directory, and rebuild in a new one with "
            "`zbc-apps replay CHAIN --db NEW` or `zbc-apps snapshot import`"
        )
