"""A stream of records: JSON Lines, pretty-printed JSON, one JSON array, or msgpack.

Each record's end is found before it is parsed, so the limits hold before memory is spent.
"""

import json
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import msgpack

from zbc_apps import limits
from zbc_apps.errors import InputError, LimitExceeded, quoted
from zbc_apps.formats.source import Chunks, Source, as_utf8, peek

_MSGPACK_MAPS = {*range(0x80, 0x90), 0xDE, 0xDF}
_LONGEST_MSGPACK_ARRAY = 2**16
_BETWEEN_RECORDS = re.compile(rb"[\s,\x1a\xef\xbb\xbf]*")  # the last three spell a byte-order mark
_STRUCTURE = re.compile(rb'["\[\]{}]')
_QUOTE, _BACKSLASH = b'"\\'


class Record(NamedTuple):
    place: str
    """Such as `line 12`."""
    value: Any


class Inexact(NamedTuple):
    """A JSON number with a fraction or an exponent, kept as it was written."""

    text: str

    def __repr__(self) -> str:
        return self.text


@contextmanager
def located(place: str) -> Iterator[None]:
    """Prefix any input error with where it happened."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}: {error}", code=error.code, height=error.height) from None


def read_records(chunks: Chunks) -> Iterator[Record | None]:
    """None marks a pause in a pipe's input."""
    start, chunks = peek(chunks)
    if start and start[0] in _MSGPACK_MAPS:
        yield from _msgpack_records(chunks)
    else:
        yield from _JsonScanner(as_utf8(chunks)).records()


def read_file(path: str) -> Iterator[Record]:
    with Source(path) as source, located(source.name):
        for record in read_records(source.chunks()):
            if record is not None:
                yield Record(f"{source.name}: {record.place}", record.value)


def parse_json(data: bytes) -> Any:
    """The one JSON object in a request or a pasted text."""
    return only_record(filter(None, _JsonScanner(as_utf8(iter([data]))).records())).value


def only_record(records: Iterable[Record]) -> Record:
    stream = iter(records)
    first = next(stream, None)
    if first is None:
        raise InputError("the input is empty; one JSON object was expected")
    if second := next(stream, None):
        raise InputError(f"{second.place}: a second record starts here; one JSON object was expected")
    return first


def _unique_keys(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    record = {}
    for key, value in pairs:
        if key in record:
            raise InputError(f"duplicate key {quoted(key)}")
        record[key] = value
    return record


_JSON = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_float=Inexact, parse_constant=Inexact)


def _too_large() -> LimitExceeded:
    return LimitExceeded("the record is over the limit of 32 MiB, or is never closed")


def _too_deep() -> LimitExceeded:
    return LimitExceeded(f"the record is nested over the limit of {limits.NESTING} levels")


def _too_many() -> LimitExceeded:
    return LimitExceeded(f"the record is over the limit of {limits.RECORD_VALUES:,} values")


