"""This project's own routes, which only read. The docstrings go in the OpenAPI document.

Some queries are long, as every stream is. Only a few of those run at once, and each ends when its client leaves.
"""

import asyncio
import json
import os
import re
import threading
import time
import traceback
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from dataclasses import MISSING, fields, replace
from itertools import chain, islice
from typing import Any, BinaryIO, NamedTuple, TypeVar

from fastapi import Request
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool
from starlette.types import Receive, Scope, Send

from zbc_apps.analysis.asking import Query, Source, query, spelling_of
from zbc_apps.analysis.queries import QUERIES, BetsJson, BetsQuery, FeedQuery, QuoteQuery, RiskQuery, SnapshotQuery
from zbc_apps.chain.chain_files import chain_lines
from zbc_apps.chain.payload import parse_payload
from zbc_apps.chain.replies import AnyJson, Json, bet_json
from zbc_apps.chain.values import Fields
from zbc_apps.errors import InputError, LedgerBusy, quoted
from zbc_apps.host.bets import Bet, BetFilter, Status, argument
from zbc_apps.host.reader import Reader
from zbc_apps.node.inputs import PAYLOAD_BODY, Body, TheNode, api_router
from zbc_apps.node.view import Node, client_has_left
from zbc_apps.wire.primitives import check_integer

LARGEST_PAGE = 200
MOST_BETS_SCANNED = 5000
OLDEST = "0-0"
"""As `after`, it gives the last page."""
_MOST_DEBTS_SORTED = 20_000
_SECONDS_BETWEEN_LOOKS = 0.2
MOST_LONG_QUERIES = 4
_CHUNK_SIZE = 2**16
_SECONDS_FOR_A_CHUNK = 60
"""Our own server gives up on a reader sooner. A host's may never."""
_BROKEN_OFF = b"\nThe reply broke off here, and is incomplete."
_JSON_LINES = "application/jsonl"
_BYTES = "application/octet-stream"

Asked = TypeVar("Asked", bound=Query[AnyJson])
Pieces = Generator[bytes, None, None]

router = api_router()
_places = threading.Semaphore(MOST_LONG_QUERIES)


class PageJson(BetsJson):
    next: str | None
    previous: str | None


@query("page", "bets")
class PageQuery(BetFilter, Query[PageJson]):
    """Bets, newest first. Follow `next` until it is null: a filtered page may be short, or empty."""

    cursor: str | None = argument("text", "A page's `next`, for the older bets.", default=None)
    after: str | None = argument("text", "A page's `previous`, for the newer bets.", default=None)
    limit: int = argument("integer", f"From 1 to {LARGEST_PAGE}; by default 50.", default=50)

    def answer(self, source: Source) -> PageJson:
        size = check_integer("limit", self.limit, 1, LARGEST_PAGE)
        bets, older, newer = page_of(source.reader, self, size, self.cursor, self.after)
        return {"bets": list(map(bet_json, bets)), "next": older, "previous": newer, **source.coverage()}


class Page(NamedTuple):
    bets: list[Bet]
    older: str | None
    """Pass it as `before`."""
    newer: str | None
    """Pass it as `after`."""


def page_of(reader: Reader, wanted: BetFilter, size: int, before: str | None = None, after: str | None = None) -> Page:
    """A rare filter gives short pages, as each looks at a bounded number of bets."""
    if before and after:
        raise InputError("a page is either before one bet or after one, and not both")
    height, position = _read_cursor(before or after or f"{reader.tip.height + 1}-0")
    indexed = BetFilter(
        account=wanted.account, first=wanted.first, last=wanted.last, since=wanted.since, until=wanted.until
    )
    if _is_quick_to_list(reader, wanted):
        indexed = replace(indexed, status=wanted.status, token=wanted.token)
    if after:
        listed = reader.select(replace(indexed, first=max(wanted.first, height)))
        beyond = (bet for bet in listed if (bet.height, bet.position) > (height, position))
    else:
        listed = reader.select(replace(indexed, last=min(wanted.last, height)), newest_first=True)
        beyond = (bet for bet in listed if (bet.height, bet.position) < (height, position))
    found, last = list[Bet](), None
    for last in islice(beyond, MOST_BETS_SCANNED):
        if wanted.admits(last):
            found.append(last)
            if len(found) == size:
                break
    onward = f"{last.height}-{last.position}" if last and next(beyond, None) else None
    if after:
        return Page(found[::-1], None if after == OLDEST else f"{height}-{position + 1}", onward)
    return Page(found, onward, f"{height}-{position - 1}" if before else None)


