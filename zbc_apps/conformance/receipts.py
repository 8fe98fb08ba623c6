"""Checking a receipt with no ledger."""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from zbc_apps.consensus.validator import Candidate, Fault, check_form, inspect, is_signed_for, is_timely
from zbc_apps.crypto import vrf
from zbc_apps.errors import ErrorCode, InputError, VerificationFailed, quoted
from zbc_apps.formats import values
from zbc_apps.formats.compare import first_difference
from zbc_apps.formats.payload import read_transaction
from zbc_apps.formats.stream import parse_json
from zbc_apps.formats.values import Fields
from zbc_apps.games.catalogue import ZOOBC_GAMES
from zbc_apps.protocol.events import NoOp
from zbc_apps.protocol.genesis import require_games
from zbc_apps.protocol.parameters import PluginGame, Rules
from zbc_apps.queries.history import Instalment
from zbc_apps.queries.receipt_types import Receipt
from zbc_apps.queries.receipts import RECEIPT_VERSION, DrawBlock, Facts, write_receipt


class Verified(NamedTuple):
    receipt: Receipt
    """Written afresh from the facts."""
    checked: list[str]
    assumed: list[str]


def verify_receipt(stated: Mapping[str, object] | bytes, trusted_seed: bytes | None = None) -> Verified:
    """Takes a receipt, or its JSON as bytes. Raises `VerificationFailed` at the first inconsistency."""
    if isinstance(stated, bytes):
        stated = parse_json(stated)
    facts = _read_facts(Fields(stated))
    _check_placement(facts)
    _check_heights(facts)
    _check_seed(facts.draw, trusted_seed)
    receipt = write_receipt(facts)
    if difference := first_difference(stated, receipt, "computed"):
        raise _inconsistent(difference.path.split(".")[0].split("[")[0], str(difference))
    _require(int(receipt["owed"]) >= 0, ErrorCode.INSTALMENTS, "they add up to more than the winnings")
    checked = ["signature", "app id"]
    if facts.draw:
        checked += ["VRF proof"] * (facts.draw.proof is not None) + ["trusted seed"] * (trusted_seed is not None)
        checked += ["draw height", "draw", "winnings", "instalments"]
    return Verified(receipt, checked, _assumptions(facts, trusted_seed))


def _read_facts(fields: Fields) -> Facts:
    if "receipt_version" not in fields:
        raise InputError("this is not a receipt: receipt_version is missing. `zbc-apps bet ID --json` prints one")
    if (version := fields.get("receipt_version", values.integer)) != RECEIPT_VERSION:
        raise InputError(f"the receipt has version {version}, and this release reads {RECEIPT_VERSION}")
    app_type, game = fields.get("app_type", values.integer), fields.get("game", values.text).strip()
    fingerprint = fields.optional("fingerprint", values.text)
    try:
        rules = Rules(
            resolve_delay=fields.get("resolve_delay", values.integer),
            extra_games={} if fingerprint or app_type in ZOOBC_GAMES else {game.lower(): app_type},
            plugin_games={app_type: PluginGame(game, fingerprint)} if fingerprint else {},
        )
    except InputError as error:
        raise _inconsistent(ErrorCode.RULES, str(error)) from None
    require_games(rules)
    genesis_hash = fields.get("genesis_hash", values.sized_data(32))
    transaction = fields.get("transaction", read_transaction)
    bet = inspect(transaction, {app_type: rules.games[app_type]}, partial(is_signed_for, genesis_hash))
    if isinstance(bet, Fault):
        raise _inconsistent(bet.code, bet.cause)
    if not isinstance(bet, Candidate):
        raise _inconsistent(ErrorCode.APP_TYPE, f"the transaction is not a CreateApp of app type {app_type}")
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
    bet = facts.bet
    _require(is_timely(bet, facts.timestamp), ErrorCode.EXPIRED_TRANSACTION, "no block with that time could carry it")
    # These two reasons show in the transaction itself; the others depend on the chain.
    evident = form if isinstance(form := check_form(bet), NoOp) else None
    stated = facts.noop if facts.noop in (NoOp.MALFORMED_BET, NoOp.STAKE_TOO_SMALL) else None
    _require(
        stated == evident, ErrorCode.REASON, f"the transaction is {evident.code if evident else 'a well-formed bet'}"
    )
    _require(
        not (facts.noop and (facts.draw or facts.deferrals)), ErrorCode.REASON, "a no-op is never drawn or deferred"
    )


