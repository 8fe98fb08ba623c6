"""Checking, without changing anything, that a database has every file that its manifest names.

LevelDB takes a damaged last record of its manifest for a torn write, and does not notice a missing log. In both cases
it opens with writes missing, and deletes the table that held them. But it removes a log only after the manifest has
stopped naming it, so a named log that is missing always means that something was lost.

Checksums are left to LevelDB, which does refuse a record that fails one.
"""

import io
import re
import struct
from collections.abc import Iterator
from pathlib import Path

from zbc_apps.errors import StorageError

_BLOCK_SIZE = 32_768
_FRAGMENT_HEADER = struct.Struct("<4xHB")
_WHOLE, _FIRST, _LAST = 1, 2, 4
_LOG_NUMBER, _DELETED_TABLE, _NEW_TABLE = 2, 6, 7
# The fields after each tag of a manifest's record: n is a number, and s is a string after its length.
_FIELDS = {1: "s", _LOG_NUMBER: "n", 3: "n", 4: "n", 5: "ns", _DELETED_TABLE: "nn", _NEW_TABLE: "nnnss", 9: "n"}


def check_manifest(directory: Path) -> None:
    try:
        name = (directory / "CURRENT").read_bytes()
        if not re.fullmatch(rb"MANIFEST-\d+\n", name):
            raise StorageError.damage("its CURRENT file names no manifest")
        log, table_sizes = _read_manifest((directory / name.decode().strip()).read_bytes())
        if log:
            (directory / f"{log:06}.log").stat()
        for number, size in table_sizes.items():
            table = directory / f"{number:06}.ldb"
            if table.stat().st_size < size:
                raise StorageError.damage(f"{table.name} is cut short")
    except FileNotFoundError as error:
        cause = f"{Path(error.filename).name} is missing, or the manifest has lost its last record"
        raise StorageError.damage(cause) from None
    except OSError as error:
        raise StorageError(f"the disk failed ({error}). Repair it, then reopen the ledger") from None
    except LookupError:
        raise StorageError.damage("its manifest does not parse") from None


def _read_manifest(manifest: bytes) -> tuple[int, dict[int, int]]:
    """The number of the oldest log that is needed, and each table's size by its number."""
    log, tables = 0, dict[tuple[int, int], int]()
    for record in _records(manifest):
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
    return log, {number: size for (_level, number), size in tables.items()}


def _records(manifest: bytes) -> Iterator[bytes]:
    """A record is split into fragments where it crosses a block. One that is cut short is left out, as LevelDB does."""
    record = b""
    for start in range(0, len(manifest), _BLOCK_SIZE):
        block = io.BytesIO(manifest[start : start + _BLOCK_SIZE])
        while len(header := block.read(_FRAGMENT_HEADER.size)) == _FRAGMENT_HEADER.size:
            size, kind = _FRAGMENT_HEADER.unpack(header)
            if len(fragment := block.read(size)) < size or not kind:
                break
            record = fragment if kind in (_WHOLE, _FIRST) else record + fragment
            if kind in (_WHOLE, _LAST):
                yield record


def _number(stream: io.BytesIO) -> int:
    """Seven bits a byte, lowest first."""
    number = 0
    for shift in range(0, 63, 7):
        byte = stream.read(1)[0]
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number
    raise IndexError("the number does not end")
