"""Bulk commits: several blocks to a batch, each batch written while the next is worked out."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from zbc_apps.ledger.journal import Journal, Settled
from zbc_apps.ledger.pool_ledger import PoolLedger
from zbc_apps.ledger.store import Overlay
from zbc_apps.protocol.events import Event

_KEYS_PER_BATCH = 4000
_BYTES_PER_BATCH = 4 * 2**20
_BYTES_PER_EVENT = 200
"""A block with no transactions can still be large, as each deferred bet is stored again."""

OnCommit = Callable[[int, list[Event]], None]
"""Told each block's height and events, once the block is durable."""


class Committer:
    def __init__(self, ledger: PoolLedger, on_commit: OnCommit | None) -> None:
        self.journal = ledger.journal()
        """The ledger with every block so far, written or not."""
        self._ledger = ledger
        self._on_commit = on_commit
        self._writer = ThreadPoolExecutor(1)
        self._writing: tuple[Future[None], list[Settled]] | None = None
        self._unwritten: list[Settled] = []
        self._bytes = 0

    def note(self, settled: Settled, size: int) -> None:
        """A block with `size` bytes of transactions has gone into the journal."""
        self._bytes += size + _BYTES_PER_EVENT * len(settled.events)
        self._unwritten.append(settled)

    def write_if_full(self) -> None:
        if len(self.journal.changes) >= _KEYS_PER_BATCH or self._bytes >= _BYTES_PER_BATCH:
            self._start_write()

    def flush(self) -> None:
        self._start_write()
        self._finish_write()

    def close(self) -> None:
        """A write under way still lands, so its blocks are still reported."""
        try:
            self._finish_write()
        finally:
            self._writer.shutdown()

    def _start_write(self) -> None:
        self._finish_write()
        if changes := self.journal.changes:
            store = self._ledger.store
            self.journal = Journal(Overlay(store.view(), changes), self._ledger.genesis)
            self._writing = self._writer.submit(store.prepare(self._ledger.next_write(changes))), self._unwritten
            self._unwritten, self._bytes = [], 0

    def _finish_write(self) -> None:
        if self._writing:
            (write, written), self._writing = self._writing, None
            write.result()
            for settled in written:
                self._ledger.activity.committed(settled)
                if self._on_commit:
                    self._on_commit(settled.block.height, settled.events)
