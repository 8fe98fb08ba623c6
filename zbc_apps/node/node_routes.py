"""The routes that ZooBC's clients call, and the faucet. The docstrings go in the OpenAPI document."""

from importlib.metadata import version
from typing import Annotated

from fastapi import Query
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from zbc_apps import ZBC, Bet, ErrorCode, NotFound, Refused, tools
from zbc_apps.node.bank import MinedTransfer
from zbc_apps.node.devnet import FAUCET_AMOUNT, Mined, Node
from zbc_apps.node.inputs import PAYLOAD_BODY, Body, Json, TheNode, api_router, read_address, read_hash
from zbc_apps.node.keys import PRODUCERS
from zbc_apps.node.mempool import Dropped, Waiting

VERSION = version("zbc-apps")


router = api_router()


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


@router.get("/nodes")
def list_nodes(node: TheNode) -> Json:
    """The devnet's producers, each with its owner. A read-only node keeps no registry."""
    nodes = [
        {"node_public_key": each.public_key.hex(), "account_address": each.owner.hex(), "registration_status": 0}
        for each in (PRODUCERS if node.mempool else ())
    ]
    return {"nodes": nodes}


@router.post("/transactions", status_code=202, openapi_extra=PAYLOAD_BODY)
def submit_transaction(node: TheNode, body: Body) -> Json:
    """Place a solo bet, or send ZBC. The devnet runs no other kind of transaction."""
    return _submit(node, tools.parse_payload(body))


class FaucetRequest(BaseModel):
    address: str


@router.post("/faucet", status_code=202)
def use_faucet(node: TheNode, request: FaucetRequest) -> Json:
    """Send play money to an address, from a test account."""
    return _submit(node, node.faucet_transfer(read_address(request.address), node.now())) | {"amount": FAUCET_AMOUNT}


def _submit(node: Node, transaction: bytes) -> Json:
    try:
        transaction_hash, is_new = node.submit(transaction)
    except Refused as refusal:
        if refusal.code == ErrorCode.INSUFFICIENT_BALANCE:
            sender = bytes.fromhex(tools.transaction_payload(transaction)["sender_account_address"])
            if not node.balances(sender):
                raise Refused(f"account does not exist: {refusal}", code=refusal.code) from None
        raise
    message = "accepted into the mempool" if is_new else "already known"
    return {
        "status": "success",
        "duplicate": not is_new,
        "message": message,
        "transaction_hash": transaction_hash.hex(),
    }


@router.get("/transactions/estimate-fee")
def estimate_fee(
    node: TheNode, _type: Annotated[int, Query(alias="type")] = 0, body_length: int = 0, message_length: int = 0
) -> Json:
    """The chain's minimum fee, which is enough for any transaction here."""
    return {"fee": node.rules.min_fee}


@router.get("/transactions/{transaction_hash}/status")
def transaction_status(node: TheNode, transaction_hash: str) -> JSONResponse:
    """`mempool`, `confirmed`, `dropped` with its reason, or `not_found`."""
    key = read_hash(transaction_hash)
    queue = list(node.mempool.waiting()) if node.mempool else []
    details: Json
    match found := node.find(key):
        case Bet(height=height) | MinedTransfer(height=height):
            status, description = "confirmed", f"It is in block {height}."
            details = {"block_height": height} | ({"app_id": str(found.app_id)} if isinstance(found, Bet) else {})
        case Waiting():
            queue += [key] * (key not in queue)  # it has only just come
            status, description = "mempool", "It is waiting for the next block."
            details = {"mempool_position": queue.index(key) + 1, "mempool_size": len(queue)}
        case Dropped(reason, message):
            status, description = "dropped", "No block could carry it."
            details = {"reason": reason, "message": message}
        case _:
            status, description = "not_found", "This node has not seen it."
            details = {"success": False, "error": "transaction not found", "code": 404}
    reply = {"transaction_hash": key.hex(), "status": status, "description": description} | details
    return JSONResponse(reply, 404 if found is None else 200)


@router.get("/transactions/{transaction_hash}")
def get_transaction(node: TheNode, transaction_hash: str) -> Json:
    """A mined or waiting transaction."""
    key = read_hash(transaction_hash)
    found = node.find(key)
    if not isinstance(found, Mined | Waiting):
        raise NotFound("transaction not found")
    height, index = (found.height, found.position) if isinstance(found, Mined) else (None, None)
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
    """The ZBC balance; what the account's waiting transactions need is locked, and the rest is spendable."""
    account = read_address(address)
    if (balances := node.balances(account)) is None:
        raise NotFound("account not found: this node has no balances, as they are its host's")
    if not balances:
        raise NotFound("account not found: the account does not exist")
    balance, waiting = balances.get(ZBC, 0), node.mempool.waiting() if node.mempool else {}
    locked = min(balance, sum(entry.zbc_needed for entry in waiting.values() if entry.account == account))
    return {
        "address": tools.format_address(account),
        "balance": balance,
        "spendable_balance": balance - locked,
        "locked_balance": locked,
        "total_balance": balance,
        "tokens": {str(token): str(amount) for token, amount in balances.items()},
    }
