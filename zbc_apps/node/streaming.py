"""Long queries, of which streams are one kind. Only a few run at once, and each ends when its client leaves."""

import asyncio
import os
import threading
import traceback
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from itertools import chain
from typing import BinaryIO

from starlette.concurrency import run_in_threadpool
from starlette.responses import StreamingResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from zbc_apps.errors import LedgerBusy
from zbc_apps.node.view import client_has_left

MOST_LONG_QUERIES = 4
_CHUNK_SIZE = 2**16
_SECONDS_FOR_A_CHUNK = 60
"""Our own server gives up on a reader sooner. A host's may never."""
_BROKEN_OFF = b"\nThe reply broke off here, and is incomplete."

_places = threading.Semaphore(MOST_LONG_QUERIES)
_held = ContextVar[list[ExitStack]]("held")
"""What the request's streams hold until the reply ends, however it ends."""


async def answer(app: ASGIApp, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
    """Run a request whose body has been read, so that all there is left to receive is its client's leaving."""
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def receive_again() -> Message:
        return unread.pop() if unread else await asyncio.shield(leaving)

    leaving = asyncio.ensure_future(receive())
    client_has_left.set(leaving.done)
    held: list[ExitStack] = []
    _held.set(held)
    try:
        await app(scope, receive_again, send)
    finally:
        leaving.cancel()
        for stack in held:
            await run_in_threadpool(stack.close)


@contextmanager
def long_query() -> Iterator[None]:
    """Each takes a thread until it is done, and short requests need those too."""
    if not _places.acquire(blocking=False):
        raise LedgerBusy("this node is already answering several long queries; try again when one has finished")
    try:
        yield
    finally:
        _places.release()


def stream(pieces: Iterable[bytes], media_type: str) -> StreamingResponse:
    """An error before the first chunk is an ordinary refusal. A later one breaks the connection, visibly."""
    _held_to_the_end().enter_context(long_query())
    chunks = _in_chunks(pieces)
    return _Stream(chain([next(chunks)], chunks), media_type=media_type)


def written_by(write: Callable[[BinaryIO], object]) -> Iterator[bytes]:
    """What a function writes to a file, as fast as it is read. When the reply ends, its next write fails."""
    return _held_to_the_end().enter_context(closing(_piped(write)))


class _Stream(StreamingResponse):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_chunk(chunk: object, is_last: bool = False) -> None:
            async with asyncio.timeout(_SECONDS_FOR_A_CHUNK):
                await send({"type": "http.response.body", "body": chunk, "more_body": not is_last})

        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        try:
            async for chunk in self.body_iterator:
                await send_chunk(chunk)
        except Exception as error:
            if client_has_left.get()():
                traceback.clear_frames(error.__traceback__)  # they hold a view of the ledger
                return
            # HTTP/1.0 ends every reply by closing, so only the content can show that this one failed.
            if scope["http_version"] == "1.0" and not isinstance(error, TimeoutError):
                await send_chunk(_BROKEN_OFF)
            raise
        await send_chunk(b"", is_last=True)


def _held_to_the_end() -> ExitStack:
    _held.get().append(stack := ExitStack())
    return stack


def _piped(write: Callable[[BinaryIO], object]) -> Generator[bytes, None, None]:
    read_end, write_end = os.pipe()

    def run() -> None:
        with open(write_end, "wb") as out:
            write(out)

    with ThreadPoolExecutor(1) as thread, open(read_end, "rb") as source:
        writing = thread.submit(run)
        yield from iter(lambda: source.read(_CHUNK_SIZE), b"")
        writing.result()


def _in_chunks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    chunk = bytearray()
    for piece in pieces:
        chunk += piece
        if len(chunk) >= _CHUNK_SIZE:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk)
