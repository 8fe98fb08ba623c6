"""One ladder of checks for a transaction, shared by the mempool and the block.

`inspect` climbs the rungs that need no state, so it can run ahead on any core. `judge` climbs
the rest. Neither changes anything.
"""

from collections.abc import Container, Mapping
from typing import NamedTuple

from zbc_apps.crypto.signatures import verify_signature
from zbc_apps.errors import Refused
from zbc_apps.games import read_ticket
from zbc_apps.games.game import Wager
from zbc_apps.ledger.bank import Funds
from zbc_apps.ledger.working import WorkingState
from zbc_apps.primitives.amounts import ZBC
from zbc_apps.primitives.hashes import sha3
from zbc_apps.primitives.integers import MAX
from zbc_apps.protocol.events import NoOp
from zbc_apps.protocol.parameters import Rules
from zbc_apps.wire.accounts import EMPTY_ACCOUNT
from zbc_apps.wire.create_app import CREATE_APP_PREFIX, parse_create_app
from zbc_apps.wire.transaction import MalformedTransaction, parse_head, parse_tail, signing_digest, transaction_id

CLOCK_DRIFT = 3600
"""How many seconds ahead of the block a transaction's time may be."""

NOOP_REASONS = {
    NoOp.MALFORMED_BET: "it is not a solo bet: that has one seat, a valid selection, 1 to 100 plays, "
    "nothing after its params, no recipient and no escrow",
    NoOp.STAKE_TOO_SMALL: "the stake is less than one atomic unit a play",
    NoOp.DUPLICATE_APP_ID: "another bet already has its app id",
    NoOp.BET_TOO_LARGE: "bet too large for the apps pool",
    NoOp.POOL_OVERFLOW: "the stake would take the pool past the largest amount",
}


class Candidate(NamedTuple):
    """A transaction that is the module's, parses, and is signed."""

    hash: bytes
    app_id: int
    sender: bytes
    timestamp: int
    lifetime: int
    fee: int
    game: str
    token: int
    stake: int
    params: bytes | None
    """None if the transaction is not shaped like a solo bet."""


class Fault(NamedTuple):
    """Why a transaction fails whatever the state. A value, so that errors surface in block order."""

    code: str
    cause: str


Inspection = Candidate | Fault | None
"""None for a transaction that is the host's."""


def inspect(
    transaction: bytes, games: Mapping[int, str], genesis_hash: bytes | None, verified: Container[bytes] = ()
) -> Inspection:
    """The signature is taken on trust if `genesis_hash` is None, or if the hash is in `verified`."""
    if not transaction.startswith(CREATE_APP_PREFIX) and len(transaction) >= len(CREATE_APP_PREFIX):
        return None
    try:
        head, offset = parse_head(transaction)
        if not head.body or head.body[0] not in games:
            return None
        escrow, _, signature = parse_tail(transaction, offset)
    except MalformedTransaction as error:
        return Fault("malformed_transaction", f"the transaction does not parse: {error}")
    if head.fee < 0:
        return Fault("malformed_transaction", "the fee is negative")

    transaction_hash = sha3(transaction)
    if genesis_hash is not None and transaction_hash not in verified:
        digest = signing_digest(genesis_hash, transaction[: len(transaction) - len(signature)])
        if not verify_signature(head.sender, digest, signature):
            return Fault("bad_signature", "the signature is not the sender's, or is for another chain")

    token, stake, params = 0, 0, None
    if app := parse_create_app(head.body):
        token, stake = app.token, app.stake
        if app.seats == 1 and not app.tail and head.recipient == EMPTY_ACCOUNT and escrow is None:
            params = app.params
    app_id, game = transaction_id(transaction_hash), games[head.body[0]]
    return Candidate(
        transaction_hash, app_id, head.sender, head.timestamp, head.lifetime, head.fee, game, token, stake, params
    )


def judge(bet: Candidate, state: WorkingState, funds: Funds, rules: Rules, now: int, min_fee: int = 0) -> NoOp | None:
    """None if the bet is placed, else why it is a paid no-op. Raises `Refused` if no block may carry it."""
    if not is_timely(bet, now):
        raise Refused(
            f"the transaction is valid from {bet.timestamp - CLOCK_DRIFT} to {bet.timestamp + bet.lifetime}, "
            f"and the time is {now}",
            code="expired_transaction",
        )
    id_is_taken = False
    for sighting in state.sightings(bet.app_id):
        if sha3(state.transaction_at(sighting)) == bet.hash:
            raise Refused(f"the transaction is already in block {sighting.height}", code="duplicate_transaction")
        id_is_taken |= sighting.placed
    if bet.fee < min_fee:
        raise Refused(f"fee too low: {bet.fee} is under the minimum of {min_fee}", code="fee_too_low")
    if not funds.covers(bet.sender, ZBC, bet.fee):
        raise Refused(f"insufficient balance for the fee of {bet.fee}", code="insufficient_balance")

    ticket = read_ticket(bet.game, bet.params)
    if ticket is None:
        return NoOp.MALFORMED_BET
    if bet.stake < ticket.plays:
        return NoOp.STAKE_TOO_SMALL
    if id_is_taken:
        return NoOp.DUPLICATE_APP_ID
    pool = state.pools[bet.token].balance
    if bet.stake > stake_cap(ticket.wager, pool, rules):
        return NoOp.BET_TOO_LARGE
    if pool + bet.stake > MAX:
        return NoOp.POOL_OVERFLOW

    if not funds.covers(bet.sender, bet.token, bet.stake + (bet.fee if bet.token == ZBC else 0)):
        raise Refused(f"insufficient balance for the stake of {bet.stake}", code="insufficient_balance")
    return None


def is_timely(bet: Candidate, now: int) -> bool:
    return -CLOCK_DRIFT <= now - bet.timestamp <= bet.lifetime


def payout_cap(pool: int, rules: Rules) -> int:
    return pool * rules.cap_basis_points // 10_000


def stake_cap(wager: Wager, pool: int, rules: Rules) -> int:
    """The largest stake for which `stake * cap multiplier // 100 <= payout cap`."""
    return (payout_cap(pool, rules) * 100 + 99) // wager.cap_multiplier


def admit(inspection: Inspection, state: WorkingState, funds: Funds, rules: Rules, now: int) -> Candidate:
    """The mempool's use of the ladder: every failure, a no-op too, is a refusal."""
    if inspection is None:
        raise Refused("the transaction is not a solo bet on one of this chain's games", code="not_a_solo_bet")
    if isinstance(inspection, Fault):
        raise Refused(inspection.cause, code=inspection.code)
    if noop := judge(inspection, state, funds, rules, now, rules.min_fee):
        raise Refused(NOOP_REASONS[noop], code=noop.code)
    return inspection
