"""A stream of records in any form: JSON Lines, pretty-printed JSON, one JSON array, or msgpack."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import msgpack

from zbc_apps.chain.source import CHUNK_SIZE, Chunks, Source, as_utf8, peek
from zbc_apps.chain.values import Inexact, located
from zbc_apps.errors import InputError, LimitExceeded, quoted
from zbc_apps.wire.limits import MAPS, USUAL, Limits, check_packed, check_record, count_nested, too_deep

_BETWEEN_RECORDS = re.compile(r"[ \t\n\r\f\v,\x1a\xef\xbb\xbf]*")  # the last three spell a byte-order mark
_JSON_START = re.compile(rb"[\s\xef\xbb\xbf]*([{\[]|$)|(.*\n){1,9}\{")  # after a comment too, which is then named
_LONGEST_TOKEN = len(r"\ud83c\udfb2")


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


def _sliced(chunks: Chunks, place: Callable[[], str]) -> Chunks:
    """Limits are checked between chunks, so none may be large. A failure to read says how far the reader had come."""
    try:
        yield from (chunk[at : at + CHUNK_SIZE] for chunk in chunks for at in range(0, len(chunk) or 1, CHUNK_SIZE))
    except InputError:
        with located(place()):
            raise


def _unique_keys(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    record = {}
    for key, value in pairs:
        if key in record:
            raise InputError(f"duplicate key {quoted(key)}")
        record[key] = value
    return record


_JSON = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_float=Inexact, parse_constant=Inexact)


def _json_records(chunks: Chunks, limits: Limits) -> Iterator[Record | None]:
    """The text has a character for each byte, so that sizes are in bytes, and one emoji cannot quadruple it."""
    pieces: list[str] = []
    size = values = enough = blank = last_size = 0
    line, is_first, in_array = 1, True, False
    chunks = _sliced(as_utf8(chunks), lambda: f"line {line}")
    for chunk in chain(chunks, [None]):
        if chunk:
            pieces.append(chunk.decode("latin-1"))
            size += len(chunk)
            if size <= enough and (values := values + _count_values(pieces[-1])) <= limits.record_values:
                continue
        text, at = "".join(pieces), 0
        while True:
            gap = (_BETWEEN_RECORDS.match(text, at) or [""])[0]
            at, line, blank = at + len(gap), line + gap.count("\n"), blank + len(gap)
            if blank > limits.record_bytes:
                raise LimitExceeded(f"line {line}: the blank space here is over the limit of 32 MiB")
            mark = text[at : at + 1]
            if (mark == "[" and is_first) or (mark == "]" and in_array):
                at, is_first, in_array = at + 1, False, not in_array
                continue
            with located(f"line {line}"):
                if not mark or not (parsed := _parse_json(text, at, line, chunk is None, limits)):
                    break
            value, end = parsed
            yield Record(f"line {line}", value)
            if text.find("\n", at, end) >= 0:  # finding is far quicker than counting
                line += text.count("\n", at, end)
            at, last_size, blank, is_first = end, end - at, 0, False
        # An unfinished record is tried again once it is likely to be whole, at a limit, or at a pause.
        pieces = [text[at:]]
        size, values = len(pieces[0]), _count_values(pieces[0])
        with located(f"line {line}"):
            check_record(limits, size, values)
        enough = min(2 * max(size, last_size), limits.record_bytes)
        if chunk == b"":
            yield None
    if in_array:
        raise InputError(f"line {line}: the JSON array is cut short")


def _parse_json(text: str, at: int, line: int, is_whole: bool, limits: Limits) -> tuple[Any, int] | None:
    """The record that starts there, and its end. None if more text may complete it."""
    if text[at] not in "{[":
        found = text[at : at + 40].encode("latin-1").splitlines()[0].decode(errors="replace")
        raise InputError(f"a JSON object was expected, not {quoted(found)}")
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


def _count_values(text: str) -> int:
    return sum(text.count(mark) for mark in ",[{" if mark in text)  # finding is far quicker than counting


def _msgpack_records(chunks: Chunks, limits: Limits) -> Iterator[Record | None]:
    """Each record's end is found before it is parsed, so the limits hold first."""
    scanner = msgpack.Unpacker(max_buffer_size=2 * limits.record_bytes)
    buffer, start, number = bytearray(), 0, 1
    chunks = _sliced(chunks, lambda: f"record {number}")
    for chunk in chunks:
        scanner.feed(chunk)
        buffer += chunk
        while True:
            with located(place := f"record {number}"):
                try:
                    scanner.skip()
                    packed = buffer[: scanner.tell() - start]
                    if len(packed) > limits.record_values:
                        check_packed(packed, limits)
                    count_nested(value := msgpack.unpackb(packed, strict_map_key=False, object_pairs_hook=_unique_keys))
                except msgpack.OutOfData:
                    check_record(limits, len(buffer))
                    break
                except msgpack.StackError:
                    raise too_deep() from None
                except (ValueError, TypeError, OverflowError) as error:
                    raise InputError(f"the record is not msgpack: {error!r}") from None
            yield Record(place, value)
            del buffer[: len(packed)]
            start, number = start + len(packed), number + 1
        if not chunk:
            yield None
    if buffer:
        raise InputError(f"record {number}: the msgpack record is cut short")
