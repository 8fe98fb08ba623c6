"""Checking a file of Plinko bets, each against the revealed seed that its commitment names."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from zbc_apps.chain.table_rows import Row
from zbc_apps.chain.tables import evened
from zbc_apps.errors import InputError, quoted
from zbc_apps.fair.cells import hash_in, is_blank, is_total, readings, shows, whole_number
from zbc_apps.fair.columns import Column, Named, check_roles, choose, columns_of, words_of
from zbc_apps.fair.plinko import PLINKO_SCHEMES, Drop, drop
from zbc_apps.fair.seeds import Seed, spellings, tidy_hash_text
from zbc_apps.fair.verdict import Finding, Verdict
from zbc_apps.games.game import hundredths

_NOT_THIS_BETS = r"next|prev|\bnew\b|comput|calc|expect|local|verif|count"
_HEADINGS = {
    "commitment": r"commit|(server|seed).*hash|hash.*(server|seed)|^hash$",
    "server-seed": r"(server ?seed|^seed|revealed( seed)?|unhashed.*)( seed| revealed| unhashed)?$",
    "client-seed": r"client",
    "nonce": r"\bnonce$",
    "rows": r"\b(rows?|pins|lines)$",
    "risk": r"risk|difficulty",
    "bucket": r"(bucket|slot|\bbin|pocket)( index| number)?$|(final|landing|result) (index|position)$",
    "path": r"\b(path|directions|bounces)$",
    "multiplier": r"multiplier$|coefficient$",
}
ROLES = tuple(_HEADINGS)
_LONGEST_SEED = 256


class Bet(NamedTuple):
    line: int
    cells: Mapping[str, str]
    """By role, without the blank ones."""


class Checked(NamedTuple):
    bet: Bet
    drop: Drop | None
    agrees: bool | None
    note: str | None = None
    """What differs, or why nothing was compared."""


@dataclass
class PlinkoCheck:
    rows: list[Checked] = field(default_factory=list)
    verdict: Verdict = field(default_factory=Verdict)

    def count(self, agrees: bool | None) -> int:
        return sum(row.agrees is agrees for row in self.rows)


def read_bets(table: Iterable[Row], named: Named, defaults: Mapping[str, str]) -> tuple[list[Bet], dict[str, str]]:
    """The bets, and the column taken for each role. `defaults` stand in for blank cells and missing columns."""
    check_roles(named, ROLES)
    rows = [row for row in evened(table) if not all(map(is_blank, row.cells)) and not is_total(row.cells)]
    wanted = "nonce" if named.get("nonce", "1").isdigit() else words_of(named["nonce"])
    header = next(
        (row for row in rows if len(row.cells) > 1 and any(words_of(c).endswith(wanted) for c in row.cells)), None
    )
    if header is None and "nonce" not in named:
        raise InputError("it has no heading with a nonce; name the columns, such as --column nonce=3")
    width = len(header.cells) if header else max((len(row.cells) for row in rows), default=0)
    rows = [
        row._replace(cells=row.cells + [""] * (width - len(row.cells)))
        for row in rows
        if header is None or (row.line > header.line and row.cells != header.cells)
    ]
    columns, chosen = columns_of(header.cells if header else [""] * width, rows), dict[str, Column]()
    for role, pattern in _HEADINGS.items():
        free = [each for each in columns if each not in chosen.values() and not each.says(_NOT_THIS_BETS)]
        fitting = [
            each for each in free if each.says(pattern) and (role, each.says("unhashed")) != ("commitment", True)
        ]
        if column := choose(role, named, columns, [each for each in fitting if each.cells]):
            chosen[role] = column
    if missing := [role for role in ("client-seed", "nonce") if role not in chosen and role not in defaults]:
        raise InputError(f"no column has the {missing[0]}; name one with --column {missing[0]}=NAME")
    bets = []
    for line, cells, _ in rows:
        cells = cells if len(cells) == width else [""] * width  # its cells have shifted, so none can be trusted
        own = {role: cells[column.index] for role, column in chosen.items()}
        # A client seed can be any text at all.
        given = {role: cell for role, cell in own.items() if cell and (role == "client-seed" or not is_blank(cell))}
        bets.append(Bet(line, {**defaults, **given}))
    return bets, {role: str(column) for role, column in chosen.items()}


def index_seeds(texts: Iterable[str]) -> dict[bytes, Seed]:
    """By commitment. Any text may be offered, as only a real seed will ever be looked up."""
    return {seed.commitment: seed for text in texts if 8 <= len(text) <= _LONGEST_SEED for seed in spellings(text)}


def check_bets(bets: Sequence[Bet], seeds: Mapping[bytes, Seed], scheme: str) -> PlinkoCheck:
    check = _check(bets, seeds, scheme)
    wrong, compared = check.count(False), check.count(False) + check.count(True)
    if not wrong:
        return check
    # A wrong scheme still hits the right bucket, or the right multiplier, fairly often.
    others = {name: _check(bets[:200], seeds, name) for name in PLINKO_SCHEMES if name != scheme}
    fits = next((name for name, other in others.items() if other.count(True) > 9 * other.count(False)), None)
    is_other_form = any(
        seed and seed.form != PLINKO_SCHEMES[scheme].form for seed in (_paired(bet, seeds) for bet in bets)
    )
    if is_other_form or (fits and compared > 1 and 3 * wrong >= compared) or (wrong >= 3 and 5 * wrong >= 2 * compared):
        doubt = f"{wrong:,} of {compared:,} bets differ, so the scheme, a seed or a column is probably wrong"
        check.verdict.doubts.insert(0, doubt + (f". They fit --scheme {fits}" if fits else ""))
    else:
        differences = (row for row in check.rows if row.agrees is False)
        check.verdict.false += [Finding(row.bet.line, f"line {row.bet.line} {row.note}") for row in differences]
    return check


def _check(bets: Sequence[Bet], seeds: Mapping[bytes, Seed], scheme: str) -> PlinkoCheck:
    check = PlinkoCheck()
    in_use = {seed.text for bet in bets if (seed := _paired(bet, seeds))}
    for bet in bets:
        try:
            check.rows.append(_check_bet(bet, seeds, in_use, scheme))
        except InputError as error:
            check.rows.append(Checked(bet, None, None, "the row cannot be read"))
            check.verdict.doubts.append(f"line {bet.line}: {error}")
    return check


def _paired(bet: Bet, seeds: Mapping[bytes, Seed]) -> Seed | None:
    return seeds.get(hash_in(bet.cells.get("commitment", "")) or b"")


def _check_bet(bet: Bet, seeds: Mapping[bytes, Seed], in_use: set[str], scheme: str) -> Checked:
    if "nonce" not in (cells := bet.cells):
        raise InputError("it has no nonce, or more cells than there are headings")
    own = tidy_hash_text(cells.get("server-seed", ""))
    if "commitment" not in cells:
        secret = own
    elif (commitment := hash_in(cells["commitment"])) is None:
        raise InputError(f"{quoted(cells['commitment'])} is not a commitment of 64 hex digits")
    elif seed := seeds.get(commitment):
        secret = seed.text
    elif own and own not in in_use and own != commitment.hex():
        return Checked(bet, None, False, "has a server seed that does not match its commitment")
    else:
        secret = ""
    if not secret:
        return Checked(bet, None, None, "its server seed has not been revealed")
    path = _read_path(cells.get("path", ""))
    rows = _integer(cells, "rows") if "rows" in cells or not path else len(path)
    found = drop(secret, cells.get("client-seed", ""), _integer(cells, "nonce"), rows, cells.get("risk"), scheme)
    path = path.rjust(rows, "L") if cells.get("path", "").isdigit() else path  # a spreadsheet drops leading zeros
    comparisons: list[tuple[str, object, bool]] = []
    if "bucket" in cells:
        comparisons.append(("bucket", found.bucket, _integer(cells, "bucket") == found.bucket))
    if path:
        comparisons.append(("path", found.path, path == found.path))
    if "multiplier" in cells and found.multiplier is not None:
        if not (recorded := readings(cells["multiplier"])):
            raise InputError(f"{quoted(cells['multiplier'])} is not a multiplier")
        comparisons.append(("multiplier", hundredths(found.multiplier), shows(recorded, found.multiplier)))
    if not comparisons:
        return Checked(bet, found, None, "it records nothing that can be compared")
    wrong = [
        f"shows the {role} {cells[role]}, and its seeds give {right}" for role, right, same in comparisons if not same
    ]
    return Checked(bet, found, not wrong, ", and ".join(wrong) or None)


def _integer(cells: Mapping[str, str], role: str) -> int:
    if role not in cells:
        raise InputError(f"its {role} is missing")
    if (number := whole_number(cells[role].removesuffix(" rows"))) is None:
        raise InputError(f"its {role}, {quoted(cells[role])}, is not a whole number")
    return number


def _read_path(cell: str) -> str:
    turns = cell.lower().replace("left", "l").replace("right", "r").replace("false", "l").replace("true", "r")
    turns = re.sub(r"""[\s,;|>'"\[\]]""", "", turns.replace("-1", "0") if "-1" in turns and "0" not in turns else turns)
    if not re.fullmatch("[lr01-]*", turns):
        raise InputError(f"{quoted(cell)} is not a path of L and R, or of 0 and 1")
    return turns.translate(str.maketrans("lr01", "LRLR", "-"))
