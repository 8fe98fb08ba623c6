"""What the API and the pages both take from a request."""

import re
from typing import Annotated, Any
from urllib.parse import parse_qsl

from fastapi import APIRouter, Depends, Request
from pydantic import BaseModel

from zbc_apps import InputError, tools
from zbc_apps.analysis.bookkeeper import Bookkeeper
from zbc_apps.node.devnet import Node

Json = dict[str, Any]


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
            503: {"model": Error, "description": "Busy: the mempool is full, or the ledger cannot be read"},
        },
    )


async def _node(request: Request) -> Node:
    node: Node = request.app.state.node
    return node


async def _bookkeeper(request: Request) -> Bookkeeper:
    bookkeeper: Bookkeeper = request.app.state.bookkeeper
    return bookkeeper


async def _body(request: Request) -> bytes:
    return await request.body()


async def _form(request: Request) -> dict[str, str]:
    try:
        return dict(parse_qsl((await request.body()).decode(errors="replace"), max_num_fields=20))
    except ValueError:
        raise InputError("the form has too many fields") from None


TheNode = Annotated[Node, Depends(_node)]
TheBookkeeper = Annotated[Bookkeeper, Depends(_bookkeeper)]
Body = Annotated[bytes, Depends(_body)]
Form = Annotated[dict[str, str], Depends(_form)]


def read_hex(text: str, size: int, name: str) -> bytes:
    digits = _as_pasted(text).lower().removeprefix("0x")
    if not re.fullmatch(f"[0-9a-f]{{{2 * size}}}", digits):
        raise InputError(f"{name} is {2 * size} hex digits")
    return bytes.fromhex(digits)


def read_hash(text: str) -> bytes:
    return read_hex(text, 32, "a transaction hash")


def read_integer(text: str, name: str) -> int:
    if not re.fullmatch(r"-?[0-9]{1,20}", digits := _as_pasted(text, keep_spaces=True)):
        raise InputError(f"{name} is a whole number")
    return int(digits)


def read_bet_reference(text: str) -> int | bytes:
    return read_hash(text) if len(_as_pasted(text)) >= 32 else read_integer(text, "an app id")


def read_address(text: str) -> bytes:
    return tools.parse_address(text.strip().removeprefix("'"), check_case=True)


def _as_pasted(text: str, keep_spaces: bool = False) -> str:
    """Without what copying adds: invisible characters, line breaks, and the apostrophe of a spreadsheet's cell."""
    visible = (
        "".join(each for each in text if each.isprintable()).strip().removeprefix("'").replace("\N{MINUS SIGN}", "-")
    )
    return visible if keep_spaces else visible.replace(" ", "")
