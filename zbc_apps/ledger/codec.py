"""Records as msgpack. Its output is not canonical, so is never hashed."""

from collections.abc import Callable
from typing import Any

import msgpack

from zbc_apps.errors import StorageError

_BIG_INTEGER = 0
"""The extension type for totals past 64 bits: signed, big-endian."""


def new_packer() -> Callable[[object], bytes]:
    """Faster than `pack` for many records, but for one thread only."""
    packer: Callable[[object], bytes] = msgpack.Packer(default=_pack_other).pack
    return packer


def pack(value: object) -> bytes:
    return new_packer()(value)


def unpack(packed: bytes) -> Any:
    try:
        return msgpack.unpackb(packed, ext_hook=_unpack_extension, max_map_len=0)
    except ValueError as error:
        raise StorageError.damage(f"a record does not decode: {error!r}") from error


def integer_bytes(value: int) -> bytes:
    return value.to_bytes(value.bit_length() // 8 + 1, signed=True)


def _pack_other(value: Any) -> object:
    return msgpack.ExtType(_BIG_INTEGER, integer_bytes(value)) if isinstance(value, int) else list(value)


def _unpack_extension(code: int, data: bytes) -> int:
    if code != _BIG_INTEGER:
        raise ValueError(f"extension type {code} is unknown")
    return int.from_bytes(data, signed=True)
