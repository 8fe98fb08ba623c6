"""The loss limit: a bet is refused if the pool could then lose more than its share of the period's base.

What a pool has *secured* is what it keeps if every open bet wins its most. Only placing a bet lowers that.
"""

from collections import Counter

from zbc_apps.games.game import Wager
from zbc_apps.ledger import schema
from zbc_apps.ledger.records import Exposure
from zbc_apps.ledger.tables import key_integer
from zbc_apps.ledger.working import WorkingState
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.wire.primitives import Height, Token

_NO_PERIOD = Height(-1)


def reserve(wager: Wager, stake: int) -> int:
    return stake * wager.top_multiplier // 100


def period_start(genesis: Genesis, height: int) -> Height:
    """A period starts with the chain, at each multiple of the window, and where an upgrade changes the limit."""
    changes = [each.height for each in genesis.upgrades if each.height <= height and _changes_at(genesis, each.height)]
    return Height(max(genesis.height, height - height % genesis.rules.envelope_window, *changes))


class LimitInForce:
    """The loss limit during one block."""

    def __init__(self, state: WorkingState, basis_points: int, period: Height) -> None:
        self._state = state
        self.basis_points = basis_points
        self.period = period

    def allows(self, token: Token, wager: Wager, stake: int) -> bool:
        return self.secured(token) + stake - reserve(wager, stake) >= self.floor(token)

    def secured(self, token: Token) -> int:
        pool = self._state.pools[token]
        return pool.balance - pool.owed - self.exposure(token).reserved

    def floor(self, token: Token) -> int:
        return floor_of(self.exposure(token).base, self.basis_points)

    def add(self, token: Token, deposit: int = 0, reserved: int = 0) -> None:
        now = self.exposure(token)
        self._state.exposures[token] = Exposure(self.period, now.base + deposit, now.reserved + reserved)

    def exposure(self, token: Token) -> Exposure:
        """A token's base is worked out when it is first needed in a period, so a new period costs nothing.

        Until then there has been no deposit, stake or draw in that token, so what it has secured has not changed.
        """
        stored = self._state.exposures[token] or Exposure(_NO_PERIOD, 0, 0)
        if stored.period == self.period:
            return stored
        pool = self._state.before.pool(token)
        return Exposure(self.period, max(0, pool.balance - pool.owed - stored.reserved), stored.reserved)


def floor_of(base: int, basis_points: int) -> int:
    return base - base * basis_points // 10_000


def start_block(state: WorkingState, genesis: Genesis) -> LimitInForce | None:
    """None while the limit is off. Reserves are kept only while it is on, so a chain without it stores nothing."""
    basis_points = _limit_at(genesis, state.height)
    if genesis.upgrades and _changes_at(genesis, state.height):
        if not basis_points:
            state.exposures.update({Token(key_integer(key)): None for key, _ in state.before.scan(schema.EXPOSURES)})
        elif not _limit_at(genesis, state.height - 1):
            _reserve_open_bets(state)
    return LimitInForce(state, basis_points, period_start(genesis, state.height)) if basis_points else None


def _reserve_open_bets(state: WorkingState) -> None:
    reserved = Counter[Token]()
    for bet in state.before.open_bets():
        reserved[bet.token] += reserve(bet.ticket().wager, bet.stake)
    state.exposures.update({token: Exposure(_NO_PERIOD, 0, amount) for token, amount in reserved.items()})


def _limit_at(genesis: Genesis, height: int) -> int:
    return genesis.rules_at(height).loss_limit_basis_points


def _changes_at(genesis: Genesis, height: int) -> bool:
    return _limit_at(genesis, height) != _limit_at(genesis, height - 1)
