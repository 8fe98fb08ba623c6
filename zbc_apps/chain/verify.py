"""Checking a receipt: against itself, and against a ledger where there is one."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import islice, pairwise
from typing import Any, NamedTuple

from zbc_apps.chain import values
from zbc_apps.chain.compare import Difference, differences
from zbc_apps.chain.held_receipts import as_it_was, changes_since, find_held, held_seed
from zbc_apps.chain.payload import read_transaction
from zbc_apps.chain.stream import parse_json
from zbc_apps.chain.values import Fields
from zbc_apps.consensus.validator import Candidate, Fault, check_form, inspect, is_signed_for, is_timely
from zbc_apps.errors import ErrorCode, InputError, VerificationFailed, quoted
from zbc_apps.games.catalogue import ZOOBC_GAMES
from zbc_apps.host.bets import Instalment
from zbc_apps.host.receipt_types import Receipt
from zbc_apps.host.receipts import RECEIPT_VERSION, DrawBlock, Facts, write_receipt
from zbc_apps.protocol.events import NoOp
from zbc_apps.protocol.genesis import require_games
from zbc_apps.protocol.parameters import PluginGame, Rules
from zbc_apps.wire import vrf
from zbc_apps.wire.hashes import sha3

_MOST_NAMED = 6
_LEDGER = "every field against the ledger"
_SAME_RULES = "the chain follows this project's rules, some of which are unconfirmed against live ZooBC"

LookUp = Callable[[int | bytes], Receipt]
"""A ledger's receipt for an app id or a transaction hash, such as `Reader.receipt`."""


class Verified(NamedTuple):
    receipt: Receipt
    """Written afresh from the facts."""
    checked: list[str]
    assumed: list[str]

    @property
    def unchecked(self) -> list[str]:
        """The fields that could be false without the receipt contradicting itself. Only a ledger can confirm them."""
        receipt = self.receipt
        fields = {
            "placed.height": not (receipt["draw"] or receipt["deferrals"]),
            "placed.timestamp": True,
            "resolve_delay": not (receipt["draw"] or receipt["deferrals"]),
            "reason": receipt["reason"] not in (None, ErrorCode.MALFORMED_BET, ErrorCode.STAKE_TOO_SMALL),
            "draw.producer_owner": receipt["draw"],
            "draw.producer_key": receipt["draw"] and not receipt["draw"]["proof"],
            "draw.previous_seed": receipt["draw"] and not receipt["draw"]["proof"],
            "instalments[].height": receipt["instalments"],
        }
        return [] if _LEDGER in self.checked else [name for name, applies in fields.items() if applies]


def verify_receipt(
    stated: Mapping[str, object] | bytes, trusted_seed: bytes | None = None, look_up: LookUp | None = None
) -> Verified:
    """Takes a receipt, or its JSON as bytes. Raises `VerificationFailed`, which names the fields that disagree.

    With `look_up` it is also compared with a ledger, and `NotFound` is raised if that has no such bet.
    """
    fields = Fields(parse_json(stated) if isinstance(stated, bytes) else stated)
    _check_version(fields)
    held = None if look_up is None else find_held(fields, look_up)
    if held:
        _check_same(differences(fields.values, as_it_was(held, fields), "computed"), "the ledger has")
    facts = _read_facts(fields)
    _check_placement(facts)
    _check_heights(facts)
    _check_seed(facts.draw, trusted_seed or (held_seed(held) if held and facts.draw else None))
    receipt = write_receipt(facts)
    _check_same(differences(fields.values, receipt, "computed"), "works out as")
    _require(int(receipt["owed"]) >= 0, ErrorCode.INSTALMENTS, "the instalments add up to more than the winnings")
    checked = ["signature", "app id"]
    if facts.draw:
        checked += ["VRF proof"] * (facts.draw.proof is not None) + ["trusted seed"] * (trusted_seed is not None)
        checked += ["draw height", "draw", "winnings", "sum of the instalments"]
    if look_up is None:
        return Verified(receipt, checked, _assumptions(facts, trusted_seed))
    held = held or look_up(facts.bet.hash)
    return Verified(receipt, [*checked, _LEDGER], [*changes_since(receipt, held), _SAME_RULES])


def _check_same(found: Iterable[Difference], other_side: str) -> None:
    if some := list(islice(found, _MOST_NAMED)):
        cause = "; ".join(
            f"{path} is stated as {quoted(stated)}, and {other_side} {quoted(right)}" for path, stated, right in some
        )
        if any(each.path == "paid" for each in some):
            cause += "; paid is the sum of instalments[].amount"
        raise _inconsistent(some[0].path.split(".")[0].split("[")[0], cause)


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
    bet = facts.bet
    _require(
        is_timely(bet, facts.timestamp),
        ErrorCode.EXPIRED_TRANSACTION,
        "the transaction is not valid at placed.timestamp",
    )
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
        f"deferrals must run on from placed.height + resolve_delay, which is {due}",
    )
    if facts.draw is None:
        _require(not facts.instalments, ErrorCode.INSTALMENTS, "a bet that is not drawn is not paid")
        return
    _require(
        facts.draw.height == last,
        ErrorCode.DRAW_HEIGHT,
        f"draw.height is {facts.draw.height}, and placed.height, resolve_delay and the deferrals make it {last}",
    )
    _require(
        facts.draw.producer_owner != facts.bet.sender,
        ErrorCode.DRAW_HEIGHT,
        "draw.producer_owner is the bettor, whose own node cannot draw the bet",
    )
    heights = [last - 1, *(instalment.height for instalment in facts.instalments)]
    in_order = all(earlier < later for earlier, later in pairwise(heights))
    _require(in_order, ErrorCode.INSTALMENTS, "instalments[].height must rise, from draw.height on")
    _require(
        all(each.amount > 0 for each in facts.instalments),
        ErrorCode.INSTALMENTS,
        "instalments[].amount must be positive",
    )


def _check_seed(draw: DrawBlock | None, trusted_seed: bytes | None) -> None:
    if draw is None:
        _require(trusted_seed is None, ErrorCode.BAD_SEED, "the bet is not drawn, so it has no seed to compare")
        return
    _require(
        trusted_seed in (None, draw.seed),
        ErrorCode.BAD_SEED,
        f"draw.seed, of block {draw.height}, is not the one you trust",
    )
    if draw.proof is None:
        cause = "it has no VRF proof, as its block was replayed on trust; give the block's seed as well (--seed)"
        _require(trusted_seed is not None, ErrorCode.BAD_SEED, cause)
    else:
        seed = vrf.proved_seed(draw.proof, draw.producer_key, draw.previous_seed)
        cause = "draw.proof, draw.producer_key and draw.previous_seed disagree: the VRF proof does not hold"
        _require(seed is not None, ErrorCode.BAD_SEED, cause)
        _require(seed == draw.seed, ErrorCode.BAD_SEED, "draw.seed is not the seed that draw.proof gives")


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
            "so compare the seed with one from a source that you trust"
        )
    if facts.instalments:
        assumed.append("the instalments were paid as listed")
    return [*assumed, _SAME_RULES]


def _require(holds: bool, code: str, cause: str) -> None:
    if not holds:
        raise _inconsistent(code, cause)


def _inconsistent(code: str, cause: str) -> VerificationFailed:
    return VerificationFailed(f"the receipt is inconsistent ({code}): {cause}", code=code)
