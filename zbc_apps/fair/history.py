"""A crash history as people hold one: bare hashes, or any table with hashes, game numbers or results."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import NamedTuple

from zbc_apps.chain.table_rows import Row
from zbc_apps.chain.tables import evened
from zbc_apps.errors import InputError, quoted
from zbc_apps.fair.cells import Readings, hash_in, is_blank, is_total, readings, whole_number
from zbc_apps.fair.columns import Column, Named, check_roles, choose, columns_of

ROLES = ("hash", "game", "result")

_NEARLY_A_HASH = re.compile(r"(?<![0-9a-z])[0-9a-z]{40,90}(?![0-9a-z])", re.IGNORECASE)
_COMMENT = re.compile(r"(#|//)\s*[a-z]", re.IGNORECASE)
_LABEL = re.compile(r"^\D{0,30}\b(salt|commitment|terminating|client seed|block)\b", re.IGNORECASE)
_OTHER_HASH = r"salt|prev|next|parent|commit|client|hmac|digest|block|\btx|transaction|signature|terminat|user|player"
_NOT_A_GAMES = (
    r"\b(bets?|users?|players?|time|date|created|at)\b|stamp|amount|stake|wager|profit|bonus|balance|count|total"
)
_NOT_A_RESULT = (
    r"\b(bets?|users?|players?|id|my|won|win|fee|ms)\b|cash|auto|target|stop|time|date|duration|amount|stake|wager|profit"
    r"|bonus|balance|count|total|hash|seed|comput|calc|expect|predict|prev|next|average|mean|median"
)
_RESULT = r"multipl|crash|bust|result|point|coef|outcome"
_GAME_NUMBER = r"\b(game|round)s? ?(id|no|nr|num|number|index|#)?$"
_ANY_NUMBER = r"^(\w+ )?(id|no|nr|number|nonce|issue|#)$"
_SMALLEST_GUESSED_NUMBER = 10_000
_LARGEST_GAME_NUMBER = 10**9
"""Anything larger is a time or a database's id."""


class Game(NamedTuple):
    """One row."""

    line: int
    hash: bytes | None
    number: int | None
    recorded: Readings
    """The multiplier that the row shows; empty if it shows none."""


class History(NamedTuple):
    games: list[Game]
    columns: dict[str, str]
    """What was taken for each role."""
    titles: list[int]
    """The lines that were skipped, the headings among them."""
    unreadable: list[tuple[int, str]]


class _Layout(NamedTuple):
    hash: Column | None
    game: Column | None
    result: Column | None
    in_hundredths: bool


def read_history(table: Iterable[Row], named: Named) -> History:
    check_roles(named, ROLES)
    rows, titles, unreadable = _sort_rows(evened(table))
    if not rows:
        cause = unreadable[0][1] if unreadable else "it holds no game hash (64 hex digits), and no numbered results"
        raise InputError(cause)
    by_width = defaultdict[int, list[Row]](list)
    for row in rows:
        by_width[len(row.cells)].append(row)
    usual, *others = sorted(by_width.values(), key=len, reverse=True)
    width = len(usual[0].cells)
    header = next((row for row in reversed(titles) if row.line < usual[0].line and _heads(row, usual)), None)
    layout = _find_layout(columns_of(header.cells if header else [""] * width, usual), named)
    games = []
    for alike in (usual, *others):
        own = layout if alike is usual else _layout_of_odd_rows(alike, may_guess=header is None and not named)
        for row in alike:
            try:
                games.append(_read_game(row, own))
            except InputError as error:
                unreadable.append((row.line, f"line {row.line}: {error}"))
    columns = {role: str(column) for role, column in zip(ROLES, layout, strict=False) if column}
    if layout.in_hundredths:
        columns["result"] += " (in hundredths)"
    return History(
        sorted(games, key=lambda game: game.line), columns, [row.line for row in titles if row.line], sorted(unreadable)
    )


