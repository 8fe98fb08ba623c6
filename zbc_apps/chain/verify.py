"""Checking a receipt: against itself, and against a seed or a ledger that the user trusts."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice, pairwise
from typing import Any, NamedTuple

from zbc_apps.chain import values
from zbc_apps.chain.payload import read_transaction
from zbc_apps.chain.source import parse_json
from zbc_apps.chain.values import Difference, Fields, differences
from zbc_apps.consensus.validator import Candidate, Fault, check_form, inspect, is_signed_for, is_timely
from zbc_apps.errors import Code, ErrorCode, ForeignCode, InputError, NotFound, VerificationFailed, quoted
from zbc_apps.games.catalogue import ZOOBC_GAMES
from zbc_apps.host.bets import Instalment
from zbc_apps.host.receipts import NODES_WORD, RECEIPT_VERSION, DrawBlock, Facts, Receipt, write_receipt
from zbc_apps.protocol.events import NoOp
from zbc_apps.protocol.genesis import require_games
from zbc_apps.protocol.parameters import PluginGame, Rules
from zbc_apps.wire import vrf
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.text import format_amount

_MOST_NAMED = 6
_EVIDENT_REASONS = (NoOp.MALFORMED_BET, NoOp.STAKE_TOO_SMALL)
"""These show in the transaction itself; the others depend on the chain."""
_SAME_RULES = "the chain follows this project's rules, some of which are unconfirmed against live ZooBC"

LookUp = Callable[[int | bytes], Receipt]
"""A ledger's receipt for an app id or a transaction hash, such as `Reader.receipt`."""


class Verified(NamedTuple):
    receipt: Receipt
    """Written afresh from the facts."""
    checked: list[str]
    assumed: list[str]
    unchecked: list[str]
    """The fields that could be false without the receipt contradicting itself. Only a ledger can confirm them."""
    confirmed: bool
    """Whether it agrees with a seed or a ledger that the caller trusts. If not, it only holds together."""


def verify_receipt(
    stated: Mapping[str, object] | bytes,
    trusted_seed: bytes | None = None,
    look_up: LookUp | None = None,
    *,
    trust: bool = False,
) -> Verified:
    """Takes a receipt, or its JSON as bytes. Raises `VerificationFailed`, which names the fields that disagree.

    Anyone can make a receipt that holds together, so `trusted_seed` or the ledger behind `look_up` must confirm it, and
    `InputError` is raised if neither does. `trust` takes the receipt's word. A ledger without the bet is `NotFound`.
    """
    fields = Fields(parse_json(stated) if isinstance(stated, bytes) else stated)
    _check_version(fields)
    held = None if look_up is None else _find_held(fields, look_up)
    if held:
        _check_same(differences(fields.values, _as_it_was(held, fields), "computed"), "the ledger has")
    facts = _read_facts(fields)
    _check_placement(facts)
    _check_heights(facts)
    _check_seed(facts.draw, trusted_seed)
    receipt = write_receipt(facts)
    _check_same(differences(fields.values, receipt, "computed"), "works out as")
    if int(receipt["owed"]) < 0:
        raise _inconsistent(ErrorCode.INSTALMENTS, "the instalments add up to more than the winnings")
    checked = ["signature", "app id"]
    if facts.draw:
        checked += ["VRF proof"] * (facts.draw.proof is not None) + ["trusted seed"] * (trusted_seed is not None)
        checked += ["draw height", "draw", "winnings", "sum of the instalments"]
    if look_up is not None and held is None:
        look_up(facts.bet.hash)  # raises the ledger's own reason
    if held and not held.get("trusted"):
        checked.append("every field against the ledger")
        return Verified(receipt, checked, [*_changes_since(receipt, held), _SAME_RULES], [], confirmed=True)
    if trusted_seed is None and not trust:
        raise _unconfirmed(facts, has_ledger=held is not None)
    return Verified(receipt, checked, _assumptions(facts, trusted_seed), _unchecked(facts), trusted_seed is not None)


def _unconfirmed(facts: Facts, has_ledger: bool) -> InputError:
    height = facts.draw.height if facts.draw else facts.height
    if has_ledger:
        cause, remedy = f"the ledger took block {height} on trust", "Replay its chain without --trust"
    else:
        cause, remedy = "anyone can make one that does", "Give a ledger or a node that you trust (--db, --api)"
    seed = f", or give the seed of block {height} (--seed)" if facts.draw else ""
    return InputError(
        f"the receipt holds together, but nothing confirms it: {cause}. {remedy}{seed}. "
        "To ask only whether it holds together, add --trust",
        code=ErrorCode.UNCONFIRMED,
    )


def _find_held(stated: Fields, look_up: LookUp) -> Receipt | None:
    """Either name may be the field that is wrong, so both are tried."""
    with suppress(InputError, NotFound):
        return look_up(stated.get("transaction_hash", values.sized_data(32)))
    with suppress(InputError, NotFound):
        return look_up(stated.get("app_id", values.int64))
    return None


