"""Limits on input. They bound time and memory, and are not consensus rules."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from zbc_apps.errors import LimitExceeded

BLOCK_ITEMS = 10_000
"""Transactions, or deposits, in one block."""
BET_BYTES = 256 * 1024
RECORD_BYTES = 32 * 1024 * 1024
"""One record of a file, after decompression."""
RECORD_VALUES = 1_000_000
"""Values in one record: 32 MiB of `{},` would take 700 MB once parsed."""
NESTING = 32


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
    except LimitExceeded as error:
        advice = "If you trust the file, lift the limits on size with --no-limits (in Python, limits=False)"
        raise LimitExceeded(f"{error}. {advice}", height=error.height) from None


def check_bet_size(transaction: bytes) -> None:
    if len(transaction) > BET_BYTES:
        raise LimitExceeded(f"a solo bet of {len(transaction):,} bytes is over the limit of 256 KiB")


def too_large() -> LimitExceeded:
    return LimitExceeded("the record is over the limit of 32 MiB, or is never closed")


def too_deep() -> LimitExceeded:
    return LimitExceeded(f"the record is nested over the limit of {NESTING} levels")


def too_many() -> LimitExceeded:
    return LimitExceeded(f"the record is over the limit of {RECORD_VALUES:,} values")
