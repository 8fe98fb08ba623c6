"""Blocks added and undone, gathered into one atomic write, with the undo data kept in step."""

from collections import Counter

from zbc_apps.errors import InputError
from zbc_apps.ledger import schema
from zbc_apps.ledger.bank import BalanceChanges
from zbc_apps.ledger.codec import pack
from zbc_apps.ledger.records import Undo
from zbc_apps.ledger.sealing import Settled
from zbc_apps.ledger.state import State
from zbc_apps.ledger.store import Overlay, View
from zbc_apps.protocol.genesis import Genesis


class Journal(Overlay):
    """A view of the ledger as it will be once `changes` are written."""

    def __init__(self, base: View, genesis: Genesis) -> None:
        super().__init__(base)
        self._depth = genesis.rules.rollback_depth

    @property
    def _state(self) -> State:
        return State(self)  # kept as an attribute, it would be a cycle that pins a whole batch in memory

    def append(self, settled: Settled, trusted: bool) -> None:
        height = settled.block.height
        bank_changes = [(account, token, amount) for (account, token), amount in settled.bank_changes.items()]
        self.changes.update(settled.changes.new_values)
        self.changes[schema.UNDO.key(height)] = pack(Undo(list(settled.changes.old_values.items()), bank_changes))
        if settled.proof is not None:
            self.changes[schema.PROOFS.key(height)] = pack(settled.proof)
        # The floor never falls, so a rollback does not extend the reach of the next one.
        if height - self._depth > self._state.require(schema.FLOOR):
            self.changes[schema.FLOOR.key()] = pack(height - self._depth)
            self.changes[schema.UNDO.key(height - self._depth)] = None
        if trusted:
            runs = self._state.trusted_runs()
            first = runs.pop()[0] if runs and runs[-1][1] == height - 1 else height
            self._set_trusted_runs([*runs, (first, height)])

    def roll_back(self, height: int) -> BalanceChanges:
        """Undo the blocks above `height`. Returns what the host's bank must add to follow."""
        tip, floor = self._state.require(schema.TIP), self._state.require(schema.FLOOR)
        if height > tip:
            raise InputError(f"cannot roll back to height {height}: the tip is {tip}")
        if height < floor:
            raise InputError(
                f"cannot roll back to height {height}: too deep, as undo data reaches down to {floor} "
                f"(rollback_depth is {self._depth}). Replay into a new ledger instead"
            )
        reversal = Counter[tuple[bytes, int]]()
        for undone in range(tip, height, -1):
            undo = self._state.require(schema.UNDO, undone)
            self.changes.update(undo.old_values)
            self.changes[schema.UNDO.key(undone)] = self.changes[schema.PROOFS.key(undone)] = None
            for account, token, amount in undo.bank_changes:
                reversal[account, token] -= amount
        self._untrust(height + 1, tip)
        return {holding: amount for holding, amount in reversal.items() if amount}

    def mark_verified(self, height: int, proof: bytes) -> None:
        """A block that was applied on trust has now been checked."""
        self.changes[schema.PROOFS.key(height)] = pack(proof)
        self._untrust(height, height)

    def _untrust(self, low: int, high: int) -> None:
        runs = self._state.trusted_runs()
        pieces = [
            piece for first, last in runs for piece in ((first, min(last, low - 1)), (max(first, high + 1), last))
        ]
        self._set_trusted_runs([(first, last) for first, last in pieces if first <= last])

    def _set_trusted_runs(self, runs: list[tuple[int, int]]) -> None:
        self.changes[schema.TRUSTED.key()] = pack(runs) if runs else None
