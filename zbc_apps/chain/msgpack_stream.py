"""msgpack records from a stream. Each one's end is found before it is parsed, so the limits hold first."""

from collections.abc import Iterator
from typing import Any

import msgpack

from zbc_apps.chain.parsed import Record, located, unique_keys
from zbc_apps.chain.source import Chunks
from zbc_apps.errors import InputError
from zbc_apps.wire.limits import Limits, too_deep, too_large
from zbc_apps.wire.packed import check_packed


def msgpack_records(chunks: Chunks, limits: Limits) -> Iterator[Record | None]:
    scanner = msgpack.Unpacker(max_buffer_size=2 * limits.record_bytes)
    buffer, start, number = bytearray(), 0, 1
    while True:
        with located(f"record {number}"):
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


def _parse_msgpack(packed: bytearray, limits: Limits) -> Any:
    check_packed(packed, limits)
    try:
        return msgpack.unpackb(packed, strict_map_key=False, object_pairs_hook=unique_keys)
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"the msgpack record does not decode: {error}") from None
