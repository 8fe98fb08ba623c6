"""Each way in which money enters or leaves a token's pool, and the debts that the pool runs up."""

from zbc_apps.consensus import envelope
from zbc_apps.consensus.context import Context
from zbc_apps.consensus.loss_limit import reserve
from zbc_apps.ledger.records import Debt, OpenBet
from zbc_apps.protocol.events import Event, EventKind
from zbc_apps.wire.primitives import Account, AppId, Height, Token


def deposit(context: Context, token: Token, amount: int) -> None:
    context.state.pools[token].balance += amount
    if context.loss_limit:
        context.loss_limit.add(token, deposit=amount)
    context.state.events.append(Event(EventKind.DEPOSIT, 0, token, amount))


def open_bet(context: Context, bet: OpenBet) -> None:
    """The stake joins the pool, and the bet waits for its draw."""
    state, pool = context.state, context.state.pools[bet.token]
    pool.balance += bet.stake
    pool.open_bets += 1
    pool.open_stakes += bet.stake
    envelope.count(context, state.height, bet.token, stakes=bet.stake)
    if context.loss_limit:
        context.loss_limit.add(bet.token, reserved=reserve(bet.ticket().wager, bet.stake))
    state.due[Height(state.height + context.rules.resolve_delay)].append(bet)


def close_bet(context: Context, bet: OpenBet, winnings: int) -> None:
    """The bet is drawn. Its stake stays in the pool, which now owes the winnings."""
    pool = context.state.pools[bet.token]
    pool.open_bets -= 1
    pool.open_stakes -= bet.stake
    pool.owed += winnings
    context.state.drawn.append((bet, winnings))
    if context.loss_limit:
        context.loss_limit.add(bet.token, reserved=-reserve(bet.ticket().wager, bet.stake))


def pay_win(context: Context, bet: OpenBet, winnings: int, amount: int) -> None:
    """Pay `amount`, which may be 0, of a win of this block. The rest becomes a debt."""
    state = context.state
    if amount:
        _pay(context, bet.token, bet.app_id, bet.account, amount)
    if amount < winnings:
        state.add_debt(
            bet.token, bet.app_id, Debt(bet.account, winnings - amount, amount, state.height if amount else Height(0))
        )


def pay_debt(context: Context, token: Token, app_id: AppId, debt: Debt, amount: int) -> None:
    """Pay an instalment of the debt with the lowest app id."""
    _pay(context, token, app_id, debt.account, amount)
    if debt.paid:
        envelope.recount_payments(context, token, debt.paid, debt.paid_at)
    rest = Debt(debt.account, debt.owed - amount, debt.paid + amount, context.state.height)
    context.state.add_instalment(token, app_id, amount, rest if rest.owed else None)


def _pay(context: Context, token: Token, app_id: AppId, account: Account, amount: int) -> None:
    pool = context.state.pools[token]
    pool.balance -= amount
    pool.owed -= amount
    envelope.count(context, context.state.height, token, paid=amount)
    context.funds.add(account, token, amount)
    context.state.events.append(Event(EventKind.PAID, app_id, token, amount, account))