def _check_heights(facts: Facts) -> None:
    due = facts.height + facts.resolve_delay
    last = due + len(facts.deferrals)
    _require(
        list(facts.deferrals) == list(range(due, last)),
        ErrorCode.DRAW_HEIGHT,
        f"deferrals must run on from block {due}",
    )
    if facts.draw is None:
        _require(not facts.instalments, ErrorCode.INSTALMENTS, "a bet that is not drawn is not paid")
        return
    _require(
        facts.draw.height == last, ErrorCode.DRAW_HEIGHT, f"the draw height must be {last}, not {facts.draw.height}"
    )
    _require(
        facts.draw.producer_owner != facts.bet.sender, ErrorCode.DRAW_HEIGHT, "the bettor's own node produced the draw"
    )
    heights = [last - 1, *(instalment.height for instalment in facts.instalments)]
    in_order = all(earlier < later for earlier, later in pairwise(heights))
    _require(in_order, ErrorCode.INSTALMENTS, "they must come one to a block, in order, from the draw on")
    _require(all(each.amount > 0 for each in facts.instalments), ErrorCode.INSTALMENTS, "each must be positive")


def _check_seed(draw: DrawBlock | None, trusted_seed: bytes | None) -> None:
    if draw is None:
        _require(trusted_seed is None, ErrorCode.BAD_SEED, "the bet is not drawn, so it has no seed to compare")
        return
    _require(
        trusted_seed in (None, draw.seed),
        ErrorCode.BAD_SEED,
        f"the seed of block {draw.height} is not the one you trust",
    )
    if draw.proof is None:
        cause = "it has no VRF proof, as its block was replayed on trust; give the block's seed with --seed"
        _require(trusted_seed is not None, ErrorCode.BAD_SEED, cause)
    else:
        proved = vrf.is_proved_seed(draw.seed, draw.proof, draw.producer_key, draw.previous_seed)
        _require(proved, ErrorCode.BAD_SEED, "the VRF proof does not give the seed under the producer's key")


def _assumptions(facts: Facts, trusted_seed: bytes | None) -> list[str]:
    assumed = [f"the transaction is in block {facts.height} of the chain whose genesis is {facts.genesis_hash.hex()}"]
    if facts.resolve_delay != Rules().resolve_delay:
        assumed.append(f"that chain draws after {facts.resolve_delay} blocks")
    if facts.fingerprint or facts.app_type not in ZOOBC_GAMES:
        assumed.append(f"app type {facts.app_type} is {facts.bet.game} on that chain")
    if facts.noop not in (NoOp.MALFORMED_BET, NoOp.STAKE_TOO_SMALL):
        assumed.append(f"the pool and the earlier bets made it {facts.noop.code if facts.noop else 'admissible'}")
    if facts.deferrals:
        assumed.append(f"the bettor's own node produced blocks {facts.deferrals[0]} to {facts.deferrals[-1]}")
    if facts.draw and trusted_seed is None:
        assumed.append(
            f"the seed is that of block {facts.draw.height}: anyone can make a VRF proof with a key of their own, "
            "so give --seed from a source that you trust"
        )
    if facts.instalments:
        assumed.append("the instalments were paid as listed")
    return [*assumed, "the chain follows this project's rules, some of which are unconfirmed against live ZooBC"]


def _require(holds: bool, code: str, cause: str) -> None:
    if not holds:
        raise _inconsistent(code, cause)


def _inconsistent(code: str, cause: str) -> VerificationFailed:
    return VerificationFailed(f"the receipt is inconsistent ({code}): {cause}", code=code)
