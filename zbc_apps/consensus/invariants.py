"""What must add up after any block. A bug that mints or loses money stops here, before anything is written."""

from zbc_apps.consensus.context import Context
from zbc_apps.errors import AppsError
from zbc_apps.protocol.events import EventKind
from zbc_apps.wire.amounts import ZBC
from zbc_apps.wire.names import Token

_NOTHING = (0,) * (len(EventKind) + 1)


def check_sums(context: Context) -> None:
    """The events, which the root covers, must account for every unit that the pools and the balances moved."""
    state, funds = context.state, context.funds
    moved = funds.moved()
    if not (state.events or state.pools or moved):  # an empty block, as most are
        return

    def expect(what: str, found: int, right: int) -> None:
        if found != right:
            cause = f"block {state.height} does not add up, and was not written: {what} is {found}, not {right}"
            raise AppsError(f"{cause}. This is a bug, or a bank whose balance is below zero", height=state.height)

    for token in map(Token, sorted({*state.event_sums, *state.pools, *(moved or ())})):
        _, deposited, staked, _, _, won, paid = state.event_sums.get(token, _NOTHING)
        pool, before = state.pools[token], state.pools.as_stored(token)
        expect(f"the pool of token {token}", pool.balance, max(0, before.balance + deposited + staked - paid))
        expect(f"what token {token} owes", pool.owed, max(0, before.owed + won - paid))
        if moved is not None:
            fees = context.fees if token == ZBC else 0
            expect(f"the change in the balances of token {token}", moved.get(token, 0), paid - staked - fees)
    expect("the largest overdraft", -min(0, funds.lowest_balance()), 0)
