"""Every error that the module raises on purpose. Codes are stable; messages are for people."""

import reprlib

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 90


def quoted(value: object) -> str:
    """A user's value for a message: cut short, with control characters escaped."""
    return _SHORT.repr(value)


class AppsError(Exception):
    """The base of all the module's errors."""

    code: str | None = None
    """The name of the broken rule, where there is one."""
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

    code = "limit_exceeded"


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


class LedgerBusy(AppsError):
    """The ledger is open elsewhere."""


class StorageError(AppsError):
    """The ledger is damaged, or the disk failed."""

    @classmethod
    def damage(cls, cause: object) -> "StorageError":
        return cls(
            f"the ledger is damaged ({cause}). Keep the directory, and rebuild in a new one with "
            "`zbc-apps replay CHAIN --db NEW` or `zbc-apps snapshot import`"
        )
