"""Plinko as three operators draw it: one drop from a seed pair, or a file of bets."""

import hmac
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from zbc_apps.chain.replies import Json
from zbc_apps.chain.tables import Row
from zbc_apps.errors import InputError, quoted
from zbc_apps.fair.columns import Named, Table, hash_in, is_blank, is_total, readings, shows, whole_number
from zbc_apps.fair.seeds import Form, Seed, committed_seed, encode_text, seed_stream, spellings, tidy_hash_text
from zbc_apps.fair.verdict import Verdict
from zbc_apps.games.game import hundredths
from zbc_apps.games.plinko import RISKS, ROWS, pay_table
from zbc_apps.wire.primitives import check_integer

DEFAULT_SCHEME = "stake"
HEADINGS = {
    "client-seed": (".*client.*seed|client",),
    "commitment": (
        ".*commit(ment)?(hash)?|.*(server|seed)(?<!un)(hash(ed)?|sha256)|.*(?<!un)hash(ed)?(of)?(server)?seed|hash",
    ),
    "server-seed": (".*serverseed(seed|revealed|unhashed)?|(revealed|unhashed)(seed)?", "seed"),
    "nonce": (".*nonce",),
    "rows": ("(.*of|num|plinko|pin)?(rows?|pins|lines)(count)?",),
    "risk": ("risk|difficulty", ".*(risk|difficulty).*"),
    "bucket": (".*(bucket|slot|pocket)(index|number)?|bin|(final|landing|result)(index|position)",),
    "path": (".*(path|directions|bounces)|dropdetails",),
    "multiplier": (".*multiplierx?", ".*coefficient"),
}

_NOT_THIS_BETS = re.compile("next|prev|new|comput|calc|expect|local|verif", re.IGNORECASE)
_RISKS = {risk: risk for risk in RISKS} | {"easy": "low", "hard": "high"}
_LIQD_RISKS = {name: risk for name, risk in _RISKS.items() if risk != "expert"}
_LIQD_RISKS |= {"1": "low", "2": "medium", "3": "high"}
_LONGEST_SEED = 256
_BETS_TO_TRY = 200
_LUCK = 0.01
"""A scheme that the user did not name is proved once another's bets would fit it less often than this."""


class Drop(NamedTuple):
    nonce: int
    path: str
    """`L` or `R` for each row, from the top."""
    bucket: int
    multiplier: int | None
    """In hundredths; None if there is no pay table for it."""

    def to_json(self) -> Json:
        return self._asdict() | {"multiplier": None if self.multiplier is None else hundredths(self.multiplier)}


class PlinkoScheme(NamedTuple):
    rights: Callable[[str, str, int], list[bool]]
    """Whether each row goes right, from the server seed, `client:nonce` and the number of rows."""
    form: Form
    """How the operator commits to a seed."""
    risks: Mapping[str, str]
    """For each risk at which it pays as Stake does, Stake's name for it."""


def _by_fraction(server_seed: str, bet: str, rows: int) -> list[bool]:
    stream = b"".join(seed_stream(server_seed, f"{bet}:{block}") for block in range(2))
    # Four bytes make a fraction of at least a half exactly when the first is 128 or more.
    return [stream[4 * row] >= 128 for row in range(rows)]


def _by_parity(first: int, server_seed: str, bet: str, rows: int) -> list[bool]:
    try:
        key = bytes.fromhex(server_seed)
    except ValueError:
        raise InputError(f"this scheme's server seeds are hex digits, and {quoted(server_seed)} is not") from None
    return [bool(hmac.digest(key, encode_text(f"{bet}:{first + row}"), "sha256")[3] & 1) for row in range(rows)]


PLINKO_SCHEMES = {
    "stake": PlinkoScheme(_by_fraction, "text", _RISKS),
    "duel": PlinkoScheme(partial(_by_parity, 0), "bytes", {}),
    "liqd": PlinkoScheme(partial(_by_parity, 1), "text", _LIQD_RISKS),
}


def drop(server_seed: str, client_seed: str, nonce: int, rows: int, risk: str | None, scheme: str) -> Drop:
    check_integer("rows", rows, ROWS[0], ROWS[-1])
    rights = PLINKO_SCHEMES[scheme].rights(server_seed, f"{client_seed}:{nonce}", rows)
    table = _pay_table(rows, risk, scheme)
    multiplier = table[sum(rights)] if table else None
    return Drop(nonce, "".join("LR"[right] for right in rights), sum(rights), multiplier)


def _pay_table(rows: int, risk: str | None, scheme: str) -> list[int]:
    """Empty if none is on record."""
    name = PLINKO_SCHEMES[scheme].risks.get((risk or "").strip().lower().removesuffix(".0"))
    return pay_table(rows, name) if name else []


