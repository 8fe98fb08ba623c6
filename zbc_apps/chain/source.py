"""The one way to read an input: a file or standard input, unzipped if it is gzipped.

Its records may be JSON Lines, pretty-printed JSON, one JSON array, or msgpack.
"""

import codecs
import gzip
import io
import json
import os
import re
import select
import stat
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from types import SimpleNamespace
from typing import Any, BinaryIO, NamedTuple, Self, TextIO

import msgpack

from zbc_apps.chain.values import Inexact, error_at, located
from zbc_apps.errors import InputError, LimitExceeded, quoted
from zbc_apps.wire import limits
from zbc_apps.wire.limits import MAPS, USUAL, Limits, check_packed, check_record, count_nested, too_deep

FilePath = str | os.PathLike[str]
Chunks = Iterator[bytes]
"""An empty chunk means that a pipe has nothing more for now. Each stage passes it on, so that a reader can finish the
work that it holds before the next read waits."""

CHUNK_SIZE = 2**20
_PAUSE_SECONDS = 0.02
_GZIP_START = b"\x1f"
_BETWEEN_RECORDS = re.compile(r"[ \t\n\r\f\v,\x1a\xef\xbb\xbf]*")  # the last three spell a byte-order mark
_JSON_START = re.compile(rb"[\s\xef\xbb\xbf]*([{\[]|$)|(.*\n){1,9}\{")  # after a comment too, which is then named
_LONGEST_TOKEN = len(r"\ud83c\udfb2")


class Source:
    def __init__(self, path: FilePath) -> None:
        self.name = "standard input" if path == "-" else os.fspath(path)
        self._file = open_stream(path)
        status = os.fstat(self._file.fileno())
        self.size = status.st_size if stat.S_ISREG(status.st_mode) else None
        self.position = 0
        """How much of `size` has been read."""

    def chunks(self) -> Chunks:
        try:
            content = _unzipped(self._file)
            while chunk := content.read1(CHUNK_SIZE):
                self.position = self.position + len(chunk) if self.size is None else self._file.tell()
                yield chunk
                if self.size is None and not select.select([self._file], [], [], _PAUSE_SECONDS)[0]:
                    yield b""
        except EOFError:
            raise InputError("the gzip data is cut short") from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"the gzip data is damaged ({error})") from None
        except OSError as error:
            raise InputError(f"it cannot be read: {error.strerror}") from None

    def text(self, errors: str) -> TextIO:
        """In any Unicode encoding, with its line ends as they are."""
        file = as_file(self.chunks())
        return io.TextIOWrapper(file, json.detect_encoding(file.peek()), errors, newline="")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self._file.close()


def _unzipped(file: io.BufferedReader) -> io.BufferedIOBase:
    if not file.peek().startswith(_GZIP_START):
        return file
    # On a pipe, gzip must not wait for a full buffer. Only its two magic bytes have to come whole.
    eager = SimpleNamespace(read=lambda size: file.read1(size) if size > 2 else file.read(size))
    return gzip.GzipFile(fileobj=eager, mode="rb")


