"""A staged change: whatever is to be done to a ledger, on an overlay, until `Ledger.write` makes it so."""

import copy
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Self

from zbc_apps.errors import ErrorCode, InputError
from zbc_apps.ledger import schema
from zbc_apps.ledger.records import BalanceChanges, HeightRange, Undo
from zbc_apps.ledger.state import State
from zbc_apps.ledger.store import Overlay, View
from zbc_apps.ledger.stored_genesis import check_same_chain
from zbc_apps.ledger.tables import KeyPart, Table, Value
from zbc_apps.ledger.totals import Totals
from zbc_apps.ledger.working import BlockEffect
from zbc_apps.protocol.genesis import Genesis

_BYTES_PER_RECORD = 100
"""About what its key and its place in a dict take."""


def as_rows(changes: BalanceChanges) -> list[tuple[bytes, int, int]]:
    return [(account, token, amount) for (account, token), amount in changes.items()]


def size_of(effect: BlockEffect) -> int:
    """About how many bytes a block adds to a change, with its undo record."""
    new_values, old_values = effect.changes
    return _size(new_values.values()) + _size(old_values.values())


def _size(values: Collection[bytes | None]) -> int:
    return _BYTES_PER_RECORD * len(values) + sum(map(len, filter(None, values)))


class Change(Overlay):
    """A view of the ledger as it will be."""

    def __init__(self, base: View, writes_before: int, genesis: Genesis | None = None) -> None:
        super().__init__(base)
        self.writes_before = writes_before
        """How many writes the ledger must hold for this to be the next."""
        if genesis is not None:
            self.genesis = genesis
        self.blocks: list[BlockEffect] = []
        self.undone = self.pruned = 0
        """How many blocks."""
        self.undone_to = 0
        self.size = 0
        """About how many bytes those blocks take here."""
        self.is_step = False
        """Whether it has a block or a rollback, which a host's bank must follow."""
        self.bank_changes = Counter[tuple[bytes, int]]()

    @property
    def state(self) -> State:
        return State(self)  # kept as an attribute, it would be a cycle that pins a whole batch in memory

    @cached_property
    def genesis(self) -> Genesis:
        return self.state.require(schema.GENESIS)

    @cached_property
    def _unconfirmed_upgrade(self) -> int | None:
        return self.state.get(schema.UNCONFIRMED_UPGRADE)

    def standing(self) -> object:
        """All that a block's result depends on. The same tip after a later step may have had other balances between."""
        state = self.state
        return state.tip.root, state.sequence, self.genesis

    def copy(self) -> Self:
        other = copy.copy(self)
        other.changes = dict(self.changes)
        return other

    def put(self, table: Table[Value], value: Value | None, *parts: KeyPart) -> None:
        """None deletes."""
        self.changes[table.key(*parts)] = None if value is None else table.encode(value)

    def clear(self, table: Table[Value]) -> None:
        self.changes.update({key: None for key, _ in self.scan(table.key(), table.end())})

    def start(self, genesis: Genesis, floor: int) -> None:
        """What makes a set of records a ledger."""
        self.put(schema.FORMAT, schema.FORMAT_VERSION)
        self.put(schema.FLOOR, floor)
        self.set_genesis(genesis)

    def set_genesis(self, genesis: Genesis) -> None:
        self.put(schema.GENESIS, genesis)
        self.genesis = genesis

    def adopt(self, genesis: Genesis, reschedule: bool = False) -> None:
        """Take a genesis's `rollback_depth` and the upgrades that it adds; with `reschedule`, all its upgrades."""
        if genesis == self.genesis and self._unconfirmed_upgrade is None:
            return
        check_same_chain("the ledger", self.genesis, genesis, self.state.require(schema.TIP))
        if not reschedule and (lost := [each.height for each in self.genesis.upgrades if each not in genesis.upgrades]):
            raise InputError(
                f"this genesis lacks, or changes, the upgrade that the ledger has scheduled at height {lost[0]}, and "
                "without it this node would fork. Give the newest genesis; or, if the upgrade really is withdrawn, run "
                "`zbc-apps rules --reschedule` (in Python, Module.reschedule)",
                height=lost[0],
            )
        self.set_genesis(genesis)
        self.put(schema.UNCONFIRMED_UPGRADE, None)
        self._unconfirmed_upgrade = None

    def check_rules_are_known(self, height: int) -> None:
        claimed = self._unconfirmed_upgrade
        if claimed is not None and height >= claimed:
            raise InputError(
                f"this ledger's snapshot claimed an upgrade at height {claimed}, which its digest does not cover. "
                "Open the ledger with your own genesis",
                code=ErrorCode.GENESIS_REQUIRED,
            )

    def add_block(self, effect: BlockEffect, trusted: bool) -> None:
        height, undo = effect.block.height, Undo(list(effect.changes.old_values.items()), as_rows(effect.bank_changes))
        self.changes.update(effect.changes.new_values)
        self.put(schema.UNDO, undo, height)
        if effect.proof is not None:
            self.put(schema.PROOFS, effect.proof, height)
        self.raise_floor(height)
        if trusted:
            runs = self.state.trusted_runs()
            first = runs.pop().first if runs and runs[-1].last == height - 1 else height
            self._set_trusted_runs([*runs, (first, height)])
        if effect.bank_changes:
            self.bank_changes.update(effect.bank_changes)
        self.blocks.append(effect)
        self.size += size_of(effect)
        self.is_step = True

    def check_rollback(self, height: int) -> int:
        """Raises unless the blocks above `height` can be undone. Returns the tip's."""
        tip, link = check_reach(self.state, height), self.state.get(schema.BANK)
        if link and height < link.joined_at:
            raise _too_deep(height, f"the host's bank joined at block {link.joined_at}, and cannot reverse that one")
        return tip

    def roll_back(self, height: int) -> None:
        """Undo the blocks above `height`."""
        state, tip = self.state, self.check_rollback(height)
        for undone in range(tip, height, -1):
            undo = _read_undo(state, undone)
            self.changes.update(undo.old_values)
            self.changes[schema.UNDO.key(undone)] = self.changes[schema.PROOFS.key(undone)] = None
            for account, token, amount in undo.bank_changes:
                self.bank_changes[account, token] -= amount
            self.size += _size([value for _, value in undo.old_values])
            if self.blocks:
                self.blocks.pop()
            else:
                self.undone, self.undone_to = self.undone + 1, undone - 1
        self._untrust(height + 1, tip)
        self.put(schema.PEAK, max(tip, state.get(schema.PEAK) or tip))
        self.is_step = True

    def count_totals(self) -> None:
        """Bring the totals level with this change. It is the last thing staged, so that trying a block costs nothing.

        A ledger that is new, imported or older gains them here, from all the blocks that it holds.
        """
        if self.base is None or self.get(schema.FORMAT.key()) is None:  # an import, part of the way
            return
        before, totals = State(self.base), Totals(self.genesis)
        if before.get(schema.COUNTED_FROM) is None:
            first = max(self.genesis.height, self.state.pruned_through + 1)
            totals.add_stored(self.state, first)
            self.put(schema.COUNTED_FROM, first)
        else:
            if self.undone:
                totals.add_stored(before, self.undone_to + 1)
                totals.negate()
            for effect in self.blocks:
                totals.add_effect(effect)
        self.changes.update(totals.added_to(self.base))

    def net_bank_changes(self) -> BalanceChanges:
        return {holding: amount for holding, amount in self.bank_changes.items() if amount}

    def mark_verified(self, height: int, proof: bytes) -> None:
        """A block that was applied on trust has now been checked."""
        self.put(schema.PROOFS, proof, height)
        self._untrust(height, height)

    def raise_floor(self, tip: int) -> None:
        """The floor never falls, so a rollback does not extend the reach of the next one."""
        for floor in range(self.state.require(schema.FLOOR) + 1, tip - self.genesis.rules.rollback_depth + 1):
            self.put(schema.FLOOR, floor)
            self.put(schema.UNDO, None, floor)

    def drop_built_in_bank(self) -> None:
        """The undo records would bring its balances back, so they go too."""
        for table in (schema.BALANCES, schema.HELD):
            self.clear(table)
        self.clear(schema.UNDO)
        self.put(schema.FLOOR, self.state.require(schema.TIP))
        self.set_genesis(replace(self.genesis, balances=None))

    def _untrust(self, low: int, high: int) -> None:
        runs = self.state.trusted_runs()
        self._set_trusted_runs(
            piece for first, last in runs for piece in ((first, min(last, low - 1)), (max(first, high + 1), last))
        )

    def _set_trusted_runs(self, runs: Iterable[tuple[int, int]]) -> None:
        self.put(schema.TRUSTED, [HeightRange(first, last) for first, last in runs if first <= last] or None)