def _sort_rows(table: list[Row]) -> tuple[list[Row], list[Row], list[tuple[int, str]]]:
    """The games' rows, the titles around them, and what is neither."""
    table = [row for row in table if not all(map(is_blank, row.cells))]
    plain = [row for row in table if _is_plainly_a_game(row)]
    if not plain:
        return [], [], [(row.line, _no_hash(row)) for row in table if _NEARLY_A_HASH.search(" ".join(row.cells))]
    ((width, _),) = Counter(len(row.cells) for row in plain).most_common(1)
    usual = [row for row in plain if len(row.cells) == width]
    rows, titles, unreadable, seen = [], [], [], set[tuple[str, ...]]()
    for row in table:
        is_outside = not usual[0].line <= row.line <= usual[-1].line
        if tuple(row.cells) in seen or _is_remark(row):
            titles.append(row)
        elif any(map(hash_in, row.cells)) or (len(row.cells) == width and _is_numbered(row)):
            rows.append(row)
        elif is_outside and not _NEARLY_A_HASH.search(" ".join(row.cells)) and not _is_plainly_a_game(row):
            titles.append(row)
            seen.add(tuple(row.cells))  # a page's heading comes again
        else:
            unreadable.append((row.line, _no_hash(row)))
    return rows, titles, unreadable


def _is_plainly_a_game(row: Row) -> bool:
    if _is_remark(row):
        return False
    if any(map(hash_in, row.cells)):
        return True
    return sum(bool(readings(cell)) for cell in row.cells) > 1 and _is_numbered(row)


def _is_numbered(row: Row) -> bool:
    """A game whose result is missing still has its number."""
    if (
        row.is_spaced
        and row.cells[0].isalpha()
        and 2 * sum(bool(readings(cell)) for cell in row.cells) <= len(row.cells)
    ):
        return False  # it is a sentence, such as `Page 1 of 3`
    return len(row.cells) > 1 and any(whole_number(cell) is not None for cell in row.cells)


def _is_remark(row: Row) -> bool:
    """A comment, a row of totals, or a title that quotes some other hash."""
    text = " ".join(cells := list(filter(None, row.cells)))
    return bool(
        _COMMENT.match(text) or is_total(row.cells) or ((row.is_spaced or len(cells) <= 2) and _LABEL.search(text))
    )


def _no_hash(row: Row) -> str:
    if nearly := _NEARLY_A_HASH.search(text := " ".join(row.cells).strip()):
        return f"line {row.line}: {quoted(nearly[0])} is not a hash of 64 hex digits"
    return f"line {row.line}: {quoted(text)} is not a game like the other rows"


def _heads(title: Row, rows: list[Row]) -> bool:
    """Whether it has a heading for each of their columns. Spaces may also part one heading, and so shift the rest."""
    first = rows[0].cells
    if len(title.cells) != len(first) or (first[-1] and not title.cells[-1]) or any(map(hash_in, title.cells)):
        return False
    above_hashes = [heading for heading, cell in zip(title.cells, first, strict=True) if hash_in(cell)]
    return not title.is_spaced or all(re.search("hash|seed", heading.lower()) for heading in above_hashes)


def _find_layout(columns: list[Column], named: Named) -> _Layout:
    hashed = [each for each in columns if any(map(hash_in, each.cells)) and not each.says(_OTHER_HASH)]
    varied = [each for each in hashed if len(set(each.sample)) > 1]
    own_hash = choose(
        "hash", named, columns, [each for each in varied if each.says("^(game |round )?hash$")], varied, hashed
    )
    needs_numbers = own_hash is None or len(own_hash.cells) < max(len(each.cells) for each in columns)

    numeric = [each for each in columns if each is not own_hash and _mostly(each, readings)]
    whole = [each for each in numeric if _mostly(each, _is_a_game_number)]
    by_heading = [each for each in whole if not each.says(_NOT_A_GAMES) and not each.says(_RESULT + r"|\bx$")]
    by_shape = [each for each in by_heading if needs_numbers or not _counts_rows(each)]
    ranks = [each for each in whole if each.says(_GAME_NUMBER)], [each for each in by_shape if each.says(_ANY_NUMBER)]
    runs = [each for each in by_shape if _runs_on(each)]
    guesses = [each for each in runs if not _counts_rows(each)] or runs or by_shape
    if not needs_numbers:  # then a doubtful number is better left out, as it would choose the era
        guesses = [each for each in guesses if runs or (whole_number(each.cells[0]) or 0) >= _SMALLEST_GUESSED_NUMBER]
    game = choose("game", named, columns, *ranks, guesses if needs_numbers or len(guesses) == 1 else [])

    possible = [each for each in numeric if each is not game and not each.says(_NOT_A_RESULT)]
    headed = [each for each in possible if each.says(_RESULT)]
    shaped = [each for each in possible if all(_could_be_a_result(cell) for cell in each.sample)]
    marked = [each for each in shaped if any(re.search("[x\u00d7]", cell.lower()) for cell in each.sample)]
    decimal = [
        each
        for each in shaped
        if each not in whole or any(re.fullmatch(r"[0-9]{1,4}\.[0-9]", cell) for cell in each.sample)
    ]
    last_resort = [each for each in shaped if _is_in_hundredths(each)] if own_hash is None else []
    varying = [each for each in decimal if len(each.sample) < 3 or len(set(each.sample)) > 1]
    result = choose("result", named, columns, headed, marked, varying, last_resort)
    return _Layout(own_hash, game, result, result is not None and _is_in_hundredths(result))


