"""What a check of other people's results has found. Only something false is an accusation."""

from dataclasses import dataclass, field
from typing import NamedTuple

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

    def failure(self) -> AppsError | None:
        if self.false:
            return VerificationFailed(_first_of([each.text for each in sorted(self.false)]))
        return InputError(_first_of(self.doubts)) if self.doubts else None


def _first_of(texts: list[str]) -> str:
    more = f"; and {len(texts) - 3:,} more" if len(texts) > 3 else ""
    return "; ".join(texts[:3]) + more
