"""A bettor's table: its columns, found by known headings or by the user's word, and what its cells say."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import ROUND_DOWN, ROUND_HALF_UP, Decimal
from functools import cached_property, lru_cache

from zbc_apps.chain.tables import Row, evened
from zbc_apps.errors import InputError, quoted

Named = Mapping[str, str]
"""The user's `--column` options: a heading or a position, by role."""
Headings = Mapping[str, Sequence[str]]
"""By role, patterns of the headings that are known, the best first."""
Readings = tuple[Decimal, ...]
"""`1,150` has two. Either may agree with a result, as a wrong guess would accuse an honest operator."""

_HASH = re.compile(r"(?<![0-9a-z])(?:0x)?([0-9a-f]{64})(?![0-9a-z])")
_BLANK = re.compile(r"[\W_]*|n/?a|#n/a|nan|null|none|nil|undefined|pending|hidden", re.IGNORECASE)
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|average|mean):?", re.IGNORECASE)
_WRAPPING = re.compile(r"""^(game|round)?[\s'"=#x\u00d7]*|[\s'"x\u00d7]+$""", re.IGNORECASE)
_NUMBER_STYLES = [
    (re.compile(rf"([0-9]{{1,20}}|[1-9][0-9]{{0,2}}(?:[{groups}][0-9]{{2,3}}){{0,5}}[{groups}][0-9]{{3}})?"
                rf"(?:[{mark}]([0-9]{{0,25}}))?(e[+-]?[0-9]{{1,2}})?"))
    for mark, groups in ((".", ", '_\u2019"), (",", ". '_\u2019"))
]  # fmt: skip
_DIGITS_THAT_PROGRAMS_KEEP = 6
_CENT = Decimal("0.01")
_LINES_ABOVE_HEADINGS = 100
_MOST_COLUMNS_LISTED = 30


@dataclass(eq=False)
class Column:
    index: int
    heading: str
    rows: Sequence[Row]

    @property
    def as_typed(self) -> str:
        """In `--column`, with no need of quotes."""
        return self.heading if re.fullmatch(r"[\w.-]{1,40}", self.heading) else str(self.index + 1)

    @cached_property
    def cells(self) -> list[str]:
        """Those that are not blank."""
        return [cell for row in self.rows if (cell := row.cells[self.index]) and not is_blank(cell)]

    def is_called(self, name: str) -> bool:
        return str(self.index + 1) == name or "" != letters(self.heading) == letters(name)

    def mostly(self, test: Callable[[str], object]) -> bool:
        return 2 * sum(bool(test(cell)) for cell in self.cells) > len(self.cells)


class Table:
    """The rows that are about one game, and the columns that have been taken for each role."""

    def __init__(self, rows: Iterable[Row], game: str, known: Headings, named: Named) -> None:
        if unknown := named.keys() - known.keys():
            raise InputError(f"--column takes one of the roles {', '.join(known)}, and not {quoted(min(unknown))}")
        self._known, self._named = known, named
        self.rows = [row for row in evened(rows) if not all(map(is_blank, row.cells))]
        self.width = max(Counter(len(row.cells) for row in self.rows[::-1]).most_common(1), default=(0, 0))[0]
        self.header = self._find_header()
        headings = self.header.cells if self.header else [""] * self.width
        body = [row for row in self.rows if len(row.cells) == self.width and not self.is_above(row)]
        others = _lines_of_other_games(body, headings, game)
        self.other_games = len(others)
        self.rows, body = ([row for row in rows if row.line not in others] for rows in (self.rows, body))
        if not body:
            raise InputError("it has no rows to check")
        self.columns = [Column(index, heading, body) for index, heading in enumerate(headings)]
        self.taken: dict[str, Column] = {}

    def is_above(self, row: Row) -> bool:
        """Whether it is a title or the headings, which may come again on each page."""
        return self.header is not None and (row.line < self.header.line or row.cells == self.header.cells)

    def headed(self, pattern: str) -> list[Column]:
        return [each for each in self.columns if is_headed(each.heading, pattern) and each.cells]

    def take(self, role: str, fits: Callable[[Column], bool] = lambda _column: True) -> Column | None:
        """The user's choice, or else the one with the best known heading. Columns that say the same count as one."""
        if role in self._named:
            found = self._named_column(role)
        else:
            free = (
                [each for each in self.headed(pattern) if each not in self.taken.values() and fits(each)]
                for pattern in self._known[role]
            )
            found = next(filter(None, free), [])
        if any(each.cells != found[0].cells for each in found[1:]):
            choices = " or ".join(f"--column {role}={each.as_typed}" for each in found[:6])
            raise InputError(f"{len(found)} columns could be the {role}; say which, with {choices}")
        if found:
            self.taken[role] = found[0]
        return self.taken.get(role)

    def cells_of(self, row: Row) -> dict[str, str]:
        """By role. A row of another width has none, as its cells may have shifted."""
        return {role: row.cells[each.index] for role, each in self.taken.items() if len(row.cells) == self.width}

    def names(self) -> dict[str, str]:
        """What was taken for each role."""
        return {role: each.heading or f"column {each.index + 1}" for role, each in self.taken.items()}

    def ask(self, *roles: str) -> InputError:
        options = " ".join(f"--column {role}=NAME" for role in roles)
        return InputError(f"no heading is known for the {' or the '.join(roles)}; give {options}. {self._listing()}")

    def _find_header(self) -> Row | None:
        """Of the first rows, the one with most known headings. Spaces may also part one heading, and shift the rest."""
        typed = [re.escape(letters(name)) for name in self._named.values() if not name.isdigit()]
        pattern = "|".join([*typed, *(each for ranks in self._known.values() for each in ranks)])

        def known_in(row: Row) -> int:
            is_fit = len(row.cells) == self.width and not any(map(hash_in, row.cells))
            return is_fit and sum(is_headed(cell, pattern) for cell in row.cells if cell != "#" or not row.is_spaced)

        best = max(self.rows[:_LINES_ABOVE_HEADINGS], key=known_in, default=None)
        return best if best and known_in(best) else None

    def _named_column(self, role: str) -> list[Column]:
        name = self._named[role]
        found = [each for each in self.columns if each.heading == name]
        found += [each for each in self.columns if each.is_called(name)]
        if not found and name != "none":
            raise InputError(f"--column {role}: there is no column {quoted(name)}. {self._listing()}")
        return found[:1]

    def _listing(self) -> str:
        listed = self.columns[:_MOST_COLUMNS_LISTED]
        shown = (f"{each.as_typed} ({quoted(each.cells[-1])})" for each in listed if each.cells)
        return f"The columns, each with its last cell, are {', '.join(shown)}"


