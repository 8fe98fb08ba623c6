"""Signing a bet on a chain's terms, placing it once, and waiting for its draw."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from zbc_apps.chain import values
from zbc_apps.chain.chain_files import ChainReader, read_rules
from zbc_apps.chain.payload import transaction_payload
from zbc_apps.chain.replies import Json
from zbc_apps.chain.signing import sign_bet
from zbc_apps.chain.source import Source
from zbc_apps.chain.values import Fields, located
from zbc_apps.errors import (
    AppsError,
    ErrorCode,
    ForeignCode,
    InputError,
    LedgerBusy,
    Refused,
    VerificationFailed,
    quoted,
)
from zbc_apps.host.bets import Status
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.protocol.parameters import Rules
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.primitives import COIN
from zbc_apps.wire.signatures import Signer
from zbc_apps.wire.text import format_amount
from zbc_apps.wire.transaction import CREATE_APP, parse_head, transaction_id

if TYPE_CHECKING:  # signing for a file or a ledger does not wait for httpx to load
    from zbc_apps.node.client import Client

LARGEST_UNASKED_FEE = COIN
ZOOBCS_DEFAULT_FEE = 5_000_000
_NO_SUCH_ROUTE = (400, 404, 405, 501)
"""A node without `transactions/estimate-fee` may take its name for a bad hash, hence 400."""
_ATTEMPTS = 3
_PAUSE_SECONDS = 0.25
_WAITING = ("mempool", "staging")
_FINISHED = ("2", "finished", Status.LOST, Status.OWED, Status.PAID, Status.NOOP)
"""ZooBC's own status of a finished app is 2."""


class Terms(NamedTuple):
    """What a bet for the next block is signed under."""

    genesis_hash: bytes
    rules: Rules
    earliest_time: int = 0
    node: "Client | None" = None
    """It names the fee. Without one, the fee is the rules' minimum."""


def terms_after(genesis: Genesis, height: int) -> Terms:
    return Terms(genesis.genesis_hash, genesis.rules_at(height + 1))


def terms_of_file(path: str) -> Terms:
    """The blocks are read only as far as they could change the rules."""
    with Source(path) as source:
        chain = ChainReader(source.name, source.chunks())
        genesis, blocks = chain.genesis, filter(None, chain.blocks())
        height, last_upgrade = genesis.height, max((upgrade.height for upgrade in genesis.upgrades), default=0)
        while height + 1 < last_upgrade and (block := next(blocks, None)):
            height = block.header.height
    return terms_after(genesis, height)


def terms_of_node(node: "Client") -> Terms:
    info = Fields(node.call("node/info"))
    with located(node.url):
        if (info.optional("signing_version", values.integer) or 1) < 2:
            raise InputError("its signing_version is absent or 1, so it expects a signature over another digest")
        genesis_hash = info.get("genesis_hash", values.sized_data(32))
        # Only this project's nodes give these.
        rules = read_rules({name: info.values.get(name) for name in ("extra_games", "plugin_games")})
    latest = Fields(node.call("blocks/latest"))
    with located(node.url):
        return Terms(genesis_hash, rules, latest.get("timestamp", values.int64), node)


def sign_on(
    terms: Terms,
    signer: Signer,
    bet: str,
    *,
    stake: int,
    token: int,
    plays: int,
    fee: int | None = None,
    timestamp: int | None = None,
    message: bytes | None = None,
) -> bytes:
    """By default the bet is dated now, and a random message keeps it apart from an equal one."""
    note = (b"" if timestamp is not None else secrets.token_hex(4).encode()) if message is None else message
    when = max(int(time.time()), terms.earliest_time) if timestamp is None else timestamp
    sign = partial(sign_bet, signer, terms.genesis_hash, bet, stake=stake, token=token, plays=plays, rules=terms.rules)
    if fee is None:
        fee = _usual_fee(terms, parse_head(sign(timestamp=when))[0].body, note)
    return sign(timestamp=when, fee=fee, message=note)


