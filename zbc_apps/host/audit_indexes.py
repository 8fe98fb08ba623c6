"""Checking that the indexes hold exactly the entries that the blocks call for."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from zbc_apps.host.audit_findings import Findings
from zbc_apps.ledger import schema
from zbc_apps.ledger.records import Sighting
from zbc_apps.ledger.state import State
from zbc_apps.ledger.tables import KeyPart, Table, key_integer

_INDEXES: tuple[Table[Any], ...] = (schema.SIGHTINGS, schema.ACCOUNT_BETS, schema.INSTALMENTS)


class IndexCheck:
    """Looking each entry up gets slower as the ledger grows. So the expected entries and the stored ones are each
    summed, in any order, and are looked up only to name one that differs.
    """

    def __init__(self, state: State, findings: Findings, look_up: bool, first: int) -> None:
        """Only the entries of the blocks from `first` on are checked."""
        self._first = first
        self._state = state
        self._findings = findings
        self._look_up = look_up
        self._sizes = Counter[bytes]()
        self._sum = 0

    def expect(self, table: Table[Any], entry: object, *parts: KeyPart) -> None:
        key = table.key(*parts)
        self._sizes[table.letter] += 1
        self._sum += hash(key + repr(entry).encode())
        if self._look_up and entry not in (stored := _entries(table, self._state.get(table, *parts))):
            self._findings.expect("indexes", f"entry {list(parts)} of index {table.letter.decode()}", stored, [entry])

    def finish(self) -> bool:
        """Whether the stored entries are the expected ones."""
        for table in _INDEXES:
            size = 0
            for key, entry in self._stored(table):
                size += 1
                self._sum -= hash(key + repr(entry).encode())
            subject = f"the size of index {table.letter.decode()}"
            self._findings.expect("indexes", subject, size, self._sizes[table.letter])
        return self._sum == 0

    def _stored(self, table: Table[Any]) -> Iterator[tuple[bytes, object]]:
        for key, value in self._state.scan(table):
            for entry in _entries(table, value):
                if (entry.height if isinstance(entry, Sighting) else key_integer(key)) >= self._first:
                    yield key, entry


def _entries(table: Table[Any], value: Any) -> list[object]:
    """An app id has an entry for each of its transactions."""
    return [] if value is None else value if table is schema.SIGHTINGS else [value]