def _is_quick_to_list(reader: Reader, wanted: BetFilter) -> bool:
    """The ledger lists pending and owed bets by sorting them all. Where debts are that many, a scan soon meets them."""
    if wanted.status == Status.OWED and wanted.account is None:
        pools = reader.pools() if wanted.token is None else [reader.pool(wanted.token)]
        return sum(pool.debts for pool in pools) <= _MOST_DEBTS_SORTED
    return wanted.status in (Status.PENDING, Status.OWED)


def _read_cursor(text: str) -> tuple[int, int]:
    if parts := re.fullmatch(r"([0-9]{1,19})-(-?[0-9]{1,9})", text):
        return int(parts[1]), int(parts[2])
    raise InputError("the cursor does not mark a place in the list; start again from the first page")


def _read(record: type[Asked], request: Request) -> Asked:
    """A misspelt or repeated filter is refused, since to pass over it would answer another question."""
    for key in request.query_params:
        if key not in (known := record.known_keys()):
            raise InputError(f"{quoted(key)} is not a parameter here; it takes {', '.join(known) or 'none'}")
        if len(request.query_params.getlist(key)) > 1:
            raise InputError(f"{key} is given more than once, and takes only one value")
    return record.read(Fields({**request.query_params, **request.path_params}))


def _parameters(record: type[Query[AnyJson]]) -> Json:
    """The record's fields, as OpenAPI describes them."""
    in_path = [field.name for field in fields(record) if f"{{{field.name}}}" in (record.route or "")]
    parameters = [
        {
            "name": field.name,
            "in": "path" if field.name in in_path else "query",
            "required": field.name in in_path or field.default is MISSING,
            "description": field.metadata["help"],
            "schema": {"type": spelling_of(field).json_type},
        }
        for field in fields(record)
    ]
    return {"parameters": parameters}


def _source(node: Node) -> Source:
    return Source(node.module, lambda _blocks: node.give_way())


@contextmanager
def _long_query() -> Iterator[None]:
    """Each takes a thread until it is done, and short requests need those too."""
    if not _places.acquire(blocking=False):
        raise LedgerBusy("this node is already answering several long queries; try again when one has finished")
    try:
        yield
    finally:
        _places.release()


def _endpoint(record: type[Query[AnyJson]]) -> Callable[..., Json]:
    def answer(request: Request, node: TheNode) -> Json:
        asked = _read(record, request)
        if isinstance(asked, QuoteQuery):
            node.check_can_advise()
        if isinstance(asked, RiskQuery):  # the only one whose length the client chooses
            asked.check_is_short()
        with _long_query() if asked.is_long else nullcontext():
            return dict(asked.answer(_source(node)))

    answer.__doc__ = record.__doc__
    return answer


@router.get("/feed", openapi_extra=_parameters(FeedQuery), description=FeedQuery.__doc__)
async def follow_blocks(request: Request, node: TheNode) -> Json:
    """A waiting client holds no thread."""
    asked = _read(FeedQuery, request)
    deadline = time.monotonic() + asked.wait
    while True:
        reply = await run_in_threadpool(lambda: asked.answer(_source(node)))
        if reply["blocks"] or time.monotonic() >= deadline or node.is_stopping or client_has_left.get()():
            return dict(reply)
        await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)


