"""A transaction's bytes, versions 1 to 3, and CreateApp's body. Parsing is strict: encoding gives back the input."""

import struct
from typing import NamedTuple

from zbc_apps.errors import ErrorCode, InputError
from zbc_apps.wire.accounts import ACCOUNT_SIZES, EMPTY_ACCOUNT
from zbc_apps.wire.hashes import sha3

DEFAULT_EXPIRY = 3600
LONGEST_EXPIRY = 86400

_OPENING = struct.Struct("<IBq")
_FEE_SURVIVAL_EXPIRY = {1: struct.Struct("<q"), 2: struct.Struct("<qq"), 3: struct.Struct("<qqI")}
_COMMISSION_TIMEOUT = struct.Struct("<qq")
_FLAG = struct.Struct("<B")
_LENGTH = struct.Struct("<I")
_I64 = struct.Struct("<q")
CREATE_APP = 24
"""Its transaction type."""
CREATE_APP_PREFIX = CREATE_APP.to_bytes(4, "little")

_FIXED = struct.Struct("<BqqBH")


class MalformedTransaction(InputError):
    code = ErrorCode.MALFORMED_TRANSACTION


class Escrow(NamedTuple):
    approver: bytes
    commission: int
    timeout: int
    instruction: bytes = b""
    co_signature: bytes | None = None
    """Present, though perhaps empty, exactly when the escrow is multi-party."""
    request_id: int = 0


class Head(NamedTuple):
    """A transaction as far as the end of its body: enough to tell whose it is."""

    type: int
    version: int
    timestamp: int
    sender: bytes
    recipient: bytes
    body: bytes
    fee: int
    survival: int = 0
    expiry: int = 0

    @property
    def lifetime(self) -> int:
        """For how many seconds after its timestamp a block may carry it."""
        return min(self.expiry or DEFAULT_EXPIRY, LONGEST_EXPIRY)


class Tail(NamedTuple):
    """What follows the body."""

    escrow: Escrow | None = None
    message: bytes = b""
    signature: bytes = b""


def parse_head(data: bytes) -> tuple[Head, int]:
    """The head, and the offset at which the tail starts."""
    try:
        kind, version, timestamp = _OPENING.unpack_from(data)
        numbers = _FEE_SURVIVAL_EXPIRY.get(version)
        if numbers is None:
            raise MalformedTransaction(f"transaction version {version} is unknown")
        sender, offset = _read_account(data, _OPENING.size)
        if sender == EMPTY_ACCOUNT:
            raise MalformedTransaction("the sender is empty")
        recipient, offset = _read_account(data, offset)
        body, end = _read_sized(data, offset + numbers.size)
        return Head(kind, version, timestamp, sender, recipient, body, *numbers.unpack_from(data, offset)), end
    except struct.error:
        raise MalformedTransaction("it ends before its body") from None


def parse_tail(data: bytes, offset: int) -> Tail:
    try:
        escrow, offset = _read_escrow(data, offset)
        message, offset = _read_sized(data, offset)
    except struct.error:
        raise MalformedTransaction("it ends before its message") from None
    return Tail(escrow, message, data[offset:])


def parse_transaction(data: bytes) -> tuple[Head, Tail]:
    head, offset = parse_head(data)
    return head, parse_tail(data, offset)


def encode_transaction(head: Head, tail: Tail) -> bytes:
    """The transaction's bytes; with no signature in the tail, its unsigned bytes."""
    numbers = (head.fee, head.survival, head.expiry)[: head.version]
    return b"".join(
        (
            _OPENING.pack(head.type, head.version, head.timestamp),
            head.sender,
            head.recipient,
            _FEE_SURVIVAL_EXPIRY[head.version].pack(*numbers),
            _sized(head.body),
            _encode_escrow(tail.escrow),
            _sized(tail.message),
            tail.signature,
        )
    )


def signing_digest(genesis_hash: bytes, unsigned: bytes) -> bytes:
    return sha3(b"ZBC-TX" + genesis_hash + unsigned)


def transaction_id(transaction_hash: bytes) -> int:
    number: int = _I64.unpack_from(transaction_hash)[0]
    return number


def _read_account(data: bytes, offset: int) -> tuple[bytes, int]:
    size = ACCOUNT_SIZES.get(data[offset : offset + 4])
    if size is None:
        (number,) = _LENGTH.unpack_from(data, offset)
        raise MalformedTransaction(f"account type {number} is unknown")
    return data[offset : offset + size], offset + size


def _read_sized(data: bytes, offset: int) -> tuple[bytes, int]:
    start = offset + _LENGTH.size
    end = start + _LENGTH.unpack_from(data, offset)[0]
    if end > len(data):
        raise MalformedTransaction(f"the length at byte {offset} overruns the transaction")
    return data[start:end], end


def _read_escrow(data: bytes, offset: int) -> tuple[Escrow | None, int]:
    if data.startswith(EMPTY_ACCOUNT, offset):
        return None, offset + len(EMPTY_ACCOUNT)
    approver, offset = _read_account(data, offset)
    commission, timeout = _COMMISSION_TIMEOUT.unpack_from(data, offset)
    instruction, offset = _read_sized(data, offset + _COMMISSION_TIMEOUT.size)
    (multi_party,) = _FLAG.unpack_from(data, offset)
    if multi_party > 1:
        raise MalformedTransaction(f"the escrow flag is {multi_party}, not 0 or 1")
    if not multi_party:
        return Escrow(approver, commission, timeout, instruction), offset + _FLAG.size
    co_signature, offset = _read_sized(data, offset + _FLAG.size)
    (request_id,) = _I64.unpack_from(data, offset)
    return Escrow(approver, commission, timeout, instruction, co_signature, request_id), offset + _I64.size


def _sized(data: bytes) -> bytes:
    return _LENGTH.pack(len(data)) + data


def _encode_escrow(escrow: Escrow | None) -> bytes:
    if escrow is None:
        return EMPTY_ACCOUNT
    terms = escrow.approver + _COMMISSION_TIMEOUT.pack(escrow.commission, escrow.timeout) + _sized(escrow.instruction)
    if escrow.co_signature is None:
        return terms + b"\x00"
    return terms + b"\x01" + _sized(escrow.co_signature) + _I64.pack(escrow.request_id)


class CreateApp(NamedTuple):
    app_type: int
    token: int
    stake: int
    seats: int
    params: bytes
    tail: bytes = b""
    """Only multiplayer apps use it."""

    def encode(self) -> bytes:
        fixed = _FIXED.pack(self.app_type, self.token, self.stake, self.seats, len(self.params))
        return fixed + self.params + self.tail


def parse_create_app(body: bytes) -> CreateApp | None:
    """None if the body is cut short."""
    if len(body) < _FIXED.size:
        return None
    app_type, token, stake, seats, params_size = _FIXED.unpack_from(body)
    end = _FIXED.size + params_size
    if end > len(body):
        return None
    return CreateApp(app_type, token, stake, seats, body[_FIXED.size : end], body[end:])
