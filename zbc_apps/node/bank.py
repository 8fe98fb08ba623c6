"""The devnet's own balances and transfers, in SQLite: a `SeparateBank`, as a real node would have."""

import sqlite3
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from zbc_apps import Step
from zbc_apps.wire.hashes import sha3

FILE_NAME = "bank.sqlite"

Holdings = Mapping[bytes, Mapping[int, int]]
"""Balances by account and token."""

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
CREATE TABLE IF NOT EXISTS progress (sequence INTEGER, height INTEGER, opening BLOB);
CREATE TABLE IF NOT EXISTS balances (account BLOB, token INTEGER, amount INTEGER, PRIMARY KEY (account, token));
CREATE TABLE IF NOT EXISTS transfers (hash BLOB PRIMARY KEY, bytes BLOB, height INTEGER, position INTEGER);
CREATE INDEX IF NOT EXISTS transfers_by_height ON transfers (height);
"""


class MinedTransfer(NamedTuple):
    transaction: bytes
    height: int
    position: int


class DevnetBank:
    def __init__(self, directory: Path) -> None:
        self.sequence = 0
        self._lock = threading.Lock()
        self._database = sqlite3.connect(directory / FILE_NAME, check_same_thread=False)
        self._database.executescript(_SCHEMA)
        self._load()

    def balance(self, account: bytes, token: int) -> int:
        return self._holdings.get(account, {}).get(token, 0)

    def balances(self, account: bytes) -> Mapping[int, int]:
        """Empty for an account that has never held anything."""
        return self._holdings.get(account, {})

    def apply_step(self, step: Step) -> None:
        changed: dict[bytes, dict[int, int]] = {}
        for (account, token), amount in step.balance_changes.items():
            changed.setdefault(account, dict(self.balances(account)))[token] = self.balance(account, token) + amount
        with self._lock:
            with self._database as database:
                _store(database, changed)
                database.execute("DELETE FROM transfers WHERE height > ?", [step.height])
                database.execute("UPDATE progress SET sequence = ?, height = ?", [step.sequence, step.height])
            self._holdings |= changed
            self.sequence = step.sequence

    def announce(self, height: int, transfers: Sequence[MinedTransfer]) -> None:
        """Before each block is committed. Its transfers count as mined once its step is applied, even after a crash."""
        with self._lock, self._database as database:
            database.execute("DELETE FROM transfers WHERE height >= ?", [height])
            rows = [(sha3(each.transaction), *each) for each in transfers]
            database.executemany("INSERT INTO transfers VALUES (?, ?, ?, ?)", rows)

    def find(self, transaction_hash: bytes) -> MinedTransfer | None:
        query = (
            "SELECT bytes, height, position FROM transfers WHERE hash = ? AND height <= (SELECT height FROM progress)"
        )
        with self._lock:
            row = self._database.execute(query, [transaction_hash]).fetchone()
        return MinedTransfer(*row) if row else None

    def start_afresh(self, holdings: Holdings, height: int, opening: bytes) -> None:
        """`opening` stands for the genesis's balances, which the ledger no longer keeps."""
        with self._lock, self._database as database:
            for table in ("progress", "balances", "transfers"):
                database.execute(f"DELETE FROM {table}")
            _store(database, holdings)
            database.execute("INSERT INTO progress VALUES (0, ?, ?)", [height, opening])
        self._load()

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def _load(self) -> None:
        row = self._database.execute("SELECT sequence, opening FROM progress").fetchone()
        self.sequence = row[0] if row else 0
        self.opening: bytes | None = row[1] if row else None
        self._holdings: dict[bytes, dict[int, int]] = {}
        for account, token, amount in self._database.execute("SELECT * FROM balances"):
            self._holdings.setdefault(account, {})[token] = amount


def _store(database: sqlite3.Connection, holdings: Holdings) -> None:
    rows = [(account, token, amount) for account, held in holdings.items() for token, amount in held.items()]
    database.executemany("INSERT OR REPLACE INTO balances VALUES (?, ?, ?)", rows)