_RECORDS: list[type[Query[AnyJson]]] = [*QUERIES.values(), PageQuery]
for record in _RECORDS:
    if record.route and record is not FeedQuery:
        router.get(f"/{record.route}", name=record.__name__, openapi_extra=_parameters(record))(_endpoint(record))


@router.post("/check", openapi_extra=PAYLOAD_BODY)
def check_transaction(node: TheNode, body: Body, now: int | None = None) -> Json:
    """A bet's admission, as the mempool would judge it. Nothing is placed."""
    node.check_can_advise()
    admitted = node.module.check(parse_payload(body), int(time.time()) if now is None else now)
    return {"app_id": str(admitted.app_id)}


def _streams(media_type: str) -> dict[str, Any]:
    return {"response_class": StreamingResponse, "responses": {200: {"content": {media_type: {}}}}}


@router.get("/bets.jsonl", openapi_extra=_parameters(BetsQuery), **_streams(_JSON_LINES))
def stream_bets(request: Request, node: TheNode) -> StreamingResponse:
    """All the chosen bets, oldest first, one a line."""
    rows = _read(BetsQuery, request).rows(_source(node))
    return _Stream(node, (json.dumps(row).encode() + b"\n" for row in rows), _JSON_LINES)


@router.get("/chain", **_streams(_JSON_LINES))
def export_chain(node: TheNode) -> StreamingResponse:
    """The whole chain, as a file for `zbc-apps replay`."""
    return _Stream(node, chain_lines(node.module.genesis, node.module.read().blocks()), _JSON_LINES)


@router.get("/snapshot", openapi_extra=_parameters(SnapshotQuery), **_streams(_BYTES))
def export_snapshot(request: Request, node: TheNode) -> StreamingResponse:
    """A snapshot, for `zbc-apps snapshot import`."""
    wanted, reader = _read(SnapshotQuery, request), node.module.read()
    chunks = _written_by(lambda out: reader.export_snapshot(out, state_only=wanted.state_only, height=wanted.height))
    return _Stream(node, chunks, _BYTES)


class _Stream(StreamingResponse):
    """An error before the first chunk is an ordinary refusal. A later one breaks the connection, visibly."""

    def __init__(self, node: Node, pieces: Pieces, media_type: str) -> None:
        self._chunks = _in_chunks(node, pieces)
        super().__init__(chain([next(self._chunks)], self._chunks), media_type=media_type)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_chunk(chunk: object, is_last: bool = False) -> None:
            async with asyncio.timeout(_SECONDS_FOR_A_CHUNK):
                await send({"type": "http.response.body", "body": chunk, "more_body": not is_last})

        try:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            async for chunk in self.body_iterator:
                await send_chunk(chunk)
            await send_chunk(b"", is_last=True)
        except Exception as error:
            if client_has_left.get()():
                traceback.clear_frames(error.__traceback__)  # they hold a view of the ledger
                return
            # HTTP/1.0 ends every reply by closing, so only the content can show that this one failed.
            if scope["http_version"] == "1.0" and not isinstance(error, TimeoutError):
                await send_chunk(_BROKEN_OFF)
            raise
        finally:
            await run_in_threadpool(self._chunks.close)


def _written_by(write: Callable[[BinaryIO], object]) -> Pieces:
    """What a function writes to a file, as fast as it is read. Once this is closed, its next write fails."""
    read_end, write_end = os.pipe()

    def run() -> None:
        with open(write_end, "wb") as out:
            write(out)

    with ThreadPoolExecutor(1) as thread, open(read_end, "rb") as source:
        writing = thread.submit(run)
        yield from iter(lambda: source.read(_CHUNK_SIZE), b"")
        writing.result()


def _in_chunks(node: Node, pieces: Pieces) -> Pieces:
    chunk = bytearray()
    with _long_query(), closing(pieces):
        for piece in node.giving_way(pieces):
            chunk += piece
            if len(chunk) >= _CHUNK_SIZE:
                yield bytes(chunk)
                chunk.clear()
        yield bytes(chunk)
