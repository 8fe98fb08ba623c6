"""The ledger's records while a block changes them. It knows no rule, and writes nothing: `finish` gives its effect."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse
from typing import Any, NamedTuple, TypeVar

from zbc_apps.ledger import schema
from zbc_apps.ledger.records import (
    BalanceChanges,
    Debt,
    Exposure,
    OpenBet,
    Pool,
    QueueUndo,
    SealedBlock,
    Sighting,
    WindowShare,
)
from zbc_apps.ledger.state import State
from zbc_apps.ledger.store import View
from zbc_apps.ledger.tables import KeyPart, Table, Value, key_integer, pack, packer, unpack
from zbc_apps.protocol.events import Event, sum_events
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.primitives import MAX, Account, AppId, Height, Token

Key = TypeVar("Key", bound=int | tuple[KeyPart, ...])
_MOST_LOWEST = 8192


class ChangeSet(NamedTuple):
    """Packed values by key, where None means that there is no record."""

    new_values: dict[bytes, bytes | None]
    old_values: dict[bytes, bytes | None]


@dataclass(slots=True)
class Lowest:
    """Every debt of one token whose app id is at most `bound`.

    Debts are paid in ascending app id, and new ones arrive anywhere. A scan for the lowest would pass the deleted key
    of every debt that has been paid off, so a block's cost would grow for as long as a backlog lasts. This is only a
    short cut: without it the scan gives the same debts.
    """

    app_ids: list[AppId]
    bound: int

    def after(self, changed: Mapping[AppId, bool]) -> "Lowest":
        """`changed` says, by app id, whether there is a debt now."""
        added = [app_id for app_id, is_owed in changed.items() if is_owed and app_id <= self.bound]
        app_ids = sorted([*filterfalse(changed.__contains__, self.app_ids), *added])
        if len(app_ids) > _MOST_LOWEST:
            return Lowest(app_ids[: _MOST_LOWEST // 2], app_ids[_MOST_LOWEST // 2 - 1])
        return Lowest(app_ids, self.bound)


class Queue(NamedTuple):
    packed: bytes
    bets: Sequence[OpenBet]


class BlockEffect(NamedTuple):
    """All that one block does, not yet written."""

    block: SealedBlock
    proof: bytes | None
    events: list[Event]
    changes: ChangeSet
    bank_changes: BalanceChanges
    pools: Mapping[Token, Pool]
    """Those that it looked at."""
    lowest_debts: Mapping[Token, Lowest]
    """A root fixes every debt, so any block on top of this root may use them."""
    queues: Mapping[Height, Queue]
    """Those that the next two blocks draw, as far as they are known."""
    fees: Mapping[Account, int]
    """What each sender paid."""
    drawn: Sequence[tuple[OpenBet, int]]
    """Each with its winnings."""
    event_sums: Mapping[int, Sequence[int]]


class Records(dict[Key, Value]):
    """One table as a dict. A record is loaded when it is first used, and any change to it is kept.

    A missing record reads as `blank()`. A record that is blank at the end is not stored, unless it was stored before
    and `keep_blank` is set.
    """

    _found_any = False

    def __init__(self, view: View, table: Table[Any], blank: Callable[[], Value], keep_blank: bool = False) -> None:
        self._view = view
        self._table = table
        self._blank = blank
        self._keep_blank = keep_blank
        self._stored: dict[Key, tuple[bytes, bytes | None]] = {}

    def __missing__(self, parts: Key) -> Value:
        key = self._table.key(*parts) if isinstance(parts, tuple) else self._table.key_of(parts)
        packed = self._view.get(key)
        self._stored[parts] = key, packed
        if packed is None:
            value = self[parts] = self._blank()
        else:
            value = self[parts] = self._decode(parts, packed)
            self._found_any = True
        return value

    def take_scanned(self, parts: Key, key: bytes, packed: bytes) -> None:
        """It saves reading the record again."""
        if parts not in self:
            self._stored[parts], self[parts], self._found_any = (key, packed), self._decode(parts, packed), True

    def _decode(self, parts: Key, packed: bytes) -> Value:
        value: Value = self._table.decode(packed)
        return value

    def as_stored(self, parts: Key) -> Value:
        """What a record that has been read was before the block."""
        packed = self._stored[parts][1]
        return self._blank() if packed is None else self._table.decode(packed)

    def collect(self, changes: ChangeSet) -> None:
        if not (self._found_any or any(self.values())) and len(self._stored) == len(self):  # as in an empty block
            return
        for parts in self.keys() - self._stored.keys():  # set without being read, so the old value is not known yet
            value = self[parts]
            self.__missing__(parts)
            self[parts] = value
        new_values, old_values = changes
        pack, dump, stored = packer(), self._table.shape.dump, self._stored
        is_plain = self._table.shape.is_plain
        blank = None if (value := self._blank()) is None else pack(dump(value))
        for parts, value in self.items():
            key, old = stored[parts]
            new = None if value is None else pack(value if is_plain else dump(value))
            if new == blank and not (old and self._keep_blank):
                new = None
            if new != old:
                new_values[key], old_values[key] = new, old


class Queues(Records[Height, list[OpenBet]]):
    """The bets to draw, by height. Deferral has no limit, so a long queue is not decoded or kept for undo each time."""

    def __init__(self, view: View, known: Mapping[Height, Queue]) -> None:
        super().__init__(view, schema.DUE, list)
        self._known = dict(known)

    def _decode(self, parts: Height, packed: bytes) -> list[OpenBet]:
        if parts not in self._known or self._known[parts].packed != packed:
            self._known[parts] = Queue(packed, schema.DUE.decode(packed))
        return list(self._known[parts].bets)

    def finish(self, height: Height, changes: ChangeSet) -> dict[Height, Queue]:
        """After `collect`. Gives the queues that the next two blocks may use."""
        for due, bets in self.items():
            if packed := changes.new_values.get(schema.DUE.key_of(due)):
                self._known[due] = Queue(packed, bets)
        if (next_queue := self.get(Height(height + 1))) and (queue := self._known.get(height)):
            undo = QueueUndo.between(queue.bets, next_queue)
            if 2 * len(undo.head) < len(queue.bets):
                del changes.old_values[schema.DUE.key_of(height)]
                changes.old_values[schema.QUEUE_UNDO.key()] = schema.QUEUE_UNDO.encode(undo)
            if 100 * len(undo.others) > len(next_queue):  # decoding lays it out in order, which halves later walks
                del self._known[Height(height + 1)]
        return {due: queue for due, queue in self._known.items() if height < due <= height + 2}


class Sightings:
    """Where each app id has been mined, in this block too. Every bet adds a record, so they are kept packed."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._stored: dict[bytes, bytes | None] = {}
        self._changed: dict[bytes, bytes] = {}

    def __getitem__(self, app_id: AppId) -> Sequence[Sighting]:
        if (key := schema.SIGHTINGS.key_of(app_id)) in self._changed:
            return schema.SIGHTINGS.decode(self._changed[key])
        packed = self._stored[key] = self._view.get(key)
        return schema.SIGHTINGS.decode(packed) if packed else ()

    def add(self, app_id: AppId, height: Height, position: int, placed: bool) -> None:
        """After it has been looked up."""
        key = schema.SIGHTINGS.key_of(app_id)
        earlier = self._changed.get(key) or self._stored[key]
        self._changed[key] = pack([*(unpack(earlier) if earlier else ()), (height, position, placed)])

    def collect(self, changes: ChangeSet) -> None:
        if self._changed:
            changes.new_values.update(self._changed)
            changes.old_values.update(zip(self._changed, map(self._stored.get, self._changed), strict=True))


