"""Blocks added and undone, gathered into one atomic write, with the undo data kept in step."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from zbc_apps.errors import ErrorCode, InputError
from zbc_apps.ledger import schema
from zbc_apps.ledger.bank import BalanceChanges, as_rows
from zbc_apps.ledger.debt_order import DebtOrder
from zbc_apps.ledger.records import HeightRange, Pool, SealedBlock, Undo
from zbc_apps.ledger.state import State
from zbc_apps.ledger.store import Overlay, View
from zbc_apps.ledger.tables import KeyPart, Table, Value
from zbc_apps.ledger.working import ChangeSet
from zbc_apps.protocol.events import Event, EventKind
from zbc_apps.protocol.genesis import Genesis


class Settled(NamedTuple):
    """A whole block's effect, not yet written."""

    block: SealedBlock
    events: list[Event]
    changes: ChangeSet
    bank_changes: BalanceChanges
    proof: bytes | None
    pools: Mapping[int, Pool]
    """Those that it looked at, by token."""
    debt_order: DebtOrder
    """For the next block's `Context`."""


class Journal(Overlay):
    """A view of the ledger as it will be once `changes` are written."""

    def __init__(self, base: View, genesis: Genesis, with_bank: bool = False) -> None:
        """`with_bank` says that the host's bank will follow whatever the journal does."""
        super().__init__(base)
        self._depth = genesis.rules.rollback_depth
        self._with_bank = with_bank

    @property
    def state(self) -> State:
        return State(self)  # kept as an attribute, it would be a cycle that pins a whole batch in memory

    # No block changes these two, so a journal of many blocks reads them once.
    @cached_property
    def _has_a_bank(self) -> bool:
        return self.state.get(schema.BANK) is not None

    @cached_property
    def _unconfirmed_upgrade(self) -> int | None:
        return self.state.get(schema.UNCONFIRMED_UPGRADE)

    def put(self, table: Table[Value], value: Value | None, *parts: KeyPart) -> None:
        """None deletes."""
        self.changes[table.key(*parts)] = None if value is None else table.encode(value)

    def check_bank(self) -> None:
        if not self._with_bank and self._has_a_bank:
            raise InputError(
                "this ledger runs with a host's bank, and a write without that bank would leave its balances behind. "
                "Make the change through the host",
                code=ErrorCode.BANK_REQUIRED,
            )

    def check_rules_are_known(self, height: int) -> None:
        claimed = self._unconfirmed_upgrade
        if claimed is not None and height >= claimed:
            raise InputError(
                f"this ledger's snapshot claimed an upgrade at height {claimed}, which its digest does not cover. "
                "Open the ledger with your own genesis",
                code=ErrorCode.GENESIS_REQUIRED,
            )

    def append(self, settled: Settled, trusted: bool) -> None:
        height = settled.block.height
        self.check_bank()
        self.check_rules_are_known(height)
        self.changes.update(settled.changes.new_values)
        self.put(schema.UNDO, Undo(list(settled.changes.old_values.items()), as_rows(settled.bank_changes)), height)
        if settled.proof is not None:
            self.put(schema.PROOFS, settled.proof, height)
        self.raise_floor(height)
        if trusted:
            runs = self.state.trusted_runs()
            first = runs.pop()[0] if runs and runs[-1][1] == height - 1 else height
            self._set_trusted_runs([*runs, (first, height)])

    def roll_back(self, height: int) -> BalanceChanges:
        """Undo the blocks above `height`. Returns what the host's bank must add to follow."""
        self.check_bank()
        tip = check_reach(self.state, height)
        reversal = Counter[tuple[bytes, int]]()
        for undone in range(tip, height, -1):
            undo = self.state.require(schema.UNDO, undone)
            if not undo.bank_changes and self._moved_balances_without_the_bank(undone):
                raise _too_deep(height, f"block {undone} was applied without the host's bank, which cannot reverse it")
            self.changes.update(undo.old_values)
            self.changes[schema.UNDO.key(undone)] = self.changes[schema.PROOFS.key(undone)] = None
            for account, token, amount in undo.bank_changes:
                reversal[account, token] -= amount
        self._untrust(height + 1, tip)
        return {holding: amount for holding, amount in reversal.items() if amount}

    def mark_verified(self, height: int, proof: bytes) -> None:
        """A block that was applied on trust has now been checked."""
        self.put(schema.PROOFS, proof, height)
        self._untrust(height, height)

    def raise_floor(self, tip: int) -> None:
        """The floor never falls, so a rollback does not extend the reach of the next one."""
        for floor in range(self.state.require(schema.FLOOR) + 1, tip - self._depth + 1):
            self.put(schema.FLOOR, floor)
            self.put(schema.UNDO, None, floor)

    def _moved_balances_without_the_bank(self, height: int) -> bool:
        link = self.state.get(schema.BANK)
        moves = (EventKind.STAKE, EventKind.NOOP, EventKind.PAID)
        return (
            link is not None and height <= link.attached_at and any(e.kind in moves for e in self.state.events(height))
        )

    def _untrust(self, low: int, high: int) -> None:
        runs = self.state.trusted_runs()
        pieces = [
            piece for first, last in runs for piece in ((first, min(last, low - 1)), (max(first, high + 1), last))
        ]
        self._set_trusted_runs([(first, last) for first, last in pieces if first <= last])

    def _set_trusted_runs(self, runs: list[tuple[int, int]]) -> None:
        self.put(schema.TRUSTED, [HeightRange(*run) for run in runs] or None)


def _too_deep(height: int, cause: str) -> InputError:
    return InputError(
        f"cannot roll back to height {height}: too deep, as {cause}. Replay into a new ledger instead",
        code=ErrorCode.ROLLBACK_TOO_DEEP,
    )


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
        old_values = state.require(schema.UNDO, undone).old_values
        view.changes.update((key, value) for key, value in old_values if key[:1] not in left_alone)
        view.changes[schema.PROOFS.key(undone)] = None
    runs = [HeightRange(first, min(last, height)) for first, last in state.trusted_runs() if first <= height]
    view.changes[schema.TRUSTED.key()] = schema.TRUSTED.encode(runs) if runs else None
    return State(view)
