"""A transaction as an object of the node's HTTP API."""

from typing import Any, NotRequired, TypedDict

from zbc_apps.chain import values
from zbc_apps.chain.source import parse_json
from zbc_apps.chain.values import Fields
from zbc_apps.errors import InputError
from zbc_apps.wire.accounts import EMPTY_ACCOUNT
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.transaction import Escrow, Head, Tail, encode_transaction, parse_transaction

_LARGEST_U32 = 2**32 - 1


class EscrowPayload(TypedDict):
    approver_address: str
    commission: int
    timeout: int
    instruction: NotRequired[str]
    multi_party: NotRequired[bool]
    co_signer_signature: NotRequired[str]
    escrow_request_id: NotRequired[str]


class Payload(TypedDict):
    version: int
    timestamp: int
    transaction_type: int
    sender_account_address: str
    recipient_account_address: str
    fee: int
    transaction_body_bytes: str
    signature: str
    survival: NotRequired[str]
    expiry: NotRequired[int]
    message_hex: NotRequired[str]
    escrow: NotRequired[EscrowPayload]


def read_transaction(value: Any) -> bytes:
    """A transaction's bytes, from hex or from the API's object."""
    if not isinstance(value, dict):
        return values.data(value)
    fields = Fields(value)
    transaction = fields.optional("transaction_bytes", values.data) or _rebuild(fields)
    stated_hash = fields.optional("transaction_hash", values.data)
    if stated_hash and stated_hash != sha3(transaction):
        raise InputError(f"transaction_hash does not match: the transaction hashes to {sha3(transaction).hex()}")
    return transaction


def parse_payload(json: bytes) -> bytes:
    """The transaction in the body of a `POST transactions`."""
    return read_transaction(Fields(parse_json(json)).values)


def transaction_payload(transaction: bytes) -> Payload:
    """The object that `POST transactions` takes."""
    head, tail = parse_transaction(transaction)
    payload: Payload = {
        "version": head.version,
        "timestamp": head.timestamp,
        "transaction_type": head.type,
        "sender_account_address": head.sender.hex(),
        "recipient_account_address": "" if head.recipient == EMPTY_ACCOUNT else head.recipient.hex(),
        "fee": head.fee,
        "transaction_body_bytes": head.body.hex(),
        "signature": tail.signature.hex(),
    }
    if head.version >= 2:
        payload["survival"] = str(head.survival)
    if head.version >= 3:
        payload["expiry"] = head.expiry
    if tail.message:
        payload["message_hex"] = tail.message.hex()
    if tail.escrow:
        payload["escrow"] = _escrow_payload(tail.escrow)
    return payload


def _escrow_payload(escrow: Escrow) -> EscrowPayload:
    payload = EscrowPayload(
        approver_address=escrow.approver.hex(), commission=escrow.commission, timeout=escrow.timeout
    )
    if escrow.instruction:
        payload["instruction"] = escrow.instruction.decode(errors="replace")
    if escrow.co_signature is not None:
        payload["multi_party"] = True
        payload["co_signer_signature"] = escrow.co_signature.hex()
        payload["escrow_request_id"] = str(escrow.request_id)
    return payload


def _rebuild(fields: Fields) -> bytes:
    version = fields.get("version", values.between(1, 3))
    head = Head(
        type=fields.get("transaction_type", values.between(0, _LARGEST_U32)),
        version=version,
        timestamp=fields.get("timestamp", values.int64),
        sender=fields.get("sender_account_address", values.account),
        recipient=fields.optional("recipient_account_address", _account_or_empty) or EMPTY_ACCOUNT,
        body=fields.get("transaction_body_bytes", values.data),
        fee=fields.get("fee", values.int64),
        survival=(fields.optional("survival", values.int64) or 0) if version >= 2 else 0,
        expiry=(fields.optional("expiry", values.between(0, _LARGEST_U32)) or 0) if version >= 3 else 0,
    )
    tail = Tail(
        escrow=fields.optional("escrow", _read_escrow),
        message=fields.optional("message_hex", values.data) or b"",
        signature=fields.get("signature", values.data),
    )
    return encode_transaction(head, tail)


def _read_escrow(value: Any) -> Escrow | None:
    fields = Fields(value)
    approver = fields.optional("approver_address", _account_or_empty) or EMPTY_ACCOUNT
    if approver == EMPTY_ACCOUNT:
        return None
    escrow = Escrow(
        approver,
        commission=fields.optional("commission", values.int64) or 0,
        timeout=fields.optional("timeout", values.int64) or 0,
        instruction=(fields.optional("instruction", values.text) or "").encode(errors="surrogatepass"),
    )
    if not fields.optional("multi_party", values.flag):
        return escrow
    return escrow._replace(
        co_signature=fields.optional("co_signer_signature", values.data) or b"",
        request_id=fields.optional("escrow_request_id", values.int64) or 0,
    )


def _account_or_empty(value: Any) -> bytes:
    return EMPTY_ACCOUNT if isinstance(value, str | bytes) and not value.strip() else values.account(value)
