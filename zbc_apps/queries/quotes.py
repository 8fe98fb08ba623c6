"""What the pool holds, and what a bet placed now could stake and win."""

from dataclasses import dataclass

from zbc_apps.consensus import hook
from zbc_apps.consensus.validator import payout_cap, stake_cap
from zbc_apps.games import Ticket
from zbc_apps.ledger.bank import Funds
from zbc_apps.ledger.state import State
from zbc_apps.ledger.store import Overlay
from zbc_apps.ledger.working import WorkingState
from zbc_apps.primitives.integers import MAX, check_integer
from zbc_apps.protocol.genesis import Genesis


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
    envelope: str
    budget: int
    """What the next block could pay, if it brought no stake or deposit."""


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


def pool_status(state: State, genesis: Genesis, token: int) -> PoolStatus:
    pool, rules = state.pool(check_integer("token", token)), genesis.rules_at(state.tip.height + 1)
    next_block = WorkingState(state.view, state.tip.height + 1)
    hook.slide_window(next_block, rules)
    return PoolStatus(
        token=token,
        balance=pool.balance,
        owed=pool.owed,
        debts=pool.debts,
        open_bets=pool.open_bets,
        open_stakes=pool.open_stakes,
        window_stakes=pool.window_stakes,
        window_paid=pool.window_paid,
        max_payout=payout_cap(pool.balance, rules),
        envelope=rules.envelope,
        budget=hook.envelope_budget(next_block, rules, token),
    )


def quote(state: State, genesis: Genesis, ticket: Ticket, token: int, stake: int | None) -> Quote:
    rules = genesis.rules_at(state.tip.height + 1)
    rules.app_type(ticket.game)  # refuses a game that the chain lacks
    pool = state.pool(check_integer("token", token)).balance
    max_stake = min(stake_cap(ticket.wager, pool, rules), MAX - pool)
    if max_stake < ticket.plays:
        max_stake = 0
    stake = max_stake if stake is None else check_integer("stake", stake, 0)
    allowed = ticket.plays <= stake <= max_stake
    play_stake = ticket.play_stake(stake)
    winnings = ticket.wager.largest_winnings(play_stake, ticket.plays)
    return Quote(
        name=ticket.wager.name,
        plays=ticket.plays,
        token=token,
        max_stake=max_stake,
        stake=stake,
        allowed=allowed,
        play_stake=play_stake,
        play_winnings=ticket.wager.largest_winnings(play_stake, 1),
        winnings=winnings,
        paid_at_once=min(winnings, _budget_at_draw(state, genesis, token, stake)) if allowed else 0,
        min_fee=rules.min_fee,
    )


def _budget_at_draw(state: State, genesis: Genesis, token: int, stake: int) -> int:
    """Run the hook's own payout steps from the next block to the draw, on a scratch copy."""
    scratch, placed_at, budget = Overlay(state.view), state.tip.height + 1, 0
    for height in range(placed_at, placed_at + genesis.rules.resolve_delay + 1):
        block, rules = WorkingState(scratch, height), genesis.rules_at(height)
        if height == placed_at:
            block.take_stake(token, stake)
        hook.slide_window(block, rules)
        budget = hook.envelope_budget(block, rules, token)
        budget -= hook.pay_debts(block, Funds(), rules, token, budget)
        scratch.changes.update(block.finish().new_values)
    return budget
