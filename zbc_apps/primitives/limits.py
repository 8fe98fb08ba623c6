"""Limits on input. They bound time and memory, and are not consensus rules."""

from zbc_apps.errors import LimitExceeded

BLOCK_ITEMS = 10_000
"""Transactions, or deposits, in one block."""
BET_BYTES = 256 * 1024
RECORD_BYTES = 32 * 1024 * 1024
"""One record of a file, after decompression."""
RECORD_VALUES = 1_000_000
"""Values in one record: 32 MiB of `{},` would take 700 MB once parsed."""
NESTING = 32


def check_bet_size(transaction: bytes) -> None:
    if len(transaction) > BET_BYTES:
        raise LimitExceeded(f"a solo bet of {len(transaction):,} bytes is over the limit of 256 KiB")
