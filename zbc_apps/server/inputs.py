"""What the API and the pages both take from a request."""

import re
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import Depends, Query, Request

from zbc_apps import InputError
from zbc_apps.devnet.node import Node

LARGEST_PAGE = 200


async def _node(request: Request) -> Node:
    node: Node = request.app.state.node
    return node


async def _body(request: Request) -> bytes:
    return await request.body()


async def _form(request: Request) -> dict[str, str]:
    try:
        return dict(parse_qsl((await request.body()).decode(errors="replace"), max_num_fields=20))
    except ValueError:
        raise InputError("the form has too many fields") from None


TheNode = Annotated[Node, Depends(_node)]
Body = Annotated[bytes, Depends(_body)]
Form = Annotated[dict[str, str], Depends(_form)]
Cursor = Annotated[str | None, Query(pattern=r"^[0-9]{1,19}-[0-9]{1,9}$", description="The `next` of the page before.")]


def read_hex(text: str, size: int, name: str) -> bytes:
    digits = "".join(text.split()).lower().removeprefix("0x")
    if not re.fullmatch(f"[0-9a-f]{{{2 * size}}}", digits):
        raise InputError(f"{name} is {2 * size} hex digits")
    return bytes.fromhex(digits)


def read_hash(text: str) -> bytes:
    return read_hex(text, 32, "a transaction hash")


def read_integer(text: str, name: str) -> int:
    if not re.fullmatch(r"-?[0-9]{1,20}", text.strip()):
        raise InputError(f"{name} is a whole number")
    return int(text)


def read_bet_reference(text: str) -> int | bytes:
    return read_hash(text) if len(text.strip()) >= 32 else read_integer(text, "an app id")
