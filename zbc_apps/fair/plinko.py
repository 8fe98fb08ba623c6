"""Plinko, from a seed pair, as three operators draw it."""

import hmac
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from zbc_apps.errors import InputError, quoted
from zbc_apps.fair.plinko_tables import RISKS, ROWS, pay_table
from zbc_apps.fair.seeds import Form, Seed, committed_seed, encode_text, seed_stream, spellings
from zbc_apps.wire.integers import check_integer

_OTHER_RISK_NAMES = {"easy": "low", "hard": "high"}


class Drop(NamedTuple):
    nonce: int
    path: str
    """`L` or `R` for each row, from the top."""
    bucket: int
    multiplier: int | None
    """In hundredths; None if there is no pay table for it."""


class PlinkoScheme(NamedTuple):
    rights: Callable[[str, str, int], list[bool]]
    """Whether each row goes right, from the server seed, `client:nonce` and the number of rows."""
    form: Form
    """How the operator commits to a seed."""
    risks: Sequence[str]
    """Those at which it pays as Stake does."""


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
    "stake": PlinkoScheme(_by_fraction, "text", RISKS),
    "duel": PlinkoScheme(partial(_by_parity, 0), "bytes", ()),
    "liqd": PlinkoScheme(partial(_by_parity, 1), "text", ("low", "medium", "high")),
}


def drop(server_seed: str, client_seed: str, nonce: int, rows: int, risk: str | None, scheme: str) -> Drop:
    check_integer("rows", rows, ROWS[0], ROWS[-1])
    rights = PLINKO_SCHEMES[scheme].rights(server_seed, f"{client_seed}:{nonce}", rows)
    is_priced = risk is not None and _risk_name(risk) in PLINKO_SCHEMES[scheme].risks
    multiplier = pay_table(rows, _risk_name(risk or ""))[sum(rights)] if is_priced else None
    return Drop(nonce, "".join("LR"[right] for right in rights), sum(rights), multiplier)


def check_risk(risk: str, scheme: str) -> None:
    if (risks := PLINKO_SCHEMES[scheme].risks) and _risk_name(risk) not in risks:
        raise InputError(f"the risk is one of {', '.join(risks)}, not {quoted(risk)}")


def _risk_name(risk: str) -> str:
    return _OTHER_RISK_NAMES.get(name := risk.strip().lower(), name)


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


def draw_path(path: str) -> list[str]:
    """The board as text: pegs are dots, and the ball's turns are slashes."""
    lines = []
    for row, turn in enumerate(path):
        pegs = ["."] * (row + 1)
        pegs[path[:row].count("R")] = "\\" if turn == "R" else "/"
        lines.append(" " * (len(path) - row) + " ".join(pegs))
    return [*lines, " ".join("O" if bucket == path.count("R") else "_" for bucket in range(len(path) + 1))]
