"""The pool ledger: a store that is known to hold one whole chain, in a format that this release reads."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice

from zbc_apps.errors import InputError, NotFound, StorageError, log
from zbc_apps.ledger import continuity, schema
from zbc_apps.ledger.activity import Activity
from zbc_apps.ledger.journal import Journal, Settled
from zbc_apps.ledger.migrations import migrate
from zbc_apps.ledger.records import BankLink
from zbc_apps.ledger.state import State
from zbc_apps.ledger.store import Changes, Store, scan_all
from zbc_apps.ledger.stored_genesis import shared_part
from zbc_apps.protocol.genesis import Genesis

_KEYS_PER_WRITE = 20_000


class PoolLedger:
    def __init__(self, store: Store, genesis: Genesis | None, first_block: Callable[[Genesis], Settled]) -> None:
        """Open the store's ledger. Given a genesis, create it from `first_block` if there is none, else compare.

        The ledger owns the store from here on, and closes it if it cannot be opened.
        """
        self.store = store
        self.activity = Activity()
        try:
            self.created = not holds_ledger(store)
            if self.created:
                self._create(genesis, first_block)
            self.genesis = self._read_genesis()
            if genesis is not None:
                self.adopt(genesis)
        except BaseException:
            store.close()
            raise

    def state(self) -> State:
        """The last committed block, whatever is committed afterwards."""
        return State(self.store.view())

    def journal(self, with_bank: bool = False) -> Journal:
        """Every write starts here, so the first one migrates the ledger."""
        journal = Journal(self.store.view(), self.genesis, with_bank)
        migrate(journal)
        return journal

    def write(self, journal: Journal, sync: bool = True) -> None:
        self.store.write(self.next_write(journal.changes), sync)

    def next_write(self, changes: Changes) -> Changes:
        if schema.FORMAT.key() in changes:
            log.info("migrating the ledger to format %d", schema.FORMAT_VERSION)
        return marked(self.store, changes)

    def drop_built_in_bank(self) -> None:
        """The undo records would bring its balances back, so they go too."""
        journal, genesis = self.journal(), replace(self.genesis, balances=None)
        for table in (schema.BALANCES, schema.HELD, schema.UNDO):
            journal.changes.update({key: None for key, _ in self.store.view().scan(table.key(), table.end())})
        tip = journal.state.tip.height
        journal.put(schema.FLOOR, tip)
        journal.put(schema.GENESIS, genesis)
        journal.put(schema.BANK, BankLink(sequence=0, attached_at=tip, confirmed=0))
        self.write(journal)
        self.genesis = genesis

    def close(self) -> None:
        self.store.close()

    def _create(self, genesis: Genesis | None, first_block: Callable[[Genesis], Settled]) -> None:
        if genesis is None:
            raise NotFound("there is no ledger in this database")
        discard_import(self.store)
        records = {**first_block(genesis).changes.new_values, **identity_records(genesis, genesis.height)}
        self.store.write(marked(self.store, records))

    def _read_genesis(self) -> Genesis:
        state = self.state()
        version = state.require(schema.FORMAT)
        if not 1 <= version <= schema.FORMAT_VERSION:
            raise InputError(f"the ledger has format {version}, and this release reads 1 to {schema.FORMAT_VERSION}")
        genesis = state.require(schema.GENESIS)
        if version == 1:
            continuity.check_every_block(state, genesis.height)
        else:
            continuity.check_markers(state)
        return genesis

    def adopt(self, genesis: Genesis) -> None:
        """The caller's genesis has the last word on the upgrades to come, and on `rollback_depth`."""
        state = self.state()
        if genesis == self.genesis and state.get(schema.UNCONFIRMED_UPGRADE) is None:
            return
        check_same_chain("the ledger", self.genesis, genesis, state.tip.height)
        self.genesis = genesis
        journal = self.journal()
        journal.put(schema.GENESIS, genesis)
        journal.put(schema.UNCONFIRMED_UPGRADE, None)
        self.write(journal)


def check_same_chain(subject: str, found: Genesis, given: Genesis, height: int) -> None:
    if differences := shared_part(found, height).differences(shared_part(given, height)):
        raise InputError(f"{subject} is of another chain: its genesis differs in {', '.join(differences)}")


def marked(store: Store, changes: Changes) -> Changes:
    """The changes as the store's next write, with the marker that would show their loss."""
    return {**changes, **continuity.next_marker(State(store.view()))}


def identity_records(genesis: Genesis, floor: int) -> Changes:
    """What makes a set of records a ledger."""
    return {
        schema.FORMAT.key(): schema.FORMAT.encode(schema.FORMAT_VERSION),
        schema.GENESIS.key(): schema.GENESIS.encode(genesis),
        schema.FLOOR.key(): schema.FLOOR.encode(floor),
    }


def holds_ledger(store: Store) -> bool:
    """False if the store is free for a new ledger; an error if it holds something else."""
    view = store.view()
    if view.get(schema.FORMAT.key()) is not None:
        return True
    if view.get(schema.IMPORTING.key()) is not None or not any(scan_all(view)):
        return False
    if view.get(schema.WRITES.key()) is not None and any(view.scan(schema.MARKERS.key(0), schema.MARKERS.end())):
        raise StorageError.damage("its first writes are missing")
    raise InputError("the database holds records, but not a zbc-apps ledger. If it is a host's, give its --prefix")


def discard_import(store: Store) -> None:
    """Delete what an unfinished import wrote. Its flag goes last, so this too can be interrupted."""
    flag = schema.IMPORTING.key()
    keys = (key for key, _ in scan_all(store.view()) if key != flag)
    while some := list(islice(keys, _KEYS_PER_WRITE)):
        store.write(dict.fromkeys(some))
    if store.view().get(flag) is not None:
        store.write({flag: None})
