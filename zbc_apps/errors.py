"""Every error that the module raises on purpose. Codes are stable; messages are for people."""

import logging
import re
import reprlib
from enum import StrEnum, auto
from typing import Any, NewType

log = logging.getLogger("zbc_apps")
log.addHandler(logging.NullHandler())  # silent until the program configures logging

_LONGEST_QUOTE = 90
_WHOLE_TEXTS = reprlib.Repr()
_WHOLE_TEXTS.maxstring = _WHOLE_TEXTS.maxother = _WHOLE_TEXTS.maxlong = 1000
# A key has 64 digits, and a mistyped one is as good. An Ethereum address, with 40, is left alone.
_LIKE_A_KEY = re.compile(r"[0-9a-fA-F]{41,}")


def quoted(value: object) -> str:
    """A user's value for a message: cut short, with control characters escaped, and without what could be a key."""
    text = without_keys(_WHOLE_TEXTS.repr(value))
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:43]}...{text[-44:]}"


def without_keys(message: str, typed: str | None = None) -> str:
    """Each long run of hex is cut to its ends. Given what the user `typed`, only the runs that came from there are."""

    def shortened(run: re.Match[str]) -> str:
        digits = run[0]
        return f"{digits[:6]}...{digits[-4:]}" if typed is None or digits.lower() in typed.lower() else digits

    return _LIKE_A_KEY.sub(shortened, message)


class ErrorCode(StrEnum):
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
    BLOCK_FULL = auto()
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
    UNCONFIRMED = auto()
    ORPHANED = auto()
    # A receipt contradicts itself. Where one field does not follow from the rest, that field's name is the code.
    RULES = auto()
    APP_TYPE = auto()
    REASON = auto()
    DRAW_HEIGHT = auto()
    INSTALMENTS = auto()


ForeignCode = NewType("ForeignCode", str)
"""A code that is not the module's to list: a host's own, another node's, or the name of a receipt's field."""
Code = ErrorCode | ForeignCode


class AppsError(Exception):
    """The base of all the module's errors."""

    code: Code | None = None
    height: int | None = None
    """The block concerned, where there is one."""

    def __init__(self, message: str, *, code: Code | None = None, height: int | None = None) -> None:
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

    code: Code

    def __init__(
        self, message: str, *, code: Code | None = None, height: int | None = None, retry: bool = False
    ) -> None:
        super().__init__(message, code=code, height=height)
        self.retry = retry
        """Whether waiting could help."""


class InvalidBlock(AppsError):
    """A block breaks a consensus rule, and none of it was applied."""

    code: Code
    height: int

    @classmethod
    def at(cls, height: int, code: Code, cause: str) -> "InvalidBlock":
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


def error_json(error: AppsError) -> dict[str, Any]:
    """A failure, as the command line and the pipe print it."""
    exit_code, error_class = _classify(error)
    reply = {"success": False, "error": str(error), "error_class": error_class, "exit_code": exit_code}
    if isinstance(error, Refused):
        reply["retry"] = error.retry
    details = {"code": error.code and str(error.code), "height": error.height}
    return reply | {key: value for key, value in details.items() if value is not None}


def _classify(error: AppsError) -> tuple[int, str]:
    """The exit code and class that ZooBC's own tools would give."""
    match error:
        case InputError():
            return 2, "usage"
        case Refused(code=ErrorCode.INSUFFICIENT_BALANCE):
            return 4, "insufficient_balance"
        case Refused(code=ErrorCode.FEE_TOO_LOW):
            return 5, "fee_too_low"
        case Refused():
            return 6, "rejected"
        case NotFound():
            return 7, "not_found"
        case LedgerBusy():
            return 9, "node_busy"
        case InvalidBlock() | VerificationFailed():
            return 10, "verify_failed"
    return 1, "internal"
