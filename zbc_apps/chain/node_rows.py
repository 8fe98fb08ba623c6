"""What a row of a node's tables means. A blob may be raw, or text in any form that a database's tools dump."""

import base64
import binascii
import re
from contextlib import suppress
from typing import Any

from zbc_apps.chain import values
from zbc_apps.chain.values import Fields
from zbc_apps.errors import InputError, quoted
from zbc_apps.wire.accounts import EMPTY_ACCOUNT, AccountType, is_account
from zbc_apps.wire.create_app import CREATE_APP
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.integers import check_integer
from zbc_apps.wire.transaction import Head, Tail, encode_transaction

_HEX_LITERAL = re.compile(r"[xX]'([0-9a-fA-F]*)'|\\x([0-9a-fA-F]*)")


def blob(value: Any) -> bytes:
    if isinstance(value, str) and (literal := _HEX_LITERAL.fullmatch(value.strip())):
        return bytes.fromhex(literal[1] or literal[2] or "")
    with suppress(InputError):
        return values.data(value)
    with suppress(binascii.Error, ValueError, TypeError):
        return base64.b64decode(value, validate=True)
    raise InputError(f"{quoted(value)} is not a blob, hex or base64; dump blobs with hex()")


def account(value: Any) -> bytes:
    with suppress(InputError):
        if is_account(data := blob(value) or EMPTY_ACCOUNT):
            return data
        if isinstance(value, bytes) and len(data) == 32:
            return AccountType.ZBC.account(data)
    return values.account(value)


def rebuild(row: Fields) -> bytes:
    """A CreateApp's bytes, which must have the hash that the node recorded."""
    version = check_integer("version", row.get("version", values.integer), 1, 3)
    head = Head(
        CREATE_APP,
        version,
        row.get("timestamp", values.int64),
        row.get("sender_account_address", account),
        row.optional("recipient_account_address", account) or EMPTY_ACCOUNT,
        row.get("transaction_body_bytes", blob),
        row.get("fee", values.int64),
        survival=number(row, "survival") or 0,
        expiry=check_integer("expiry", number(row, "expiry") or 0, 0, 2**32 - 1),
    )
    recorded, signature = row.get("transaction_hash", blob), row.optional("signature", blob) or b""
    for message in _readings(row.values["message"]):
        if sha3(transaction := encode_transaction(head, Tail(None, message, signature))) == recorded:
            return transaction
    if is_set(row, "multisig_child"):
        raise InputError("it is a child of a multisignature transaction, and its row does not rebuild to its hash")
    raise InputError("its row does not rebuild to its hash. It may have an escrow, which the table does not hold")


def number(row: Fields, column: str) -> int | None:
    """A dump writes null as an empty cell."""
    return None if row.values[column] == "" else row.optional(column, values.int64)


def is_set(row: Fields, column: str) -> bool:
    return str(row.values[column]).strip().lower() in ("1", "t", "true")


def _readings(message: Any) -> list[bytes]:
    """A message of `cafe` may be text or hex. The hash decides."""
    if message is None or isinstance(message, bytes):
        return [message or b""]
    readings = [str(message).encode(errors="surrogateescape")]
    with suppress(InputError):
        readings.append(blob(str(message)))
    return readings
