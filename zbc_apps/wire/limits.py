"""Limits on input. They bound time and memory, and are not consensus rules."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple

import msgpack

from zbc_apps.errors import LimitExceeded

BLOCK_ITEMS = 10_000
"""Transactions, or deposits, in one block."""
BET_BYTES = 256 * 1024
RECORD_BYTES = 32 * 1024 * 1024
"""One record of a file, after decompression."""
RECORD_VALUES = 1_000_000
"""Values in one record: 32 MiB of `{},` would take 700 MB once parsed."""
NESTING = 32
TABLE_BYTES = 128 * 1024 * 1024
"""A person's table, after decompression. It is held whole."""
TABLE_ROWS = 2_000_000
TABLE_COLUMNS = 1_000
TABLE_CELLS = 10_000_000
TABLE_LINE = 128 * 1024

_ARRAYS = {*range(0x90, 0xA0), 0xDC, 0xDD}
_NESTED = frozenset([dict, list])
MAPS = {*range(0x80, 0x90), 0xDE, 0xDF}
"""The bytes that a map can start with."""


class _TooDeep(LimitExceeded):
    """The one limit that nothing lifts."""


class Limits(NamedTuple):
    block_items: int = BLOCK_ITEMS
    bet_bytes: int = BET_BYTES
    record_bytes: int = RECORD_BYTES
    record_values: int = RECORD_VALUES


USUAL = Limits()
LIFTED = Limits(*[2**32 - 1] * 4)
"""For a file that its reader trusts. A block over the usual limits is still valid, so a node may have accepted one."""


def choose(limits: bool) -> Limits:
    return USUAL if limits else LIFTED


@contextmanager
def liftable() -> Iterator[None]:
    """Add to a refusal how the limit can be lifted."""
    try:
        yield
    except _TooDeep:
        raise
    except LimitExceeded as error:
        advice = (
            "If you trust the file, give --no-limits to replay, export or snapshot import (in Python, limits=False)"
        )
        raise LimitExceeded(f"{error}. {advice}", height=error.height) from None


def check_bet_size(transaction: bytes) -> None:
    if len(transaction) > BET_BYTES:
        raise LimitExceeded(f"a solo bet of {len(transaction):,} bytes is over the limit of 256 KiB")


def check_record(limits: Limits, size: int = 0, values: int = 0) -> None:
    if size > limits.record_bytes:
        raise too_large()
    if values > limits.record_values:
        raise LimitExceeded(f"the record is over the limit of {RECORD_VALUES:,} values")


def count_nested(record: object) -> int:
    """The values in a parsed record, which must not be nested too deeply."""
    values, level = 0, [record] if isinstance(record, dict | list) else []
    for _ in range(NESTING):
        values += sum(map(len, level))
        inner = chain.from_iterable([outer.values() if type(outer) is dict else outer for outer in level])
        if not (level := [each for each in inner if type(each) in _NESTED]):
            return values
    raise too_deep()


def check_packed(packed: bytes | bytearray, limits: Limits) -> None:
    """Measure msgpack, since parsing can take a hundred times its size. Anything malformed is left to the parser."""
    check_record(limits, len(packed))
    reader = msgpack.Unpacker(max_buffer_size=len(packed) + 1, read_size=1)
    reader.feed(packed)
    unread, values = [1], 1  # `unread` counts the values left at each level
    try:
        while unread:
            unread[-1] -= 1
            if (start := packed[reader.tell()]) in _ARRAYS or start in MAPS:
                size = reader.read_array_header() if start in _ARRAYS else 2 * reader.read_map_header()
                check_record(limits, values=(values := values + size))
                if len(unread) > NESTING:
                    raise too_deep()
                unread.append(size)
            else:
                reader.skip()
            while unread and not unread[-1]:
                unread.pop()
    except (IndexError, ValueError, msgpack.OutOfData):
        return


def check_table(size: int = 0, rows: int = 0, columns: int = 0, cells: int = 0) -> None:
    limits = {"bytes": TABLE_BYTES, "rows": TABLE_ROWS, "columns": TABLE_COLUMNS, "cells": TABLE_CELLS}
    for found, (unit, most) in zip((size, rows, columns, cells), limits.items(), strict=True):
        if found > most:
            raise LimitExceeded(f"the table is over the limit of {most:,} {unit}; split it up")


def too_large() -> LimitExceeded:
    return LimitExceeded("the record is over the limit of 32 MiB, or is never closed")


def too_deep() -> LimitExceeded:
    return _TooDeep(f"the record is nested over the limit of {NESTING} levels")
