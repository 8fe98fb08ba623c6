"""The state while a block is applied. Nothing here writes: `finish` gives the changes as a value."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from zbc_apps.events import Event, EventKind
from zbc_apps.ledger import schema
from zbc_apps.ledger.codec import new_packer
from zbc_apps.ledger.records import Debt, OpenBet, Pool, Sighting, WindowShare
from zbc_apps.ledger.state import State
from zbc_apps.ledger.store import Changes, View


class ChangeSet(NamedTuple):
    new_values: Changes
    old_values: Changes


class _RememberingView:
    """Keeps what was read, which saves reading it again for the undo record."""

    def __init__(self, base: View) -> None:
        self._base = base
        self.seen: dict[bytes, bytes | None] = {}

    def get(self, key: bytes) -> bytes | None:
        if key not in self.seen:
            self.seen[key] = self._base.get(key)
        return self.seen[key]

    def scan(self, start: bytes, stop: bytes, reverse: bool = False) -> Iterator[tuple[bytes, bytes]]:
        for key, value in self._base.scan(start, stop, reverse):
            self.seen[key] = value
            yield key, value


class WorkingState:
    def __init__(self, view: View, height: int) -> None:
        self._view = _RememberingView(view)
        self.before = State(self._view)
        """The state as the previous block left it."""
        self.height = height
        self.events: list[Event] = []
        self.transactions: list[bytes] = []
        self._pack = new_packer()
        self._changes: dict[bytes, bytes | None] = {}
        self._pools: dict[int, Pool] = {}
        self._sightings: dict[int, list[Sighting]] = {}
        self._positions: dict[bytes, list[int]] = defaultdict(list)
        self._due: dict[int, list[OpenBet]] = {}
        self._window: dict[int, dict[int, list[int]]] = {}

    def put(self, key: bytes, value: object) -> None:
        """None deletes."""
        self._changes[key] = None if value is None else self._pack(value)

    def insert(self, key: bytes, value: object) -> None:
        """Like `put`, for a key that cannot exist yet, so need not be read for the undo record."""
        self._view.seen[key] = None
        self.put(key, value)

    def pool(self, token: int) -> Pool:
        """Changes made to it are kept."""
        if token not in self._pools:
            self._pools[token] = self.before.pool(token)
        return self._pools[token]

    def deposit(self, token: int, amount: int) -> None:
        self.pool(token).balance += amount
        self.events.append(Event(EventKind.DEPOSIT, 0, token, amount))

    def take_stake(self, token: int, stake: int) -> None:
        pool = self.pool(token)
        pool.balance += stake
        pool.open_bets += 1
        pool.open_stakes += stake
        self.add_to_window(self.height, token, stake, 0)

    def sightings(self, app_id: int) -> list[Sighting]:
        if app_id not in self._sightings:
            self._sightings[app_id] = self.before.get(schema.SIGHTINGS, app_id) or []
        return self._sightings[app_id]

    def transaction_at(self, sighting: Sighting) -> bytes:
        height, position, _ = sighting
        return (self.transactions if height == self.height else self.before.transactions(height))[position]

    def record(self, transaction: bytes, app_id: int, account: bytes, placed: bool) -> None:
        position = len(self.transactions)
        self.transactions.append(transaction)
        self._positions[account].append(position)
        sightings = self.sightings(app_id)
        sightings.append(Sighting(self.height, position, placed))
        self.put(schema.SIGHTINGS.key(app_id), sightings)

    def due(self, height: int) -> list[OpenBet]:
        """The bets to draw at a height. Changes made to the list are kept."""
        if height not in self._due:
            self._due[height] = self.before.get(schema.DUE, height) or []
        return self._due[height]

    def add_to_window(self, height: int, token: int, stakes: int, paid: int) -> None:
        """Keeps a height's share and the token's totals in step. The amounts may be negative."""
        share = self._shares(height).setdefault(token, [0, 0])
        share[0] += stakes
        share[1] += paid
        pool = self.pool(token)
        pool.window_stakes += stakes
        pool.window_paid += paid

    def drop_from_window(self, height: int) -> None:
        for token, (stakes, paid) in self._shares(height).items():
            self.add_to_window(height, token, -stakes, -paid)

    def indebted_tokens(self) -> list[int]:
        """Those that earlier blocks left with debts."""
        return self.before.get(schema.INDEBTED) or []

    def add_debt(self, token: int, app_id: int, debt: Debt) -> None:
        pool = self.pool(token)
        pool.debts_from = min(pool.debts_from, app_id) if pool.debts else app_id
        pool.debts += 1
        self.insert(schema.DEBTS.key(token, app_id), debt)

    def reduce_debt(self, token: int, app_id: int, debt: Debt, instalment: int) -> None:
        """Debts must be reduced in ascending app id."""
        pool = self.pool(token)
        pool.debts_from = app_id
        rest = None
        if instalment < debt.owed:
            rest = Debt(debt.account, debt.owed - instalment, debt.paid + instalment, self.height)
        else:
            pool.debts -= 1
        self.put(schema.DEBTS.key(token, app_id), rest)
        self.insert(schema.INSTALMENTS.key(app_id, self.height), instalment)

    def finish(self) -> ChangeSet:
        if self.transactions:
            self.insert(schema.TRANSACTIONS.key(self.height), self.transactions)
        for account, positions in self._positions.items():
            self.insert(schema.ACCOUNT_BETS.key(account, self.height), positions)
        for height, bets in self._due.items():
            self.put(schema.DUE.key(height), bets or None)
        for height, by_token in self._window.items():
            shares = [WindowShare(token, *share) for token, share in sorted(by_token.items()) if any(share)]
            self.put(schema.WINDOW.key(height), shares or None)
        self._finish_pools()
        read = self._view.get
        old = {key: before for key, value in self._changes.items() if (before := read(key)) != value}
        return ChangeSet({key: self._changes[key] for key in old}, old)

    def _finish_pools(self) -> None:
        for token, pool in self._pools.items():
            # A bet on an unknown token looks at its pool, and must not create it.
            if pool.balance or self.before.get(schema.POOLS, token) is not None:
                self.put(schema.POOLS.key(token), pool)
        indebted = [token for token in sorted({*self.indebted_tokens(), *self._pools}) if self.pool(token).debts]
        self.put(schema.INDEBTED.key(), indebted or None)

    def _shares(self, height: int) -> dict[int, list[int]]:
        if height not in self._window:
            stored = self.before.get(schema.WINDOW, height) or []
            self._window[height] = {token: [stakes, paid] for token, stakes, paid in stored}
        return self._window[height]