def check_risk(risk: str | None, scheme: str) -> None:
    if (risks := PLINKO_SCHEMES[scheme].risks) and not _pay_table(ROWS[0], risk, scheme):
        wrong = "" if risk is None else f", and not {quoted(risk)}"
        raise InputError(f"the multiplier depends on the risk, so give --risk as one of {', '.join(risks)}{wrong}")


def seed_for(scheme: str, pasted: str, commitment: bytes | None) -> Seed:
    """A commitment in another operator's form shows that the scheme is wrong, and not the seed."""
    form = PLINKO_SCHEMES[scheme].form
    if commitment is None:
        seed = next((each for each in spellings(pasted) if each.form == form), None)
        if seed is None:
            raise InputError(f"{scheme}'s server seeds are hex digits, and {quoted(pasted)} is not")
        return seed
    seed = committed_seed(pasted, commitment)
    if seed.form != form:
        others = " or ".join(name for name, each in PLINKO_SCHEMES.items() if each.form == seed.form)
        raise InputError(f"the commitment is to the seed as {seed.form}, unlike {scheme}'s; try --scheme {others}")
    return seed


class Bet(NamedTuple):
    line: int
    cells: dict[str, str]
    """By role, without the blank ones."""
    seed: Seed | None
    """The revealed seed that fits its commitment."""


class Checked(NamedTuple):
    bet: Bet
    drop: Drop | None = None
    agrees: bool | None = None
    note: str | None = None
    """What differs, or why nothing was compared."""
    error: str | None = None
    """Why the row cannot be read."""

    def to_json(self) -> Json:
        drop = self.drop.to_json() if self.drop else {}
        return {"line": self.bet.line, **drop, "agrees": self.agrees, "note": self.note}


def check_plinko(
    rows: Iterable[Row], texts: Iterable[str], scheme: str | None, named: Named, given: Mapping[str, str]
) -> Verdict:
    """Each bet is paired, by its commitment, with a seed among `texts`. `given` stands in for cells, by role."""
    table = Table(rows, "plinko", HEADINGS, named)
    is_stakes_archive = any("stateplinko" in each.heading.lower() for each in table.columns)
    is_guessed, scheme = scheme is None and not is_stakes_archive, scheme or DEFAULT_SCHEME
    if "risk" in given:
        check_risk(given["risk"], scheme)
    for role in HEADINGS:
        if role != "risk" or PLINKO_SCHEMES[scheme].risks:
            table.take(role, lambda column: not _NOT_THIS_BETS.search(column.heading))
    if missing := [role for role in ("client-seed", "nonce") if role not in table.taken and role not in given]:
        raise table.ask(*missing)
    if "server-seed" in given and "commitment" in given:
        seed_for(scheme, given["server-seed"], bytes.fromhex(given["commitment"]))
    checked = _check(_read_bets(table, texts, given), scheme)
    verdict = Verdict({"scheme": scheme, "drops": [row.to_json() for row in checked], "columns": table.names()})
    verdict.agreements.update(row.agrees for row in checked)
    if doubt := _doubt(checked, scheme, is_guessed):
        verdict.doubts.append(doubt)
    else:
        verdict.false += [(row.bet.line, f"line {row.bet.line} {row.note}") for row in checked if row.agrees is False]
    verdict.doubts += [row.error for row in checked if row.error]
    _state_coverage(verdict, checked, table.other_games)
    return verdict


def _read_bets(table: Table, texts: Iterable[str], given: Mapping[str, str]) -> list[Bet]:
    offered = [text for text in (*texts, given.get("server-seed", "")) if 8 <= len(text) <= _LONGEST_SEED]
    seeds: dict[bytes | None, Seed] = {seed.commitment: seed for text in offered for seed in spellings(text)}
    bets = []
    for row in table.rows:
        if not table.is_above(row) and not is_total(row.cells):
            own = table.cells_of(row).items()
            # A client seed can be any text at all.
            cells = {role: cell for role, cell in own if cell and (role == "client-seed" or not is_blank(cell))}
            # A seed that was given is for the bets that name no commitment, and for those whose commitment it fits.
            others = {role: cell for role, cell in given.items() if role != "server-seed" or "commitment" not in cells}
            cells = others | cells
            bets.append(Bet(row.line, cells, seeds.get(hash_in(cells.get("commitment", "")))))
    return bets


def _check(bets: Sequence[Bet], scheme: str) -> list[Checked]:
    rows, in_use = [], {bet.seed.text for bet in bets if bet.seed}
    for bet in bets:
        try:
            rows.append(_check_bet(bet, in_use, scheme))
        except InputError as error:
            rows.append(Checked(bet, note="the row cannot be read", error=f"line {bet.line}: {error}"))
    return rows


