"""The mempool's use of the validator. There every failure is a refusal, a no-op too."""

from zbc_apps.consensus.context import Context
from zbc_apps.consensus.validator import HOSTS_OWN, Candidate, Fault, Inspection, check_room, judge
from zbc_apps.errors import ErrorCode, Refused
from zbc_apps.games.tickets import Ticket, read_ticket
from zbc_apps.ledger import schema
from zbc_apps.protocol import refusals
from zbc_apps.protocol.events import NoOp
from zbc_apps.wire.primitives import MAX, Token


def admit(context: Context, transaction: bytes, inspection: Inspection, now: int) -> tuple[Candidate, Ticket]:
    if inspection is HOSTS_OWN:
        raise Refused("the transaction is not a solo bet on one of this chain's games", code=ErrorCode.NOT_A_SOLO_BET)
    if isinstance(inspection, Fault):
        raise inspection.refusal()
    verdict = judge(context, inspection, now, context.rules.min_fee)
    if not isinstance(verdict, Ticket):
        raise _explain(context, transaction, inspection, verdict)
    return inspection, verdict


def _explain(context: Context, transaction: bytes, bet: Candidate, reason: NoOp) -> Refused:
    ticket = read_ticket(bet.game, bet.params)
    if ticket is None:
        return refusals.malformed(transaction, bet.game)
    if reason is NoOp.DUPLICATE_APP_ID:
        return Refused(refusals.NOOP_REASONS[reason], code=reason.code)
    if reason is NoOp.STAKE_TOO_SMALL:
        return refusals.too_small(ticket.smallest_stake, bet.token)
    has_pool = bool(context.state.pools[bet.token].balance or context.state.before.get(schema.POOLS, bet.token))
    return refusals.no_room(reason, bet.token, largest_stake(context, ticket, bet.token), has_pool)


def largest_stake(context: Context, ticket: Ticket, token: Token) -> int:
    """The most that the pool can take on this bet, or 0. It asks the validator, so that no rule is repeated."""
    fits, too_much = 0, MAX + 1
    while too_much - fits > 1:
        middle = (fits + too_much) // 2
        fits, too_much = (fits, middle) if check_room(context, ticket.wager, token, middle) else (middle, too_much)
    return fits if fits >= ticket.smallest_stake else 0
