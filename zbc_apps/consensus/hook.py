"""The block hook: after a block's transactions, draw the bets that are due and pay the winners."""

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter

from zbc_apps.errors import StorageError
from zbc_apps.games import read_ticket
from zbc_apps.ledger.bank import Funds
from zbc_apps.ledger.records import Debt, OpenBet
from zbc_apps.ledger.working import WorkingState
from zbc_apps.protocol.blocks import Header
from zbc_apps.protocol.events import Event, EventKind
from zbc_apps.protocol.parameters import Rules

Win = tuple[OpenBet, int]
"""A bet and its winnings."""


def run_hook(state: WorkingState, funds: Funds, rules: Rules, header: Header) -> None:
    wins = draw_due_bets(state, header)
    slide_window(state, rules)
    for token in sorted({*state.indebted_tokens(), *wins}):
        budget = envelope_budget(state, rules, token)
        budget -= pay_debts(state, funds, rules, token, budget)
        pay_wins(state, funds, token, wins.get(token, ()), budget)


def draw_due_bets(state: WorkingState, header: Header) -> dict[int, list[Win]]:
    """The wins by token, in ascending app id."""
    wins = defaultdict(list)
    due = state.due[header.height]
    for bet in sorted(due, key=attrgetter("app_id")):
        app_id, account, token, stake, game, params = bet
        if account == header.producer_owner:
            # A producer knows its seed first, and could withhold a block that loses its own bet.
            state.due[header.height + 1].append(bet)
            state.events.append(Event(EventKind.DEFERRED, app_id, token, 0, account))
            continue
        ticket = read_ticket(game, params)
        if ticket is None:
            raise StorageError.damage(f"open bet {app_id} has no valid selection")
        winnings = ticket.winnings(stake, header.seed, app_id)
        state.events.append(Event(EventKind.DRAWN, app_id, token, winnings, account))
        pool = state.pools[token]
        pool.open_bets -= 1
        pool.open_stakes -= stake
        if winnings:
            pool.owed += winnings
            wins[token].append((bet, winnings))
    due.clear()
    return wins


def slide_window(state: WorkingState, rules: Rules) -> None:
    """The window is the heights above `height - envelope_window`, this block included."""
    state.drop_from_window(state.height - rules.envelope_window)
    for token, stakes in state.stakes.items():
        state.add_to_window(state.height, token, stakes, 0)


def envelope_budget(state: WorkingState, rules: Rules, token: int) -> int:
    """The most that this block may pay in a token."""
    pool = state.pools[token]
    budgets = {"gross": pool.window_stakes, "net": max(0, pool.window_stakes - pool.window_paid), "none": pool.balance}
    return min(budgets[rules.envelope], pool.balance)


def pay_debts(state: WorkingState, funds: Funds, rules: Rules, token: int, budget: int) -> int:
    """Pay what earlier blocks owe, in ascending app id. Returns the total paid."""
    debts, left = state.before.debts(token), budget
    while left and (next_debt := next(debts, None)):
        app_id, debt = next_debt
        instalment = min(debt.owed, left)
        left -= instalment
        _credit(state, funds, token, app_id, debt.account, instalment)
        state.reduce_debt(token, app_id, debt, instalment)
        if debt.paid:
            # The window counts all that a bet has been paid at the height of its latest payment.
            state.add_to_window(state.height, token, 0, debt.paid)
            if debt.paid_at > state.height - rules.envelope_window:
                state.add_to_window(debt.paid_at, token, 0, -debt.paid)
    _take_from_pool(state, token, budget - left)
    return budget - left


def pay_wins(state: WorkingState, funds: Funds, token: int, wins: Sequence[Win], budget: int) -> None:
    left = budget
    for bet, winnings in wins:
        instalment = min(winnings, left)
        left -= instalment
        if instalment:
            _credit(state, funds, token, bet.app_id, bet.account, instalment)
        if instalment < winnings:
            debt = Debt(bet.account, winnings - instalment, instalment, state.height if instalment else 0)
            state.add_debt(token, bet.app_id, debt)
    _take_from_pool(state, token, budget - left)


def _credit(state: WorkingState, funds: Funds, token: int, app_id: int, account: bytes, amount: int) -> None:
    funds.changes[account, token] += amount
    state.events.append(Event(EventKind.PAID, app_id, token, amount, account))


def _take_from_pool(state: WorkingState, token: int, amount: int) -> None:
    pool = state.pools[token]
    pool.balance -= amount
    pool.owed -= amount
    state.add_to_window(state.height, token, 0, amount)