def _usual_fee(terms: Terms, body: bytes, message: bytes) -> int:
    fee = terms.rules.min_fee
    if terms.node is not None:
        sizes = {"type": CREATE_APP, "body_length": len(body), "message_length": len(message)}
        estimate = terms.node.find("transactions/estimate-fee", sizes, _NO_SUCH_ROUTE)
        with located(terms.node.url):
            fee = ZOOBCS_DEFAULT_FEE if estimate is None else Fields(estimate).get("fee", values.int64)
    if fee > LARGEST_UNASKED_FEE:
        asked, largest = format_amount(fee), format_amount(LARGEST_UNASKED_FEE)
        raise InputError(f"the fee would be {asked}, and one above {largest} is paid only if you name it with --fee")
    return fee


def place(node: "Client", transaction: bytes) -> bool:
    """Whether the node had it already. If an answer is lost the same bytes go again, which cannot bet twice."""
    with _naming(node, transaction):
        for attempt in range(1, _ATTEMPTS):
            with suppress(LedgerBusy):
                return _post(node, transaction, is_repeat=attempt > 1)
            time.sleep(attempt * _PAUSE_SECONDS)
        return _post(node, transaction, is_repeat=True)


def _post(node: "Client", transaction: bytes, is_repeat: bool) -> bool:
    try:
        reply = node.call("transactions", body=transaction_payload(transaction))
    except Refused:
        # The attempt whose answer was lost may be what makes this one a duplicate, or leaves it unfunded.
        if is_repeat and _status(node, transaction).get("status") in (*_WAITING, "confirmed"):
            return False
        raise
    returned = str(reply.get("transaction_hash") or reply.get("hash") or "")
    if returned.lower().removeprefix("0x") != sha3(transaction).hex():
        raise VerificationFailed(f"the node answered with the transaction hash {quoted(returned)}, not the bet's")
    return bool(reply.get("duplicate")) and not is_repeat


def wait_for_draw(node: "Client", transaction: bytes, seconds: float, confirmations: int = 0) -> Json:
    """The bet's receipt or, from one of ZooBC's own nodes, its record of the app."""
    deadline = time.monotonic() + seconds
    with _naming(node, transaction):
        while (app := _finished_app(node, transaction)) is None or not _is_confirmed(app, confirmations):
            if not time.monotonic() < deadline:
                awaited = "confirmed its draw" if app else "drawn it"
                raise LedgerBusy(f"the node took the bet, and has not yet {awaited}")
            time.sleep(_PAUSE_SECONDS)
    return app


def _is_confirmed(app: Json, confirmations: int) -> bool:
    """A paid no-op has no draw to wait on."""
    if confirmations and "confirmations" not in app and app.get("status") != "noop":
        raise InputError("the bet is drawn, but this node does not say how many confirmations a draw has")
    return bool(app.get("confirmations", confirmations) >= confirmations)


def _finished_app(node: "Client", transaction: bytes) -> Json | None:
    status, transaction_hash = _status(node, transaction), sha3(transaction)
    if status.get("status") == "dropped":
        code = ForeignCode(status.get("reason") or ErrorCode.REJECTED)
        raise Refused(f"the node dropped the bet: {status.get('message')}", code=code)
    if status.get("status") in _WAITING:
        return None
    app = _app(node, transaction_id(transaction_hash))
    if "receipt_version" in app and app.get("transaction_hash") != transaction_hash.hex():
        app = _app(node, transaction_hash.hex())  # an earlier bet has the same app id
    return app if str(app.get("status")).lower() in _FINISHED else None


def _status(node: "Client", transaction: bytes) -> Json:
    """A gateway may have none, even for a transaction that is in a block."""
    return node.find(f"transactions/{sha3(transaction).hex()}/status") or {}


def _app(node: "Client", reference: int | str) -> Json:
    reply = node.find(f"apps/{reference}") or {}
    return app if isinstance(app := reply.get("app"), dict) else reply


def how_to_look_up(node: "Client", transaction: bytes) -> str:
    digits = sha3(transaction).hex()
    return (
        f"The bet's transaction hash is {digits}. Before you bet again, look it up with "
        f"`zbc-apps bet {transaction_id(sha3(transaction))} --api {node.url}`, "
        f"or at {node.url}/api/v1/transactions/{digits}/status"
    )


@contextmanager
def _naming(node: "Client", transaction: bytes) -> Iterator[None]:
    """Once a bet has been sent it may be placed, whatever fails, and to sign again would make a second one."""
    try:
        yield
    except AppsError as error:
        error.args = (f"{str(error).rstrip('.')}. {how_to_look_up(node, transaction)}",)
        raise
