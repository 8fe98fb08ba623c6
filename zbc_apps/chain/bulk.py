"""A replay's writes: many blocks to each, and each made while the next is staged."""

import heapq
import pickle
import tempfile
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

from zbc_apps.chain.lines import EventsFile
from zbc_apps.host import branch
from zbc_apps.host.writer import Writer, bank_required
from zbc_apps.ledger import schema
from zbc_apps.ledger.change import Change
from zbc_apps.ledger.database import open_directory
from zbc_apps.ledger.records import BankKind
from zbc_apps.ledger.store import LevelStore, View
from zbc_apps.ledger.working import BlockEffect
from zbc_apps.protocol.genesis import Genesis

_DELETED = b""
"""No record of a ledger is empty."""
_KEYS_PER_WRITE = 22_000
_BYTES_PER_WRITE = 8 * 2**20


@dataclass
class Progress:
    """What a replay has done, in blocks."""

    applied: int = 0
    skipped: int = 0
    """Already held, or pruned."""
    verified: int = 0
    """Held on trust, and now checked."""
    unverifiable: int = 0
    """Applied on trust, and since pruned."""
    first_applied: int | None = None


class BulkWriter:
    """A rival branch is only staged until it reaches the height of the one that it replaces, or the input ends."""

    def __init__(self, writer: Writer, genesis: Genesis, events: EventsFile | None, progress: Progress) -> None:
        self._writer, self._events, self._progress = writer, events, progress
        self._disk = ThreadPoolExecutor(1)
        self._writing: tuple[Future[None] | None, Change] | None = None
        self._spill: _Spill | None = None
        self._height_to_beat: int | None = None
        self._has_blocks = False
        """Whether any has been added, undone or verified since the last write."""
        self.change = writer.ledger.stage()
        """The ledger with everything so far, written or not."""
        migration = dict(self.change.changes)
        self.change.adopt(genesis)
        self._has_new_genesis = self.change.changes != migration
        self.tip = self.change.state.tip
        self._link = self.change.state.get(schema.BANK)

    @property
    def is_trying_a_rival(self) -> bool:
        return self._height_to_beat is not None

    def check_bank(self) -> None:
        """A copy of a ledger that no bank has joined may be carried on, and joined later."""
        if self._link and self._link.kind != BankKind.AWAITED:
            raise bank_required()

    def add(self, effect: BlockEffect, trusted: bool) -> None:
        self.change.add_block(effect, trusted)
        self.tip, self._writer.latest, self._has_blocks = effect.block, effect, True
        if self._height_to_beat is not None and self.tip.height < self._height_to_beat:
            self._spill_if_full()
        else:
            self._height_to_beat = None
            self._write_if_full()

    def mark_verified(self, height: int, proof: bytes) -> None:
        self.change.mark_verified(height, proof)
        self._has_blocks = True
        if not self.is_trying_a_rival:
            self._write_if_full()

    def roll_back(self, height: int) -> None:
        self.check_bank()
        self.change.check_rollback(height)
        if not self.is_trying_a_rival:
            self.keep_what_is_valid()
            self._height_to_beat = self.tip.height
        for lower in range(self.tip.height - 1, height - 1, -1):
            self.change.roll_back(lower)
            self._spill_if_full()
        self.tip, self._has_blocks = self.change.state.tip, True

    def keep_what_is_valid(self) -> None:
        """Write the blocks so far, unless they are an unfinished rival. A new genesis is not written for itself."""
        if self._has_blocks and not self.is_trying_a_rival:
            self._start_write()
        self._finish_write()

    def flush(self) -> None:
        if self._has_blocks or self._has_new_genesis:
            self._start_write()
        self._finish_write()
        if (keep := self._writer.keep) is not None:
            self._writer.prune(keep, lambda _count: None)  # what an earlier run kept
        self.change = self._writer.ledger.stage()

    def close(self) -> None:
        """A write under way still lands."""
        with self._disk:
            self._drop_spill()
            self._finish_write()

    def _write_if_full(self) -> None:
        if self._spill or self.change.size >= _BYTES_PER_WRITE or len(self.change.changes) >= _KEYS_PER_WRITE:
            self._start_write()

    def _spill_if_full(self) -> None:
        if self.change.size > branch.BRANCH_BYTES:
            self._spill = self._spill or _Spill(self._writer.ledger.state().view)
            self.change = self._spill.add(self.change)

    def _drop_spill(self) -> None:
        if self._spill:
            self._spill.close()
        self._spill = None

    def _start_write(self) -> None:
        ledger = self._writer.ledger
        if self._spill:
            self._spill.add(self.change)
        for change in self._spill.parts() if self._spill else [self.change]:
            self._finish_write()
            change.base = ledger.state().view
            if self._events and change.is_step:
                blocks = [(effect.block.height, effect.events) for effect in change.blocks]
                self._events.hold(change.state.tip.height - len(blocks), blocks, change.state.tip.hash)
            self._writing = self._writer.write(change, background=self._disk), change
        self._drop_spill()
        self.change, self._height_to_beat = ledger.stage(after=change), None
        self._has_blocks = self._has_new_genesis = False

    def _finish_write(self) -> None:
        if self._writing:
            (written, change), self._writing = self._writing, None
            if written:
                written.result()
            if self._events and change.is_step:
                self._events.add_waiting()
            self._writer.activity.record(change)
            if change.blocks:
                first = change.blocks[0].block.height
                self._progress.applied += len(change.blocks)
                self._progress.first_applied = min(self._progress.first_applied or first, first)


class _Spill:
    """A rival that has outgrown a branch waits on disk: its parts, and a view of the ledger as they leave it."""

    def __init__(self, base: View) -> None:
        self._base, self._count = base, 0
        with ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="zbc-apps-"))
            self._parts = stack.enter_context(tempfile.TemporaryFile())
            self._store = LevelStore(open_directory(folder, create=True), b"", is_hosts=False)
            stack.callback(self._store.close)
            self.close = stack.pop_all().close

    def add(self, part: Change) -> Change:
        """Gives the change to stage the next part in."""
        self._store.prepare({key: value or _DELETED for key, value in part.changes.items()})()
        self._view, part.base = self._store.view(), None
        pickle.dump(part, self._parts)
        self._count += 1
        return Change(self, part.writes_before + 1, part.genesis)

    def parts(self) -> Iterator[Change]:
        """Each needs a `base`: the ledger once those before it are written."""
        self._parts.seek(0)
        return (pickle.load(self._parts) for _ in range(self._count))

    def get(self, key: bytes) -> bytes | None:
        value = self._view.get(key)
        return self._base.get(key) if value is None else value or None

    def scan(self, start: bytes, stop: bytes, reverse: bool = False) -> Iterator[tuple[bytes, bytes]]:
        scans = (view.scan(start, stop, reverse) for view in (self._view, self._base))
        by_key = groupby(heapq.merge(*scans, key=itemgetter(0), reverse=reverse), itemgetter(0))
        return (record for _, records in by_key if (record := next(records))[1] != _DELETED)
