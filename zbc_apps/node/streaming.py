"""Long replies and long queries, neither of which may hold up the rest of the node."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from typing import BinaryIO

from fastapi.responses import StreamingResponse

from zbc_apps import LedgerBusy

_CHUNK_SIZE = 2**16
_long_queries = threading.Semaphore(4)


@contextmanager
def long_query() -> Iterator[None]:
    """Each takes a thread until it is done, and short requests need those too."""
    if not _long_queries.acquire(blocking=False):
        raise LedgerBusy("this node is already answering several long queries; try again when one has finished")
    try:
        yield
    finally:
        _long_queries.release()


def stream(pieces: Iterable[bytes], media_type: str) -> StreamingResponse:
    """An error before the first chunk is an ordinary refusal. A later one breaks the connection, visibly."""
    chunks = _in_chunks(pieces)
    return StreamingResponse(chain([next(chunks)], chunks), media_type=media_type)


def written_by(write: Callable[[BinaryIO], object]) -> Iterator[bytes]:
    """What a function writes to a file, as fast as it is read. If the reader leaves, its next write fails."""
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
