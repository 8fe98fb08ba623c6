"""A stream of records in any form: JSON Lines, pretty-printed JSON, one JSON array, or msgpack."""

import json
import math
import re
from collections.abc import Generator, Iterable, Iterator
from typing import Any, NamedTuple

import msgpack

from zbc_apps.chain.source import CHUNK_SIZE, Chunks, Source, as_utf8, peek
from zbc_apps.chain.values import Inexact, located
from zbc_apps.errors import InputError, LimitExceeded, quoted
from zbc_apps.wire.limits import MAPS, NESTING, USUAL, Limits, check_packed, too_deep, too_large, too_many

_BETWEEN_RECORDS = re.compile(r"[ \t\n\r\f\v,\x1a\xef\xbb\xbf]*")  # the last three spell a byte-order mark
_LONGEST_TOKEN = len(r"\ud83c\udfb2")


class Record(NamedTuple):
    place: str
    """Such as `line 12`."""
    value: Any


def read_records(chunks: Chunks, limits: Limits = USUAL) -> Iterator[Record | None]:
    """None marks a pause in a pipe's input."""
    start, chunks = peek(chunks)
    return _msgpack_records(chunks, limits) if start and start[0] in MAPS else _JsonRecords(chunks, limits).read()


def read_file(path: str) -> Iterator[Record]:
    with Source(path) as source, located(source.name):
        for place, value in filter(None, read_records(source.chunks())):
            yield Record(f"{source.name}: {place}", value)


def parse_json(data: bytes, limits: Limits = USUAL) -> Any:
    """The one JSON object in a request or a pasted text."""
    return only_record(filter(None, _JsonRecords(iter([data]), limits).read())).value


def only_record(records: Iterable[Record]) -> Record:
    stream = iter(records)
    first = next(stream, None)
    if first is None:
        raise InputError("the input is empty; one JSON object was expected")
    if second := next(stream, None):
        raise InputError(f"{second.place}: a second record starts here; one JSON object was expected")
    return first


def _unique_keys(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    record = {}
    for key, value in pairs:
        if key in record:
            raise InputError(f"duplicate key {quoted(key)}")
        record[key] = value
    return record


def check_shape(record: object, most_values: float = math.inf) -> None:
    """The limits on nesting and on values, for a record that has been parsed."""
    level: list[Any] = [record] if isinstance(record, dict | list) else []
    for _ in range(NESTING):
        if (most_values := most_values - sum(map(len, level))) < 0:
            raise too_many()
        inner = (each for outer in level for each in (outer.values() if type(outer) is dict else outer))
        if not (level := [each for each in inner if type(each) in (dict, list)]):
            return
    raise too_deep()


_JSON = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_float=Inexact, parse_constant=Inexact)


