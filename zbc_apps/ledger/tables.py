"""What the schema is made of: tables, their keys, and the shapes of their values.

A key is a letter, then its parts. An integer is 8 big-endian bytes with the sign bit flipped, so
that byte order is signed order; an account is its typed bytes. A value is msgpack, whose output is
not canonical, so is never hashed.
"""

import struct
import threading
from collections.abc import Callable
from operator import attrgetter
from typing import Any, Generic, TypeVar

import msgpack

from zbc_apps.errors import InputError, StorageError

Value = TypeVar("Value")
KeyPart = int | bytes
_SIGN_BIT = 2**63
_INTEGER = struct.Struct(">Q").pack
_BIG_INTEGER = 0
"""The extension type for totals past 64 bits: signed, big-endian."""


def integer_bytes(value: int) -> bytes:
    return value.to_bytes(value.bit_length() // 8 + 1, signed=True)


class _PerThread(threading.local):
    """A packer is slow to make, and cannot be shared between threads."""

    def __init__(self) -> None:
        self.pack: Callable[[object], bytes] = msgpack.Packer(
            default=lambda integer: msgpack.ExtType(_BIG_INTEGER, integer_bytes(integer))
        ).pack


_per_thread = _PerThread()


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


def _unpack_extension(code: int, data: bytes) -> int:
    if code != _BIG_INTEGER:
        raise ValueError(f"extension type {code} is unknown")
    return int.from_bytes(data, signed=True)


def _as_it_is(value: object) -> object:
    return value


class Shape(Generic[Value]):
    """How a value becomes plain lists, numbers and bytes, and how it is made from them again."""

    def __init__(self, load: Callable[[Any], Value], dump: Callable[[Value], object] = _as_it_is) -> None:
        self.load = load
        self.dump = dump
        self.is_plain = dump is _as_it_is


def plain(kind: type[Value]) -> Shape[Value]:
    def load(value: Any) -> Value:
        if not isinstance(value, kind):
            raise TypeError(value)
        return value

    return Shape(load)


def list_of(item: Shape[Value]) -> Shape[list[Value]]:
    return Shape(
        lambda items: [*map(item.load, _LIST.load(items))],
        _as_it_is if item.is_plain else lambda items: [*map(item.dump, items)],
    )


def record(kind: type[Value], *fields: str) -> Shape[Value]:
    """A list of these fields, in this order. A class that drifts from its format cannot be imported."""
    if fields != vars(kind)["__match_args__"]:
        raise TypeError(f"the fields of {kind.__name__} are not those of its stored format, {fields}")
    return Shape(lambda values: kind(*values), _as_it_is if issubclass(kind, tuple) else attrgetter(*fields))


_LIST = plain(list)


class Table(Generic[Value]):
    def __init__(self, letter: bytes, shape: Shape[Value]) -> None:
        self.letter = letter
        self.shape = shape

    def key(self, *parts: KeyPart) -> bytes:
        key = self.letter
        for part in parts:
            key += _INTEGER(part + _SIGN_BIT) if isinstance(part, int) else part
        return key

    def key_of(self, number: int) -> bytes:
        """The same for one integer, and quicker."""
        return self.letter + _INTEGER(number + _SIGN_BIT)

    def end(self, *parts: KeyPart) -> bytes:
        """A key above all those that start with these parts."""
        return self.key(*parts) + b"\xff" * 32

    def encode(self, value: Value) -> bytes:
        return pack(self.shape.dump(value))

    def decode(self, packed: bytes) -> Value:
        try:
            return self.shape.load(unpack(packed))
        except (TypeError, ValueError, AttributeError, InputError) as error:
            raise StorageError.damage(f"a record of table {self.letter.decode()} has the wrong shape") from error


def key_integer(key: bytes, start: int = -8) -> int:
    """An integer part of a key; by default the last."""
    return int.from_bytes(key[start:][:8]) - _SIGN_BIT
