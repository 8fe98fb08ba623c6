"""A file or standard input as chunks of bytes, unzipped if need be.

An empty chunk means that a pipe has nothing more for now. Each stage passes it on, so that a
reader can finish the work it holds before the next read waits.
"""

import codecs
import json
import os
import select
import stat
import zlib
from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO, Self

from zbc_apps.errors import InputError, LimitExceeded
from zbc_apps.wire import limits

Chunks = Iterator[bytes]

_CHUNK_SIZE = 2**20
_PAUSE_SECONDS = 0.02
_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_WINDOW = zlib.MAX_WBITS | 16


def open_stream(path: str | os.PathLike[str]) -> BinaryIO:
    """`-` is standard input."""
    try:
        return open(os.dup(0) if path == "-" else path, "rb")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


class Source:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = "standard input" if path == "-" else os.fspath(path)
        self._stream = open_stream(path)
        self._descriptor = self._stream.fileno()
        status = os.fstat(self._descriptor)
        self.size = status.st_size if stat.S_ISREG(status.st_mode) else None
        self.position = 0

    def chunks(self) -> Chunks:
        start, chunks = peek(self._read())
        return _unzip(chunks) if start.startswith(_GZIP_MAGIC) else chunks

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self._stream.close()

    def _read(self) -> Chunks:
        while True:
            if self.size is None and not select.select([self._descriptor], [], [], _PAUSE_SECONDS)[0]:
                yield b""
            try:
                chunk = os.read(self._descriptor, _CHUNK_SIZE)
            except OSError as error:
                raise InputError(f"it cannot be read: {error.strerror}") from None
            if not chunk:
                return
            self.position += len(chunk)
            yield chunk


def read_text(path: str, limit: int = limits.RECORD_BYTES) -> str:
    """A whole small file, in any Unicode encoding. Bytes that are not text become U+FFFD."""
    text = bytearray()
    with Source(path) as source:
        for chunk in as_utf8(source.chunks()):
            text += chunk
            if len(text) > limit:
                raise LimitExceeded(f"{source.name} is over the limit of {limit:,} bytes")
    return text.decode("utf-8-sig", errors="replace")


def peek(chunks: Chunks) -> tuple[bytes, Chunks]:
    """The first four bytes, and the chunks from their start."""
    start = b""
    while len(start) < 4 and (chunk := next(chunks, None)) is not None:
        start += chunk
    return start[:4], chain([start] if start else [], chunks)


def as_utf8(chunks: Chunks) -> Chunks:
    """Text in any Unicode encoding, as UTF-8. A UTF-8 byte-order mark stays."""
    start, chunks = peek(chunks)
    encoding = json.detect_encoding(start)
    if encoding.startswith("utf-8"):
        yield from chunks
        return
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        for chunk in chunks:
            yield decoder.decode(chunk).encode()
        decoder.decode(b"", final=True)
    except UnicodeError:
        raise InputError(f"it starts as {encoding} text, and is damaged or cut short") from None


def _unzip(chunks: Chunks) -> Chunks:
    """A chunk at a time, so that a bomb meets the record limit before it fills memory."""
    member, unfinished = zlib.decompressobj(_GZIP_WINDOW), False
    try:
        for chunk in chunks:
            if not chunk:
                yield chunk
            data = chunk
            while data or unfinished:
                text = member.decompress(data, _CHUNK_SIZE)
                data, unfinished = member.unconsumed_tail, not member.eof
                if text:
                    yield text
                if member.eof:
                    data, member = member.unused_data.lstrip(b"\0"), zlib.decompressobj(_GZIP_WINDOW)
                elif not text and not data:
                    break
    except zlib.error as error:
        raise InputError(f"the gzip data is damaged ({error})") from None
    if unfinished:
        raise InputError("the gzip data is cut short")
