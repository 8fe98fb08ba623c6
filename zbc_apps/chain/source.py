"""The one way to open an input: a file or standard input, unzipped if it is gzipped."""

import codecs
import gzip
import io
import json
import os
import select
import stat
import zlib
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import chain
from types import SimpleNamespace
from typing import Any, BinaryIO, TextIO, cast

from zbc_apps.errors import InputError, LimitExceeded
from zbc_apps.wire import limits

FilePath = str | os.PathLike[str]
Chunks = Iterator[bytes]
"""An empty chunk means that a pipe has nothing more for now. Each stage passes it on, so that a reader can finish the
work that it holds before the next read waits."""

CHUNK_SIZE = 2**20
_PAUSE_SECONDS = 0.02
_GZIP_START = b"\x1f"


class Source(io.RawIOBase):
    def __init__(self, path: FilePath) -> None:
        self.name = "standard input" if path == "-" else os.fspath(path)
        self._file = open_stream(path)
        status = os.fstat(self._file.fileno())
        self.size = status.st_size if stat.S_ISREG(status.st_mode) else None
        self.position = 0
        """How much of `size` has been read."""

    def read(self, size: int = -1) -> bytes:
        """At most `size` bytes, and none only at the end."""
        try:
            return self._content.read1(size)
        except EOFError:
            raise InputError("the gzip data is cut short") from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"the gzip data is damaged ({error})") from None
        except OSError as error:
            raise InputError(f"it cannot be read: {error.strerror}") from None

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readable(self) -> bool:
        return True

    def chunks(self) -> Chunks:
        while True:
            if self.size is None and not select.select([self._file], [], [], _PAUSE_SECONDS)[0]:
                yield b""
            if not (chunk := self.read(CHUNK_SIZE)):
                return
            self.position = self.position + len(chunk) if self.size is None else self._file.tell()
            yield chunk

    def text(self, errors: str) -> TextIO:
        """In any Unicode encoding, with its line ends as they are."""
        buffered = io.BufferedReader(self)
        return io.TextIOWrapper(buffered, json.detect_encoding(buffered.peek()), errors, newline="")

    def __exit__(self, *_exception: object) -> None:
        self._file.close()

    @cached_property
    def _content(self) -> io.BufferedIOBase:
        file = self._file
        if not file.peek().startswith(_GZIP_START):
            return file
        # On a pipe, gzip must not wait for a full buffer. Only its two magic bytes have to come whole.
        eager = SimpleNamespace(read=lambda size: file.read1(size) if size > 2 else file.read(size))
        return gzip.GzipFile(fileobj=eager, mode="rb")


def open_input(path: FilePath) -> BinaryIO:
    """For a reader that only calls `read`, as that of snapshots does."""
    return cast(BinaryIO, Source(path))


def open_stream(path: FilePath) -> io.BufferedReader:
    """The bytes as they are stored. `-` is standard input."""
    try:
        return open(os.dup(0) if path == "-" else path, "rb")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def read_text(path: str, limit: int = limits.RECORD_BYTES) -> str:
    """A whole small file, in any Unicode encoding. Bytes that are not text become U+FFFD."""
    with Source(path) as source:
        if len(text := source.text("replace").read(limit + 1)) > limit:
            raise LimitExceeded(f"{source.name} is over the limit of {limit:,} characters")
    return text


def read_lines(text: TextIO, longest: int) -> Iterator[str]:
    for line in iter(partial(text.readline, longest + 2), ""):
        if len(line.rstrip("\r\n")) > longest:
            raise LimitExceeded(f"a line is over the limit of {longest:,} characters")
        yield line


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
        yield from (decoder.decode(chunk).encode() for chunk in chunks)
        decoder.decode(b"", final=True)
    except UnicodeError:
        raise InputError(f"it starts as {encoding} text, and is damaged or cut short") from None
