"""The pool ledger: a store that is known to hold one chain, in a format that this release reads."""

from collections.abc import Callable
from itertools import islice

from zbc_apps.errors import InputError, NotFound
from zbc_apps.ledger import schema
from zbc_apps.ledger.codec import pack
from zbc_apps.ledger.journal import Journal, Settled
from zbc_apps.ledger.migrations import migrate
from zbc_apps.ledger.state import State
from zbc_apps.ledger.store import Changes, Store, scan_all
from zbc_apps.protocol.genesis import Genesis

_KEYS_PER_WRITE = 20_000


class PoolLedger:
    def __init__(self, store: Store, genesis: Genesis | None, first_block: Callable[[Genesis], Settled]) -> None:
        """Open the store's ledger. Given a genesis, create it from `first_block` if there is none, else compare.

        The ledger owns the store from here on, and closes it if it cannot be opened.
        """
        self.store = store
        try:
            self.created = not holds_ledger(store)
            self.genesis = self._create(genesis, first_block) if self.created else self._reopen(genesis)
        except BaseException:
            store.close()
            raise

    def state(self) -> State:
        """The last committed block, whatever is committed afterwards."""
        return State(self.store.view())

    def journal(self) -> Journal:
        """Every write starts here, so the first one migrates the ledger."""
        journal = Journal(self.store.view(), self.genesis)
        migrate(journal)
        return journal

    def _create(self, genesis: Genesis | None, first_block: Callable[[Genesis], Settled]) -> Genesis:
        if genesis is None:
            raise NotFound("there is no ledger in this database")
        discard_import(self.store)
        self.store.write({**first_block(genesis).changes.new_values, **identity_records(genesis, genesis.height)})
        return genesis

    def _reopen(self, genesis: Genesis | None) -> Genesis:
        state = self.state()
        version = state.require(schema.FORMAT)
        if not 1 <= version <= schema.FORMAT_VERSION:
            raise InputError(f"the ledger has format {version}, and this release reads 1 to {schema.FORMAT_VERSION}")
        stored = state.require(schema.GENESIS)
        if genesis is None or genesis == stored:
            return stored
        tip = state.tip.height
        if differences := stored.until(tip).differences(genesis.until(tip)):
            raise InputError(f"the ledger is of another chain: its genesis differs in {', '.join(differences)}")
        self.genesis = genesis
        journal = self.journal()
        journal.put(schema.GENESIS, genesis)
        self.store.write(journal.changes)
        return genesis


def identity_records(genesis: Genesis, floor: int) -> Changes:
    """What makes a set of records a ledger."""
    return {
        schema.FORMAT.key(): pack(schema.FORMAT_VERSION),
        schema.GENESIS.key(): schema.GENESIS.encode(genesis),
        schema.FLOOR.key(): pack(floor),
    }


def holds_ledger(store: Store) -> bool:
    """False if the store is free for a new ledger; an error if it holds something else."""
    view = store.view()
    if view.get(schema.FORMAT.key()) is not None:
        return True
    if view.get(schema.IMPORTING.key()) is None and any(scan_all(view)):
        raise InputError("the database holds records, but not a zbc-apps ledger: it has no format record")
    return False


def discard_import(store: Store) -> None:
    """Delete what an unfinished import wrote. Its marker goes last, so this too can be interrupted."""
    marker = schema.IMPORTING.key()
    keys = (key for key, _ in scan_all(store.view()) if key != marker)
    while some := list(islice(keys, _KEYS_PER_WRITE)):
        store.write(dict.fromkeys(some))
    if store.view().get(marker) is not None:
        store.write({marker: None})
