"""What a host embeds."""

import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import BinaryIO, Self, TypeVar

from zbc_apps.consensus import transition
from zbc_apps.consensus.context import Context
from zbc_apps.errors import InputError, LimitExceeded, Refused
from zbc_apps.host.draft import Admitted, BlockResult, Draft, admit_to, admitted, block_result
from zbc_apps.host.inspector import Inspector
from zbc_apps.host.location import HostDatabase, Location, open_ledger, open_store
from zbc_apps.ledger.bank import BalanceChanges, Bank
from zbc_apps.ledger.journal import Journal, Settled
from zbc_apps.ledger.leveldb import new_directory
from zbc_apps.ledger.records import SealedBlock
from zbc_apps.ledger.snapshot import SnapshotInfo, import_snapshot
from zbc_apps.ledger.state import State
from zbc_apps.ledger.store import WriteBatch
from zbc_apps.primitives import limits
from zbc_apps.primitives.integers import check_integer
from zbc_apps.protocol.blocks import Block, Deposit, Header
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.queries.reader import Reader, Tip

Result = TypeVar("Result")

# As hex, a picked block must still fit in one record of a chain file.
_PICKED_BYTES = limits.RECORD_BYTES // 2 - 2**20


class Module:
    """Solo bets on one chain. One thread applies blocks; any thread may check, pick and read."""

    def __init__(self, location: Location | None, genesis: Genesis | None = None, *, bank: Bank | None = None) -> None:
        """Open the ledger in a directory, in the host's database, or with None in memory.

        Given a genesis, this creates a missing ledger and refuses one of another chain.
        """
        if genesis is not None:
            _check_bank(genesis, bank)
        self._ledger = open_ledger(location, genesis)
        self._bank = bank
        self._inspector = Inspector(self.genesis.genesis_hash)
        self._lock = threading.RLock()
        self._writes = 0
        try:
            _check_bank(self.genesis, bank)
        except InputError:
            self.close()
            raise

    @staticmethod
    def import_snapshot(location: Location, source: BinaryIO, digest: bytes) -> SnapshotInfo:
        """Make a ledger from a snapshot whose digest is the one given. On failure nothing is left."""
        if isinstance(location, HostDatabase):
            return import_snapshot(open_store(location, create=True), source, digest)
        with new_directory(location) as store:
            return import_snapshot(store, source, digest)

    @property
    def genesis(self) -> Genesis:
        return self._ledger.genesis

    @property
    def tip(self) -> Tip:
        return self.read().tip

    def read(self) -> Reader:
        """Queries about the last committed block."""
        return Reader(self._ledger.state(), self.genesis)

    def check(self, transaction: bytes, now: int) -> Admitted:
        """The mempool's check. Raises `Refused`, and changes nothing."""
        return admitted(self._rehearse(lambda block: admit_to(block, self._inspector, transaction, now))[0])

    def pick(self, candidates: Iterable[bytes], timestamp: int) -> list[bytes]:
        """In the order given, the bets that the next block can carry together."""
        transactions = list(candidates)

        def fill(block: Context) -> list[bytes]:
            room = _PICKED_BYTES
            for transaction in transactions:
                if len(transaction) <= room and len(block.state.transactions) < limits.BLOCK_ITEMS:
                    with suppress(Refused, LimitExceeded):
                        transition.apply_verdict(
                            block, transaction, *admit_to(block, self._inspector, transaction, timestamp)
                        )
                        room -= len(transaction)
            return block.state.transactions

        return self._rehearse(fill)

    def begin(
        self, header: Header, deposits: Iterable[Deposit] = (), *, upcoming: Sequence[bytes] = (), trust: bool = False
    ) -> Draft:
        """Start the next block, or raise `InvalidBlock`.

        `upcoming` transactions have their signatures checked now, on every core; each must still
        be applied. `trust` skips signatures and the proof, and the ledger remembers that.
        """
        context = self._next_block(header)
        parent = context.state.before.tip
        transition.check_header(header, parent, transition.trust_seed if trust else transition.verify_seed)
        transition.apply_deposits(context, deposits)
        inspected = {} if trust else self._inspector.inspect_all(upcoming, context.rules.games)
        return Draft(context, header, self._inspector, inspected, trust, partial(self._commit, parent, trust))

    def apply_block(self, block: Block, batch: WriteBatch | None = None, *, trust: bool = False) -> BlockResult:
        """Begin, apply, end and commit, for a host with nothing of its own to put in between."""
        context = self._next_block(block.header)
        block = Block(block.header, list(block.transactions), block.deposits)
        inspections = self._inspector.inspect_block(block.transactions, context.rules.games, trust)
        is_proved = transition.trust_seed if trust else transition.verify_seed
        settled = transition.apply_block(context, block, inspections, is_proved)
        self._commit(context.state.before.tip, trust, settled, batch)
        return block_result(settled)

    def rollback(self, height: int, batch: WriteBatch | None = None) -> BalanceChanges:
        """Undo the blocks above `height`, in the host's bank too. Returns what that bank was given."""
        with self._lock:
            journal = self._ledger.journal()
            reversal = journal.roll_back(check_integer("height", height))
            self._write(journal, reversal, batch)
        return reversal

    def close(self) -> None:
        """Call it once other threads have finished with the module."""
        with self._lock:
            self._ledger.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _next_block(self, header: Header) -> Context:
        return Context(self._ledger.store.view(), header.height, self.genesis, self._bank)

    def _commit(self, parent: SealedBlock, trust: bool, settled: Settled, batch: WriteBatch | None) -> None:
        with self._lock:
            journal = self._ledger.journal()
            if journal.state.tip != parent:
                raise InputError(f"the tip has moved since block {settled.block.height} began")
            journal.append(settled, trust)
            self._write(journal, settled.bank_changes, batch)

    def _write(self, journal: Journal, bank_changes: BalanceChanges, batch: WriteBatch | None) -> None:
        self._writes += 1
        self._ledger.store.write(journal.changes, batch)
        if self._bank is not None:
            self._bank.apply(bank_changes, batch)

    def _rehearse(self, action: Callable[[Context], Result]) -> Result:
        """Run an action on a scratch next block.

        The host's bank is read live, so if a block lands meanwhile the action has seen parts of
        two, and runs again.
        """
        while True:
            with self._lock:  # held from the ledger's write until the bank has followed
                state, writes = self._ledger.state(), self._writes
            try:
                result = action(Context(state.view, state.tip.height + 1, self.genesis, self._bank))
            except Refused:
                if self._is_current(state, writes):
                    raise
            else:
                if self._is_current(state, writes):
                    return result

    def _is_current(self, state: State, writes: int) -> bool:
        """The count shows a block that came and was undone; the tip shows a batch that the host has since written."""
        return self._bank is None or (writes == self._writes and self._ledger.state().tip == state.tip)


def _check_bank(genesis: Genesis, bank: Bank | None) -> None:
    if bank is not None and genesis.balances is not None:
        raise InputError("the genesis has balances, which turn the built-in bank on; leave them out to use the host's")
