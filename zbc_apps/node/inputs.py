"""What the API and the pages both take from a request."""

from typing import Annotated, Any
from urllib.parse import parse_qsl

from fastapi import APIRouter, Depends, Request
from pydantic import BaseModel

from zbc_apps.analysis.asking import SPELLINGS
from zbc_apps.chain import values
from zbc_apps.errors import AppsError, ErrorCode, InputError, NotFound
from zbc_apps.node.devnet import Devnet
from zbc_apps.node.view import FullNode, Node

Json = dict[str, Any]


class ReadOnly(AppsError):
    code = ErrorCode.READ_ONLY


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

PAYLOAD_BODY = {"requestBody": {"required": True, "content": {"application/json": {"schema": _PAYLOAD_SCHEMA}}}}


def api_router() -> APIRouter:
    return APIRouter(
        prefix="/api/v1",
        responses={
            "4XX": {"model": Error, "description": "Refused, or not found"},
            503: {"model": Error, "description": "Busy, stopping, or unable to answer from its ledger"},
        },
    )


async def _node(request: Request) -> Node:
    node: Node = request.app.state.node
    return node


async def _full_node(request: Request) -> FullNode:
    if not isinstance(node := request.app.state.node, FullNode):
        raise ReadOnly("this node is read-only: it takes no transactions")
    return node


async def _devnet(request: Request) -> Devnet:
    if not isinstance(node := await _full_node(request), Devnet):
        raise NotFound("faucet not found: only a devnet has one")
    return node


async def _body(request: Request) -> bytes:
    return await request.body()


async def _form(request: Request) -> dict[str, str]:
    try:
        return dict(parse_qsl((await request.body()).decode(errors="replace"), max_num_fields=20))
    except ValueError:
        raise InputError("the form has too many fields") from None


TheNode = Annotated[Node, Depends(_node)]
TheFullNode = Annotated[FullNode, Depends(_full_node)]
TheDevnet = Annotated[Devnet, Depends(_devnet)]
Body = Annotated[bytes, Depends(_body)]
Form = Annotated[dict[str, str], Depends(_form)]

read_address: values.Convert[bytes] = SPELLINGS["address"].read
read_bet_reference: values.Convert[int | bytes] = SPELLINGS["id"].read


def read_hex(text: str, size: int, name: str) -> bytes:
    return values.Fields({name: text}).get(name, values.sized_data(size))


def read_hash(text: str) -> bytes:
    return read_hex(text, 32, "transaction hash")


def read_integer(text: str, name: str) -> int:
    return values.Fields({name: text}).get(name, values.int64)
