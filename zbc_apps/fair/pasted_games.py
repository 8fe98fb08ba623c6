"""Crash games as people paste them: bare hashes, or a table with game numbers and multipliers."""

import csv
import re
from decimal import Decimal
from typing import NamedTuple

from zbc_apps.errors import InputError, quoted

_HASH = re.compile(r"(?<![0-9a-z])(?:0x)?([0-9a-f]{64})(?![0-9a-z])")
_NEARLY_A_HASH = re.compile(r"[0-9a-z]{24,}")
_NUMBER = re.compile(r"#?([0-9]{1,3}(?:([,. ])[0-9]{3})(?:\2[0-9]{3})*|[0-9]{1,18})")
_MULTIPLIER = re.compile(r"x? ?([0-9]{1,3}(?:[, ][0-9]{3})+\.[0-9]+|[0-9]{1,18}(?:\.[0-9]+|,[0-9]{1,2})?) ?x?")
_MULTIPLIER_HEADING = re.compile(r"multipl|crash|bust|result|point|coef")
_NUMBER_HEADING = re.compile(r"(game|round)[ _-]?(id|no\.?|number|#)?|id")
_LONGEST_LINE = 4096


class PastedGame(NamedTuple):
    line: int
    hash: bytes
    number: int | None
    multiplier: int | None
    """In hundredths, as the operator showed it."""


class _Columns(NamedTuple):
    width: int
    number: int | None
    multiplier: int | None


def read_games(text: str) -> tuple[list[PastedGame], list[int]]:
    """The games, and the numbers of the title lines that were skipped."""
    rows, titles = _split_rows(text)
    if not rows:
        raise InputError("it holds no game hash (64 hex digits)")
    named = next(filter(None, map(_named_columns, reversed(titles.values()))), None)
    games = []
    shapes = {
        len(cells): shape for _, _, cells in reversed(rows) if (shape := _guess_columns(cells)).multiplier is not None
    }
    for line, game_hash, cells in rows:
        columns = named if named and named.width == len(cells) else shapes.get(len(cells)) or _guess_columns(cells)
        number, multiplier = ("" if column is None else cells[column] for column in columns[1:])
        games.append(PastedGame(line, game_hash, _read_number(line, number), _read_multiplier(line, multiplier)))
    first_numbers = {games[0].number, games[-1].number}
    if not (named and named.number is not None) and first_numbers & {0, 1}:
        games = [game._replace(number=None) for game in games]  # they count rows, not games
    return games, list(titles)


def _split_rows(text: str) -> tuple[list[tuple[int, bytes, list[str]]], dict[int, str]]:
    rows, titles = list[tuple[int, bytes, list[str]]](), dict[int, str]()
    for number, raw in enumerate(re.split(r"\r\n|\r|\n", text), 1):
        line = re.sub("[\u200b\ufeff]", "", raw).lower().replace("\N{MULTIPLICATION SIGN}", "x")
        line = re.sub(r"[^\S\t]|[\x00-\x08]", " ", line)
        if len(line) > _LONGEST_LINE:
            raise InputError(f"line {number} is too long to be one game; put each game on a line of its own")
        hashes = _HASH.findall(line)
        if len(hashes) > 1:
            raise InputError(f"line {number} has {len(hashes)} hashes; keep only the game's own")
        if hashes:
            rows.append((number, bytes.fromhex(hashes[0]), _cells(line)))
        elif nearly := _NEARLY_A_HASH.search(line):
            raise InputError(f"line {number}: {quoted(nearly[0])} is not a hash of 64 hex digits")
        elif re.search(r"[0-9a-z]", line):
            is_comment = line in titles.values() or re.match(r"\s*#\s*[a-z]", line)
            # Before the first hash it is a title, unless it has a game's number and multiplier.
            if not is_comment and (rows or None not in _guess_columns(_cells(line))):
                raise InputError(f"line {number}: {quoted(raw.strip())} has no game hash (64 hex digits)")
            titles[number] = line
    return rows, titles


def _cells(line: str) -> list[str]:
    delimiter = next((mark for mark in "\t;|" if mark in line), None)
    # Commas part the cells only if one touches the hash; otherwise they are inside numbers.
    if delimiter is None and re.search(r",[\s\"']*(0x)?[0-9a-f]{64}|[a-z0-9]{64}[\s\"']*,|[a-z\"],", line):
        delimiter = ","
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) if delimiter else line.split()
    return [cell.strip(" '\"") for cell in cells]


def _named_columns(title: str) -> _Columns | None:
    cells = _cells(title)
    numbers = [index for index, cell in enumerate(cells) if _NUMBER_HEADING.fullmatch(cell)]
    multipliers = [index for index, cell in enumerate(cells) if _MULTIPLIER_HEADING.search(cell) and "hash" not in cell]
    if len(cells) < 2 or len(multipliers) != 1 or not any("hash" in cell or "seed" in cell for cell in cells):
        return None
    return _Columns(len(cells), numbers[0] if numbers else None, multipliers[0])


def _guess_columns(cells: list[str]) -> _Columns:
    """Only a lone candidate is taken: a wrong guess would accuse an honest operator."""
    numbers = [index for index, cell in enumerate(cells) if _NUMBER.fullmatch(cell)]
    decimals = [index for index, cell in enumerate(cells) if _MULTIPLIER.fullmatch(cell) and index not in numbers]
    multipliers = [index for index in decimals if "x" in cells[index]] or decimals
    return _Columns(len(cells), *(found[0] if len(found) == 1 else None for found in (numbers, multipliers)))


def _read_number(line: int, cell: str) -> int | None:
    cell = cell.removesuffix(".0")  # as a spreadsheet or pandas may write it
    if cell and not _NUMBER.fullmatch(cell):
        raise InputError(f"line {line}: {quoted(cell)} is not a game number")
    return int(re.sub(r"\D", "", cell)) if cell else None


def _read_multiplier(line: int, cell: str) -> int | None:
    if not cell:
        return None
    if not (parts := _MULTIPLIER.fullmatch(cell)):
        raise InputError(f"line {line}: {quoted(cell)} is not a multiplier; write it like 2.40")
    digits = re.sub("[, ]", "", parts[1]) if "." in parts[1] else parts[1].replace(",", ".")
    return int(Decimal(digits) * 100)
