"""The host's write batch. The module fills it and the host writes it, so a step in one is only pending."""

from dataclasses import dataclass
from typing import Any

from zbc_apps.errors import ErrorCode, InputError
from zbc_apps.ledger import continuity
from zbc_apps.ledger.bank import Balances
from zbc_apps.ledger.records import Witness
from zbc_apps.ledger.state import State
from zbc_apps.ledger.store import Changes, WriteBatch
from zbc_apps.protocol.blocks import Header

_ADVICE = "A batch holds one block or one rollback: write it, or clear it, before the next"


@dataclass(frozen=True, slots=True)
class Pending:
    """The latest step that went into a batch."""

    batch: WriteBatch
    size: int | None
    """The batch's, once it was filled; None if it cannot say."""
    changes: Changes
    writes_before: int
    tip_hash: bytes
    """What the tip will be."""
    witness: Witness | None

    def is_written(self, state: State) -> bool:
        return continuity.writes_so_far(state) > self.writes_before

    def check_header(self, header: Header, tip_hash: bytes) -> None:
        """A block on top of an unwritten step is the host's mistake, and must not be blamed on the block."""
        if header.previous_hash == self.tip_hash != tip_hash and not self._is_cleared():
            raise _misuse(f"block {header.height} follows a step whose write batch has not been written. {_ADVICE}")

    def check_abandoned(self) -> None:
        if not self._is_cleared():
            raise _misuse(f"a write batch holds a step that has not been written. {_ADVICE}")

    def give_way(self, changes: Changes, batch: WriteBatch | None, bank: Balances | None) -> None:
        """Another step is to be taken from the same tip, so this one must never be written."""
        is_a_retry = self.size is None and changes == self.changes
        if batch is self.batch and not self._is_cleared() and not is_a_retry:
            raise _misuse(f"this write batch already holds a step that has not been written. {_ADVICE}")
        if bank is not None and (seen := self.witness) and bank.balance(seen.account, seen.token) == seen.after:
            raise InputError(
                "the bank has moved for a write batch that was never written: its apply must only fill the batch",
                code=ErrorCode.BANK_AHEAD,
            )
        if batch is not self.batch and not self._is_cleared():
            clear(self.batch)

    def _is_cleared(self) -> bool:
        return self.size is not None and (size_of(self.batch) or 0) < self.size


def size_of(batch: Any) -> int | None:
    try:
        return int(batch.approximate_size())
    except (AttributeError, RuntimeError):
        return None


def clear(batch: Any) -> None:
    """The host's own part of a step goes with the module's, as the two are written together or not at all."""
    if hasattr(batch, "clear"):
        batch.clear()


def _misuse(cause: str) -> InputError:
    return InputError(cause, code=ErrorCode.BATCH_MISUSED)
