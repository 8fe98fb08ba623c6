"""A host under asyncio, with its balances in SQLite: `python examples/host_asyncio.py DIRECTORY CHAIN.jsonl`.

It applies the chain file's blocks, and can be killed at any moment. The genesis record's balances are its opening ones.
The module calls the bank on whichever thread calls the module, so both live on one worker thread, off the event loop.
"""

import asyncio
import sqlite3
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from zbc_apps import BalanceChanges, Genesis, Module, Step, read_blocks, read_genesis

Result = TypeVar("Result")


class SqliteBank:
    def __init__(self, path: Path, genesis: Genesis) -> None:
        self.database = sqlite3.connect(path)
        self.database.executescript("""
            CREATE TABLE IF NOT EXISTS balances (account, token, amount, PRIMARY KEY (account, token));
            CREATE TABLE IF NOT EXISTS progress (only PRIMARY KEY, sequence, height, hash);
        """)
        if self._progress() is None:
            held = (genesis.balances or {}).items()
            opening = {(account, token): amount for account, amounts in held for token, amount in amounts.items()}
            self.apply_step(Step(0, genesis.height, genesis.hash, opening))

    @property
    def sequence(self) -> int:
        return self._progress()[0]

    @property
    def position(self) -> tuple[int, bytes]:
        return self._progress()[1:]

    def balance(self, account: bytes, token: int) -> int:
        query = "SELECT amount FROM balances WHERE account = ? AND token = ?"
        return (self.database.execute(query, (account, token)).fetchone() or [0])[0]

    def apply_step(self, step: Step) -> None:
        with self.database:  # one transaction
            self._add(step.balance_changes)
            self.database.execute("REPLACE INTO progress VALUES (1, ?, ?, ?)", (step.sequence, step.height, step.hash))

    def _add(self, changes: BalanceChanges) -> None:
        rows = [(*holding, self.balance(*holding) + amount) for holding, amount in changes.items()]
        self.database.executemany("REPLACE INTO balances VALUES (?, ?, ?)", rows)

    def _progress(self) -> tuple[int, int, bytes]:
        return self.database.execute("SELECT sequence, height, hash FROM progress").fetchone()


def start(directory: Path, genesis: Genesis) -> Module:
    """The whole of recovery, whether the ledger is new, was left by a crash, or has been restored or rebuilt."""
    directory.mkdir(parents=True, exist_ok=True)
    bank = SqliteBank(directory / "bank.sqlite", genesis)
    return Module(directory / "ledger", replace(genesis, balances=None), bank=bank, at=bank.position)


async def main(directory: Path, chain: str) -> None:
    with ThreadPoolExecutor(max_workers=1) as worker:

        async def call(function: Callable[..., Result], *arguments: object) -> Result:
            return await asyncio.get_running_loop().run_in_executor(worker, function, *arguments)

        with await call(start, directory, read_genesis(chain)) as apps:
            for block in read_blocks(chain):
                if block.header.height > apps.tip.height:  # a query never calls the bank, so any thread may make one
                    await call(apps.apply_block, block)
            print(f"height {apps.tip.height}, root {apps.tip.root.hex()}")


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), sys.argv[2]))