class _JsonScanner:
    def __init__(self, chunks: Chunks) -> None:
        self._chunks = chunks
        self._buffer = bytearray()
        self._line = 1

    def records(self) -> Iterator[Record | None]:
        in_array = (yield from self._next_byte()) == b"["
        self._take(in_array)
        while start := (yield from self._next_byte()):
            place = f"line {self._line}"
            if in_array and start == b"]":
                in_array = False
                self._take(1)
                continue
            with located(place):
                if start not in b"{[":
                    found = self._buffer[:40].splitlines()[0].decode(errors="replace")
                    raise InputError(f"a JSON object was expected, not {quoted(found)}")
                value = self._parse((yield from self._end_of_record()))
            yield Record(place, value)
        if in_array:
            raise InputError(f"line {self._line}: the JSON array is cut short")

    def _next_byte(self) -> Generator[None, None, bytes]:
        """Skip what lies between records. Empty at the end of the input."""
        skipped = 0
        with located(f"line {self._line}"):
            while True:
                gap = _BETWEEN_RECORDS.match(self._buffer)
                skipped += len(self._take(gap.end() if gap else 0))
                if skipped > limits.RECORD_BYTES:
                    raise LimitExceeded("the blank space here is over the limit of 32 MiB")
                if self._buffer or not (yield from self._read_more()):
                    return bytes(self._buffer[:1])

    def _end_of_record(self) -> Generator[None, None, int]:
        """Where the brackets balance; or, in a broken record, a place by which the parser will object."""
        buffer, position, depth = self._buffer, 0, 0
        for _ in range(3 * limits.RECORD_VALUES):
            while not (mark := _STRUCTURE.search(buffer, position)):
                position = len(buffer)
                if not (yield from self._read_more()):
                    return position
            position = mark.end()
            if buffer[position - 1] != _QUOTE:
                depth += 1 if buffer[position - 1] in b"[{" else -1
                if depth > limits.NESTING:
                    raise _too_deep()
                if depth == 0:
                    return position
                continue
            close = buffer.find(_QUOTE, position)
            if close < 0 or buffer[close - 1] == _BACKSLASH:
                close = yield from self._end_of_string(position)
            if buffer.find(b"\n", position, close + 1) >= 0:
                return close + 1
            position = close + 1
        raise _too_many()

    def _end_of_string(self, position: int) -> Generator[None, None, int]:
        """The slow way, for a string that has escapes or is not all here yet."""
        stops = re.compile(rb'["\\\n]')
        for _ in range(limits.RECORD_VALUES):
            while not (stop := stops.search(self._buffer, position)):
                position = max(position, len(self._buffer))
                if not (yield from self._read_more()):
                    return position
            if self._buffer[stop.start()] != _BACKSLASH:
                return stop.start()
            position = stop.end() + 1
        raise _too_many()

    def _parse(self, end: int) -> Any:
        if end > limits.RECORD_BYTES:
            raise _too_large()
        first_line, text = self._line, self._take(end)
        if end > limits.RECORD_VALUES and sum(map(text.count, b",[{")) > limits.RECORD_VALUES:
            raise _too_many()
        try:
            return _JSON.decode(text.decode())
        except UnicodeDecodeError:
            raise InputError("the record is not UTF-8 text") from None
        except json.JSONDecodeError as error:
            at = f"column {error.colno}" if error.lineno == 1 else f"line {first_line + error.lineno - 1}"
            raise InputError(f"the record is cut short or is not JSON: {error.msg} ({at})") from None
        except ValueError:
            raise InputError("a number has too many digits") from None

    def _take(self, size: int) -> bytearray:
        taken = self._buffer[:size]
        del self._buffer[:size]
        self._line += taken.count(b"\n")
        return taken

    def _read_more(self) -> Generator[None, None, bool]:
        if len(self._buffer) > limits.RECORD_BYTES:
            raise _too_large()
        for chunk in self._chunks:
            if chunk:
                self._buffer += chunk
                return True
            yield None
        return False


def _msgpack_records(chunks: Chunks) -> Iterator[Record | None]:
    scanner = msgpack.Unpacker(max_buffer_size=2 * limits.RECORD_BYTES)
    buffer, start, number = bytearray(), 0, 1
    while True:
        with located(f"record {number}"):
            while not _skip_record(scanner):
                if len(buffer) > limits.RECORD_BYTES:
                    raise _too_large()
                if (chunk := next(chunks, None)) is None:
                    if buffer:
                        raise InputError("the msgpack record is cut short")
                    return
                if not chunk:
                    yield None
                scanner.feed(chunk)
                buffer += chunk
            size, start = scanner.tell() - start, scanner.tell()
            value = _parse_msgpack(buffer[:size])
        del buffer[:size]
        yield Record(f"record {number}", value)
        number += 1


def _skip_record(scanner: Any) -> bool:
    try:
        scanner.skip()
    except msgpack.OutOfData:
        return False
    except msgpack.StackError:
        raise _too_deep() from None
    except ValueError:
        raise InputError("the record is not msgpack") from None
    return True


def _parse_msgpack(packed: bytearray) -> Any:
    values = 0

    def counted(items: list[Any]) -> list[Any]:
        nonlocal values
        values += len(items) + 1
        if values > limits.RECORD_VALUES:
            raise _too_many()
        return items

    if len(packed) > limits.RECORD_BYTES:
        raise _too_large()
    try:
        value = msgpack.unpackb(
            packed,
            strict_map_key=False,
            list_hook=counted,
            object_pairs_hook=lambda pairs: _unique_keys(counted(pairs)),
            max_array_len=_LONGEST_MSGPACK_ARRAY,
            max_map_len=limits.RECORD_VALUES // 2,
        )
    except (ValueError, TypeError, OverflowError) as error:
        if "exceeds max_" in str(error):
            raise LimitExceeded(f"a list or map is over the limit: {error}") from None
        raise InputError(f"the msgpack record does not decode: {error}") from None
    _check_nesting(value, limits.NESTING)
    return value


def _check_nesting(value: object, levels_left: int) -> None:
    if isinstance(value, dict | list):
        if not levels_left:
            raise _too_deep()
        for item in value.values() if isinstance(value, dict) else value:
            _check_nesting(item, levels_left - 1)
