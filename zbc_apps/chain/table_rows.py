"""What the readers of each kind of table share."""

import re
from typing import NamedTuple

from zbc_apps.errors import LimitExceeded

LARGEST_DOCUMENT = 256 * 2**20
"""JSON and spreadsheets are read whole."""
MOST_CELLS = 50_000_000
INVISIBLE = re.compile("[\u200b-\u200f\u2060\ufeff]")


class Row(NamedTuple):
    line: int
    """In a JSON array or a spreadsheet, the row's number."""
    cells: list[str]
    is_spaced: bool = False
    """Whether only spaces part its cells. A cell's position then says little, as an empty one leaves no trace."""


def table_too_large() -> LimitExceeded:
    return LimitExceeded("the table is too large to read whole: over 256 MiB, or 50 million cells. Split it up")


def is_about(name: str, about: str) -> bool:
    return bool(about and re.search(about, name, re.IGNORECASE))
