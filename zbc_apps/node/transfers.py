"""ZooBC's SendZBC, which is the host's own transaction: the module only moves the money for it."""

import struct
from typing import NamedTuple

from zbc_apps.chain.signing import sign_transaction
from zbc_apps.consensus.validator import CLOCK_DRIFT, is_signed_for, is_timely
from zbc_apps.errors import ErrorCode, Refused
from zbc_apps.protocol import refusals
from zbc_apps.protocol.parameters import Rules
from zbc_apps.wire.accounts import EMPTY_ACCOUNT, check_account
from zbc_apps.wire.primitives import MAX, check_integer
from zbc_apps.wire.signatures import Signer
from zbc_apps.wire.transaction import Head, MalformedTransaction, Tail, parse_transaction

SEND_ZBC = 1
_PREFIX = struct.pack("<I", SEND_ZBC)
_AMOUNT = struct.Struct("<q")


class Transfer(NamedTuple):
    sender: bytes
    recipient: bytes
    amount: int
    fee: int


def is_transfer(transaction: bytes) -> bool:
    return transaction.startswith(_PREFIX)


def sign_transfer(
    signer: Signer,
    genesis_hash: bytes,
    recipient: bytes,
    *,
    amount: int,
    timestamp: int,
    fee: int = Rules().min_fee,
    message: bytes = b"",
) -> bytes:
    """A signed SendZBC."""
    body, recipient = _AMOUNT.pack(check_integer("amount", amount, 1)), check_account("recipient", recipient)
    timestamp, fee = check_integer("timestamp", timestamp), check_integer("fee", fee, 0)
    head = Head(SEND_ZBC, 1, timestamp, signer.account, recipient, body, fee)
    return sign_transaction(signer, genesis_hash, head, Tail(message=message))


def check_transfer(
    transaction: bytes, genesis_hash: bytes, now: int, *, min_fee: int = 0, trust: bool = False
) -> Transfer:
    """Every check that needs no state; `trust` skips the signature. Raises `Refused`."""
    try:
        head, tail = parse_transaction(transaction)
    except MalformedTransaction as error:
        raise Refused(f"the transaction does not parse: {error}", code=ErrorCode.MALFORMED_TRANSACTION) from None
    transfer = read_transfer(head)
    faults = {
        "it is of another type": not is_transfer(transaction),
        "its body is not an amount above 0": transfer.amount <= 0,
        "its fee is negative": transfer.fee < 0,
        "its amount and fee are above the largest amount": transfer.amount + transfer.fee > MAX,
        "it has no recipient": head.recipient == EMPTY_ACCOUNT,
        "it has an escrow, which this node does not run": tail.escrow,
    }
    if fault := next((fault for fault, applies in faults.items() if applies), None):
        raise Refused(f"the transfer cannot be made: {fault}", code=ErrorCode.MALFORMED_TRANSACTION)
    if not (trust or is_signed_for(genesis_hash, transaction, head.sender, tail.signature)):
        raise Refused("the signature is not the sender's, or is for another chain", code=ErrorCode.BAD_SIGNATURE)
    if not is_timely(head, now):
        raise refusals.expired(head.timestamp - CLOCK_DRIFT, head.timestamp + head.lifetime, now)
    if head.fee < min_fee:
        raise refusals.fee_too_low(head.fee, min_fee)
    return transfer


def read_transfer(head: Head) -> Transfer:
    amount = _AMOUNT.unpack(head.body)[0] if len(head.body) == _AMOUNT.size else 0
    return Transfer(head.sender, head.recipient, amount, head.fee)
