"""Accepted bets that are not yet mined. They are on disk before the client hears of it, so survive a kill."""

import sqlite3
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from zbc_apps import ZBC, Admitted, ErrorCode, LedgerBusy, Refused

FILE_NAME = "mempool.sqlite"
# Both are within a block's limits, so whatever waits fits in the next block.
MOST_BETS = 10_000
MOST_BYTES = 8 * 2**20
_DROPS_REMEMBERED = 100_000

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


class Mempool:
    def __init__(self, directory: Path) -> None:
        self._lock = threading.Lock()
        self._database = sqlite3.connect(directory / FILE_NAME, check_same_thread=False)
        self._database.executescript(_SCHEMA)
        rows = self._database.execute("SELECT * FROM waiting ORDER BY rowid")
        self._waiting = {key: Waiting(data, account, int(needed)) for key, data, account, needed in rows}
        self._bytes = sum(len(entry.transaction) for entry in self._waiting.values())

    def add(self, transaction: bytes, bet: Admitted) -> bool:
        """False if it was already waiting."""
        entry = Waiting(transaction, bet.account, bet.fee + (bet.stake if bet.token == ZBC else 0))
        with self._lock:
            if bet.transaction_hash in self._waiting:
                return False
            if len(self._waiting) >= MOST_BETS or self._bytes + len(transaction) > MOST_BYTES:
                raise LedgerBusy("the mempool is full; try again after the next block", code=ErrorCode.MEMPOOL_FULL)
            with self._database as database:
                row = (bet.transaction_hash, transaction, bet.account, str(entry.zbc_needed))
                database.execute("INSERT INTO waiting VALUES (?, ?, ?, ?)", row)
            self._waiting[bet.transaction_hash] = entry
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
                "SELECT reason, message FROM dropped WHERE hash = ?", [transaction_hash]
            ).fetchone()
        return Dropped(*row) if row else None

    def settle(self, mined: Iterable[bytes], dropped: Mapping[bytes, Refused]) -> None:
        gone = [*mined, *dropped]
        if not gone:
            return
        with self._lock:
            with self._database as database:
                database.executemany("DELETE FROM waiting WHERE hash = ?", [[key] for key in gone])
                reasons = [(key, refusal.code, str(refusal)) for key, refusal in dropped.items()]
                database.executemany("INSERT OR REPLACE INTO dropped VALUES (?, ?, ?)", reasons)
                database.execute(
                    "DELETE FROM dropped WHERE rowid <= (SELECT max(rowid) FROM dropped) - ?", [_DROPS_REMEMBERED]
                )
            self._bytes -= sum(len(self._waiting.pop(key).transaction) for key in gone)

    def close(self) -> None:
        with self._lock:
            self._database.close()