def _as_it_was(held: Receipt, stated: Fields) -> dict[str, Any]:
    """The fields that must agree, if the stated receipt is the ledger's at this or an earlier block."""
    now: dict[str, Any] = {key: value for key, value in held.items() if key not in NODES_WORD}
    then, draw = dict(now), stated.values.get("draw")
    for key in ("deferrals", "instalments"):
        if isinstance(listed := stated.values.get(key) or [], list):
            then[key] = now[key][: len(listed)]
    if draw is None:
        then["draw"] = None
    if then != now:  # these follow from the rest, which is checked in any case
        then = {key: value for key, value in then.items() if key not in ("status", "winnings", "paid", "owed")}
    if isinstance(draw, dict) and then["draw"] and None in (draw.get("proof"), then["draw"]["proof"]):
        then["draw"] = {key: value for key, value in then["draw"].items() if key != "proof"}  # one node trusted
    return then


def _changes_since(receipt: Receipt, held: Receipt) -> list[str]:
    if (receipt["status"], receipt["paid"]) == (held["status"], held["paid"]):
        return []
    paid = format_amount(int(held["paid"]), int(held["token"]))
    return [f"the receipt is an old one: the ledger now has the bet as {held['status']}, with {paid} paid"]


def _check_same(found: Iterable[Difference], other_side: str) -> None:
    if some := list(islice(found, _MOST_NAMED)):
        cause = "; ".join(each.describe(other_side) for each in some)
        if any(each.path == "paid" for each in some):
            cause += "; paid is the sum of instalments[].amount"
        raise _inconsistent(ForeignCode(some[0].path.split(".")[0].split("[")[0]), cause)


def _check_version(fields: Fields) -> None:
    if "receipt_version" not in fields:
        raise InputError("this is not a receipt: receipt_version is missing. `zbc-apps bet ID --json` prints one")
    if (version := fields.get("receipt_version", values.integer)) != RECEIPT_VERSION:
        raise InputError(f"receipt_version is {version}, and this release reads {RECEIPT_VERSION}")


def _read_facts(fields: Fields) -> Facts:
    app_type, game = fields.get("app_type", values.integer), fields.get("game", values.text).strip()
    fingerprint = fields.optional("fingerprint", values.text)
    try:
        rules = Rules(
            resolve_delay=fields.get("resolve_delay", values.integer),
            extra_games={} if fingerprint or app_type in ZOOBC_GAMES else {game.lower(): app_type},
            plugin_games={app_type: PluginGame(game, fingerprint)} if fingerprint else {},
        )
    except InputError as error:
        raise _inconsistent(ErrorCode.RULES, f"game, app_type and resolve_delay fit no chain: {error}") from None
    require_games(rules)
    genesis_hash = fields.get("genesis_hash", values.sized_data(32))
    transaction = fields.get("transaction", read_transaction)
    bet = inspect(transaction, {app_type: rules.games[app_type]}, partial(is_signed_for, genesis_hash))
    if isinstance(bet, Fault):
        is_intact = sha3(transaction) == fields.optional("transaction_hash", values.data)
        suspects = "transaction and genesis_hash" if is_intact else "transaction and transaction_hash"
        raise _inconsistent(bet.code, f"{suspects} disagree, and {bet.cause}")
    if not isinstance(bet, Candidate):
        raise _inconsistent(ErrorCode.APP_TYPE, f"the transaction is not a CreateApp whose app_type is {app_type}")
    placed = fields.get("placed", Fields)
    return Facts(
        genesis_hash=genesis_hash,
        resolve_delay=rules.resolve_delay,
        app_type=app_type,
        transaction=transaction,
        bet=bet,
        height=placed.get("height", values.int64),
        timestamp=placed.get("timestamp", values.int64),
        noop=fields.optional("reason", _read_reason),
        deferrals=fields.optional("deferrals", values.list_of(values.int64)) or [],
        draw=fields.optional("draw", _read_draw),
        instalments=fields.optional("instalments", values.list_of(_read_instalment)) or [],
        fingerprint=rules.plugin_games[app_type].fingerprint if fingerprint else None,
    )


def _read_reason(value: Any) -> NoOp:
    reason = NoOp.__members__.get(values.word(value).upper())
    if reason is None:
        raise InputError(f"{quoted(value)} is not a reason for a no-op")
    return reason


def _read_draw(value: Any) -> DrawBlock:
    fields = Fields(value)
    return DrawBlock(
        height=fields.get("height", values.int64),
        seed=fields.get("seed", values.sized_data(vrf.OUTPUT_SIZE)),
        previous_seed=fields.get("previous_seed", values.data),
        proof=fields.optional("proof", values.data),
        producer_key=fields.get("producer_key", values.data),
        producer_owner=fields.get("producer_owner", values.account),
    )


def _read_instalment(value: Any) -> Instalment:
    fields = Fields(value)
    return Instalment(fields.get("height", values.int64), fields.get("amount", values.int64))


