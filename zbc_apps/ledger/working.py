"""The state while a block is applied. Nothing here writes: `finish` gives the changes as a value."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from zbc_apps.ledger import schema
from zbc_apps.ledger.codec import new_packer
from zbc_apps.ledger.records import Debt, OpenBet, Sighting, WindowShare
from zbc_apps.ledger.state import State
from zbc_apps.ledger.store import Changes, View
from zbc_apps.protocol.events import Event, EventKind

Key = TypeVar("Key")
Value = TypeVar("Value")


class ChangeSet(NamedTuple):
    new_values: Changes
    old_values: Changes


class Loaded(dict[Key, Value]):
    """A dict that loads a missing entry and keeps it."""

    def __init__(self, load: Callable[[Key], Value]) -> None:
        self._load = load

    def __missing__(self, key: Key) -> Value:
        value = self[key] = self._load(key)
        return value


class WorkingState:
    def __init__(self, view: View, height: int) -> None:
        self.height = height
        self.before = before = State(view)
        """The state as the previous block left it."""
        self.stored = Loaded(view.get)
        """Its packed values, by key. What is read here need not be read again for the undo record."""
        self.pools = Loaded(before.pool)
        """By token. Changes made to a pool, or to a list in `due`, are kept."""
        self.due: dict[int, list[OpenBet]] = Loaded(lambda due_at: before.get(schema.DUE, due_at) or [])
        """The bets to draw, by height."""
        self.stakes: dict[int, int] = defaultdict(int)
        """Placed in this block, by token."""
        self.events: list[Event] = []
        self.transactions: list[bytes] = []
        self._pack = new_packer()
        self._changes: dict[bytes, bytes | None] = {}
        self._sightings: dict[int, tuple[bytes, list[Sighting]]] = {}
        self._positions: dict[bytes, list[int]] = defaultdict(list)
        self._window: dict[int, dict[int, list[int]]] = Loaded(lambda at: _read_shares(before, at))

    def put(self, key: bytes, value: object) -> None:
        """None deletes."""
        self._changes[key] = None if value is None else self._pack(value)

    def insert(self, key: bytes, value: object) -> None:
        """Like `put`, for a key that cannot exist yet, so need not be read for the undo record."""
        self.stored[key] = None
        self._changes[key] = self._pack(value)

    def deposit(self, token: int, amount: int) -> None:
        self.pools[token].balance += amount
        self.events.append(Event(EventKind.DEPOSIT, 0, token, amount))

    def take_stake(self, token: int, stake: int) -> None:
        pool = self.pools[token]
        pool.balance += stake
        pool.open_bets += 1
        pool.open_stakes += stake
        self.stakes[token] += stake

    def sightings(self, app_id: int) -> list[Sighting]:
        """The transactions so far, in this block too, that have this app id."""
        if app_id not in self._sightings:
            key = schema.SIGHTINGS.letter + schema.key_part(app_id)
            packed = self.stored[key] = self.before.view.get(key)
            self._sightings[app_id] = key, schema.SIGHTINGS.decode(packed) if packed else []
        return self._sightings[app_id][1]

    def transaction_at(self, sighting: Sighting) -> bytes:
        height, position, _ = sighting
        return (self.transactions if height == self.height else self.before.transactions(height))[position]

    def record(self, transaction: bytes, app_id: int, account: bytes, placed: bool) -> None:
        position = len(self.transactions)
        self.transactions.append(transaction)
        self._positions[account].append(position)
        key, sightings = self._sightings[app_id]  # the validator has looked them up
        sightings.append(Sighting(self.height, position, placed))
        self._changes[key] = self._pack(sightings)

    def add_to_window(self, height: int, token: int, stakes: int, paid: int) -> None:
        """Keeps a height's share and the token's totals in step. The amounts may be negative."""
        share = self._window[height].setdefault(token, [0, 0])
        share[0] += stakes
        share[1] += paid
        pool = self.pools[token]
        pool.window_stakes += stakes
        pool.window_paid += paid

    def drop_from_window(self, height: int) -> None:
        for token, (stakes, paid) in self._window[height].items():
            self.add_to_window(height, token, -stakes, -paid)

    def indebted_tokens(self) -> list[int]:
        """Those that earlier blocks left with debts."""
        packed = self.stored[schema.INDEBTED.key()]
        return schema.INDEBTED.decode(packed) if packed else []

    def add_debt(self, token: int, app_id: int, debt: Debt) -> None:
        pool = self.pools[token]
        pool.debts_from = min(pool.debts_from, app_id) if pool.debts else app_id
        pool.debts += 1
        self.insert(schema.DEBTS.key(token, app_id), debt)

    def reduce_debt(self, token: int, app_id: int, debt: Debt, instalment: int) -> None:
        """Debts must be reduced in ascending app id."""
        pool, key = self.pools[token], schema.DEBTS.key(token, app_id)
        pool.debts_from = app_id
        self.stored[key] = self._pack(debt)
        if instalment < debt.owed:
            self.put(key, Debt(debt.account, debt.owed - instalment, debt.paid + instalment, self.height))
        else:
            self.put(key, None)
            pool.debts -= 1
        self.insert(schema.INSTALMENTS.key(app_id, self.height), instalment)

    def finish(self) -> ChangeSet:
        if self.transactions:
            self.insert(schema.TRANSACTIONS.key(self.height), self.transactions)
        height_part = schema.key_part(self.height)
        for account, positions in self._positions.items():
            self.insert(schema.ACCOUNT_BETS.letter + account + height_part, positions)
        for height, bets in self.due.items():
            self.put(schema.DUE.key(height), bets or None)
        for height, by_token in self._window.items():
            shares = [WindowShare(token, *share) for token, share in sorted(by_token.items()) if any(share)]
            self.put(schema.WINDOW.key(height), shares or None)
        self._finish_pools()
        stored = self.stored
        new_values = {key: value for key, value in self._changes.items() if stored[key] != value}
        return ChangeSet(new_values, {key: stored[key] for key in new_values})

    def _finish_pools(self) -> None:
        for token, pool in self.pools.items():
            # A bet on an unknown token looks at its pool, and must not create it.
            if pool.balance or self.stored[schema.POOLS.key(token)]:
                self.put(schema.POOLS.key(token), pool)
        indebted = [token for token in sorted({*self.indebted_tokens(), *self.pools}) if self.pools[token].debts]
        self.put(schema.INDEBTED.key(), indebted or None)


def _read_shares(state: State, height: int) -> dict[int, list[int]]:
    return {token: [stakes, paid] for token, stakes, paid in state.get(schema.WINDOW, height) or []}
