"""Measuring msgpack before it is parsed, since parsing can take a hundred times the input's size."""

import msgpack

from zbc_apps.wire.limits import NESTING, Limits, too_deep, too_large, too_many

_ARRAYS = {*range(0x90, 0xA0), 0xDC, 0xDD}
MAPS = {*range(0x80, 0x90), 0xDE, 0xDF}
"""The bytes that a map can start with."""


def check_packed(packed: bytes | bytearray, limits: Limits) -> None:
    """Raises `LimitExceeded` as soon as a list or map announces too much. Anything malformed is left to the parser."""
    if len(packed) > limits.record_bytes:
        raise too_large()
    reader = msgpack.Unpacker(max_buffer_size=len(packed) + 1, read_size=1)
    reader.feed(packed)
    unread, values = [1], 1  # `unread` counts the values left at each level
    try:
        while unread:
            unread[-1] -= 1
            if (start := packed[reader.tell()]) in _ARRAYS or start in MAPS:
                size = reader.read_array_header() if start in _ARRAYS else 2 * reader.read_map_header()
                if (values := values + size) > limits.record_values:
                    raise too_many()
                if len(unread) > NESTING:
                    raise too_deep()
                unread.append(size)
            else:
                reader.skip()
            while unread and not unread[-1]:
                unread.pop()
    except (IndexError, ValueError, msgpack.OutOfData):
        return
