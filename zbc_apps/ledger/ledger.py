"""The pool ledger: a store that is known to hold one whole chain, and the one function that writes to it.

Every write stores a marker under its own number, and deletes the marker of the write before. If a run of writes is
lost and later ones survive, the marker from just before the run is never deleted. So a whole ledger has one marker.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING

from zbc_apps.errors import InputError, StorageError, log
from zbc_apps.ledger import migrations, schema
from zbc_apps.ledger.batches import misuse
from zbc_apps.ledger.change import Change
from zbc_apps.ledger.database import WriteBatch
from zbc_apps.ledger.state import State
from zbc_apps.ledger.store import Overlay, Store, scan_all
from zbc_apps.ledger.tables import key_integer
from zbc_apps.protocol.genesis import Genesis

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

_KEYS_PER_ERASURE = 20_000


class Ledger:
    def __init__(self, store: Store) -> None:
        """Raises unless the store holds a whole ledger of a format that this release reads, or is free for one."""
        self.store = store
        self._known: tuple[int, Genesis] | None = None
        """The genesis after so many writes. Another module on the same database may change it."""
        state = self.state()
        self.exists = _holds_ledger(store)
        if self.exists:
            _check_is_whole(state)

    def state(self) -> State:
        """The last committed block, whatever is committed afterwards."""
        return State(self.store.view())

    def genesis_of(self, state: State) -> Genesis:
        if (known := self._known) is None or known[0] != state.writes:
            known = self._known = state.writes, state.require(schema.GENESIS)
        return known[1]

    def stage(self, after: Change | None = None) -> Change:
        """Every change starts here, so the first one to be written migrates the ledger.

        `after` is a change that is being written in the background.
        """
        state = self.state()
        if after is not None:
            return Change(Overlay(state.view, after.changes), after.writes_before + 1, after.genesis)
        if not self.exists:
            return Change(state.view, state.writes)
        change = Change(state.view, state.writes, self.genesis_of(state))
        migrations.migrate(change)
        return change

    def write(
        self,
        change: Change,
        batch: WriteBatch | None = None,
        *,
        with_batch: Callable[[], None] = lambda: None,
        background: Executor | None = None,
    ) -> Future[None] | None:
        """Make a change durable, whole or not at all; or put it in the host's batch, followed by `with_batch`.

        With `background`, the wait for the disk happens there, and must end before the next write.
        """
        store, batches = self.store, self.store.batches
        with store.lock:
            writes = self.state().writes
            if writes != change.writes_before:
                raise InputError("the ledger has been written since this change to it was staged")
            if batches:
                batches.check(writes, batch, change.is_step)
                batches.give_way(writes)
            change.count_totals()
            change.put(schema.WRITES, writes + 1)
            change.put(schema.MARKERS, True, writes + 1)
            change.put(schema.MARKERS, None, writes)
            waiting = None
            if batch is not None:
                if not batches:
                    raise misuse("only a ledger in the host's database can commit in a host's write batch")
                batches.put(writes, batch, change.changes, change.state.tip.hash, with_batch)
            elif background:
                waiting = background.submit(store.prepare(change.changes))
            else:
                store.prepare(change.changes)()
            if schema.FORMAT.key() in change.changes and self.exists:
                log.info("migrated the ledger to format %d", schema.FORMAT_VERSION)
            self.exists |= schema.FORMAT.key() in change.changes
            if self.exists and batch is None:
                self._known = writes + 1, change.genesis
            return waiting

    def erase_unfinished_import(self) -> None:
        """What it wrote is no ledger. Its flag goes last, so this too can be interrupted."""
        flag = schema.IMPORTING.key()
        keys = (key for key, _ in scan_all(self.store.view()) if key != flag)
        while some := list(islice(keys, _KEYS_PER_ERASURE)):
            self.store.prepare(dict.fromkeys(some))()
        if self.store.view().get(flag) is not None:
            self.store.prepare({flag: None})()


def _holds_ledger(store: Store) -> bool:
    """False if the store is free for a new ledger; an error if it holds something else."""
    view = store.view()
    if view.get(schema.FORMAT.key()) is not None:
        return True
    if view.get(schema.IMPORTING.key()) == schema.IMPORTING.encode(True) or store.is_empty():
        return False
    if view.get(schema.WRITES.key()) is not None and any(view.scan(schema.MARKERS.key(0), schema.MARKERS.end())):
        raise StorageError.damage("its first writes are missing")
    raise InputError("the database holds records, but not a zbc-apps ledger. If it is a host's, give its --prefix")


def _check_is_whole(state: State) -> None:
    """It reads none of the history, except in format 1, which has no markers."""
    version = state.require(schema.FORMAT)
    if not 1 <= version <= schema.FORMAT_VERSION:
        raise InputError(f"the ledger has format {version}, and this release reads 1 to {schema.FORMAT_VERSION}")
    if version == 1:
        held = sum(1 for _ in state.view.scan(schema.BLOCKS.key(), schema.BLOCKS.end()))
        if held != (needed := state.tip.height - state.require(schema.GENESIS).height + 1):
            raise StorageError.damage(f"its history has a hole: it holds {held:,} of {needed:,} blocks")
        return
    markers = [key_integer(key) for key, _ in islice(state.scan(schema.MARKERS), 2)]
    if markers != [state.writes] and not migrations.lost_only_a_confirmation(state):
        raise StorageError.damage(f"its history has a hole after write {markers[0] if markers else 0}")
