"""JSON records from a stream. Each one's end is found before it is parsed, so the limits hold first."""

import json
import re
from collections.abc import Generator, Iterator
from typing import Any

from zbc_apps.chain.parsed import Inexact, Record, located, unique_keys
from zbc_apps.chain.source import Chunks
from zbc_apps.errors import InputError, LimitExceeded, quoted
from zbc_apps.wire.limits import NESTING, USUAL, Limits, too_deep, too_large, too_many

_BETWEEN_RECORDS = re.compile(rb"[\s,\x1a\xef\xbb\xbf]*")  # the last three spell a byte-order mark
_STRUCTURE = re.compile(rb'["\[\]{}]')
_FLAT_RECORD = re.compile(rb'\{(?:[^"{}\[\]]++|"[^"\\\n]*+"|\[\])*+\}')
"""Such as an empty block, which is most of a real chain."""
_LONGEST_FLAT_RECORD = 1024
_QUOTE, _BACKSLASH = b'"\\'
_JSON = json.JSONDecoder(object_pairs_hook=unique_keys, parse_float=Inexact, parse_constant=Inexact)


class JsonScanner:
    def __init__(self, chunks: Chunks, limits: Limits = USUAL) -> None:
        self._limits = limits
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
        if self._buffer.startswith(b"\n{"):  # as between any two JSON lines
            self._take(1)
            return b"{"
        skipped = 0
        with located(f"line {self._line}"):
            while True:
                gap = _BETWEEN_RECORDS.match(self._buffer)
                skipped += len(self._take(gap.end() if gap else 0))
                if skipped > self._limits.record_bytes:
                    raise LimitExceeded("the blank space here is over the limit of 32 MiB")
                if self._buffer or not (yield from self._read_more()):
                    return bytes(self._buffer[:1])

    def _end_of_record(self) -> Generator[None, None, int]:
        """Where the brackets balance; or, in a broken record, a place by which the parser will object."""
        buffer, position, depth = self._buffer, 0, 0
        if flat := _FLAT_RECORD.match(buffer, 0, _LONGEST_FLAT_RECORD):
            return flat.end()
        for _ in range(3 * self._limits.record_values):
            while not (mark := _STRUCTURE.search(buffer, position)):
                position = len(buffer)
                if not (yield from self._read_more()):
                    return position
            position = mark.end()
            if buffer[position - 1] != _QUOTE:
                depth += 1 if buffer[position - 1] in b"[{" else -1
                if depth > NESTING:
                    raise too_deep()
                if depth == 0:
                    return position
                continue
            close = buffer.find(_QUOTE, position)
            if close < 0 or buffer[close - 1] == _BACKSLASH:
                close = yield from self._end_of_string(position)
            if buffer.find(b"\n", position, close + 1) >= 0:
                return close + 1
            position = close + 1
        raise too_many()

    def _end_of_string(self, position: int) -> Generator[None, None, int]:
        """The slow way, for a string that has escapes or is not all here yet."""
        stops = re.compile(rb'["\\\n]')
        for _ in range(self._limits.record_values):
            while not (stop := stops.search(self._buffer, position)):
                position = max(position, len(self._buffer))
                if not (yield from self._read_more()):
                    return position
            if self._buffer[stop.start()] != _BACKSLASH:
                return stop.start()
            position = stop.end() + 1
        raise too_many()

    def _parse(self, end: int) -> Any:
        if end > self._limits.record_bytes:
            raise too_large()
        first_line, text = self._line, self._take(end)
        if end > self._limits.record_values and sum(map(text.count, b",[{")) > self._limits.record_values:
            raise too_many()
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
        if len(self._buffer) > self._limits.record_bytes:
            raise too_large()
        for chunk in self._chunks:
            if chunk:
                self._buffer += chunk
                return True
            yield None
        return False
