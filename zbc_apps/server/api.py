"""The JSON routes: ZooBC's own, then this project's. The docstrings go in the OpenAPI document."""

from importlib.metadata import version
from typing import Annotated, Any

from fastapi import APIRouter, Query
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import BaseModel

from zbc_apps import ZBC, Bet, ErrorCode, NotFound, Refused, Status, tools
from zbc_apps.devnet.mempool import Dropped, Waiting
from zbc_apps.server.inputs import LARGEST_PAGE, Body, Cursor, TheNode, read_bet_reference, read_hash

Json = dict[str, Any]

VERSION = version("zbc-apps")


class Error(BaseModel):
    success: bool
    error: str
    code: int
    reason: str | None = None


def _properties(kind: str | list[str], *names: str) -> Json:
    return {name: {"type": kind} for name in names}


# The module reads the payload, so that it is read as a chain file's is. This only describes it.
_PAYLOAD_SCHEMA = {
    "type": "object",
    "properties": _properties("integer", "version", "timestamp", "transaction_type", "fee", "expiry")
    | _properties("string", "sender_account_address", "recipient_account_address", "transaction_body_bytes")
    | _properties("string", "signature", "message_hex", "transaction_bytes", "transaction_hash")
    | _properties(["integer", "string"], "survival")
    | _properties("object", "escrow"),
}

router = APIRouter(
    prefix="/api/v1",
    responses={
        "4XX": {"model": Error, "description": "Refused, or not found"},
        503: {"model": Error, "description": "Busy: the mempool is full, or the ledger cannot be read"},
    },
)


@router.get("/node/info")
def node_info(node: TheNode) -> Json:
    """The chain, and how to sign for it."""
    height, rules = node.module.tip.height, node.rules
    return {
        "genesis_hash": node.module.genesis.genesis_hash.hex().upper(),
        "signing_version": 2,
        "signing_tag": "ZBC-TX",
        "height": height,
        "blockchain_height": height,
        "version": f"zbc-apps {VERSION}",
        "synced": True,
        "read_only": node.mempool is None,
        "min_fee": str(rules.min_fee),
        "extra_games": rules.extra_games,
        "plugin_games": {str(app_type): plugin._asdict() for app_type, plugin in rules.plugin_games.items()},
    }


@router.post(
    "/transactions",
    status_code=202,
    openapi_extra={"requestBody": {"required": True, "content": {"application/json": {"schema": _PAYLOAD_SCHEMA}}}},
)
def submit_transaction(node: TheNode, body: Body) -> Json:
    """Place a solo bet. The devnet runs no other kind of transaction."""
    transaction = tools.parse_payload(body)
    try:
        transaction_hash, is_new = node.submit(transaction)
    except Refused as refusal:
        if refusal.code == ErrorCode.INSUFFICIENT_BALANCE:
            sender = bytes.fromhex(tools.transaction_payload(transaction)["sender_account_address"])
            if not node.has_account(sender):
                raise Refused(f"account does not exist: {refusal}", code=refusal.code) from None
        raise
    message = "accepted into the mempool" if is_new else "already known"
    return {
        "status": "success",
        "duplicate": not is_new,
        "message": message,
        "transaction_hash": transaction_hash.hex(),
    }


@router.get("/transactions/{transaction_hash}/status")
def transaction_status(node: TheNode, transaction_hash: str) -> JSONResponse:
    """`mempool`, `confirmed`, `dropped` with its reason, or `not_found`."""
    key = read_hash(transaction_hash)
    reply: Json = {"transaction_hash": key.hex()}
    match node.find(key):
        case Bet(height=height, app_id=app_id):
            return JSONResponse(reply | {"status": "confirmed", "block_height": height, "app_id": str(app_id)})
        case Waiting():
            return JSONResponse(reply | {"status": "mempool"})
        case Dropped(reason, message):
            return JSONResponse(reply | {"status": "dropped", "reason": reason, "message": message})
    return JSONResponse(
        reply | {"status": "not_found", "success": False, "error": "transaction not found", "code": 404}, 404
    )