class WorkingState:
    def __init__(self, view: View, height: Height, latest: BlockEffect | None = None) -> None:
        """`latest` saves work if it is the effect of the view's last block."""
        self.height = height
        self.before = State(view)
        """The state as the previous block left it."""
        self.pools: Records[Token, Pool] = Records(view, schema.POOLS, Pool, keep_blank=True)
        self.due = Queues(view, latest.queues if latest else {})
        self.sightings = Sightings(view)
        self.window: Records[Height, dict[Token, WindowShare]] = Records(view, schema.WINDOW, dict)
        self.debts: Records[tuple[Token, AppId], Debt | None] = Records(view, schema.DEBTS, lambda: None)
        self.indebted: Records[tuple[()], list[Token]] = Records(view, schema.INDEBTED, list)
        self.balances: Records[tuple[Account, Token], int] = Records(view, schema.BALANCES, int)
        """The built-in bank's."""
        self.held: Records[Token, int] = Records(view, schema.HELD, int)
        """The sum of those balances."""
        self.exposures: Records[Token, Exposure | None] = Records(view, schema.EXPOSURES, lambda: None)
        self.events: list[Event] = []
        self.transactions: list[bytes] = []
        self.fees: dict[Account, int] = defaultdict(int)
        self.drawn: list[tuple[OpenBet, int]] = []
        self._positions: dict[bytes, list[int]] = defaultdict(list)
        is_current = latest is not None and latest.lowest_debts and latest.block.root == self.before.tip.root
        self._lowest: dict[Token, Lowest] = dict(latest.lowest_debts) if latest and is_current else {}
        self._history: dict[bytes, bytes | None] = {}

    @cached_property
    def event_sums(self) -> dict[int, list[int]]:
        """Once the block has all its events."""
        return sum_events(self.events)

    def add_transaction(self, transaction: bytes, app_id: AppId, account: Account, placed: bool) -> None:
        position = len(self.transactions)
        self.transactions.append(transaction)
        self._positions[account].append(position)
        self.sightings.add(app_id, self.height, position, placed)

    def add_history(self, table: Table[Value], value: Value, *parts: KeyPart) -> None:
        """Store a record whose key ends with this block's height, so that no earlier block can have written it."""
        self._history[table.key(*parts, self.height)] = table.encode(value)

    def hash_at(self, sighting: Sighting) -> bytes | None:
        """None for a pruned transaction that has expired for good."""
        transactions = (
            self.transactions if sighting.height == self.height else self.before.transactions(sighting.height)
        )
        if transactions or sighting.height > self.before.pruned_through:
            return sha3(transactions[sighting.position])
        hashes = self.before.get(schema.REPEATABLE, sighting.height) or []
        return next((each.hash for each in hashes if each.position == sighting.position), None)

    def earlier_debts(self, token: Token) -> Iterator[tuple[AppId, Debt]]:
        """What earlier blocks left owing and is still owed, with its app id, in ascending order."""
        for app_id in self._indebted_app_ids(token):
            if (debt := self.debts[token, app_id]) is not None:
                yield app_id, debt

    def add_debt(self, token: Token, app_id: AppId, debt: Debt) -> None:
        pool = self.pools[token]
        pool.debts_from = min(pool.debts_from, app_id) if pool.debts else app_id
        pool.debts += 1
        self.debts[token, app_id] = debt

    def add_instalment(self, token: Token, app_id: AppId, amount: int, rest: Debt | None) -> None:
        """Of the debt with the lowest app id."""
        self.add_history(schema.INSTALMENTS, amount, app_id)
        self.debts[token, app_id] = rest
        pool = self.pools[token]
        pool.debts_from = app_id
        pool.debts -= rest is None

    def _lowest_debts(self) -> dict[Token, Lowest]:
        """As this block leaves them."""
        changed: dict[Token, dict[AppId, bool]] = defaultdict(dict)
        for (token, app_id), debt in self.debts.items():
            changed[token][app_id] = debt is not None
        return self._lowest | {token: self._lowest_before(token).after(each) for token, each in changed.items()}

    def _indebted_app_ids(self, token: Token) -> Iterator[AppId]:
        if not self.pools[token].debts:
            return
        known = self._lowest_before(token)
        yield from known.app_ids
        if known.bound < MAX and self.pools[token].debts:
            start, stop = schema.DEBTS.key(token, known.bound + 1), schema.DEBTS.end(token)
            known = self._lowest[token] = Lowest(list(known.app_ids), known.bound)  # the old one is another block's
            for key, packed in self.before.view.scan(start, stop):
                known.bound = app_id = AppId(key_integer(key))
                known.app_ids.append(app_id)
                self.debts.take_scanned((token, app_id), key, packed)
                yield app_id

    def _lowest_before(self, token: Token) -> Lowest:
        if token not in self._lowest:
            pool = self.before.pool(token)
            self._lowest[token] = Lowest([], pool.debts_from - 1 if pool.debts else MAX)
        return self._lowest[token]

    def finish(
        self, block: SealedBlock, proof: bytes | None, packed_events: bytes, bank_changes: BalanceChanges
    ) -> BlockEffect:
        self.add_history(schema.BLOCKS, block)
        if packed_events:
            self.add_history(schema.EVENTS, packed_events)
        if self.transactions:
            self.add_history(schema.TRANSACTIONS, self.transactions)
            letter, height = schema.ACCOUNT_BETS.letter, schema.ACCOUNT_BETS.key_of(self.height)[1:]
            self._history.update({letter + account + height: pack(each) for account, each in self._positions.items()})
        changes = ChangeSet(dict(self._history), dict.fromkeys(self._history))
        self.sightings.collect(changes)
        for records in vars(self).values():
            if isinstance(records, Records) and records:
                records.collect(changes)
        # The tip moves in the block's own batch, so a cut log can lose only whole blocks.
        tip = schema.TIP.key()
        changes.new_values[tip], changes.old_values[tip] = schema.TIP.encode(self.height), self.before.view.get(tip)
        return BlockEffect(
            block,
            proof,
            self.events,
            changes,
            bank_changes,
            dict(self.pools),
            self._lowest_debts() if self.debts else self._lowest,
            self.due.finish(self.height, changes) if self.events else {},
            self.fees,
            self.drawn,
            self.event_sums if self.events else {},
        )