def _doubt(rows: list[Checked], scheme: str, is_guessed: bool) -> str | None:
    """A wrong scheme still hits the right bucket, or the right multiplier, fairly often."""
    differing, agreeing = ([row for row in rows if row.agrees is agrees] for agrees in (False, True))
    wrong, compared = len(differing), len(differing) + len(agreeing)
    forms = {row.bet.seed.form for row in rows if row.bet.seed}
    is_other_form = bool(forms - {PLINKO_SCHEMES[scheme].form})
    if not wrong and not is_other_form:
        return None
    sample = [row.bet for row in rows if row.drop][:_BETS_TO_TRY]
    others = (name for name, other in PLINKO_SCHEMES.items() if name != scheme and forms <= {other.form})
    counts = {name: Counter(row.agrees for row in _check(sample, name)) for name in others}
    fits = [name for name, agreements in counts.items() if agreements[True] > 9 * agreements[False]]
    ways = math.lgamma(compared + 1) - math.lgamma(wrong + 1) - math.lgamma(len(agreeing) + 1)
    luck = ways + sum(math.log(_luck(row.drop, row.bet.cells, scheme)) for row in agreeing if row.drop)
    if is_other_form:
        doubt = f"the commitments are not in the form that {scheme} uses, so the scheme is probably wrong"
    elif (fits and compared > 1 and 3 * wrong >= compared) or (wrong >= 3 and 5 * wrong >= 2 * compared):
        doubt = f"{wrong:,} of {compared:,} bets differ, so the scheme, a seed or a column is probably wrong"
    elif is_guessed and luck > math.log(_LUCK) and any(row.drop for row in differing):
        doubt = f"{wrong:,} of {compared:,} bets differ under the default scheme, {scheme}; "
        doubt += "say whose they are with --scheme"
    else:
        return None
    return doubt + (f". They fit --scheme {' or '.join(fits)}" if fits else "")


def _luck(found: Drop, cells: Mapping[str, str], scheme: str) -> float:
    """The chance that a drop from other seeds would agree with these cells."""
    rows = len(found.path)
    if "path" in cells:
        return 0.5**rows
    alike = (at for at, pays in enumerate(_pay_table(rows, cells.get("risk"), scheme)) if pays == found.multiplier)
    return sum(math.comb(rows, bucket) for bucket in ([found.bucket] if "bucket" in cells else alike)) * 0.5**rows


def _state_coverage(verdict: Verdict, rows: list[Checked], other_games: int) -> None:
    if not any(row.drop for row in rows) and not verdict.failure():
        verdict.doubts.append(
            "no bet has its revealed server seed. Rotate your seed pair at the operator, and give the old seed "
            "as --server-seed, or a file of them as --seeds"
        )
    verdict.leave_out("bet", (row.note or "" for row in rows if row.agrees is None))
    verdict.leave_out("row", ["of other games"] * other_games)
    unpriced = (row for row in rows if "multiplier" in row.bet.cells and row.drop and row.drop.multiplier is None)
    verdict.leave_out("multiplier", ("no pay table is on record for the scheme and the risk" for _ in unpriced))
    if not all("commitment" in row.bet.cells for row in rows):
        verdict.not_checked.append("the server seeds of the bets that have no commitment")
    verdict.not_checked.append("that each commitment was shown before its bets, and that winners were paid")


def _check_bet(bet: Bet, in_use: set[str], scheme: str) -> Checked:
    if "nonce" not in (cells := bet.cells):
        raise InputError("it has no nonce, or not one cell for each heading")
    secret = tidy_hash_text(cells.get("server-seed", ""))
    if "commitment" in cells:
        if (commitment := hash_in(cells["commitment"])) is None:
            raise InputError(f"{quoted(cells['commitment'])} is not a commitment of 64 hex digits")
        if not bet.seed and secret not in in_use and secret not in ("", commitment.hex()):
            return Checked(bet, agrees=False, note="has a server seed that does not match its commitment")
        secret = bet.seed.text if bet.seed else ""
    if not secret:
        return Checked(bet, note="its server seed has not been revealed")
    path = _read_path(cells.get("path", ""))
    rows = _integer(cells, "rows") if "rows" in cells or not path else len(path)
    found = drop(secret, cells.get("client-seed", ""), _integer(cells, "nonce"), rows, cells.get("risk"), scheme)
    path = path.rjust(rows, "L") if cells.get("path", "").isdigit() else path  # a spreadsheet drops leading zeros
    same = {}
    if "bucket" in cells:
        same["bucket"] = _integer(cells, "bucket") == found.bucket
    if path:
        same["path"] = path == found.path
    if "multiplier" in cells and found.multiplier is not None:
        if not (recorded := readings(cells["multiplier"])):
            raise InputError(f"{quoted(cells['multiplier'])} is not a multiplier")
        same["multiplier"] = shows(recorded, found.multiplier)
    if not same:
        return Checked(bet, found, note="it records nothing that can be compared")
    right = found.to_json()
    wrong = [f"shows the {role} {cells[role]}, and its seeds give {right[role]}" for role in same if not same[role]]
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
