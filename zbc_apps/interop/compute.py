"""The `compute` operation: the results that need no chain, one kind for each kind of conformance vector."""

from collections.abc import Callable
from typing import Any

from zbc_apps.analysis.odds import Odds
from zbc_apps.chain import values
from zbc_apps.chain.replies import Json
from zbc_apps.chain.values import Fields
from zbc_apps.errors import InputError, quoted
from zbc_apps.games.catalogue import BUILT_IN_GAMES
from zbc_apps.games.draw import draw, draw_preimage, splitmix64
from zbc_apps.games.tickets import read_ticket
from zbc_apps.protocol.words import parse_ticket
from zbc_apps.wire import vrf
from zbc_apps.wire.accounts import format_address, parse_address
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.primitives import check_integer
from zbc_apps.wire.signatures import verify_signature
from zbc_apps.wire.transaction import parse_transaction, signing_digest, transaction_id


def compute(kind: str, given: Fields) -> Json:
    """What this implementation gives for a case that needs no chain."""
    if kind not in KINDS:
        raise InputError(f"{quoted(kind)} is not a kind of case; the kinds are {', '.join(KINDS)}")
    return KINDS[kind](given)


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
    wagers = BUILT_IN_GAMES[given.get("game", _game)].wagers
    lines = "".join(f"{key.hex()} {wagers[key].name} {wagers[key].cap_multiplier}\n" for key in sorted(wagers))
    return {"count": len(wagers), "digest": sha3(lines.encode()).hex()}


def _game(value: Any) -> str:
    if (name := values.word(value)) not in BUILT_IN_GAMES:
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
        account = parse_address(given.get("text", values.text))
    except InputError:
        return {"valid": False}
    return {"valid": True, "account": account.hex(), "text": format_address(account)}


KINDS: dict[str, Callable[[Fields], Json]] = {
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
