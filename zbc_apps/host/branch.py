"""A rival branch: an undo and some blocks, staged on one another, and written once or not at all."""

from zbc_apps.consensus.funds import Balances
from zbc_apps.errors import InputError, LimitExceeded
from zbc_apps.host.draft import Head
from zbc_apps.host.inspector import Inspector
from zbc_apps.host.reader import Reader, Tip
from zbc_apps.host.writer import Writer
from zbc_apps.ledger.batches import misuse
from zbc_apps.ledger.change import Change, size_of
from zbc_apps.ledger.database import WriteBatch
from zbc_apps.ledger.records import BalanceChanges
from zbc_apps.ledger.working import BlockEffect
from zbc_apps.protocol.blocks import Header

BRANCH_BYTES = 256 * 2**20
"""The most that a branch may hold of the records that it restores and adds."""


class Branch(Head):
    """Made by `Module.branch`, for one thread. An invalid block is dropped, and the branch stays open."""

    def __init__(self, writer: Writer, inspector: Inspector, height: int) -> None:
        self._writer, self._inspector = writer, inspector
        change = writer.stage()
        for lower in range(change.check_rollback(height), height - 1, -1):
            change.roll_back(lower)
            _check_size(change.size)
        self._change: Change | None = change

    @property
    def tip(self) -> Tip:
        return self.read().tip

    def read(self) -> Reader:
        """Queries about the branch's tip, until the next block is added to it."""
        change = self._stage()
        return Reader(change.state, change.genesis)

    def switch(self, batch: WriteBatch | None = None) -> BalanceChanges:
        """Make it the chain, in one atomic write and one step of the bank. Returns what the bank was given."""
        with self._writer.lock:
            change = self._stage().copy()  # a write that is refused leaves the branch as it was
            self._writer.write(change, batch)
        self._change = None
        return change.net_bank_changes()

    def abandon(self) -> None:
        """Forget it. Letting go of it does the same."""
        self._change = None

    def balance(self, account: bytes, token: int) -> int:
        """In the host's bank, as it would be after a switch."""
        if self._writer.bank is None or self._change is None:
            raise InputError("only an open branch of a module with the host's bank knows the host's balances")
        return self._writer.bank.balance(account, token) + self._change.bank_changes[account, token]

    def _stage(self, next_header: Header | None = None) -> Change:
        if self._change is None:
            raise InputError("the branch has been switched to or abandoned; open another")
        if self._writer.stage().writes_before != self._change.writes_before:
            raise InputError("the branch is stale: the ledger has been written since it was opened. Open another")
        return self._change

    def _balances(self) -> Balances | None:
        return None if self._writer.bank is None else self

    def _add(self, change: Change, effect: BlockEffect, trusted: bool, batch: WriteBatch | None) -> None:
        if batch is not None:
            raise misuse("a block on a branch writes nothing; give the batch to `switch`")
        _check_size(change.size + size_of(effect))
        change.add_block(effect, trusted)


def _check_size(size: int) -> None:
    if size > BRANCH_BYTES:
        raise LimitExceeded(
            f"the branch would pass its limit of {BRANCH_BYTES // 2**20} MiB. Check the rival by replaying it into "
            "a copy of the ledger, then roll back and apply it"
        )
