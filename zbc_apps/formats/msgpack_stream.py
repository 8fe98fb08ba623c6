"""msgpack records from a stream. Each one's end is found before it is parsed, so the limits hold first."""

from collections.abc import Iterator
from typing import Any

import msgpack

from zbc_apps.errors import InputError, LimitExceeded
from zbc_apps.formats.parsed import Record, located, too_deep, too_large, too_many, unique_keys
from zbc_apps.formats.source import Chunks
from zbc_apps.primitives import limits

_LONGEST_MSGPACK_ARRAY = 2**16


def msgpack_records(chunks: Chunks) -> Iterator[Record | None]:
    scanner = msgpack.Unpacker(max_buffer_size=2 * limits.RECORD_BYTES)
    buffer, start, number = bytearray(), 0, 1
    while True:
        with located(f"record {number}"):
            while not _skip_record(scanner):
                if len(buffer) > limits.RECORD_BYTES:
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
        raise too_deep() from None
    except ValueError:
        raise InputError("the record is not msgpack") from None
    return True


def _parse_msgpack(packed: bytearray) -> Any:
    values = 0

    def counted(items: list[Any]) -> list[Any]:
        nonlocal values
        values += len(items) + 1
        if values > limits.RECORD_VALUES:
            raise too_many()
        return items

    if len(packed) > limits.RECORD_BYTES:
        raise too_large()
    try:
        value = msgpack.unpackb(
            packed,
            strict_map_key=False,
            list_hook=counted,
            object_pairs_hook=lambda pairs: unique_keys(counted(pairs)),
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
            raise too_deep()
        for item in value.values() if isinstance(value, dict) else value:
            _check_nesting(item, levels_left - 1)
