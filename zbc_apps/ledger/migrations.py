"""From each format to the next.

A reader needs no migration: every format's tables are read as they are. A writer's first batch carries the migration
along, so a kill leaves either the old format or the new one.
"""

from collections.abc import Callable

from zbc_apps.ledger import schema
from zbc_apps.ledger.journal import Journal
from zbc_apps.ledger.records import BankLink
from zbc_apps.ledger.tables import key_integer


def migrate(journal: Journal) -> None:
    for version in range(journal.state.require(schema.FORMAT), schema.FORMAT_VERSION):
        _FROM_FORMAT[version](journal)
        journal.put(schema.FORMAT, version + 1)


def _migrate_1_to_2(journal: Journal) -> None:
    """Format 2 only adds tables, so format 1's records, and the undo records that restore them, stay as they are.

    Format 1 did not note whether it had a host's bank, but its undo records show it.
    """
    for key, undo in journal.state.scan(schema.UNDO):
        if undo.bank_changes:
            journal.put(schema.BANK, BankLink(sequence=0, attached_at=key_integer(key) - 1, confirmed=0))
            return


_FROM_FORMAT: dict[int, Callable[[Journal], None]] = {1: _migrate_1_to_2}
