"""What a check of other people's results has found. Only something false is an accusation."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from zbc_apps.chain.replies import Json
from zbc_apps.errors import AppsError, InputError, VerificationFailed


class Finding(NamedTuple):
    line: int
    text: str


@dataclass
class Verdict:
    false: list[Finding] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    """Signs that the question was wrong: another scheme, a mistyped anchor, a row that cannot be read."""
    notes: list[str] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    agreements: Counter[bool | None] = field(default_factory=Counter)
    """How many rows agree, differ, and were not compared."""
    columns: dict[str, str] = field(default_factory=dict)
    """What was taken for each role."""

    def failure(self) -> AppsError | None:
        if self.false:
            return VerificationFailed(_first_of([each.text for each in sorted(self.false)]))
        return InputError(_first_of(self.doubts)) if self.doubts else None

    def leave_out(self, noun: str, reasons: Iterable[str]) -> None:
        """Say why some rows were not checked, given a reason for each."""
        self.not_checked += [f"{count:,} {noun}{'s' * (count > 1)}: {why}" for why, count in Counter(reasons).items()]

    def to_json(self) -> Json:
        return {
            "compared": self.agreements[True] + self.agreements[False],
            "agree": self.agreements[True],
            "differ": self.agreements[False],
            "unchecked": self.agreements[None],
            "columns": self.columns,
            "false": [each._asdict() for each in sorted(self.false)],
            "doubts": self.doubts,
            "notes": self.notes,
            "checked": [] if self.failure() else self.checked,
            "not_checked": list(dict.fromkeys(self.not_checked)),
        }


def _first_of(texts: list[str]) -> str:
    more = f"; and {len(texts) - 3:,} more" if len(texts) > 3 else ""
    return "; ".join(texts[:3]) + more
