"""The invariants by name, and what an audit finds of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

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
    "undo": "each block that a rollback may reach has its undo record",
}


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