class _JsonRecords:
    """`json` parses one record from the text in hand. If that runs out first, it is given more, and tries again."""

    def __init__(self, chunks: Chunks, limits: Limits) -> None:
        self._limits = limits
        self._chunks = (
            chunk[at : at + CHUNK_SIZE] for chunk in as_utf8(chunks) for at in range(0, len(chunk) or 1, CHUNK_SIZE)
        )
        self._text = ""
        """A character for each byte, so that sizes are in bytes, and one emoji cannot make it four times as large."""
        self._at = 0
        self._line = 1
        self._last_size = 0
        self._has_paused = False

    def read(self) -> Iterator[Record | None]:
        in_array = (yield from self._next_mark()) == "["
        self._at += in_array
        while mark := (yield from self._next_mark()):
            if in_array and mark == "]":
                in_array = False
                self._at += 1
                continue
            with located(place := f"line {self._line}"):
                value = yield from self._record()
            yield Record(place, value)
        if in_array:
            raise InputError(f"line {self._line}: the JSON array is cut short")

    def _next_mark(self) -> Generator[None, None, str]:
        """Skip what lies between records. Empty at the end of the input."""
        skipped, line = 0, self._line
        while True:
            gap = _BETWEEN_RECORDS.match(self._text, self._at)
            skipped += len(self._take(gap.end() if gap else self._at))
            if skipped > self._limits.record_bytes:
                raise LimitExceeded(f"line {line}: the blank space here is over the limit of 32 MiB")
            if self._at < len(self._text) or not (yield from self._read_more()):
                return self._text[self._at : self._at + 1]

    def _record(self) -> Generator[None, None, Any]:
        if self._text[self._at] not in "{[":
            found = self._text[self._at : self._at + 40].encode("latin-1").splitlines()[0].decode(errors="replace")
            raise InputError(f"a JSON object was expected, not {quoted(found)}")
        while True:
            try:
                value, end = _JSON.raw_decode(self._text, self._at)
                break
            except json.JSONDecodeError as error:
                ran_out = error.msg.startswith("Unterminated") or error.pos + _LONGEST_TOKEN >= len(self._text)
                cause = f"{error.msg} ({self._place_of(error.pos)})"
            except RecursionError:
                raise too_deep() from None
            except ValueError:
                raise InputError("a number has too many digits") from None
            if not ran_out or not (yield from self._read_more()):
                raise InputError(f"the record is cut short or is not JSON: {cause}")
        self._last_size = len(written := self._take(end))
        if len(written) > self._limits.record_bytes:
            raise too_large()
        check_shape(value, self._limits.record_values)
        try:
            return value if written.isascii() else _JSON.decode(written.encode("latin-1").decode())
        except UnicodeDecodeError:
            raise InputError("the record is not UTF-8 text") from None

    def _read_more(self) -> Generator[None, None, bool]:
        """To keep retries few, it reads until it may have a whole record. It stops early at a limit, or at a pause."""
        self._text, self._at, limits = self._text[self._at :], 0, self._limits
        pieces, size, values = [self._text], len(self._text), _count_values(self._text)
        if size > limits.record_bytes or values > limits.record_values:
            raise too_large() if size > limits.record_bytes else too_many()
        enough = min(2 * max(size, self._last_size), limits.record_bytes)
        if self._has_paused:
            yield None
        for chunk in self._chunks:
            self._has_paused = not chunk
            if chunk:
                pieces.append(chunk.decode("latin-1"))
            elif len(pieces) == 1:
                yield None
                continue
            size += len(chunk)
            if not chunk or size > enough or (values := values + _count_values(pieces[-1])) > limits.record_values:
                break
        self._text = "".join(pieces)
        return len(pieces) > 1

    def _take(self, end: int) -> str:
        taken, self._at = self._text[self._at : end], end
        self._line += taken.count("\n")
        return taken

    def _place_of(self, position: int) -> str:
        lines = self._text.count("\n", self._at, position)
        return f"line {self._line + lines}" if lines else f"column {position - self._at + 1}"


def _count_values(text: str) -> int:
    return sum(text.count(mark) for mark in ",[{" if mark in text)  # finding is far quicker than counting


def _msgpack_records(chunks: Chunks, limits: Limits) -> Iterator[Record | None]:
    """Each record's end is found before it is parsed, so the limits hold first."""
    scanner = msgpack.Unpacker(max_buffer_size=2 * limits.record_bytes)
    buffer, start, number = bytearray(), 0, 1
    while True:
        with located(place := f"record {number}"):
            while not _skip_record(scanner):
                if len(buffer) > limits.record_bytes:
                    raise too_large()
                if (chunk := next(chunks, None)) is None:
                    if buffer:
                        raise InputError("the msgpack record is cut short")
                    return
                if not chunk:
                    yield None
                scanner.feed(chunk)
                buffer += chunk
            size, start = scanner.tell() - start, scanner.tell()
            value = _parse_msgpack(buffer[:size], limits)
        del buffer[:size]
        yield Record(place, value)
        number += 1


def _skip_record(scanner: Any) -> bool:
    try:
        scanner.skip()
    except msgpack.OutOfData:
        return False
    except msgpack.StackError:
        raise too_deep() from None
    except ValueError:
        raise InputError("the record is not msgpack") from None
    return True


def _parse_msgpack(packed: bytearray, limits: Limits) -> Any:
    if len(packed) > limits.record_values:
        check_packed(packed, limits)
    try:
        value = msgpack.unpackb(packed, strict_map_key=False, object_pairs_hook=_unique_keys)
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"the msgpack record does not decode: {error}") from None
    check_shape(value)
    return value
