"""What the pool holds, and what a bet placed now could stake and win."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass

from zbc_apps.consensus import envelope, pool
from zbc_apps.consensus.admission import largest_stake
from zbc_apps.consensus.context import Context
from zbc_apps.consensus.hook import pay_winners
from zbc_apps.consensus.validator import check_room, payout_cap
from zbc_apps.errors import ErrorCode
from zbc_apps.games.tickets import Ticket
from zbc_apps.ledger import schema
from zbc_apps.ledger.records import OpenBet
from zbc_apps.ledger.state import State
from zbc_apps.ledger.tables import key_integer
from zbc_apps.protocol.envelopes import ENVELOPES, Envelope
from zbc_apps.protocol.events import NoOp
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.wire.integers import check_integer
from zbc_apps.wire.names import Account, AppId, Height, Token


@dataclass(frozen=True, slots=True)
class LossLimit:
    """A pool's standing under the loss limit, as the next block starts."""

    basis_points: int
    period_start: int
    base: int
    floor: int
    secured: int
    """What the pool keeps if every open bet wins its most."""
    room: int
    """How much further new bets may lower that."""


@dataclass(frozen=True, slots=True)
class PoolStatus:
    token: int
    balance: int
    owed: int
    """Winnings that wait for the envelope. It can exceed the balance."""
    debts: int
    open_bets: int
    open_stakes: int
    window_stakes: int
    window_paid: int
    max_payout: int
    """The cap on a bet in the next block."""
    envelope: Envelope
    budget: int
    """What the next block could pay, if it brought no stake or deposit."""
    loss_limit: LossLimit | None
    """None while the limit is off."""


@dataclass(frozen=True, slots=True)
class Quote:
    name: str
    plays: int
    token: int
    max_stake: int
    """0 if the pool admits no stake on this bet."""
    stake: int
    """The one asked about, or else `max_stake`."""
    allowed: bool
    play_stake: int
    play_winnings: int
    """One play's top prize, after rounding."""
    winnings: int
    """If every play takes the top prize."""
    paid_at_once: int
    """Of `winnings`, in the draw's own block, if no other bet is placed or wins before then."""
    min_fee: int
    limited_by: ErrorCode
    """The code that a stake just above `max_stake` would be refused with."""


def pool_statuses(state: State, genesis: Genesis, tokens: Iterable[int]) -> list[PoolStatus]:
    next_block = Context(state.view, state.tip.height + 1, genesis)
    envelope.slide_window(next_block)
    return [_pool_status(next_block, Token(check_integer("token", token))) for token in tokens]


def _pool_status(next_block: Context, token: Token) -> PoolStatus:
    totals = next_block.state.before.pool(token)
    return PoolStatus(
        token=token,
        balance=totals.balance,
        owed=totals.owed,
        debts=totals.debts,
        open_bets=totals.open_bets,
        open_stakes=totals.open_stakes,
        window_stakes=totals.window_stakes,
        window_paid=totals.window_paid,
        max_payout=payout_cap(totals.balance, next_block.rules),
        envelope=ENVELOPES[next_block.rules.envelope],
        budget=envelope.budget(next_block, token),
        loss_limit=_loss_limit(next_block, token),
    )


def _loss_limit(next_block: Context, token: Token) -> LossLimit | None:
    if (limit := next_block.loss_limit) is None:
        return None
    floor, secured = limit.floor(token), limit.secured(token)
    return LossLimit(
        limit.basis_points, limit.period, limit.exposure(token).base, floor, secured, max(0, secured - floor)
    )


def quote(state: State, genesis: Genesis, ticket: Ticket, token: int, stake: int | None) -> Quote:
    next_block = Context(state.view, state.tip.height + 1, genesis)
    rules = next_block.rules
    rules.app_type(ticket.game)  # refuses a game that the chain lacks
    token = Token(check_integer("token", token))
    max_stake = largest_stake(next_block, ticket, token)
    stake = max_stake if stake is None else check_integer("stake", stake, 0)
    allowed = stake >= ticket.smallest_stake and not check_room(next_block, ticket.wager, token, stake)
    limit = check_room(next_block, ticket.wager, token, max(max_stake + 1, ticket.smallest_stake)) or NoOp.BET_TOO_LARGE
    play_stake = ticket.play_stake(stake)
    winnings = ticket.wager.largest_winnings(play_stake, ticket.plays)
    bet = OpenBet(AppId(0), Account(b""), token, stake, ticket.game, ticket.params)
    return Quote(
        name=ticket.name,
        plays=ticket.plays,
        token=token,
        max_stake=max_stake,
        stake=stake,
        allowed=allowed,
        play_stake=play_stake,
        play_winnings=ticket.wager.largest_winnings(play_stake, 1),
        winnings=winnings,
        paid_at_once=_paid_at_once(next_block, bet, winnings) if allowed else 0,
        min_fee=rules.min_fee,
        limited_by=limit.code,
    )


def _paid_at_once(scratch: Context, bet: OpenBet, winnings: int) -> int:
    """Place the bet in a scratch block, and run the hook's own payouts from there to its draw."""
    state, genesis = scratch.state, scratch.genesis
    placed_at, window = state.height, genesis.rules.envelope_window
    drawn_at = placed_at + genesis.rules.resolve_delay
    pool.open_bet(scratch, bet)
    state.indebted[()] = [bet.token]  # the other tokens cannot matter
    # A block that pays nothing is followed by others like it, until the window loses a share or the rules change.
    leaving = state.before.view.scan(
        schema.WINDOW.key(placed_at - window), schema.WINDOW.end(min(drawn_at - window, placed_at))
    )
    turning_points = [drawn_at, *(key_integer(key) + window for key, _ in leaving)]
    turning_points += [upgrade.height for upgrade in genesis.upgrades]
    heapq.heapify(turning_points)
    while state.height < drawn_at:
        state.events.clear()
        pay_winners(scratch, {})
        if state.events or state.height == placed_at:
            heapq.heappush(turning_points, state.height + 1)
            heapq.heappush(turning_points, state.height + window)
        while turning_points[0] <= state.height:
            heapq.heappop(turning_points)
        state.height = Height(turning_points[0])
        scratch.rules = genesis.rules_at(state.height)
    pay_winners(scratch, {bet.token: [(bet, winnings)]})
    return sum(event.amount for event in state.events if event.account == bet.account)