def _too_deep(height: int, cause: str) -> InputError:
    return InputError(
        f"cannot roll back to height {height}: too deep, as {cause}. Replay into a new ledger instead",
        code=ErrorCode.ROLLBACK_TOO_DEEP,
    )


def _read_undo(state: State, tip: int) -> Undo:
    undo = state.require(schema.UNDO, tip)
    old_values = dict(undo.old_values)
    if packed := old_values.pop(schema.QUEUE_UNDO.key(), None):
        queue = schema.QUEUE_UNDO.decode(packed).queue(state.require(schema.DUE, tip + 1))
        old_values[schema.DUE.key(tip)] = schema.DUE.encode(queue)
    return Undo(list(old_values.items()), undo.bank_changes)


def check_reach(state: State, height: int) -> int:
    """Raises unless the undo data leads from the tip to that height. Returns the tip's."""
    tip, floor = state.require(schema.TIP), state.require(schema.FLOOR)
    if height > tip:
        raise InputError(f"cannot roll back to height {height}: the tip is {tip}")
    if height < floor:
        raise _too_deep(height, f"undo data reaches down to {floor}")
    return tip


def rewound(state: State, height: int, with_history: bool) -> State:
    """The state as it was at a height that a rollback could reach. Nothing is written.

    Leaving the history tables as they are now keeps the memory small, however many blocks are undone.
    """
    view = Overlay(state.view)
    left_alone = set() if with_history else {table.letter for table in schema.HISTORY_TABLES}
    for undone in range(check_reach(state, height), height, -1):
        old_values = _read_undo(State(view), undone).old_values
        view.changes.update((key, value) for key, value in old_values if key[:1] not in left_alone)
        view.changes[schema.PROOFS.key(undone)] = None
    runs = [HeightRange(first, min(last, height)) for first, last in state.trusted_runs() if first <= height]
    view.changes[schema.TRUSTED.key()] = schema.TRUSTED.encode(runs) if runs else None
    return State(view)
