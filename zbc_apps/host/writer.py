"""Every write that a host makes: a commit or a rollback, with the bank and the host's batch kept in step."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import cast
from weakref import WeakValueDictionary

from zbc_apps.consensus.context import Context
from zbc_apps.errors import ErrorCode, InputError
from zbc_apps.host import batches
from zbc_apps.host.banking import AnyBank, KnownBalances, follower_of
from zbc_apps.host.location import HostDatabase, Location
from zbc_apps.ledger import continuity, pruning, schema, steps
from zbc_apps.ledger.bank import BalanceChanges, Bank
from zbc_apps.ledger.debt_order import DebtOrder
from zbc_apps.ledger.funds import HostFunds
from zbc_apps.ledger.journal import Journal, Settled
from zbc_apps.ledger.pool_ledger import PoolLedger
from zbc_apps.ledger.records import BankLink
from zbc_apps.ledger.store import WriteBatch
from zbc_apps.protocol.blocks import Header

_KEYS_PER_PRUNING = 10_000


@dataclass
class _Turn:
    """Whose turn it is to write. Two modules on one place in a host's database share it."""

    lock: threading.RLock = field(default_factory=threading.RLock)
    pending: batches.Pending | None = None


_turns: WeakValueDictionary[tuple[int, bytes], _Turn] = WeakValueDictionary()


class Writer:
    def __init__(self, ledger: PoolLedger, location: Location | None, bank: AnyBank | None, keep: int | None) -> None:
        self._ledger = ledger
        self._keep = None if keep is None else pruning.check_keep(keep, ledger.genesis)
        self._debt_order: DebtOrder | None = None
        self._bank = bank
        self._follower = None if bank is None else follower_of(bank, ledger)
        self._turn = _Turn()
        if isinstance(location, HostDatabase):
            self._turn = _turns.setdefault((id(location.database), location.prefix), self._turn)
        self.lock = self._turn.lock
        """Held from the ledger's write until the bank has followed."""
        state = ledger.state()
        if bank is not None and not state.get(schema.BANK) and state.require(schema.FORMAT) == schema.FORMAT_VERSION:
            ledger.write(self._journal())

    def begin(self, header: Header) -> Context:
        with self.lock:
            journal = self._ready_journal(rolling_back=False)
            journal.check_rules_are_known(header.height)
            if pending := self._unwritten():
                pending.check_header(header, journal.state.tip.hash)
            return Context(self._ledger.store.view(), header.height, self._ledger.genesis, self._bank, self._debt_order)

    def commit(self, context: Context, trust: bool, settled: Settled, batch: WriteBatch | None) -> None:
        with self.lock:
            journal, before = self._ready_journal(rolling_back=False), context.state.before
            # With the same tip and a later step, the block may have read balances that another one had changed.
            if (journal.state.tip, steps.sequence(journal.state)) != (before.tip, steps.sequence(before)):
                raise InputError(f"the tip has moved since block {settled.block.height} began")
            journal.append(settled, trust)
            known = context.funds.opening if isinstance(context.funds, HostFunds) else {}
            pruned = 0 if self._keep is None else pruning.prune(journal, self._ledger.genesis, self._keep)
            self._write(journal, settled.bank_changes, known, batch)
            self._debt_order = settled.debt_order
            self._ledger.activity.committed(settled)
            self._ledger.activity.pruned(pruned)

    def roll_back(self, height: int, batch: WriteBatch | None) -> BalanceChanges:
        with self.lock:
            journal = self._ready_journal(rolling_back=True)
            tip, reversal = journal.state.tip.height, journal.roll_back(height)
            self._write(journal, reversal, {}, batch)
            self._ledger.activity.rolled_back(tip, height)
        return reversal

    def prune(self, keep: int, on_blocks: Callable[[int], None]) -> None:
        """In many small writes, so that blocks can be committed between them."""
        pruning.check_keep(keep, self._ledger.genesis)
        while count := self._prune_some(keep):
            self._ledger.activity.pruned(count)
            on_blocks(count)
        self._ledger.store.compact()

    def hand_over_balances(self) -> None:
        with self.lock:
            self._check_nothing_is_pending()
            self._ledger.drop_built_in_bank()

    def _prune_some(self, keep: int) -> int:
        with self.lock:
            self._check_nothing_is_pending()
            journal, total = self._ledger.journal(), 0
            journal.raise_floor(journal.state.tip.height)
            while len(journal.changes) < _KEYS_PER_PRUNING and (
                count := pruning.prune(journal, self._ledger.genesis, keep)
            ):
                total += count
            if total:
                self._ledger.write(journal)
            return total

    def _check_nothing_is_pending(self) -> None:
        if pending := self._unwritten():
            pending.check_abandoned()
            self._turn.pending = None

    def catch_up(self, after: int | None) -> None:
        if self._follower is None:
            raise InputError("only a module opened with the host's bank can bring it up to date")
        with self.lock:
            self._follower.catch_up(after)

    def _ready_journal(self, rolling_back: bool) -> Journal:
        if self._follower:
            self._follower.check_level(rolling_back)
        journal = self._journal()
        journal.check_bank()
        return journal

    def _journal(self) -> Journal:
        journal = self._ledger.journal(with_bank=self._bank is not None)
        if self._bank is not None and not journal.state.get(schema.BANK):
            journal.put(schema.BANK, BankLink(sequence=0, attached_at=journal.state.tip.height, confirmed=0))
        return journal

    def _unwritten(self) -> batches.Pending | None:
        if self._turn.pending and self._turn.pending.is_written(self._ledger.state()):
            self._turn.pending = None
        return self._turn.pending

    def _write(self, journal: Journal, changes: BalanceChanges, known: KnownBalances, batch: WriteBatch | None) -> None:
        follower, store = self._follower, self._ledger.store
        if batch is not None:
            store.check_batch(batch)
            if follower and not follower.takes_batches:
                raise InputError("a bank in a separate store cannot share a write batch", code=ErrorCode.BATCH_MISUSED)
        if follower:
            step = steps.add_step(journal, changes)
            journal.put(schema.WITNESSES, (follower.witnesses(changes, known) if batch is None else None) or None)
        if pending := self._unwritten():
            pending.give_way(journal.changes, batch, self._bank)
            self._turn.pending = None
        if batch is None:
            self._ledger.write(journal)
            if follower:
                follower.deliver(step)
            return

        witness = follower.witness(*next(iter(changes.items())), known) if follower and changes else None
        writes_before = continuity.writes_so_far(self._ledger.state())
        try:
            store.fill(batch, self._ledger.next_write(journal.changes))
            if follower:
                cast("Bank", follower.bank).apply(changes, batch)
        except BaseException:
            batches.clear(batch)  # a batch made without transaction=True would be written half filled
            raise
        tip_hash, size = journal.state.tip.hash, batches.size_of(batch)
        self._turn.pending = batches.Pending(batch, size, journal.changes, writes_before, tip_hash, witness)
