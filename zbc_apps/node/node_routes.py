"""The routes that ZooBC's clients call, the faucet, health and metrics. The docstrings go in the OpenAPI document."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily
from prometheus_client.registry import Collector
from pydantic import BaseModel

from zbc_apps import __version__
from zbc_apps.analysis.asking import BlockQuery, Source
from zbc_apps.chain.payload import parse_payload, transaction_payload
from zbc_apps.chain.replies import Json
from zbc_apps.chain.values import sized_data
from zbc_apps.errors import ErrorCode, NotFound, Refused
from zbc_apps.host.bets import Bet
from zbc_apps.node import inputs
from zbc_apps.node.bank import MinedTransfer
from zbc_apps.node.devnet import FAUCET_AMOUNT
from zbc_apps.node.inputs import Body, TheDevnet, TheFullNode, TheNode
from zbc_apps.node.mempool import Dropped, Waiting
from zbc_apps.node.view import FullNode, Mined, Node
from zbc_apps.wire.accounts import format_address
from zbc_apps.wire.primitives import ZBC
from zbc_apps.wire.transaction import parse_head

_POOL_GAUGES = ("balance", "owed", "debts", "open_bets", "open_stakes", "max_payout", "budget", "oldest_debt")
_read_hash = sized_data(32)

router, metrics_router = inputs.api_router(), APIRouter()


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
        "version": f"zbc-apps {__version__}",
        "rules_hash": node.module.genesis.rules_hash.hex(),
        "synced": node.is_synced(),
        "read_only": not isinstance(node, FullNode),
        "min_fee": str(rules.min_fee),
        "extra_games": rules.extra_games,
        "plugin_games": {str(app_type): plugin._asdict() for app_type, plugin in rules.plugin_games.items()},
    }


@router.get("/nodes")
def list_nodes(node: TheNode) -> Json:
    """The producers, each with its owner. A read-only node keeps no registry."""
    nodes = [
        {"node_public_key": key.hex(), "account_address": owner.hex(), "registration_status": 0}
        for key, owner in (node.registry.items() if isinstance(node, FullNode) else ())
    ]
    return {"nodes": nodes}


@router.post("/transactions", status_code=202, openapi_extra=inputs.PAYLOAD_BODY)
def submit_transaction(node: TheFullNode, body: Body) -> Json:
    """Place a solo bet, or send ZBC. The node runs no other kind of transaction."""
    return _submit(node, parse_payload(body))


class FaucetRequest(BaseModel):
    address: str


@router.post("/faucet", status_code=202)
def use_faucet(node: TheDevnet, request: FaucetRequest) -> Json:
    """Send play money to an address, from a test account."""
    transfer = node.faucet_transfer(inputs.read_recipient(request.address), node.now())
    return _submit(node, transfer) | {"amount": FAUCET_AMOUNT}


def _submit(node: FullNode, transaction: bytes) -> Json:
    try:
        transaction_hash, is_new = node.submit(transaction)
    except Refused as refusal:
        if refusal.code == ErrorCode.INSUFFICIENT_BALANCE and not node.balances(parse_head(transaction)[0].sender):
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
    key = _read_hash(transaction_hash)
    queue = list(node.waiting())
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
    key = _read_hash(transaction_hash)
    found = node.find(key)
    if not isinstance(found, Mined | Waiting):
        raise NotFound("transaction not found")
    height, index = (found.height, found.position) if isinstance(found, Mined) else (None, None)
    return {
        **transaction_payload(found.transaction),
        "transaction_hash": key.hex(),
        "transaction_bytes": found.transaction.hex(),
        "block_height": height,
        "transaction_index": index,
    }


@router.get("/blocks/latest")
def latest_block(node: TheNode) -> Json:
    source = Source(node.module)
    return dict(BlockQuery(height=source.reader.tip.height, events=False).answer(source))


@router.get("/accounts/{address}")
def get_account(node: TheNode, address: str) -> Json:
    """The ZBC balance; what the account's waiting transactions need is locked, and the rest is spendable."""
    account = inputs.read_address(address)
    if (balances := node.balances(account)) is None:
        raise NotFound("account not found: this node has no balances, as they are its host's")
    if not balances:
        raise NotFound("account not found: the account does not exist")
    balance, waiting = balances.get(ZBC, 0), node.waiting()
    locked = min(balance, sum(entry.zbc_needed for entry in waiting.values() if entry.account == account))
    return {
        "address": format_address(account),
        "balance": balance,
        "spendable_balance": balance - locked,
        "locked_balance": locked,
        "total_balance": balance,
        "tokens": {str(token): str(amount) for token, amount in balances.items()},
    }


@router.get("/health")
def get_health(node: TheNode) -> JSONResponse:
    """200, or 503 with a message for each of the `causes`."""
    if causes := node.troubles():
        return inputs.error_response(503, "; ".join(causes.values()), causes=causes)
    return JSONResponse({"success": True, "causes": causes})


class _NodeCollector(Collector):
    def __init__(self, node: Node) -> None:
        self._node = node

    def collect(self) -> Iterator[Metric]:
        metrics = self._node.module.metrics()
        mempool = {"mempool_size": len(self._node.waiting())} if isinstance(self._node, FullNode) else {}
        for name, value in metrics.counters.items():
            yield CounterMetricFamily(f"zbc_apps_{name}", f"{_words(name)} since the ledger was opened.", value)
        for name, value in (metrics.gauges | mempool).items():
            yield GaugeMetricFamily(f"zbc_apps_{name}", f"{_words(name)}.", value)
        yield InfoMetricFamily("zbc_apps_rules", "The hash of the rules.", {"rules_hash": metrics.rules_hash.hex()})
        by_token = {name: {pool.token: getattr(pool, name) or 0 for pool in metrics.pools} for name in _POOL_GAUGES}
        by_token["loss_limit_room"] = {pool.token: pool.loss_limit.room for pool in metrics.pools if pool.loss_limit}
        for name, values in by_token.items():
            family = GaugeMetricFamily(f"zbc_apps_pool_{name}", f"{_words(name)} of a token's pool.", labels=["token"])
            for token, value in values.items():
                family.add_metric([str(token)], value)
            yield family


def _words(name: str) -> str:
    return name.replace("_", " ").capitalize()


@metrics_router.get("/metrics")
def get_metrics(node: TheNode) -> Response:
    return Response(generate_latest(_NodeCollector(node)), media_type=CONTENT_TYPE_LATEST)
