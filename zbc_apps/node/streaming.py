"""Long queries, of which streams are one kind. Only a few run at once, and each ends when its client leaves."""

import asyncio
import os
import threading
import traceback
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import chain
from typing import BinaryIO

from starlette.concurrency import run_in_threadpool
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from zbc_apps.errors import LedgerBusy
from zbc_apps.node.view import Node, client_has_left

Pieces = Generator[bytes, None, None]

MOST_LONG_QUERIES = 4
_CHUNK_SIZE = 2**16
_SECONDS_FOR_A_CHUNK = 60
"""Our own server gives up on a reader sooner. A host's may never."""
_BROKEN_OFF = b"\nThe reply broke off here, and is incomplete."

_places = threading.Semaphore(MOST_LONG_QUERIES)


@contextmanager
def long_query() -> Iterator[None]:
    """Each takes a thread until it is done, and short requests need those too."""
    if not _places.acquire(blocking=False):
        raise LedgerBusy("this node is already answering several long queries; try again when one has finished")
    try:
        yield
    finally:
        _places.release()


class Stream(StreamingResponse):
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


def written_by(write: Callable[[BinaryIO], object]) -> Pieces:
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
    with long_query(), closing(pieces):
        for piece in node.giving_way(pieces):
            chunk += piece
            if len(chunk) >= _CHUNK_SIZE:
                yield bytes(chunk)
                chunk.clear()
        yield bytes(chunk)
