"""What a check of other people's results has found. Only something false is an accusation."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from zbc_apps.chain.replies import Json
from zbc_apps.errors import AppsError, InputError, VerificationFailed


@dataclass
class Verdict:
    details: Json = field(default_factory=dict)
    """What is particular to the game, such as its rows."""
    agreements: Counter[bool | None] = field(default_factory=Counter)
    """How many rows agree, differ, and were not compared."""
    false: list[tuple[int, str]] = field(default_factory=list)
    """Each with its line."""
    doubts: list[str] = field(default_factory=list)
    """Signs that the question was wrong: another scheme, a mistyped anchor, a row that cannot be read."""
    notes: list[str] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)

    def failure(self) -> AppsError | None:
        texts = [text for _, text in sorted(self.false)] or self.doubts
        more = f"; and {len(texts) - 3:,} more" if len(texts) > 3 else ""
        return (VerificationFailed if self.false else InputError)("; ".join(texts[:3]) + more) if texts else None

    def leave_out(self, noun: str, reasons: Iterable[str]) -> None:
        """Say why some rows were not checked, given a reason for each."""
        self.not_checked += [f"{count:,} {noun}{'s' * (count > 1)}: {why}" for why, count in Counter(reasons).items()]

    def to_json(self) -> Json:
        return self.details | {
            "compared": self.agreements[True] + self.agreements[False],
            "agree": self.agreements[True],
            "differ": self.agreements[False],
            "unchecked": self.agreements[None],
            "false": [{"line": line, "text": text} for line, text in sorted(self.false)],
            "doubts": self.doubts,
            "notes": self.notes,
            "checked": [] if self.failure() else self.checked,
            "not_checked": list(dict.fromkeys(self.not_checked)),
        }
