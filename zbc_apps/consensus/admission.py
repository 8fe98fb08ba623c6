"""The mempool's use of the validator. There every failure is a refusal, a no-op too."""

from zbc_apps.consensus.context import Context
from zbc_apps.consensus.validator import HOSTS_OWN, Candidate, Fault, Inspection, check_room, judge
from zbc_apps.errors import ErrorCode, Refused
from zbc_apps.games import Ticket
from zbc_apps.primitives.integers import MAX
from zbc_apps.protocol.events import NoOp

NOOP_REASONS = {
    NoOp.MALFORMED_BET: "it is not a solo bet: that has one seat, a valid selection, 1 to 100 plays, "
    "nothing after its params, no recipient and no escrow",
    NoOp.STAKE_TOO_SMALL: "the stake is less than one atomic unit a play",
    NoOp.DUPLICATE_APP_ID: "another bet already has its app id",
    NoOp.BET_TOO_LARGE: "bet too large for the apps pool",
    NoOp.POOL_OVERFLOW: "the stake would take the pool past the largest amount",
}


def admit(context: Context, inspection: Inspection, now: int) -> tuple[Candidate, Ticket]:
    if inspection is HOSTS_OWN:
        raise Refused("the transaction is not a solo bet on one of this chain's games", code=ErrorCode.NOT_A_SOLO_BET)
    if isinstance(inspection, Fault):
        raise inspection.refusal()
    verdict = judge(context, inspection, now, context.rules.min_fee)
    if not isinstance(verdict, Ticket):
        raise Refused(NOOP_REASONS[verdict], code=verdict.code)
    return inspection, verdict


def largest_stake(context: Context, ticket: Ticket, token: int) -> int:
    """The most that the pool can take on this bet, or 0. It asks the validator, so that no rule is repeated."""
    fits, too_much = 0, MAX + 1
    while too_much - fits > 1:
        middle = (fits + too_much) // 2
        fits, too_much = (fits, middle) if check_room(context, ticket.wager, token, middle) else (middle, too_much)
    return fits if fits >= ticket.smallest_stake else 0
