"""What the API and the pages both take from a request, and the shape of the API's refusals."""

import re
from typing import Annotated, get_type_hints
from urllib.parse import parse_qsl

from fastapi import APIRouter, Depends, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from zbc_apps.analysis.asking import SPELLINGS
from zbc_apps.chain import values
from zbc_apps.chain.payload import EscrowPayload, Payload
from zbc_apps.errors import ErrorCode, InputError, NotFound
from zbc_apps.node.devnet import Devnet
from zbc_apps.node.view import FullNode, Node
from zbc_apps.wire.text import tidy

# The module reads the payload, so that it is read as a chain file's is. This only describes it.
_PAYLOAD_KEYS = get_type_hints(Payload) | {"transaction_bytes": str, "transaction_hash": str}
_JSON_TYPES = {int: "integer", str: "string", EscrowPayload: "object"}
_SCHEMA = {"type": "object", "properties": {key: {"type": _JSON_TYPES[kind]} for key, kind in _PAYLOAD_KEYS.items()}}
PAYLOAD_BODY = {"requestBody": {"required": True, "content": {"application/json": {"schema": _SCHEMA}}}}


class Error(BaseModel):
    success: bool
    error: str
    code: int
    reason: str | None = None


def error_response(status: int, text: str, reason: str | None = None, **more: object) -> JSONResponse:
    """ZooBC's error shape, plus the broken rule's name where there is one."""
    body = {"success": False, "error": text.encode(errors="replace").decode(), "code": status, **more}
    return JSONResponse(body | ({"reason": reason} if reason else {}), status)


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
        raise InputError("this node is read-only: it takes no transactions", code=ErrorCode.READ_ONLY)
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


def read_recipient(text: str) -> bytes:
    if could_be_a_key(text):
        raise InputError("64 hex digits could be a private key, which must stay secret. Give the address instead")
    return read_address(text)


def could_be_a_key(text: str) -> bool:
    return bool(re.fullmatch(r"(?i)'?(0x)?[0-9a-f]{64}", tidy(text)))


def read_integer(text: str, name: str) -> int:
    with values.located(name):
        return values.int64(text)