class _ChunksAsFile(io.RawIOBase):
    def __init__(self, chunks: Chunks) -> None:
        self._chunks, self._rest = filter(None, chunks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size


def as_file(chunks: Chunks) -> io.BufferedReader:
    return io.BufferedReader(_ChunksAsFile(chunks))


@contextmanager
def open_input(path: FilePath) -> Iterator[BinaryIO]:
    with Source(path) as source:
        yield as_file(source.chunks())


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


class Record(NamedTuple):
    place: str
    """Such as `line 12`."""
    value: Any


def read_records(chunks: Chunks, limits: Limits = USUAL) -> Iterator[Record | None]:
    """None marks a pause in a pipe's input."""
    start, chunks = peek(chunks)
    return (_msgpack_records if start and start[0] in MAPS else _json_records)(chunks, limits)


def read_file(path: str) -> Iterator[Record]:
    with Source(path) as source, located(source.name):
        for place, value in filter(None, read_records(source.chunks())):
            yield Record(f"{source.name}: {place}", value)


def holds_records(path: str) -> bool:
    """Whether it starts as JSON or msgpack does."""
    with Source(path) as source, located(source.name):
        start, chunks = peek(source.chunks())
        return (bool(start) and start[0] in MAPS) or bool(_JSON_START.match(next(as_utf8(chunks), b"")[:4096]))


def parse_json(data: bytes, limits: Limits = USUAL) -> Any:
    """The one JSON object in a request or a pasted text."""
    return only_record(_json_records(iter([data]), limits)).value


def only_record(records: Iterable[Record | None]) -> Record:
    stream = filter(None, records)
    first = next(stream, None)
    if first is None:
        raise InputError("the input is empty; one JSON object was expected")
    if second := next(stream, None):
        raise InputError(f"{second.place}: a second record starts here; one JSON object was expected")
    return first


def _sliced(chunks: Chunks) -> Chunks:
    """Limits are checked between chunks, so none may be large."""
    return (chunk[at : at + CHUNK_SIZE] for chunk in chunks for at in range(0, len(chunk) or 1, CHUNK_SIZE))


def _unique_keys(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise InputError(f"duplicate key {quoted(Counter(key for key, _ in pairs).most_common(1)[0][0])}")
    return record


_JSON = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_float=Inexact, parse_constant=Inexact)


def _json_records(chunks: Chunks, limits: Limits) -> Iterator[Record | None]:
    """The text has a character for each byte, so that sizes are in bytes, and one emoji cannot quadruple it."""
    unread, line, is_first, in_array = bytearray(), 1, True, False
    values = enough = blank = last_size = 0
    try:
        for chunk in chain(_sliced(as_utf8(chunks)), [None]):
            if chunk:
                unread += chunk
                if len(unread) <= enough and (values := values + _count_values(chunk)) <= limits.record_values:
                    continue
            text, at = unread.decode("latin-1"), 0
            while True:
                gap = (_BETWEEN_RECORDS.match(text, at) or [""])[0]
                at, line, blank = at + len(gap), line + gap.count("\n"), blank + len(gap)
                if blank > limits.record_bytes:
                    raise LimitExceeded("the blank space here is over the limit of 32 MiB")
                mark = text[at : at + 1]
                if (mark == "[" and is_first) or (mark == "]" and in_array):
                    at, is_first, in_array = at + 1, False, not in_array
                    continue
                if not mark or not (parsed := _parse_json(text, at, line, chunk is None, limits)):
                    break
                value, end = parsed
                yield Record(f"line {line}", value)
                if text.find("\n", at, end) >= 0:  # finding is far quicker than counting
                    line += text.count("\n", at, end)
                at, last_size, blank, is_first = end, end - at, 0, False
            # An unfinished record is tried again once it is likely to be whole, at a limit, or at a pause.
            del unread[:at]
            check_record(limits, len(unread), values := _count_values(unread))
            enough = min(2 * max(len(unread), last_size), limits.record_bytes)
            if chunk == b"":
                yield None
        if in_array:
            raise InputError("the JSON array is cut short")
    except InputError as error:
        raise error_at(f"line {line}", error) from None


def _parse_json(text: str, at: int, line: int, is_whole: bool, limits: Limits) -> tuple[Any, int] | None:
    """The record that starts there, and its end. None if more text may complete it."""
    if text[at] not in "{[":
        found = text[at : at + 40].encode("latin-1").splitlines()[0].decode(errors="replace")
        raise InputError(f"a JSON object was expected, not {quoted(found)}")
    if not is_whole and text.find("}" if text[at] == "{" else "]", at) < 0:
        return None  # the decoder would say so too, but only after it had counted the lines of the whole text
    try:
        value, end = _JSON.raw_decode(text, at)
        if not (written := text[at:end]).isascii():
            value = _JSON.decode(written.encode("latin-1").decode())
    except json.JSONDecodeError as error:
        ran_out = error.msg.startswith("Unterminated") or error.pos + _LONGEST_TOKEN >= len(text)
        if ran_out and not is_whole:
            return None
        lines = text.count("\n", at, error.pos)
        place = f"line {line + lines}" if lines else f"column {error.pos - at + 1}"
        raise InputError(f"the record is cut short or is not JSON: {error.msg} ({place})") from None
    except RecursionError:
        raise too_deep() from None
    except UnicodeDecodeError:
        raise InputError("the record is not UTF-8 text") from None
    except ValueError:
        raise InputError("a number has too many digits") from None
    check_record(limits, len(written), count_nested(value))
    return value, end


def _count_values(text: bytes | bytearray) -> int:
    return sum(text.count(mark) for mark in b",[{" if mark in text)  # finding is far quicker than counting


def _msgpack_records(chunks: Chunks, limits: Limits) -> Iterator[Record | None]:
    """Each record's end is found before it is parsed, so the limits hold first."""
    scanner = msgpack.Unpacker(max_buffer_size=2 * limits.record_bytes)
    unread, start, number = bytearray(), 0, 1
    try:
        for chunk in _sliced(chunks):
            scanner.feed(chunk)
            unread += chunk
            with suppress(msgpack.OutOfData):
                while True:
                    scanner.skip()
                    if len(packed := unread[: scanner.tell() - start]) > limits.record_values:
                        check_packed(packed, limits)
                    count_nested(value := msgpack.unpackb(packed, strict_map_key=False, object_pairs_hook=_unique_keys))
                    yield Record(f"record {number}", value)
                    del unread[: len(packed)]
                    start, number = start + len(packed), number + 1
            check_record(limits, len(unread))
            if not chunk:
                yield None
        if unread:
            raise InputError("the msgpack record is cut short")
    except (InputError, msgpack.StackError) as error:
        raise error_at(f"record {number}", error if isinstance(error, InputError) else too_deep()) from None
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"record {number}: the record is not msgpack: {error!r}") from None