def _lines_of_other_games(body: Sequence[Row], headings: Sequence[str], game: str) -> set[int]:
    """Stake's archive mixes all games."""
    at = next((at for at, heading in enumerate(headings) if is_headed(heading, "gamename")), None)
    if at is None:
        return set()
    others = {row.line for row in body if row.cells[at] and game not in row.cells[at].lower()}
    if others and len(others) == len(body):
        raise InputError(f"none of its rows has the {headings[at]} {game}")
    return others


def is_headed(heading: str, pattern: str) -> bool:
    """`Game ID` and `game_id` are both `gameid`. A nested key such as `data.game.id` is that too, and also `id`."""
    parts = [letters(part) for part in heading[:200].rstrip(".").split(".")]
    return any(name and re.fullmatch(pattern, name) for name in (parts[-1], "".join(parts[-2:])))


def letters(heading: str) -> str:
    return re.sub(r"[^\w#]|_", "", heading.lower())


def is_blank(cell: str) -> bool:
    return bool(_BLANK.fullmatch(cell))


def is_total(cells: Sequence[str]) -> bool:
    """A spreadsheet's last row, which has a label and then sums."""
    return bool(_TOTAL.fullmatch(next(filter(None, cells), ""))) and not any(map(hash_in, cells))


def hash_in(cell: str) -> bytes | None:
    found = _HASH.search(cell.lower()) if len(cell) >= 64 else None
    return bytes.fromhex(found[1]) if found else None


@lru_cache(maxsize=2**14)
def readings(cell: str) -> Readings:
    """Empty if it is not a number. An `x`, a `#` or `Game` around it is ignored."""
    text, found = " ".join(_WRAPPING.sub("", cell).lower().split()) if len(cell) < 60 else "", []
    for style in _NUMBER_STYLES:
        if (parts := style.fullmatch(text)) and (parts[1] or parts[2]):
            whole = re.sub(r"\D", "", parts[1] or "0")
            found.append(Decimal(f"{whole}.{parts[2] or ''}{parts[3] or ''}"))
    return tuple(dict.fromkeys(found))


def whole_number(cell: str) -> int | None:
    """A spreadsheet or pandas may have written it as `4905010.0`."""
    if cell.isascii() and cell.isdigit() and len(cell) <= 20:
        return int(cell)
    largest = max(readings(cell), default=None)
    return int(largest) if largest is not None and largest < 10**20 and largest == int(largest) else None


def shows(recorded: Readings, hundredths: int) -> bool:
    """Whether a recorded multiplier is this result, allowing for the digits that a program adds or drops."""
    result = Decimal(hundredths) * _CENT
    return result in recorded or any(_is_nearly(each, result) for each in recorded if each < 10**20)


def _is_nearly(value: Decimal, result: Decimal) -> bool:
    _, digits, exponent = value.as_tuple()
    if isinstance(exponent, int) and exponent < -2:
        return result in (value.quantize(_CENT, ROUND_DOWN), value.quantize(_CENT, ROUND_HALF_UP))
    return len(digits) >= _DIGITS_THAT_PROGRAMS_KEEP and result.quantize(value, ROUND_HALF_UP) == value
