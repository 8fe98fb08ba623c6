"""Running conformance vectors, here or on another implementation. `docs/vectors.md` gives their schema."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from zbc_apps.crypto import vrf
from zbc_apps.crypto.signatures import verify_signature
from zbc_apps.errors import AppsError, InputError, quoted
from zbc_apps.formats import values
from zbc_apps.formats.compare import first_difference
from zbc_apps.formats.parsed import located
from zbc_apps.formats.replies import Json
from zbc_apps.formats.stream import read_file
from zbc_apps.formats.values import Fields
from zbc_apps.games import GAMES, parse_ticket, read_ticket
from zbc_apps.games.draw import draw, draw_preimage, splitmix64
from zbc_apps.odds.exact import Odds
from zbc_apps.pipe.session import Session
from zbc_apps.primitives.hashes import sha3
from zbc_apps.primitives.integers import check_integer
from zbc_apps.wire.address import format_address
from zbc_apps.wire.transaction import parse_transaction, signing_digest, transaction_id

SCHEMA_VERSION = 1

Send = Callable[[Json], Json]
Connect = Callable[[], AbstractContextManager[Send]]
"""Starts an implementation afresh, and gives a way to send it the pipe's requests."""


class Case(NamedTuple):
    suite: str
    name: str
    kind: str
    published: bool
    fields: Fields


def shipped_vectors() -> Path:
    """In the wheel they lie inside the package; in a checkout, beside it."""
    package = Path(__file__).parents[1]
    return package / "vectors" if (package / "vectors").is_dir() else package.parent / "vectors"


def load_cases(path: Path) -> Iterator[Case]:
    files = sorted(file for file in path.rglob("*") if ".json" in file.suffixes) if path.is_dir() else [path]
    for file in files:
        for place, value in read_file(str(file)):
            with located(place):
                fields = Fields(value)
                if fields.get("schema", values.integer) != SCHEMA_VERSION:
                    raise InputError(f"this release reads vectors of schema {SCHEMA_VERSION}")
                cases = fields.get("cases", values.list_of(_read_case))
            yield from (case._replace(suite=file.name.partition(".")[0]) for case in cases)


@contextmanager
def connect_here() -> Iterator[Send]:
    yield Session(None).handle


def run_case(case: Case, connect: Connect = connect_here) -> str | None:
    """Why it fails, or None if it passes."""
    try:
        if case.kind != "chain":
            return _mismatch(case.fields.get("expect", Fields), compute(case.kind, case.fields.get("input", Fields)))
        with connect() as send:
            for number, step in enumerate(case.fields.get("steps", values.list_of(Fields)), 1):
                request = dict(step.get("request", Fields).values)
                if failure := _mismatch(step.get("expect", Fields), send(request)):
                    return f"step {number} ({request.get('op')}): {failure}"
    except AppsError as error:
        return str(error)
    return None


def compute(kind: str, given: Fields) -> Json:
    """What this implementation gives for a case that needs no chain."""
    return _KINDS[kind](given)


def _read_case(value: Any) -> Case:
    fields = Fields(value)
    kind, basis = fields.get("kind", values.word), fields.get("basis", values.word)
    if kind not in (*_KINDS, "chain"):
        raise InputError(f"{quoted(kind)} is not a kind of case")
    if basis not in ("published", "chosen"):
        raise InputError(f"basis must be published or chosen, not {quoted(basis)}")
    if kind == "chain" and not fields.get("steps", values.list_of(Fields)):
        raise InputError("a chain case needs steps")
    return Case("", fields.get("name", values.text).strip(), kind, basis == "published", fields)


def _mismatch(expected: Fields, found: Json) -> str | None:
    if not expected.values:
        return "the case expects nothing"
    difference = first_difference(expected.values, found, "stated")
    if difference is None:
        return None
    error = f" ({quoted(found['error'])})" if "error" in found else ""
    return f"{difference.path}: expected {quoted(difference.stated)}, got {quoted(difference.computed)}{error}"


def _word(value: Any) -> int:
    return check_integer("a word", values.integer(value), 0, 2**64 - 1)


def _count(value: Any) -> int:
    return check_integer("a count", values.integer(value), 1, 1000)


def _splitmix64(given: Fields) -> Json:
    return {"outputs": list(map(str, splitmix64(given.get("state", _word), given.get("count", _count))))}


def _draw(given: Fields) -> Json:
    seed, app_id = given.get("seed", values.data), given.get("app_id", values.int64)
    words = draw(seed, app_id, given.get("plays", _count))
    return {"hashed_bytes": draw_preimage(seed, app_id).hex(), "words": list(map(str, words))}


def _pay_table(given: Fields) -> Json:
    wager = parse_ticket(given.get("bet", values.text)).wager
    odds = Odds.of(wager)
    fractions = {name: str(getattr(odds, name)) for name in ("top_payout", "rtp", "variance", "loss_probability")}
    return {"cap_multiplier": wager.cap_multiplier, **fractions}


def _params(given: Fields) -> Json:
    return {"params": parse_ticket(given.get("bet", values.text), given.get("plays", _count)).params.hex()}


def _selections(given: Fields) -> Json:
    wagers = GAMES[given.get("game", _game)].wagers
    lines = "".join(f"{key.hex()} {wagers[key].name} {wagers[key].cap_multiplier}\n" for key in sorted(wagers))
    return {"count": len(wagers), "digest": sha3(lines.encode()).hex()}


def _game(value: Any) -> str:
    if (name := values.word(value)) not in GAMES:
        raise InputError(f"{quoted(value)} is not a game")
    return name


def _play(given: Fields) -> Json:
    ticket = read_ticket(given.get("game", _game), given.get("params", values.data))
    if ticket is None:
        return {"valid": False}
    words, wager = given.optional("words", values.list_of(_word)) or [], ticket.wager
    play_stake = ticket.play_stake(given.optional("stake", values.int64) or 0)
    return {
        "valid": True,
        "bet": wager.name,
        "plays": ticket.plays,
        "outcomes": [wager.outcome(word) for word in words],
        "winnings": str(wager.winnings(play_stake, words)),
    }


def _signature(given: Fields) -> Json:
    transaction = given.get("transaction", values.data)
    head, tail = parse_transaction(transaction)
    unsigned = transaction[: len(transaction) - len(tail.signature)]
    digest = signing_digest(given.get("genesis_hash", values.data), unsigned)
    return {
        "valid": verify_signature(head.sender, digest, tail.signature),
        "digest": digest.hex(),
        "transaction_hash": sha3(transaction).hex(),
        "transaction_id": str(transaction_id(sha3(transaction))),
    }


def _vrf(given: Fields) -> Json:
    output = vrf.verify(*(given.get(key, values.data) for key in ("public_key", "alpha", "proof")))
    return {"valid": output is not None, "output": output and output.hex()}


def _address(given: Fields) -> Json:
    try:
        account = given.get("text", values.account)
    except InputError:
        return {"valid": False}
    return {"valid": True, "account": account.hex(), "text": format_address(account)}


_KINDS: dict[str, Callable[[Fields], Json]] = {
    "splitmix64": _splitmix64,
    "draw": _draw,
    "pay_table": _pay_table,
    "selections": _selections,
    "params": _params,
    "play": _play,
    "signature": _signature,
    "vrf": _vrf,
    "address": _address,
}
