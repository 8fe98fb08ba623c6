"""Blocks added and undone, gathered into one atomic write, with the undo data kept in step."""

from collections import Counter
from typing import NamedTuple

from zbc_apps.errors import InputError
from zbc_apps.ledger import schema
from zbc_apps.ledger.bank import BalanceChanges
from zbc_apps.ledger.records import HeightRange, SealedBlock, Undo
from zbc_apps.ledger.state import State
from zbc_apps.ledger.store import Overlay, View
from zbc_apps.ledger.tables import KeyPart, Table, Value
from zbc_apps.ledger.working import ChangeSet
from zbc_apps.protocol.events import Event
from zbc_apps.protocol.genesis import Genesis


class Settled(NamedTuple):
    """A whole block's effect, not yet written."""

    block: SealedBlock
    events: list[Event]
    changes: ChangeSet
    bank_changes: BalanceChanges
    proof: bytes | None


class Journal(Overlay):
    """A view of the ledger as it will be once `changes` are written."""

    def __init__(self, base: View, genesis: Genesis) -> None:
        super().__init__(base)
        self._depth = genesis.rules.rollback_depth

    @property
    def state(self) -> State:
        return State(self)  # kept as an attribute, it would be a cycle that pins a whole batch in memory

    def put(self, table: Table[Value], value: Value | None, *parts: KeyPart) -> None:
        """None deletes."""
        self.changes[table.key(*parts)] = None if value is None else table.encode(value)

    def append(self, settled: Settled, trusted: bool) -> None:
        height = settled.block.height
        bank_changes = [(account, token, amount) for (account, token), amount in settled.bank_changes.items()]
        self.changes.update(settled.changes.new_values)
        self.put(schema.UNDO, Undo(list(settled.changes.old_values.items()), bank_changes), height)
        if settled.proof is not None:
            self.put(schema.PROOFS, settled.proof, height)
        # The floor never falls, so a rollback does not extend the reach of the next one.
        if height - self._depth > self.state.require(schema.FLOOR):
            self.put(schema.FLOOR, height - self._depth)
            self.put(schema.UNDO, None, height - self._depth)
        if trusted:
            runs = self.state.trusted_runs()
            first = runs.pop()[0] if runs and runs[-1][1] == height - 1 else height
            self._set_trusted_runs([*runs, (first, height)])

    def roll_back(self, height: int) -> BalanceChanges:
        """Undo the blocks above `height`. Returns what the host's bank must add to follow."""
        tip, floor = self.state.require(schema.TIP), self.state.require(schema.FLOOR)
        if height > tip:
            raise InputError(f"cannot roll back to height {height}: the tip is {tip}")
        if height < floor:
            raise InputError(
                f"cannot roll back to height {height}: too deep, as undo data reaches down to {floor} "
                f"(rollback_depth is {self._depth}). Replay into a new ledger instead"
            )
        reversal = Counter[tuple[bytes, int]]()
        for undone in range(tip, height, -1):
            undo = self.state.require(schema.UNDO, undone)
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

    def _untrust(self, low: int, high: int) -> None:
        runs = self.state.trusted_runs()
        pieces = [
            piece for first, last in runs for piece in ((first, min(last, low - 1)), (max(first, high + 1), last))
        ]
        self._set_trusted_runs([(first, last) for first, last in pieces if first <= last])

    def _set_trusted_runs(self, runs: list[tuple[int, int]]) -> None:
        self.put(schema.TRUSTED, [HeightRange(*run) for run in runs] or None)
