"""Records as msgpack. Its output is not canonical, so is never hashed."""

import threading
from collections.abc import Callable
from typing import Any

import msgpack

from zbc_apps.errors import StorageError

_BIG_INTEGER = 0
"""The extension type for totals past 64 bits: signed, big-endian."""


class _PerThread(threading.local):
    """A packer is slow to make, and cannot be shared between threads."""

    def __init__(self) -> None:
        self.pack: Callable[[object], bytes] = msgpack.Packer(default=_pack_big_integer).pack


def packer() -> Callable[[object], bytes]:
    """Faster than `pack` for many records, but for this thread only."""
    return _per_thread.pack


def pack(value: object) -> bytes:
    return _per_thread.pack(value)


def unpack(packed: bytes) -> Any:
    try:
        return msgpack.unpackb(packed, ext_hook=_unpack_extension, max_map_len=0)
    except ValueError as error:
        raise StorageError.damage(f"a record does not decode: {error!r}") from error


def integer_bytes(value: int) -> bytes:
    return value.to_bytes(value.bit_length() // 8 + 1, signed=True)


def _pack_big_integer(value: int) -> object:
    return msgpack.ExtType(_BIG_INTEGER, integer_bytes(value))


def _unpack_extension(code: int, data: bytes) -> int:
    if code != _BIG_INTEGER:
        raise ValueError(f"extension type {code} is unknown")
    return int.from_bytes(data, signed=True)


_per_thread = _PerThread()
