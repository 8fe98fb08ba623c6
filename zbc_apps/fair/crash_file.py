"""A crash history as people hold one: a list of hashes, a table, or Stake's archive of bets."""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import NamedTuple

from zbc_apps.chain.tables import Row
from zbc_apps.errors import InputError, quoted
from zbc_apps.fair.columns import Named, Readings, Table, hash_in, is_blank, is_total, readings, shows, whole_number
from zbc_apps.fair.crash_schemes import REAL_NUMBERS

HEADINGS = {
    "hash": ("(game|round)hash", "hash(es|value)?", "(game|round|server)?seed"),
    "game": ("(game|round)(id|no|nr|num|number|index|#)?|seednumber", "id|no|nr|number|nonce|issue|#"),
    "result": (
        "(game|round|final)?(crash|bust)(ed)?(at|point|multiplier|value|result)?x?"
        "|(game|round|final)?(multiplier|result|outcome|coefficient)x?",
    ),
}
ANCHOR_LINE = -1

_STAKES_BET = {"salt": "seed", "ending": "result", "target": "cashoutat", "payout": "payoutmultiplier"}
_NEARLY_A_HASH = re.compile(r"(?<![0-9a-z])[0-9a-z]{40,90}(?![0-9a-z])", re.IGNORECASE)
_COMMENT = re.compile(r"(#|//)\s*[a-z]", re.IGNORECASE)
_LABEL = re.compile(r"^\D{0,30}\b(salt|commitment|terminating|client seed|block)\b", re.IGNORECASE)
_MULTIPLIER_MARK = re.compile(r"[x\u00d7]|[.,]\d\d$", re.IGNORECASE)
_LARGEST_GAME_NUMBER = 10**9
"""Anything larger is a time or a database's id."""


class _Ambiguous(InputError):
    pass


class Bet(NamedTuple):
    """Stake's archive has no crash points, only how each bet ended."""

    target: Decimal
    is_won: bool
    salt: str


class Game(NamedTuple):
    """One row."""

    line: int
    hash: bytes | None
    number: int | None
    recorded: Readings = ()
    """The multiplier that the row shows; empty if it shows none."""
    unnamed_column: int | None = None
    """The position of that multiplier, if nothing says that it is the result. It can then agree, but never accuse."""
    bet: Bet | None = None

    def __str__(self) -> str:
        place = "the anchor" if self.line == ANCHOR_LINE else f"line {self.line}"
        return place if self.number is None else f"{place} (game {self.number})"

    @property
    def shown(self) -> str | None:
        if self.bet:
            return f"a bet at {self.bet.target:.2f} as {'cashed out' if self.bet.is_won else 'busted'}"
        return f"{self.recorded[0]:.2f}" if self.recorded else None

    def agrees_with(self, point: int) -> bool | None:
        """None if it shows nothing. A point is truncated, so a target within its last hundredth may go either way."""
        if self.bet:
            return point >= int(100 * self.bet.target) if self.bet.is_won else point < 100 * self.bet.target
        return shows(self.recorded, point) if self.recorded else None


class CrashFile(NamedTuple):
    games: list[Game]
    columns: dict[str, str]
    """What was taken for each role."""
    titles: list[int]
    """The lines that were skipped, the headings among them."""
    unreadable: list[str]
    other_games: int


def read_anchor(text: str) -> Game:
    number, _, digits = re.sub(r"\s*[:=]\s*", ":", text.strip()).rpartition(":")
    anchor = Game(ANCHOR_LINE, hash_in(digits), whole_number(number))
    if anchor.hash is None or anchor.number is None:
        raise InputError(f"{quoted(text)} is not a game's number, a colon, and its hash of 64 hex digits")
    return anchor


def read_crash_file(rows: Iterable[Row], named: Named) -> CrashFile:
    table = Table(rows, "crash", HEADINGS, named)
    unnamed = _take_columns(table) - named.keys()
    scales = _scales(table.taken["result"].cells if "result" in table.taken else [])
    games, titles, unread = [], [], []
    for row in table.rows:
        if _is_remark(row) or (table.is_above(row) and not any(map(hash_in, row.cells))):
            titles.append(row.line)
            continue
        cells = table.cells_of(row)
        try:
            games.append(_read_game(row, cells, unnamed - cells.keys(), scales))
        except InputError as error:
            if isinstance(error, _Ambiguous) and len(row.cells) == table.width and not games:
                raise  # the other rows would ask the same
            unread.append((row, f"line {row.line}: {error}"))
    unreadable = []
    for row, cause in unread:
        if _looks_like_a_game(row, table) or (games and games[0].line < row.line < games[-1].line):
            unreadable.append(cause)
        else:
            titles.append(row.line)
    if not games:
        raise InputError(unreadable[0] if unreadable else "it has no game hash (64 hex digits), and no numbered result")
    columns = table.names()
    if 100 in scales:
        columns["result"] += " (in hundredths)"
    return CrashFile(games, columns, sorted(filter(None, titles)), unreadable, table.other_games)


