"""The block hook: after a block's transactions, draw the bets that are due and pay the winners."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from operator import attrgetter

from zbc_apps.consensus import envelope, pool
from zbc_apps.consensus.context import Context
from zbc_apps.ledger.records import OpenBet
from zbc_apps.protocol.blocks import Header
from zbc_apps.protocol.events import Event, EventKind
from zbc_apps.wire.primitives import Height, Token

Wins = Mapping[Token, Sequence[tuple[OpenBet, int]]]
"""Each winning bet with its winnings, in ascending app id."""


def draw_due_bets(context: Context, header: Header) -> Wins:
    """Step 4."""
    state, wins = context.state, defaultdict(list)
    due, next_height = state.due[state.height], Height(state.height + 1)
    for bet in sorted(due, key=attrgetter("app_id")):
        if bet.account == header.producer_owner:
            # A producer knows its seed first, and could withhold a block that loses its own bet.
            state.due[next_height].append(bet)
            state.events.append(bet.deferral())
            continue
        winnings = bet.ticket().winnings(bet.stake, header.seed, bet.app_id)
        pool.close_bet(context, bet, winnings)
        state.events.append(Event(EventKind.DRAWN, bet.app_id, bet.token, winnings, bet.account))
        if winnings:
            wins[bet.token].append((bet, winnings))
    due.clear()
    return wins


def pay_winners(context: Context, wins: Wins) -> None:
    """Step 5."""
    state = context.state
    envelope.slide_window(context)
    tokens = sorted({*state.indebted[()], *wins})
    for token in tokens:
        budget = envelope.budget(context, token)
        debts = state.earlier_debts(token)
        while budget and (lowest := next(debts, None)):
            app_id, debt = lowest
            amount = min(debt.owed, budget)
            pool.pay_debt(context, token, app_id, debt, amount)
            budget -= amount
        for bet, winnings in wins.get(token, ()):
            amount = min(winnings, budget)
            pool.pay_win(context, bet, winnings, amount)
            budget -= amount
    state.indebted[()] = [token for token in tokens if state.pools[token].debts]
