"""What the pool holds or held, and what a bet placed now could stake and win."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from zbc_apps.consensus import envelope, pool
from zbc_apps.consensus.admission import largest_stake
from zbc_apps.consensus.context import Context
from zbc_apps.consensus.hook import pay_winners
from zbc_apps.consensus.loss_limit import period_start, reserve
from zbc_apps.consensus.validator import check_room, payout_cap
from zbc_apps.errors import ErrorCode, NotFound
from zbc_apps.games.tickets import Ticket
from zbc_apps.host.bets import Status
from zbc_apps.host.history import BALANCE_SIGNS, History, unsettled_in
from zbc_apps.ledger import schema
from zbc_apps.ledger.change import Change, rewound
from zbc_apps.ledger.records import Exposure, OpenBet, Pool, WindowShare
from zbc_apps.ledger.state import State
from zbc_apps.ledger.store import Overlay
from zbc_apps.ledger.tables import key_integer
from zbc_apps.protocol.envelopes import ENVELOPES, Envelope
from zbc_apps.protocol.events import EventKind, NoOp
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.protocol.words import parse_ticket
from zbc_apps.wire.primitives import Account, AppId, Height, Token, check_integer
from zbc_apps.wire.text import format_amount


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
    oldest_debt: int | None = None
    """How many blocks have passed since the earliest draw that is still owed."""
    owed_since: int | None = None
    """The time of that draw."""

    def what_pays_debts(self) -> str:
        """In a sentence."""
        if not self.envelope.spends_only_stakes:
            return "A deposit would pay what is owed, and so would new stakes."
        allowed = envelope.allowance(self.envelope, self.balance, self.window_stakes, self.window_paid)
        if self.balance < min(allowed, self.owed):
            return (
                "New stakes would pay what is owed, and so would a deposit, as far as the "
                f"{format_amount(allowed, self.token)} that the {self.envelope} envelope allows in a block."
            )
        return f"New stakes would pay what is owed, and never a deposit: {self.envelope.explanation}."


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


def pools_now(history: History, tokens: Iterable[int]) -> list[PoolStatus]:
    """With the age of their debts, which takes a look-up for each."""
    return [
        _dated(each, history, history.state.tip.height, history.unsettled_ids(Status.OWED, None, each.token))
        for each in pool_statuses(history.state, history.genesis, tokens)
    ]


def _dated(status: PoolStatus, history: History, height: int, debts: Iterable[int]) -> PoolStatus:
    drawn = history.earliest_draw(debts) if status.debts else None
    return replace(status, oldest_debt=height - drawn.height, owed_since=drawn.timestamp) if drawn else status


def pools_at(history: History, height: int) -> list[PoolStatus]:
    """Below a rollback's reach, they are worked back from the tip through the events."""
    state, genesis = history.state, history.genesis
    if height >= state.require(schema.FLOOR):
        then = rewound(state, height, with_history=False)
        return pools_now(History(then, genesis), then.pools())
    leaving = max(genesis.height - 1, height + 1 - genesis.rules.envelope_window)  # as the next block starts
    if state.pruned_through >= max(0, leaving):
        raise NotFound.pruned(f"the envelope's window at block {height}", history.first_height)
    past, period = _Past(history), period_start(genesis, height + 1)
    later = past.go_back(height)
    pools, reserved, debts = past.standing()
    paid, paid_as_it_left = set[int](), set[int]()
    in_period = past.go_back(period - 1, paid)
    opening, opening_reserved, _ = past.standing()
    window = in_period + past.go_back(leaving, paid)
    paid_in_parts, last = past.unsettled & paid, past.go_back(leaving - 1, paid_as_it_left)
    shares = {token: WindowShare(Token(token), last[token, EventKind.STAKE]) for token in pools}
    for bet in history.placed_bets(paid_in_parts | paid_as_it_left):  # all its instalments count with the latest
        earlier = sum(amount for at, amount in bet.instalments if at <= leaving)
        window[bet.token, EventKind.PAID] += earlier
        shares[bet.token].paid += earlier * (bet.app_id not in paid)

    rebuilt = Change(Overlay(None), 0)
    rebuilt.put(schema.TIP, height)
    rebuilt.put(schema.BLOCKS, state.block(height), height)
    rebuilt.put(schema.WINDOW, shares, leaving)
    for token, each in pools.items():
        each.window_stakes = window[token, EventKind.STAKE] + shares[token].stakes
        each.window_paid = window[token, EventKind.PAID]
        secured = opening[token].balance - opening[token].owed - opening_reserved[token]
        base = max(0, secured) + in_period[token, EventKind.DEPOSIT]
        rebuilt.put(schema.POOLS, each, token)
        rebuilt.put(schema.EXPOSURES, Exposure(period, base, reserved[token]), token)
    tokens = [token for token, each in pools.items() if each != Pool() or not later[token, EventKind.DEPOSIT]]
    return [_dated(each, history, height, debts[each.token]) for each in pool_statuses(rebuilt.state, genesis, tokens)]


class _Past:
    """The pools and the unsettled bets, as one block after another is taken off."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._height: int = history.state.tip.height
        self._balances = {token: each.balance for token, each in history.state.pools().items()}
        self.unsettled = unsettled_in(history.state)

    def go_back(self, height: int, paid: set[int] | None = None) -> Counter[tuple[int, EventKind]]:
        """Gives the sums of the events that it takes off, by token and kind, and notes which bets they paid."""
        sums = Counter[tuple[int, EventKind]]()
        for undone in range(self._height, height, -1):
            for kind, app_id, token, amount, _ in reversed(list(self._history.state.events(undone))):
                sums[token, kind] += amount
                if kind is EventKind.STAKE:
                    self.unsettled.discard(app_id)
                elif kind > EventKind.NOOP:
                    self.unsettled.add(app_id)
                if kind is EventKind.PAID and paid is not None:
                    paid.add(app_id)
        for token in self._balances:
            self._balances[token] -= sum(sign * sums[token, kind] for kind, sign in BALANCE_SIGNS.items())
        self._height = height
        return sums

    def standing(self) -> tuple[dict[int, Pool], Counter[int], dict[int, list[int]]]:
        """By token: the pool but for its window, the loss limit's reserves, and the app ids of the debts."""
        pools = {token: Pool(balance) for token, balance in self._balances.items()}
        reserved, debts = Counter[int](), defaultdict[int, list[int]](list)
        for bet in self._history.placed_bets(self.unsettled):
            own = pools[bet.token]
            if bet.drawn_at is None or bet.drawn_at > self._height:
                own.open_bets, own.open_stakes = own.open_bets + 1, own.open_stakes + bet.stake
                reserved[bet.token] += reserve(parse_ticket(bet.name or bet.game).wager, bet.stake)
            else:
                own.owed += bet.winnings - sum(amount for at, amount in bet.instalments if at <= self._height)
                own.debts += 1
                debts[bet.token].append(bet.app_id)
        return pools, reserved, debts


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
