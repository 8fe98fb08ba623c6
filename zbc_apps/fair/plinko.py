"""Plinko as three operators draw it: one drop from a seed pair, or a file of bets."""

import hmac
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from zbc_apps.chain.replies import Json
from zbc_apps.chain.tables import Row
from zbc_apps.errors import InputError, quoted
from zbc_apps.fair.columns import Named, Table, hash_in, is_blank, is_total, readings, shows, whole_number
from zbc_apps.fair.seeds import Form, Seed, committed_seed, encode_text, seed_stream, spellings, tidy_hash_text
from zbc_apps.fair.verdict import Finding, Verdict
from zbc_apps.games.game import hundredths
from zbc_apps.games.plinko import RISKS, ROWS, pay_table
from zbc_apps.wire.integers import check_integer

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
_LIQD_RISKS = {name: risk for name, risk in _RISKS.items() if risk != "expert"} | {
    "1": "low",
    "2": "medium",
    "3": "high",
}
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


def check_risk(risk: str, scheme: str) -> None:
    if (risks := PLINKO_SCHEMES[scheme].risks) and not _pay_table(ROWS[0], risk, scheme):
        raise InputError(f"the risk is one of {', '.join(risks)}, not {quoted(risk)}")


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
        raise InputError(
            f"the commitment is to the seed as {seed.form}, which {scheme}'s are not; try --scheme {others}"
        )
    return seed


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
    luck: float = 1
    """The chance that a drop from other seeds would agree."""

    def to_json(self) -> Json:
        drop = self.drop.to_json() if self.drop else {}
        return {"line": self.bet.line, **drop, "agrees": self.agrees, "note": self.note}


@dataclass
class PlinkoCheck:
    scheme: str
    rows: list[Checked]
    verdict: Verdict

    def to_json(self) -> Json:
        return {"scheme": self.scheme, "drops": [row.to_json() for row in self.rows]} | self.verdict.to_json()


def check_plinko(
    rows: Iterable[Row], texts: Iterable[str], scheme: str | None, named: Named, given: Mapping[str, str]
) -> PlinkoCheck:
    """Each bet is paired, by its commitment, with a seed among `texts`. `given` stands in for cells, by role."""
    table = Table(rows, "plinko", HEADINGS, named)
    if scheme is None and any("stateplinko" in each.heading.lower() for each in table.columns):
        scheme = "stake"  # this is its own archive
    bets = _read_bets(table, given, is_priced=bool(PLINKO_SCHEMES[scheme or DEFAULT_SCHEME].risks))
    if "server-seed" in given and "commitment" in given:
        seed_for(scheme or DEFAULT_SCHEME, given["server-seed"], bytes.fromhex(given["commitment"]))
    offered = [text for text in (*texts, given.get("server-seed", "")) if 8 <= len(text) <= _LONGEST_SEED]
    seeds = {seed.commitment: seed for text in offered for seed in spellings(text)}
    check = _check(bets, seeds, scheme or DEFAULT_SCHEME)
    _judge(check, bets, seeds, is_guessed=scheme is None)
    check.verdict.columns = {role: str(column) for role, column in table.taken.items()}
    _state_coverage(check, table.other_games)
    return check


def _read_bets(table: Table, given: Mapping[str, str], is_priced: bool) -> list[Bet]:
    for role in HEADINGS:
        if is_priced or role != "risk":
            table.take(role, lambda column: not _NOT_THIS_BETS.search(column.heading))
    if missing := [role for role in ("client-seed", "nonce") if role not in table.taken and role not in given]:
        raise table.ask(*missing)
    bets = []
    for row in table.rows:
        if not table.is_above(row) and not is_total(row.cells):
            own = table.cells_of(row).items()
            # A client seed can be any text at all.
            cells = {role: cell for role, cell in own if cell and (role == "client-seed" or not is_blank(cell))}
            # A seed that was given is for the bets that name no commitment, and for those whose commitment it fits.
            others = {role: cell for role, cell in given.items() if role != "server-seed" or "commitment" not in cells}
            bets.append(Bet(row.line, others | cells))
    return bets


def _check(bets: Sequence[Bet], seeds: Mapping[bytes, Seed], scheme: str) -> PlinkoCheck:
    check = PlinkoCheck(scheme, [], Verdict())
    in_use = {seed.text for bet in bets if (seed := _paired(bet, seeds))}
    for bet in bets:
        try:
            check.rows.append(_check_bet(bet, seeds, in_use, scheme))
        except InputError as error:
            check.rows.append(Checked(bet, None, None, "the row cannot be read"))
            check.verdict.doubts.append(f"line {bet.line}: {error}")
    check.verdict.agreements.update(row.agrees for row in check.rows)
    return check


