"""The envelope: how much a block may pay, given what was staked and paid in the window.

The window is the heights above `height - envelope_window`, this block included.
"""

from zbc_apps.consensus.context import Context
from zbc_apps.ledger.records import WindowShare
from zbc_apps.protocol.envelopes import ENVELOPES, Envelope
from zbc_apps.wire.primitives import Height, Token


def budget(context: Context, token: Token) -> int:
    """The most that this block may pay in a token."""
    pool = context.state.pools[token]
    allowed = allowance(ENVELOPES[context.rules.envelope], pool.balance, pool.window_stakes, pool.window_paid)
    return min(max(0, allowed), pool.balance)


def allowance(envelope: Envelope, balance: int, window_stakes: int, window_paid: int) -> int:
    """The budget before it is held between zero and the balance. It is plain arithmetic, so it works on arrays too."""
    spendable = window_stakes if envelope.spends_only_stakes else balance
    return spendable - window_paid if envelope.deducts_payments else spendable


def recount_payments(context: Context, token: Token, paid: int, paid_at: Height) -> None:
    """A bet that is paid again brings its earlier instalments to this height, even if they had left the window."""
    count(context, context.state.height, token, paid=paid)
    if paid_at > context.state.height - context.rules.envelope_window:
        count(context, paid_at, token, paid=-paid)


def slide_window(context: Context) -> None:
    leaving = Height(context.state.height - context.rules.envelope_window)
    for token, share in context.state.window[leaving].items():
        count(context, leaving, token, -share.stakes, -share.paid)


def count(context: Context, height: Height, token: Token, stakes: int = 0, paid: int = 0) -> None:
    """Add to a height's share of the window, and to the token's totals."""
    shares, pool = context.state.window[height], context.state.pools[token]
    if (share := shares.get(token)) is None:
        share = shares[token] = WindowShare(token)
    share.stakes += stakes
    share.paid += paid
    pool.window_stakes += stakes
    pool.window_paid += paid