def _take_columns(table: Table) -> set[str]:
    """Gives the roles that a row's own cells may fill, where no column does."""
    number = table.take("game", lambda column: column.mostly(_is_a_game_number))
    if table.headed("seednumber") and table.headed("cashoutat"):
        table.taken |= {role: found[0] for role, heading in _STAKES_BET.items() if (found := table.headed(heading))}
    game_hash = table.take("hash", lambda column: any(map(hash_in, column.cells)))
    result = table.take("result", lambda column: column.mostly(readings)) or table.taken.get("target")
    if number and result and (not game_hash or "target" in table.taken):
        return set()  # a hash under any other heading is not the game's
    if table.width > 1 and not any(hash_in(cell) for row in table.rows if not _is_remark(row) for cell in row.cells):
        raise table.ask(*(role for role in ("game", "result") if role not in table.taken))
    return {"hash", "result"} if result else {"hash", "result", "game"}


def _is_a_game_number(cell: str) -> bool:
    return (number := whole_number(cell)) is not None and number < _LARGEST_GAME_NUMBER


def _scales(results: Iterable[str]) -> tuple[int, ...]:
    """What a result may be divided by. Real ones are almost always under 100, and seldom whole."""
    numbers = [None if "x" in cell.lower() else whole_number(cell) for cell in results if readings(cell)]
    if None in numbers or 2 * sum(number >= 100 for number in filter(None, numbers)) <= len(numbers):
        return (1,)
    return (100,) if len(numbers) > 2 else (100, 1)


def _is_remark(row: Row) -> bool:
    """A comment, a row of totals, or a title that quotes some other hash."""
    text = " ".join(cells := list(filter(None, row.cells)))
    is_label = (row.is_spaced or len(cells) <= 2) and _LABEL.search(text)
    return bool(is_label or _COMMENT.match(text) or is_total(row.cells))


def _looks_like_a_game(row: Row, table: Table) -> bool:
    """So that a first or last row that cannot be read is not taken for a title. `Page 1 of 3` is one."""
    if _NEARLY_A_HASH.search(" ".join(row.cells)):
        return True
    if row.is_spaced:
        return 2 * sum(bool(readings(cell)) for cell in row.cells) > len(row.cells) > 1
    return any(map(readings, table.cells_of(row).values()))


def _read_game(row: Row, cells: Mapping[str, str], unnamed: set[str], scales: tuple[int, ...]) -> Game:
    cells = {role: cell for role, cell in cells.items() if not is_blank(cell)}
    column = None
    if "hash" in unnamed:
        hashes = {at: cell for at, cell in enumerate(row.cells, 1) if _NEARLY_A_HASH.search(cell)}
        cells["hash"] = _only("hash", {at: cell for at, cell in hashes.items() if hash_in(cell)} or hashes)[1]
    if "result" in unnamed:
        multipliers = {at: cell for at, cell in enumerate(row.cells, 1) if _is_a_multiplier(cell)}
        column, cells["result"] = _only("result", multipliers)
    if "game" in unnamed:
        numbers = [cell for cell in row.cells if (whole_number(cell) or 0) in REAL_NUMBERS]
        cells |= {"game": numbers[0]} if len(numbers) == 1 else {}
    hashed, shown = cells.get("hash", ""), cells.get("result", "")
    game_hash, number = hash_in(hashed), whole_number(cells.get("game", ""))
    if hashed and game_hash is None and not re.search(r"\.\.\.|\u2026", hashed):  # a page may show it shortened
        raise InputError(f"{quoted(hashed)} is not a hash of 64 hex digits")
    if game_hash is None and (number is None or "game" in unnamed):
        raise InputError(f"{quoted(' '.join(row.cells))} is not a game like the other rows")
    if shown and not readings(shown):
        raise InputError(f"{quoted(shown)} is not a multiplier; write it like 2.40")
    recorded = tuple(each / scale for scale in scales for each in sorted(readings(shown), reverse=scale > 1))
    return Game(row.line, game_hash, number, recorded, column, _read_bet(cells))


def _is_a_multiplier(cell: str) -> bool:
    return bool(readings(cell)) and (whole_number(cell) is None or bool(_MULTIPLIER_MARK.search(cell)))


def _only(role: str, cells: Mapping[int, str]) -> tuple[int | None, str]:
    """The position and the text of the one cell that could have a role that no heading names."""
    if len(set(cells.values())) > 1:
        choices = " or ".join(f"--column {role}={at}" for at in list(cells)[:6])
        raise _Ambiguous(f"{len(cells)} cells could be the {role}; say which, with {choices}")
    return next(iter(cells.items()), (None, ""))


def _read_bet(cells: Mapping[str, str]) -> Bet | None:
    """None if it does not say how it ended. One that was cashed out by hand shows the multiplier that it got."""
    ending = cells.get("ending", "").lower()
    target = min(readings(cells.get("target" if ending in ("busted", "autocashout") else "payout", "")), default=0)
    return Bet(Decimal(target), ending != "busted", cells.get("salt", "").lower()) if target >= 1 else None