def _judge(check: PlinkoCheck, bets: Sequence[Bet], seeds: Mapping[bytes, Seed], is_guessed: bool) -> None:
    """A wrong scheme still hits the right bucket, or the right multiplier, fairly often."""
    verdict = check.verdict
    differing, agreeing = ([row for row in check.rows if row.agrees is agrees] for agrees in (False, True))
    wrong, compared = len(differing), len(differing) + len(agreeing)
    forms = {seed.form for bet in bets if (seed := _paired(bet, seeds))}
    is_other_form = bool(forms - {PLINKO_SCHEMES[check.scheme].form})
    if not wrong and not is_other_form:
        return
    fits = _schemes_that_fit([row.bet for row in check.rows if row.drop][:_BETS_TO_TRY], seeds, forms, check.scheme)
    ways = math.lgamma(compared + 1) - math.lgamma(wrong + 1) - math.lgamma(len(agreeing) + 1)
    could_be_luck = ways + sum(math.log(row.luck) for row in agreeing) > math.log(_LUCK)
    counts = f"{wrong:,} of {compared:,} bets differ"
    if is_other_form:
        doubt = f"the commitments are not in the form that {check.scheme} uses, so the scheme is probably wrong"
    elif (fits and compared > 1 and 3 * wrong >= compared) or (wrong >= 3 and 5 * wrong >= 2 * compared):
        doubt = f"{counts}, so the scheme, a seed or a column is probably wrong"
    elif is_guessed and could_be_luck and any(row.drop for row in differing):
        doubt = f"{counts} under the default scheme, {check.scheme}; say whose they are with --scheme"
    else:
        verdict.false += [Finding(row.bet.line, f"line {row.bet.line} {row.note}") for row in differing]
        return
    verdict.doubts.insert(0, doubt + (f". They fit --scheme {' or '.join(fits)}" if fits else ""))


def _schemes_that_fit(bets: Sequence[Bet], seeds: Mapping[bytes, Seed], forms: set[Form], tried: str) -> list[str]:
    others = (name for name, scheme in PLINKO_SCHEMES.items() if name != tried and forms <= {scheme.form})
    counts = {name: _check(bets, seeds, name).verdict.agreements for name in others}
    return [name for name, agreements in counts.items() if agreements[True] > 9 * agreements[False]]


def _state_coverage(check: PlinkoCheck, other_games: int) -> None:
    verdict = check.verdict
    if not any(row.drop for row in check.rows) and not verdict.failure():
        verdict.doubts.append(
            "no bet has its revealed server seed. Rotate your seed pair at the operator, and give the old seed "
            "as --server-seed, or a file of them as --seeds"
        )
    verdict.leave_out("bet", (row.note or "" for row in check.rows if row.agrees is None))
    verdict.leave_out("row", ["of other games"] * other_games)
    unpriced = (row for row in check.rows if "multiplier" in row.bet.cells and row.drop and row.drop.multiplier is None)
    verdict.leave_out("multiplier", ("no pay table is on record for the scheme and the risk" for _ in unpriced))
    if not all("commitment" in row.bet.cells for row in check.rows):
        verdict.not_checked.append("the server seeds of the bets that have no commitment")
    verdict.not_checked.append("that each commitment was shown before its bets, and that winners were paid")


def _paired(bet: Bet, seeds: Mapping[bytes, Seed]) -> Seed | None:
    return seeds.get(hash_in(bet.cells.get("commitment", "")) or b"")


def _check_bet(bet: Bet, seeds: Mapping[bytes, Seed], in_use: set[str], scheme: str) -> Checked:
    if "nonce" not in (cells := bet.cells):
        raise InputError("it has no nonce, or not one cell for each heading")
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
    return Checked(bet, found, not wrong, ", and ".join(wrong) or None, _luck(found, cells, scheme))


def _luck(found: Drop, cells: Mapping[str, str], scheme: str) -> float:
    rows, buckets = len(found.path), [found.bucket]
    if "path" in cells:
        return 0.5**rows
    if "bucket" not in cells:
        buckets = [
            at for at, pays in enumerate(_pay_table(rows, cells.get("risk"), scheme)) if pays == found.multiplier
        ]
    return sum(math.comb(rows, bucket) for bucket in buckets) * 0.5**rows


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
