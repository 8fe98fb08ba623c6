"""Reading LevelDB's logs and its manifest, which is a log too. LevelDB's `doc/log_format.md` defines the framing."""

import io
import re
import struct
from typing import NamedTuple

from google_crc32c import value as crc32c

_BLOCK_SIZE = 32_768
_HEADER = struct.Struct("<IHB")
_WHOLE, _FIRST, _MIDDLE, _LAST = 1, 2, 3, 4
_OPENING_KIND = re.compile(b"[\1\2]")

_LOG_NUMBER, _DELETED_TABLE, _NEW_TABLE = 2, 6, 7
# The fields after each tag of a manifest's record: n is a number, and s is a string after its length.
_FIELDS = {1: "s", _LOG_NUMBER: "n", 3: "n", 4: "n", 5: "ns", _DELETED_TABLE: "nn", _NEW_TABLE: "nnnss", 9: "n"}


class Log(NamedTuple):
    records: list[bytes]
    """Up to the first that is not whole."""
    end: int
    """Where the last of them ends."""
    is_followed: bool
    """Whether another record starts after the broken one, which a torn write cannot cause."""


class Manifest(NamedTuple):
    oldest_log: int | None
    table_sizes: dict[int, int]
    """By each table's number."""


def read_log(data: bytes) -> Log:
    records, pieces, end, at = [], list[bytes](), 0, 0
    while True:
        if (room := -at % _BLOCK_SIZE) < _HEADER.size:  # a block's last few bytes are padding
            at += room
        kind, piece = _fragment(data, at)
        if kind not in ((_MIDDLE, _LAST) if pieces else (_WHOLE, _FIRST)):
            break
        at += _HEADER.size + len(piece)
        pieces.append(piece)
        if kind in (_WHOLE, _LAST):
            records.append(b"".join(pieces))
            pieces, end = [], at
    later_starts = (match.end() - _HEADER.size for match in _OPENING_KIND.finditer(data, at + _HEADER.size - 1))
    return Log(records, end, any(_fragment(data, start)[0] for start in later_starts))


def read_manifest(records: list[bytes]) -> Manifest:
    """Raises `LookupError` if a record does not parse."""
    log, tables = None, dict[tuple[int, int], int]()
    for record in records:
        stream = io.BytesIO(record)
        while stream.tell() < len(record):
            tag = _number(stream)
            numbers = [_number(stream) if kind == "n" else len(stream.read(_number(stream))) for kind in _FIELDS[tag]]
            if tag == _LOG_NUMBER:
                (log,) = numbers
            elif tag == _DELETED_TABLE:
                tables.pop((numbers[0], numbers[1]), None)
            elif tag == _NEW_TABLE:
                tables[numbers[0], numbers[1]] = numbers[2]
    return Manifest(log, {number: size for (_level, number), size in tables.items()})


def _fragment(data: bytes, at: int) -> tuple[int, bytes]:
    """Its kind and contents. The kind is 0 unless a sound fragment starts there."""
    if at + _HEADER.size <= len(data):
        stored, size, kind = _HEADER.unpack_from(data, at)
        # The checksum does not cover the size, so one that has grown past the file's end would still match it.
        if _HEADER.size + size <= min(_BLOCK_SIZE - at % _BLOCK_SIZE, len(data) - at):
            checked = data[at + _HEADER.size - 1 : at + _HEADER.size + size]  # the checksum covers the kind too
            checksum = crc32c(checked)
            if stored == ((checksum >> 15 | checksum << 17) + 0xA282EAD8) % 2**32:  # LevelDB masks what it stores
                return kind, checked[1:]
    return 0, b""


def _number(stream: io.BytesIO) -> int:
    """Seven bits a byte, lowest first."""
    number = 0
    for shift in range(0, 63, 7):
        byte = stream.read(1)[0]
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number
    raise IndexError("the number does not end")
