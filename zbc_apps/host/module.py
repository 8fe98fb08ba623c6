"""What a host embeds."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext, suppress
from functools import cache, partial
from typing import BinaryIO, Self, TypeVar

from zbc_apps.consensus import transition
from zbc_apps.consensus.admission import admit
from zbc_apps.consensus.context import Context
from zbc_apps.errors import InputError, Refused
from zbc_apps.host.audit_findings import Audit
from zbc_apps.host.banking import AnyBank
from zbc_apps.host.draft import Admitted, BlockResult, Draft, admit_to, block_result
from zbc_apps.host.inspector import Inspector
from zbc_apps.host.location import Location, new_store, open_ledger
from zbc_apps.host.metrics import Metrics
from zbc_apps.host.reader import Reader, Tip
from zbc_apps.host.writer import Writer
from zbc_apps.ledger import schema, steps
from zbc_apps.ledger.bank import BalanceChanges, Step
from zbc_apps.ledger.pool_ledger import PoolLedger
from zbc_apps.ledger.pruning import check_keep
from zbc_apps.ledger.snapshot import SnapshotInfo, import_snapshot
from zbc_apps.ledger.store import WriteBatch
from zbc_apps.protocol.blocks import Block, Deposit, Header, check_bytes
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.wire.integers import check_integer
from zbc_apps.wire.limits import BET_BYTES, BLOCK_ITEMS, RECORD_BYTES, choose

Result = TypeVar("Result")

# As hex, a picked block must still fit in one record of a chain file.
_PICKED_BYTES = RECORD_BYTES // 2 - 2**20


class Module:
    """Solo bets on one chain. One thread applies blocks; any thread may check, pick and read."""

    def __init__(
        self,
        location: Location | None,
        genesis: Genesis | None = None,
        *,
        bank: AnyBank | None = None,
        keep: int | None = None,
    ) -> None:
        """Open the ledger in a directory, in the host's database, or with None in memory.

        Given a genesis, this creates a missing ledger and refuses one of another chain. With `keep`, each commit also
        prunes a little of the history that is more than that many blocks below the tip.
        """
        if genesis is not None:
            _check_bank(genesis, bank)
            if keep is not None:
                check_keep(keep, genesis)
        self._ledger = open_ledger(location, genesis)
        self._bank = bank
        self._inspector = Inspector(self.genesis.genesis_hash)
        try:
            _check_bank(self.genesis, bank)
            self._writer = Writer(self._ledger, location, bank, keep)
        except BaseException:
            self._ledger.close()
            raise

    @staticmethod
    def import_snapshot(
        location: Location, source: BinaryIO, digest: bytes, genesis: Genesis | None = None, *, limits: bool = True
    ) -> SnapshotInfo:
        """Make a ledger from a snapshot whose digest is the one given. On failure nothing is left.

        The upgrades to come are taken from `genesis`, and never from the file.
        """
        with new_store(location) as store:
            return import_snapshot(store, source, digest, genesis, choose(limits))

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
        try:
            return self._rehearse(lambda block: admit_to(block, self._inspector, transaction, now))
        except Refused:
            self._ledger.activity.count("checks_refused")
            raise

    def pick(self, candidates: Iterable[bytes], timestamp: int) -> list[bytes]:
        """In the order given, the bets that the next block can carry together."""
        check_integer("the time", timestamp)
        transactions = list(candidates)
        for transaction in transactions:
            check_bytes("a transaction", transaction)
        inspect = cache(self._inspector.inspect_and_remember)  # a second attempt checks no signature again

        def fill(block: Context) -> list[bytes]:
            room = _PICKED_BYTES
            for transaction in transactions:
                if len(transaction) <= min(room, BET_BYTES) and len(block.state.transactions) < BLOCK_ITEMS:
                    with suppress(Refused):
                        bet, ticket = admit(block, transaction, inspect(transaction, block.rules.games), timestamp)
                        transition.apply_verdict(block, transaction, bet, ticket)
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
        context = self._writer.begin(header)
        with self._ledger.activity.watching():
            transition.check_header(header, context.state.before.tip, _seed_check(trust))
            transition.apply_deposits(context, deposits)
        inspected = {} if trust else self._inspector.inspect_all(upcoming, context.rules.games)
        return Draft(
            context,
            header,
            self._inspector,
            inspected,
            trust,
            partial(self._writer.commit, context, trust),
            self._ledger.activity,
        )

    def apply_block(self, block: Block, batch: WriteBatch | None = None, *, trust: bool = False) -> BlockResult:
        """Begin, apply, end and commit, for a host with nothing of its own to put in between."""
        context = self._writer.begin(block.header)
        block = Block(block.header, list(block.transactions), block.deposits)
        inspections = self._inspector.inspect_block(block.transactions, context.rules.games, trust)
        with self._ledger.activity.watching():
            settled = transition.apply_block(context, block, inspections, _seed_check(trust))
        self._writer.commit(context, trust, settled, batch)
        return block_result(settled)

    def rollback(self, height: int, batch: WriteBatch | None = None) -> BalanceChanges:
        """Undo the blocks above `height`, in the host's bank too. Returns what that bank was given."""
        return self._writer.roll_back(check_integer("height", height), batch)

    @property
    def sequence(self) -> int:
        """How many commits and rollbacks the ledger has made with a host's bank."""
        return steps.sequence(self._ledger.state())

    def changes(self, after: int) -> list[Step]:
        """The steps after that sequence, in order. The latest 1,000 are kept, those of undone blocks included."""
        return steps.steps_after(self._ledger.state(), after)

    def catch_up(self, after: int | None = None) -> None:
        """Give the bank the steps that it lacks. Only a `Bank`, which keeps no sequence, may need `after`."""
        self._writer.catch_up(after)

    def prune(self, keep: int, on_blocks: Callable[[int], None] = lambda _count: None) -> None:
        """Drop all the history that is more than `keep` blocks below the tip, and free its disk."""
        self._writer.prune(keep, on_blocks)

    def hand_over_balances(self) -> None:
        """Turn the built-in bank off for good, once the host has stored its balances. No block so far can be undone.

        Reopen the ledger with the host's bank, under the same genesis without `balances`.
        """
        if self.genesis.balances is None:
            raise InputError("this chain has no built-in bank")
        self._writer.hand_over_balances()

    def metrics(self) -> Metrics:
        state = self._ledger.state()
        reader = Reader(state, self.genesis)
        gauges = {
            "height": reader.tip.height,
            "tip_timestamp": reader.tip.timestamp,
            "first_height": reader.first_height,
            "rollback_floor": state.require(schema.FLOOR),
            "trusted_blocks": sum(last - first + 1 for first, last in reader.trusted_heights()),
            "sequence": steps.sequence(state),
        }
        return Metrics(self._ledger.activity.counters(), gauges, reader.pools())

    def audit(self, on_block: Callable[[], None] = lambda: None) -> Audit:
        """Recompute every invariant at the last committed block. Blocks may go on being applied meanwhile."""
        from zbc_apps.host.audit import audit  # most programs never need it

        return audit(self._ledger.state(), self.genesis, on_block)

    def close(self) -> None:
        """It waits for other threads' reads in progress. Their later calls raise `InputError`."""
        with self._writer.lock:
            self._ledger.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _rehearse(self, action: Callable[[Context], Result]) -> Result:
        """Run an action on a scratch next block.

        The host's bank is read live, so if a block lands meanwhile the action has seen parts of two. It then runs again
        while blocks wait. Even so the host may write one batch that it already holds, hence a third attempt.
        """
        lock = self._writer.lock
        outcome: Result | Refused
        for hold in (nullcontext(), lock, lock):
            with hold:
                with lock:
                    state = self._ledger.state()
                try:
                    outcome = action(Context(state.view, state.tip.height + 1, self.genesis, self._bank))
                except Refused as refusal:
                    outcome = refusal
                if self._bank is None or steps.sequence(state) == self.sequence:
                    break
        if isinstance(outcome, Refused):
            raise outcome
        return outcome


def ledger_of(module: Module) -> PoolLedger:
    """For replay, which writes in bulk to a ledger that the module may be serving."""
    return module._ledger


def _seed_check(trust: bool) -> transition.SeedCheck:
    return transition.trust_seed if trust else transition.verify_seed


def _check_bank(genesis: Genesis, bank: AnyBank | None) -> None:
    if bank is not None and genesis.balances is not None:
        raise InputError("the genesis has balances, which turn the built-in bank on; leave them out to use the host's")
