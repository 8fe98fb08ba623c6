"""From each format to the next.

A reader needs no migration: every format's state tables are read as they are. A writer's first batch carries the
migration along, so a kill leaves either the old format or the new one. Every staged change repeats these steps until
then, so they must be quick: format 3's totals are counted only as the batch is written, by `Change.count_totals`.
"""

from collections.abc import Callable
from typing import NamedTuple

from zbc_apps.ledger import schema
from zbc_apps.ledger.change import Change
from zbc_apps.ledger.records import BankKind, BankLink, StoredStep
from zbc_apps.ledger.state import State
from zbc_apps.ledger.tables import Table, key_integer, plain, record
from zbc_apps.protocol.events import EventKind


class _Link2(NamedTuple):
    """Format 2's note that a ledger runs with a host's bank."""

    sequence: int
    attached_at: int
    confirmed: int
    """The latest step that a bank without a sequence, and outside the batch, was seen to take."""


_BANK_2 = Table(b"B", record(_Link2, "sequence", "attached_at", "confirmed"))
_WITNESSES_2 = Table(b"A", plain(list))  # the balances that the latest step was to change in such a bank


def migrate(change: Change) -> None:
    for version in range(change.state.require(schema.FORMAT), schema.FORMAT_VERSION):
        _FROM_FORMAT[version](change)
        change.put(schema.FORMAT, version + 1)


def lost_only_a_confirmation(state: State) -> bool:
    """Format 2 did not sync `confirmed`, so a power cut could lose that write alone. Then every step is still there."""
    link = state.get(_BANK_2)
    witnesses, last_marker = state.get(_WITNESSES_2), state.get(schema.MARKERS, state.writes)
    if link is None or not last_marker or not (link.confirmed or witnesses):
        return False
    steps = range(max(0, link.sequence - schema.STEPS_KEPT) + 1, link.sequence + 1)
    return [key_integer(key) for key, _ in state.scan(schema.STEPS)] == list(steps)


def _migrate_1_to_2(change: Change) -> None:
    """Format 2 only adds tables, so format 1's records, and the undo records that restore them, stay as they are.

    Format 1 did not note whether it had a host's bank, but its undo records show it.
    """
    for key, undo in change.state.scan(schema.UNDO):
        if undo.bank_changes:
            change.put(_BANK_2, _Link2(sequence=0, attached_at=key_integer(key) - 1, confirmed=0))
            return


def _migrate_2_to_3(change: Change) -> None:
    state = change.state
    if (old := state.get(_BANK_2)) is None:
        return
    kind = BankKind.EITHER
    if old.confirmed or (old.sequence == 0 and old.attached_at < state.tip.height):  # the second came from format 1
        kind = BankKind.IN_BATCH
    if 0 < old.confirmed < old.sequence and state.get(_WITNESSES_2) is not None:  # the bank may lack the last step
        kind = BankKind.AWAITED
    # Format 2 let a bank undo the blocks from before its time, as far as the last that moved a bettor's money.
    moves, floor = (EventKind.STAKE, EventKind.NOOP, EventKind.PAID), state.require(schema.FLOOR)
    heights = range(old.attached_at, floor, -1)
    joined_at = next((height for height in heights if any(each.kind in moves for each in state.events(height))), floor)
    change.put(schema.BANK, BankLink(kind, old.sequence, joined_as=0, joined_at=joined_at))
    if old.sequence <= schema.STEPS_KEPT and (start := state.get(schema.BLOCKS, old.attached_at)):
        change.put(schema.STEPS, StoredStep(start.height, start.hash, []), 0)
    change.put(_BANK_2, None)
    change.put(_WITNESSES_2, None)
    change.clear(schema.MARKERS)  # see `lost_only_a_confirmation`


_FROM_FORMAT: dict[int, Callable[[Change], None]] = {1: _migrate_1_to_2, 2: _migrate_2_to_3}