def _check_placement(facts: Facts) -> None:
    if not is_timely(facts.bet, facts.timestamp):
        raise _inconsistent(ErrorCode.EXPIRED_TRANSACTION, "the transaction is not valid at placed.timestamp")
    evident = form if isinstance(form := check_form(facts.bet), NoOp) else None
    if evident != (facts.noop if facts.noop in _EVIDENT_REASONS else None):
        raise _inconsistent(ErrorCode.REASON, f"the transaction is {evident.code if evident else 'a well-formed bet'}")
    if facts.noop and (facts.draw or facts.deferrals):
        raise _inconsistent(ErrorCode.REASON, "a no-op is never drawn or deferred")


def _check_heights(facts: Facts) -> None:
    draw, due = facts.draw, facts.height + facts.resolve_delay
    last = due + len(facts.deferrals)
    if list(facts.deferrals) != list(range(due, last)):
        cause = f"deferrals must run on from placed.height + resolve_delay, which is {due}"
        raise _inconsistent(ErrorCode.DRAW_HEIGHT, cause)
    if draw and draw.height != last:
        cause = f"draw.height is {draw.height}, and placed.height, resolve_delay and the deferrals make it {last}"
        raise _inconsistent(ErrorCode.DRAW_HEIGHT, cause)
    if draw and draw.producer_owner == facts.bet.sender:
        cause = "draw.producer_owner is the bettor, whose own node cannot draw the bet"
        raise _inconsistent(ErrorCode.DRAW_HEIGHT, cause)
    if facts.instalments and not draw:
        raise _inconsistent(ErrorCode.INSTALMENTS, "a bet that is not drawn is not paid")
    if any(earlier >= later for earlier, later in pairwise([last - 1, *(each.height for each in facts.instalments)])):
        raise _inconsistent(ErrorCode.INSTALMENTS, "instalments[].height must rise, from draw.height on")
    if any(each.amount <= 0 for each in facts.instalments):
        raise _inconsistent(ErrorCode.INSTALMENTS, "instalments[].amount must be positive")


def _check_seed(draw: DrawBlock | None, trusted_seed: bytes | None) -> None:
    if trusted_seed is not None and not draw:
        raise _inconsistent(ErrorCode.BAD_SEED, "the bet is not drawn, so it has no seed to compare")
    if draw and trusted_seed not in (None, draw.seed):
        raise _inconsistent(ErrorCode.BAD_SEED, f"draw.seed, of block {draw.height}, is not the one you trust")
    if draw and draw.proof is not None:
        if (seed := vrf.proved_seed(draw.proof, draw.producer_key, draw.previous_seed)) is None:
            cause = "draw.proof, draw.producer_key and draw.previous_seed disagree: the VRF proof does not hold"
            raise _inconsistent(ErrorCode.BAD_SEED, cause)
        if seed != draw.seed:
            raise _inconsistent(ErrorCode.BAD_SEED, "draw.seed is not the seed that draw.proof gives")


def _unchecked(facts: Facts) -> list[str]:
    is_dated, is_unproved = facts.draw or facts.deferrals, facts.draw and facts.draw.proof is None
    fields = {
        "placed.height": not is_dated,
        "placed.timestamp": True,
        "resolve_delay": not is_dated,
        "reason": facts.noop not in (None, *_EVIDENT_REASONS),
        "draw.producer_owner": facts.draw,
        "draw.producer_key": is_unproved,
        "draw.previous_seed": is_unproved,
        "instalments[].height": facts.instalments,
    }
    return [name for name, applies in fields.items() if applies]


def _assumptions(facts: Facts, trusted_seed: bytes | None) -> list[str]:
    assumed = [f"the transaction is in block {facts.height} of the chain whose genesis is {facts.genesis_hash.hex()}"]
    if facts.resolve_delay != Rules().resolve_delay:
        assumed.append(f"that chain draws after {facts.resolve_delay} blocks")
    if facts.fingerprint or facts.app_type not in ZOOBC_GAMES:
        assumed.append(f"app type {facts.app_type} is {facts.bet.game} on that chain")
    if facts.noop not in _EVIDENT_REASONS:
        assumed.append(f"the pool and the earlier bets made it {facts.noop.code if facts.noop else 'admissible'}")
    if facts.deferrals:
        assumed.append(f"the bettor's own node produced blocks {facts.deferrals[0]} to {facts.deferrals[-1]}")
    if facts.draw and trusted_seed is None:
        assumed.append(
            f"the seed is that of block {facts.draw.height}: anyone can make a VRF proof with a key of their own, "
            "so compare the seed with one from a source that you trust"
        )
    if facts.instalments:
        assumed.append("the instalments were paid as listed")
    return [*assumed, _SAME_RULES]


def _inconsistent(code: Code, cause: str) -> VerificationFailed:
    return VerificationFailed(f"the receipt is inconsistent ({code}): {cause}", code=code)
