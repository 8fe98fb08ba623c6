"""Every change that a module makes, with the host's bank kept in step. The ledger goes first, so a crash leaves the
bank behind, and never ahead.
"""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from itertools import islice
from typing import Any, cast

from zbc_apps.consensus.transition import apply_genesis
from zbc_apps.errors import ErrorCode, InputError, NotFound
from zbc_apps.host import banks, pruning
from zbc_apps.host.activity import Activity
from zbc_apps.host.banks import Bank, Position, SeparateBank, Step
from zbc_apps.host.location import Database, HostDatabase, Location, opening
from zbc_apps.ledger import schema
from zbc_apps.ledger.batches import misuse
from zbc_apps.ledger.change import Change
from zbc_apps.ledger.database import WriteBatch
from zbc_apps.ledger.records import BankKind, BankLink
from zbc_apps.ledger.working import BlockEffect
from zbc_apps.protocol.genesis import Genesis, require_games

_KEYS_PER_PRUNING = 10_000


class Writer:
    def __init__(
        self,
        location: Location | None,
        genesis: Genesis | None,
        bank: Bank | SeparateBank | None,
        at: Position | None,
        keep: int | None,
    ) -> None:
        """Creating the ledger, adding upgrades and joining the bank are one change, so a refusal changes nothing."""
        self.bank, self.keep = bank, keep
        self.activity = Activity()
        self.latest: BlockEffect | None = None
        self._balance_due: tuple[int, tuple[bytes, int], int] | None = None
        """The latest step, a holding that it changes, and the balance after it."""
        self._kind = None if bank is None else banks.kind_of(bank)
        if self._kind is BankKind.IN_BATCH and not isinstance(location, HostDatabase | Database | None):
            cause = "a Bank needs the ledger's write batch, and so a HostDatabase, or else a crash could charge twice"
            raise InputError(f"{cause}. {banks.USE_A_SEPARATE_BANK}", code=ErrorCode.BATCH_MISUSED)
        if at is not None and bank is None:
            raise InputError("`at` says where the host's bank stands, so it goes with `bank`")
        with opening(location, create=genesis is not None) as ledger:
            self.ledger, self.created = ledger, not ledger.exists
            self.lock = ledger.store.lock
            """Held from the ledger's write until the bank has followed."""
            if self.created:
                if genesis is None:
                    raise NotFound("there is no ledger in this database")
                ledger.erase_unfinished_import()
            change = ledger.stage()
            migration = dict(change.changes)  # which is not worth a write by itself
            if genesis is not None:
                require_games(genesis.rules, *genesis.upgrades)
                _create(change, genesis) if self.created else change.adopt(genesis)
            require_games(change.genesis.rules, *change.genesis.upgrades)
            if keep is not None:
                pruning.check_keep(keep, change.genesis)
            if self._kind:
                if change.genesis.balances is not None:
                    raise InputError(
                        "the genesis has balances, which turn the built-in bank on; leave them out to use the host's"
                    )
                banks.join(change, self._kind, 0 if self._numbered is None else self._numbered.sequence, at)
            self.genesis_hash = change.genesis.genesis_hash
            if change.changes != migration:
                ledger.write(change)
            if at is not None:
                self.catch_up()

    @property
    def _numbered(self) -> SeparateBank | None:
        return cast("SeparateBank", self.bank) if self._kind is BankKind.NUMBERED else None

    def stage(self) -> Change:
        """The ledger as it is, for a block, a rollback or a mempool's check. Raises unless the bank is level."""
        with self.lock:
            change = self.ledger.stage()
            link = change.state.get(schema.BANK)
            if link and self.bank is None:
                raise bank_required()
            if self._numbered is not None and self._numbered.sequence != change.state.sequence:
                raise banks.out_of_step(self._numbered.sequence, change.state.sequence)
            return change

    def write(
        self, change: Change, batch: WriteBatch | None = None, background: Executor | None = None
    ) -> Future[None] | None:
        """The caller records a write in the `background` in `activity` once it has ended."""
        with self.lock:
            if self.keep is not None and change.blocks:
                # A host may have yet to read the blocks of a switch, for its chain file.
                keep = self.keep if background else max(self.keep, len(change.blocks))
                pruning.prune(change, keep, pruning.BLOCKS_PER_COMMIT * len(change.blocks))
            step = banks.add_step(change, self._kind) if self._kind and change.is_step else None
            if step and self._numbered is not None and batch is not None:
                raise misuse("a bank in a separate store cannot share a write batch")
            if step and self._kind is BankKind.IN_BATCH:
                self._write_with_balances(change, step, batch)
            elif waiting := self.ledger.write(change, batch, background=background):
                return waiting
            self.latest = change.blocks[-1] if change.blocks else self.latest
            self.activity.record(change)
            if step and self._numbered is not None:
                banks.check_is_done(self._numbered.apply_step(step))
            return None

    def catch_up(self) -> None:
        if self.bank is None:
            raise InputError("only a module opened with the host's bank can bring it up to date")
        if (bank := self._numbered) is not None:
            with self.lock:
                for step in banks.steps_after(self.ledger.stage().state, bank.sequence):
                    banks.check_is_done(bank.apply_step(step))

    def prune(self, keep: int, on_blocks: Callable[[int], None]) -> None:
        """In many small writes, so that blocks can be committed between them."""
        while count := self._prune_some(keep):
            on_blocks(count)

    def hand_over_balances(self) -> None:
        with self.lock:
            change = self.ledger.stage()
            if change.genesis.balances is None:
                raise InputError("this chain has no built-in bank")
            change.drop_built_in_bank()
            banks.link_at_the_tip(change, BankLink(BankKind.EITHER, 0, joined_as=0, joined_at=change.state.tip.height))
            self.write(change)

    def reschedule(self, genesis: Genesis) -> None:
        require_games(genesis.rules, *genesis.upgrades)
        with self.lock:
            (change := self.ledger.stage()).adopt(genesis, reschedule=True)
            self.write(change)

    def _prune_some(self, keep: int) -> int:
        with self.lock:
            change = self.ledger.stage()
            pruning.check_keep(keep, change.genesis)
            change.raise_floor(change.state.tip.height)
            while len(change.changes) < _KEYS_PER_PRUNING and pruning.prune(change, keep, pruning.BLOCKS_PER_COMMIT):
                pass
            if change.pruned:
                self.write(change)
            return change.pruned

    def _write_with_balances(self, change: Change, step: Step, hosts_batch: WriteBatch | None) -> None:
        bank, batches = cast("Bank", self.bank), self.ledger.store.batches
        if batches is None:  # in memory, where only the bank can fail
            if hosts_batch is None:
                banks.check_is_done(bank.apply(step.balance_changes, None))
            self.ledger.write(change, hosts_batch)
            return
        self._check_bank_waited(bank, step)
        batch: Any = batches.new() if hosts_batch is None else hosts_batch

        def add_balances() -> None:
            size = batch.approximate_size()
            bank.apply(step.balance_changes, batch)
            if step.balance_changes and batch.approximate_size() == size:  # so it has stored them somewhere else
                bank.apply({holding: -amount for holding, amount in step.balance_changes.items()}, batch)
                raise misuse(f"the bank put nothing in the write batch. {banks.USE_A_SEPARATE_BANK}")

        self.ledger.write(change, batch, with_batch=add_balances)
        if hosts_batch is None:
            batch.write()

    def _check_bank_waited(self, bank: Bank, step: Step) -> None:
        """One that keeps a cache may have taken a step whose batch was then abandoned."""
        if (due := self._balance_due) and due[0] == step.sequence and bank.balance(*due[1]) == due[2]:
            raise InputError(
                "the bank shows a step whose write batch was never written. Load it again from the database",
                code=ErrorCode.BANK_AHEAD,
            )
        for holding, amount in islice(step.balance_changes.items(), 1):
            self._balance_due = step.sequence, holding, bank.balance(*holding) + amount


def bank_required() -> InputError:
    return InputError(
        "this ledger runs with a host's bank, whose balances it needs for this and would leave behind. "
        "Ask the host, or open the ledger with that bank",
        code=ErrorCode.BANK_REQUIRED,
    )


def _create(change: Change, genesis: Genesis) -> None:
    change.changes.update(apply_genesis(genesis).changes.new_values)
    change.start(genesis, floor=genesis.height)
