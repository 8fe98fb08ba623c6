"""A transaction's checks, in order. The mempool and the block share them.

`inspect` makes those that need no state, so it can run ahead on any core. `judge` makes the rest.
Neither changes anything.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Final, NamedTuple

from zbc_apps.consensus.context import Context
from zbc_apps.errors import ErrorCode, Refused
from zbc_apps.games.game import Wager
from zbc_apps.games.tickets import Ticket, read_ticket
from zbc_apps.protocol import refusals
from zbc_apps.protocol.events import NoOp
from zbc_apps.protocol.parameters import Rules
from zbc_apps.wire.accounts import EMPTY_ACCOUNT
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.primitives import MAX, ZBC, Account, AppId, Hash, Token
from zbc_apps.wire.signatures import verify_signature
from zbc_apps.wire.transaction import (
    CREATE_APP_PREFIX,
    Head,
    MalformedTransaction,
    parse_create_app,
    parse_head,
    parse_tail,
    signing_digest,
    transaction_id,
)

FEE_TOKEN = Token(ZBC)
CLOCK_DRIFT = 3600
"""How many seconds ahead of the block a transaction's time may be."""


@dataclass(slots=True)
class Candidate:
    """A transaction that is the module's, parses, and is signed."""

    hash: Hash
    app_id: AppId
    sender: Account
    timestamp: int
    lifetime: int
    fee: int
    game: str
    token: Token
    stake: int
    params: bytes | None
    """None if the transaction is not shaped like a solo bet."""


class Fault(NamedTuple):
    """Why a transaction fails whatever the state. It is a value, so that errors surface in block order."""

    code: ErrorCode
    cause: str

    def refusal(self) -> Refused:
        return Refused(self.cause, code=self.code)


class Owner(Enum):
    HOST = "host"


HOSTS_OWN: Final = Owner.HOST
"""What `inspect` says of a transaction that is no business of the module's."""

Inspection = Candidate | Fault | Owner

SignatureCheck = Callable[[bytes, bytes, bytes], bool]
"""Given a transaction, its sender and its signature, it says whether the signature holds."""


def is_signed_for(genesis_hash: bytes, transaction: bytes, sender: bytes, signature: bytes) -> bool:
    unsigned = transaction[: len(transaction) - len(signature)]
    return verify_signature(sender, signing_digest(genesis_hash, unsigned), signature)


def trust_signature(_transaction: bytes, _sender: bytes, _signature: bytes) -> bool:
    return True


def inspect(transaction: bytes, games: Mapping[int, str], is_signed: SignatureCheck) -> Inspection:
    if not transaction.startswith(CREATE_APP_PREFIX) and len(transaction) >= len(CREATE_APP_PREFIX):
        return HOSTS_OWN
    try:
        head, offset = parse_head(transaction)
        if not head.body or head.body[0] not in games:
            return HOSTS_OWN
        tail = parse_tail(transaction, offset)
    except MalformedTransaction as error:
        return Fault(ErrorCode.MALFORMED_TRANSACTION, f"the transaction does not parse: {error}")
    if head.fee < 0:
        return Fault(ErrorCode.MALFORMED_TRANSACTION, "the fee is negative")
    if not is_signed(transaction, head.sender, tail.signature):
        return Fault(ErrorCode.BAD_SIGNATURE, "the signature is not the sender's, or is for another chain")

    token, stake, params = FEE_TOKEN, 0, None
    if app := parse_create_app(head.body):
        token, stake = Token(app.token), app.stake
        if app.seats == 1 and not app.tail and head.recipient == EMPTY_ACCOUNT and tail.escrow is None:
            params = app.params
    transaction_hash, sender = Hash(sha3(transaction)), Account(head.sender)
    app_id, game = AppId(transaction_id(transaction_hash)), games[head.body[0]]
    return Candidate(
        transaction_hash, app_id, sender, head.timestamp, head.lifetime, head.fee, game, token, stake, params
    )


def judge(context: Context, bet: Candidate, now: int, min_fee: int = 0) -> Ticket | NoOp:
    """The ticket of a bet to place, or why it is a paid no-op. Raises `Refused` if no block may carry it."""
    state, funds = context.state, context.funds
    if not is_timely(bet, now):
        raise refusals.expired(bet.timestamp - CLOCK_DRIFT, bet.timestamp + bet.lifetime, now)
    id_is_taken = False
    for sighting in state.sightings[bet.app_id]:
        seen = state.hash_at(sighting)
        # Only a mempool whose clock is behind the chain's can meet a transaction again after it has been forgotten.
        if seen == bet.hash or (seen is None and state.before.tip.timestamp > bet.timestamp + bet.lifetime):
            raise refusals.duplicate(sighting.height)
        id_is_taken |= sighting.placed
    if bet.fee < min_fee:
        raise refusals.fee_too_low(bet.fee, min_fee)
    if not funds.covers(bet.sender, FEE_TOKEN, bet.fee):
        raise refusals.cannot_pay_fee(bet.fee)

    ticket = check_form(bet)
    if not isinstance(ticket, Ticket):
        return ticket
    if id_is_taken:
        return NoOp.DUPLICATE_APP_ID
    if excess := check_room(context, ticket.wager, bet.token, bet.stake):
        return excess

    if not funds.covers(bet.sender, bet.token, bet.stake + (bet.fee if bet.token == FEE_TOKEN else 0)):
        raise refusals.cannot_pay_stake(bet.stake, bet.token, bet.fee)
    return ticket


def is_timely(bet: Candidate | Head, now: int) -> bool:
    return -CLOCK_DRIFT <= now - bet.timestamp <= bet.lifetime


def check_form(bet: Candidate) -> Ticket | NoOp:
    """The no-ops that show in the transaction alone."""
    ticket = read_ticket(bet.game, bet.params)
    if ticket is None:
        return NoOp.MALFORMED_BET
    if bet.stake < ticket.smallest_stake:
        return NoOp.STAKE_TOO_SMALL
    return ticket


def check_room(context: Context, wager: Wager, token: Token, stake: int) -> NoOp | None:
    """Why the pool cannot take this stake, if it cannot."""
    balance = context.state.pools[token].balance
    if not is_within_cap(wager, stake, balance, context.rules):
        return NoOp.BET_TOO_LARGE
    if balance + stake > MAX:
        return NoOp.POOL_OVERFLOW
    if context.loss_limit and not context.loss_limit.allows(token, wager, stake):
        return NoOp.LOSS_LIMIT
    return None


def is_within_cap(wager: Wager, stake: int, balance: int, rules: Rules) -> bool:
    return capped_payout(wager, stake) <= payout_cap(balance, rules)


def capped_payout(wager: Wager, stake: int) -> int:
    """The payout that the cap is held against."""
    return stake * wager.cap_multiplier // 100


def payout_cap(balance: int, rules: Rules) -> int:
    return balance * rules.cap_basis_points // 10_000