@router.get("/transactions/{transaction_hash}")
def get_transaction(node: TheNode, transaction_hash: str) -> Json:
    """A mined or waiting transaction."""
    key = read_hash(transaction_hash)
    found = node.find(key)
    if not isinstance(found, Bet | Waiting):
        raise NotFound("transaction not found")
    height, index = (found.height, found.position) if isinstance(found, Bet) else (None, None)
    return {
        **tools.transaction_payload(found.transaction),
        "transaction_hash": key.hex(),
        "transaction_bytes": found.transaction.hex(),
        "block_height": height,
        "transaction_index": index,
    }


@router.get("/blocks/latest")
def latest_block(node: TheNode) -> Json:
    tip = node.module.tip
    hashes = {"block_hash": tip.hash.hex(), "seed": tip.seed.hex(), "root": tip.root.hex()}
    return {"height": tip.height, "timestamp": tip.timestamp} | hashes


@router.get("/accounts/{address}")
def get_account(node: TheNode, address: str) -> Json:
    """The ZBC balance; what is spendable leaves out the account's waiting bets."""
    account = tools.parse_address(address)
    if not node.has_account(account):
        raise NotFound("account not found: the account does not exist in this chain's built-in bank")
    balances, waiting = node.module.read().balances(account), node.mempool.waiting() if node.mempool else {}
    reserved = sum(entry.zbc_needed for entry in waiting.values() if entry.account == account)
    return {
        "address": tools.format_address(account),
        "balance": balances.get(ZBC, 0),
        "spendable_balance": max(0, balances.get(ZBC, 0) - reserved),
        "tokens": {str(token): str(amount) for token, amount in balances.items()},
    }


@router.get("/apps/{app_id}")
def get_receipt(node: TheNode, app_id: str) -> Json:
    """A bet's receipt, by app id or transaction hash."""
    return dict(node.module.read().receipt(read_bet_reference(app_id)))


@router.get("/pool")
def get_pool(node: TheNode) -> Json:
    """The tip, and each token's pool."""
    return dict(tools.pools_json(node.module.read()))


@router.get("/quote")
def get_quote(
    node: TheNode,
    bet: Annotated[str, Query(examples=["roulette red"])],
    stake: Annotated[int | None, Query(description="In atomic units; by default the largest allowed.")] = None,
    token: int = ZBC,
    plays: int = 1,
) -> Json:
    """The largest stake that a bet may have now, and what it would win."""
    return dict(tools.quote_json(node.module.read().quote(bet, token=token, stake=stake, plays=plays)))


@router.get("/odds")
def get_odds(bet: Annotated[str | None, Query(examples=["crash 2.50"])] = None) -> Json:
    """One bet's exact odds; with no bet, the names of all the bets, by game."""
    return {"games": tools.bet_names()} if bet is None else dict(tools.bet_odds(bet))


@router.get("/bets")
def list_bets(
    node: TheNode,
    account: str | None = None,
    game: str | None = None,
    status: Status | None = None,
    cursor: Cursor = None,
    limit: Annotated[int, Query(ge=1, le=LARGEST_PAGE)] = 50,
) -> Json:
    """Bets, newest first. Follow `next` until it is null: a filtered page may be short, or empty."""
    page = node.page(None if account is None else tools.parse_address(account), game, status, cursor, limit)
    return {"bets": [tools.bet_json(bet) for bet in page.bets], "next": page.next}


@router.get("/chain", response_class=StreamingResponse, responses={200: {"content": {"application/jsonl": {}}}})
def export_chain(node: TheNode) -> StreamingResponse:
    """The whole chain, as a file for `zbc-apps replay`."""
    lines = tools.chain_lines(node.module.genesis, node.module.read().blocks())
    return StreamingResponse(lines, media_type="application/jsonl")
