"""Finding a table's columns: by the user's word, or by their headings. When two fit, it asks."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property

from zbc_apps.chain.table_rows import Row
from zbc_apps.errors import InputError, quoted
from zbc_apps.fair.cells import is_blank

Named = Mapping[str, str]
"""The user's `--column` options: a heading or a position, by role."""

_SAMPLE_SIZE = 400


class Column:
    def __init__(self, index: int, heading: str, rows: Sequence[Row]) -> None:
        self.index = index
        self.heading = heading
        self.words = words_of(heading)
        self._rows = rows

    def __str__(self) -> str:
        return self.heading or f"column {self.index + 1}"

    @cached_property
    def cells(self) -> list[str]:
        """Those that are not blank."""
        return [cell for row in self._rows if (cell := row.cells[self.index]) and not is_blank(cell)]

    @cached_property
    def sample(self) -> list[str]:
        return self.cells[:: 1 + len(self.cells) // _SAMPLE_SIZE]

    def says(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.words))


def words_of(heading: str) -> str:
    """`GameID` and `game.id` are both `game id`."""
    return " ".join(re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading[:200]).lower()))


def columns_of(headings: Sequence[str], rows: Sequence[Row]) -> list[Column]:
    return [Column(index, heading, rows) for index, heading in enumerate(headings)]


def check_roles(named: Named, roles: Sequence[str]) -> None:
    if unknown := named.keys() - set(roles):
        raise InputError(f"--column takes one of the roles {', '.join(roles)}, and not {quoted(min(unknown))}")


def choose(role: str, named: Named, columns: Sequence[Column], *ranks: Sequence[Column]) -> Column | None:
    """The user's choice; or the one column in the first rank that has any. Columns that say the same count as one."""
    if role in named:
        return _find(role, named[role], columns)
    candidates = next(filter(None, ranks), ())
    if any(each.cells != candidates[0].cells for each in candidates[1:]):
        choices = " or ".join(f"--column {role}={_as_typed(each)}" for each in candidates[:6])
        raise InputError(f"{len(candidates)} columns could be the {role}; say which, with {choices}")
    return candidates[0] if candidates else None


def _find(role: str, name: str, columns: Sequence[Column]) -> Column | None:
    found = [each for each in columns if each.heading == name] or [
        each for each in columns if str(each.index + 1) == name or (each.words and each.words == words_of(name))
    ]
    if not found and name != "none":
        known = ", ".join(map(_as_typed, columns[:30]))
        raise InputError(f"--column {role}: there is no column {quoted(name)}; the columns are {known}")
    return found[0] if found else None


def _as_typed(column: Column) -> str:
    return column.heading if re.fullmatch(r"[\w.-]{1,40}", column.heading) else str(column.index + 1)
