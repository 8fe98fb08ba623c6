"""An error as JSON, with its exit code."""

from typing import Any

from zbc_apps.errors import (
    AppsError,
    ErrorCode,
    InputError,
    InvalidBlock,
    LedgerBusy,
    NotFound,
    Refused,
    VerificationFailed,
)


def error_json(error: AppsError) -> dict[str, Any]:
    exit_code, error_class = classify(error)
    reply = {"success": False, "error": str(error), "error_class": error_class, "exit_code": exit_code}
    return reply | {key: value for key, value in (("code", error.code), ("height", error.height)) if value is not None}


def classify(error: AppsError) -> tuple[int, str]:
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