def _layout_of_odd_rows(rows: list[Row], may_guess: bool) -> _Layout:
    """Their cells may have shifted, so a result is taken from them only where the other rows' was a guess too."""
    columns = columns_of([""] * len(rows[0].cells), rows)
    try:
        return _find_layout(columns, {} if may_guess else {"result": "none", "game": "none"})
    except InputError:
        return _Layout(next((each for each in columns if any(map(hash_in, each.cells))), None), None, None, False)


def _mostly(column: Column, test: Callable[[str], object]) -> bool:
    return 2 * sum(bool(test(cell)) for cell in column.sample) > len(column.sample)


def _is_a_game_number(cell: str) -> bool:
    number = whole_number(cell)
    return number is not None and number < _LARGEST_GAME_NUMBER and not re.search(r"[x\u00d7]|[.,]\d\d$", cell.lower())


def _counts_rows(column: Column) -> bool:
    return min(whole_number(column.cells[0]) or 0, whole_number(column.cells[-1]) or 0) <= 1


def _runs_on(column: Column) -> bool:
    numbers = [whole_number(cell) or 0 for cell in column.cells[:200]]
    return 2 * sum(abs(a - b) == 1 for a, b in pairwise(numbers)) >= len(numbers) - 1 > 0


def _could_be_a_result(cell: str) -> bool:
    """Only the first Bustabit shows an instant bust as 0."""
    values = readings(cell)
    return any(value == 0 or 1 <= value < _LARGEST_GAME_NUMBER for value in values) if values else cell[0] != "-"


def _is_in_hundredths(column: Column) -> bool:
    """Real results are under 100 almost always, and seldom whole."""
    numbers = [whole_number(cell) if "x" not in cell.lower() else None for cell in column.sample if readings(cell)]
    return None not in numbers and 2 * sum(number >= 100 for number in filter(None, numbers)) > len(numbers)


def _read_game(row: Row, layout: _Layout) -> Game:
    hashed, numbered, shown = (
        "" if column is None or is_blank(cell := row.cells[column.index]) else cell
        for column in (layout.hash, layout.game, layout.result)
    )
    game_hash, number, recorded = hash_in(hashed), whole_number(numbered), readings(shown)
    if hashed and game_hash is None and not re.search(r"\.\.\.|\u2026", hashed):  # a page may show it shortened
        raise InputError(f"{quoted(hashed)} is not a hash of 64 hex digits")
    if game_hash is None and number is None:
        raise InputError("it has neither a game hash (64 hex digits) nor a game number")
    if shown and not recorded:
        raise InputError(f"{quoted(shown)} is not a multiplier; write it like 2.40")
    if layout.in_hundredths:  # so few rows could also be plain multipliers
        is_sure = layout.result is not None and len(layout.result.cells) > 2
        recorded = tuple(each / 100 for each in sorted(recorded, reverse=True)) + (() if is_sure else recorded)
    return Game(row.line, game_hash, number, recorded)
