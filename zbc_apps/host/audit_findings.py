"""The invariants by name, and how an audit compares what is stored with what it has counted."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from zbc_apps.ledger import schema
from zbc_apps.ledger.records import Sighting
from zbc_apps.ledger.state import State
from zbc_apps.ledger.tables import KeyPart, Table, key_integer

INVARIANTS = {
    "roots": "each block follows its parent, and its root follows from its events",
    "cap": "each placed bet was within the cap, and each bet refused as too large was not",
    "loss_limit": "each placed bet was within any loss limit, and each bet refused for it was not",
    "draws": "each bet is drawn once, when due, for the winnings that the seed gives",
    "envelope": "each block paid all that was owed, or else exactly its budget",
    "pool_balance": "each pool = deposits + stakes - payouts",
    "winnings": "paid + owed = won, for each token and each debt",
    "open_bets": "the draw queue and the open totals agree with the bets",
    "indexes": "the app id, account and instalment indexes agree with the bets",
    "window": "the envelope's window totals agree with the bets",
    "supply": "pool + balances = opening supply + deposits - fees",
    "totals": "the sums by day, account and ticket agree with the blocks",
    "undo": "each block that a rollback may reach has its undo record",
}
_INDEXES: tuple[Table[Any], ...] = (schema.SIGHTINGS, schema.ACCOUNT_BETS, schema.INSTALMENTS)


class Mismatch(NamedTuple):
    invariant: str
    subject: str
    stored: str
    recomputed: str


@dataclass(frozen=True, slots=True)
class Audit:
    height: int
    root: bytes
    mismatches: list[Mismatch]
    """The first of each invariant that fails. A sound ledger has none."""
    skipped: dict[str, str]
    """Why, by invariant."""
    first_height: int
    """The first block that was recomputed. In a pruned ledger, the state before it was taken as it is stored."""
    roots_from: int
    """The first block whose root was checked."""


class Findings:
    def __init__(self) -> None:
        self._first: dict[str, Mismatch] = {}

    def expect(self, invariant: str, subject: str, stored: object, recomputed: object) -> None:
        if stored != recomputed:
            sides = (side.hex() if isinstance(side, bytes) else str(side) for side in (stored, recomputed))
            self._first.setdefault(invariant, Mismatch(invariant, subject, *sides))

    def expect_each(self, invariant: str, subject: str, stored: Mapping[Any, Any], counted: Mapping[Any, Any]) -> None:
        """Absent and zero are alike."""
        for key in sorted({*stored, *counted}):
            self.expect(invariant, f"{subject} {key}", stored.get(key, 0), counted.get(key, 0))

    def mismatches(self) -> list[Mismatch]:
        return [self._first[name] for name in INVARIANTS if name in self._first]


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
