"""Accepted transactions that are not yet mined. A devnet's are on disk before the client hears, so survive a kill."""

import sqlite3
import threading
from collections.abc import Iterable, Mapping
from hashlib import sha3_256
from pathlib import Path
from typing import NamedTuple

from zbc_apps import AppsError, ErrorCode, LedgerBusy

FILE_NAME = "mempool.sqlite"
# Both are within a block's limits, so whatever waits fits in the next block.
MOST_BETS = 10_000
MOST_BYTES = 8 * 2**20
_DROPS_REMEMBERED = 100_000
_LARGEST_REMEMBERED = 1024

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS waiting (hash BLOB UNIQUE, bytes BLOB, account BLOB, zbc_needed TEXT);
CREATE TABLE IF NOT EXISTS dropped (hash BLOB UNIQUE, reason TEXT, message TEXT);
"""


class Waiting(NamedTuple):
    transaction: bytes
    account: bytes
    zbc_needed: int


class Dropped(NamedTuple):
    reason: str
    message: str
    transaction: bytes | None
    """None if it was large, or an earlier release dropped it."""


class Mempool:
    def __init__(self, directory: Path | None) -> None:
        """With None it is in memory."""
        self._lock, self._is_stored = threading.Lock(), directory is not None
        self._database = sqlite3.connect(directory / FILE_NAME if directory else ":memory:", check_same_thread=False)
        self._database.executescript(_SCHEMA)
        if not self._database.execute("SELECT 1 FROM pragma_table_info('dropped') WHERE name = 'bytes'").fetchone():
            self._database.execute("ALTER TABLE dropped ADD COLUMN bytes BLOB")
        rows = self._database.execute("SELECT * FROM waiting ORDER BY rowid")
        self._waiting = {key: Waiting(data, account, int(needed)) for key, data, account, needed in rows}
        self._bytes = sum(len(entry.transaction) for entry in self._waiting.values())

    def add(self, entry: Waiting) -> bool:
        """False if it was already waiting."""
        transaction, transaction_hash = entry.transaction, sha3_256(entry.transaction).digest()
        with self._lock:
            if transaction_hash in self._waiting:
                return False
            if len(self._waiting) >= MOST_BETS or self._bytes + len(transaction) > MOST_BYTES:
                raise LedgerBusy("the mempool is full; try again after the next block", code=ErrorCode.MEMPOOL_FULL)
            if self._is_stored:
                with self._database as database:
                    row = (transaction_hash, transaction, entry.account, str(entry.zbc_needed))
                    database.execute("INSERT INTO waiting VALUES (?, ?, ?, ?)", row)
            self._waiting[transaction_hash] = entry
            self._bytes += len(transaction)
        return True

    def waiting(self) -> dict[bytes, Waiting]:
        """By transaction hash, oldest first."""
        with self._lock:
            return dict(self._waiting)

    def find(self, transaction_hash: bytes) -> Waiting | Dropped | None:
        with self._lock:
            if entry := self._waiting.get(transaction_hash):
                return entry
            row = self._database.execute(
                "SELECT reason, message, bytes FROM dropped WHERE hash = ?", [transaction_hash]
            ).fetchone()
        return Dropped(*row) if row else None

    def hash_of(self, app_id: int) -> bytes | None:
        """That of a waiting or dropped transaction."""
        start = app_id.to_bytes(8, "little", signed=True)
        query = "SELECT hash FROM dropped WHERE hash BETWEEN ? AND ?"
        with self._lock:
            dropped = [key for (key,) in self._database.execute(query, [start, start + b"\xff" * 24])]
            return next((key for key in (*self._waiting, *dropped) if key.startswith(start)), None)

    def settle(self, mined: Iterable[bytes], dropped: Mapping[bytes, AppsError]) -> None:
        """Both are by hash. One that is not waiting here is passed over."""
        with self._lock:
            dropped = {key: refusal for key, refusal in dropped.items() if key in self._waiting}
            if not (gone := self._waiting.keys() & {*mined, *dropped}):
                return
            with self._database as database:
                database.executemany("DELETE FROM waiting WHERE hash = ?", [[key] for key in gone])
                reasons = [(key, refusal.code, str(refusal), self._remembered(key)) for key, refusal in dropped.items()]
                database.executemany("INSERT OR REPLACE INTO dropped VALUES (?, ?, ?, ?)", reasons)
                database.execute(
                    "DELETE FROM dropped WHERE rowid <= (SELECT max(rowid) FROM dropped) - ?", [_DROPS_REMEMBERED]
                )
            self._bytes -= sum(len(self._waiting.pop(key).transaction) for key in gone)

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def _remembered(self, transaction_hash: bytes) -> bytes | None:
        transaction = self._waiting[transaction_hash].transaction
        return transaction if len(transaction) <= _LARGEST_REMEMBERED else None
