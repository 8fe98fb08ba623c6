"""What a host embeds."""

from collections.abc import Callable, Iterable
from typing import BinaryIO, Self

from zbc_apps.consensus.funds import Balances
from zbc_apps.errors import InvalidBlock, Refused
from zbc_apps.host import banks, mempool
from zbc_apps.host.activity import Metrics
from zbc_apps.host.audit_findings import Audit
from zbc_apps.host.banks import Bank, Position, SeparateBank, Step
from zbc_apps.host.branch import Branch
from zbc_apps.host.draft import Head
from zbc_apps.host.inspector import Inspector, check_libraries
from zbc_apps.host.location import Location
from zbc_apps.host.mempool import Admitted, CheckState, LeftOut
from zbc_apps.host.reader import Reader, Tip
from zbc_apps.host.restore import import_snapshot
from zbc_apps.host.writer import Writer
from zbc_apps.ledger import schema
from zbc_apps.ledger.batches import Batch, misuse
from zbc_apps.ledger.change import Change
from zbc_apps.ledger.database import WriteBatch
from zbc_apps.ledger.records import BalanceChanges
from zbc_apps.ledger.snapshot import SnapshotInfo
from zbc_apps.ledger.working import BlockEffect
from zbc_apps.protocol.blocks import Header
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.wire.limits import choose
from zbc_apps.wire.primitives import check_integer


class Module(Head):
    """Solo bets on one chain. One thread applies blocks; any thread may check, pick and read."""

    def __init__(
        self,
        location: Location | None,
        genesis: Genesis | None = None,
        *,
        bank: Bank | SeparateBank | None = None,
        at: Position | None = None,
        keep: int | None = None,
    ) -> None:
        """Open the ledger in a directory, in the host's database, or with None in memory.

        Given a genesis, this creates a missing ledger and refuses one of another chain. `at` is the height and hash of
        the block that the bank's balances are at; with it, opening leaves the two level or fails. With `keep`, each
        commit also prunes a little of the history that is more than that many blocks below the tip.
        """
        check_libraries()
        self._writer = Writer(location, genesis, bank, at, keep)
        self._ledger = self._writer.ledger
        self._inspector = Inspector(self._writer.genesis_hash)

    @staticmethod
    def import_snapshot(
        location: Location, source: BinaryIO, digest: bytes, genesis: Genesis | None = None, *, limits: bool = True
    ) -> SnapshotInfo:
        """Make a ledger from a snapshot whose digest is the one given. On failure nothing is left.

        The upgrades to come are taken from `genesis`, and never from the file.
        """
        check_libraries()
        return import_snapshot(location, source, digest, genesis, choose(limits))

    @property
    def genesis(self) -> Genesis:
        return self._ledger.genesis_of(self._ledger.state())

    @property
    def tip(self) -> Tip:
        return self.read().tip

    @property
    def highest_height(self) -> int:
        """The highest that the tip has been. Any block above it has never been in this ledger."""
        state = self._ledger.state()
        return max(state.tip.height, state.get(schema.PEAK) or 0)

    def read(self) -> Reader:
        """Queries about the last committed block."""
        state = self._ledger.state()
        return Reader(state, self._ledger.genesis_of(state))

    def check(self, transaction: bytes, now: int) -> Admitted:
        """The mempool's check. Raises `Refused`, and changes nothing."""
        try:
            return mempool.rehearse(self._writer, lambda block: mempool.check(block, self._inspector, transaction, now))
        except Refused:
            self._writer.activity.count("checks_refused")
            raise

    def check_state(self) -> CheckState:
        """For a mempool whose bets must be good together, and not only one by one."""
        return CheckState(self._writer, self._inspector)

    def pick(
        self,
        candidates: Iterable[bytes],
        timestamp: int,
        *,
        max_bytes: int | None = None,
        keep_hosts: bool = False,
        left_out: list[LeftOut] | None = None,
    ) -> list[bytes]:
        """In the order given, the bets that the next block can carry together, within `max_bytes`.

        `keep_hosts` leaves the host's own transactions in their places, unchecked. The rest are added to `left_out`.
        """
        picked, rest = mempool.pick(self._writer, self._inspector, candidates, timestamp, max_bytes, keep_hosts)
        if left_out is not None:
            left_out += rest
        return picked

    def batch(self) -> Batch:
        """For the host's own records and one step of the module's, which a `with` block writes as one."""
        if (batches := self._ledger.store.batches) is None:
            raise misuse("only a ledger in the host's database shares a write batch with its host")
        return batches.new()

    def branch(self, height: int) -> Branch:
        """Try blocks on top of that one, which may be any that a rollback could reach. Nothing is written."""
        return Branch(self._writer, self._inspector, check_integer("height", height))

    def rollback(self, height: int, batch: WriteBatch | None = None) -> BalanceChanges:
        """Undo the blocks above `height`, in the host's bank too. Returns what that bank was given."""
        with self._writer.lock:
            change = self._stage()
            change.roll_back(check_integer("height", height))
            self._writer.write(change, batch)
        return change.net_bank_changes()

    @property
    def sequence(self) -> int:
        """The number of the latest step of the host's bank."""
        return self._ledger.stage().state.sequence

    def changes(self, after: int) -> list[Step]:
        """The steps after that sequence, in order. The latest 1,000 are kept, those of undone blocks included."""
        return banks.steps_after(self._ledger.stage().state, after)

    def catch_up(self) -> None:
        """Give the bank the steps that it lacks, as after its `apply_step` has raised."""
        self._writer.catch_up()

    def reschedule(self, genesis: Genesis) -> None:
        """Replace the upgrades above the tip with this genesis's, even if that drops or changes one."""
        self._writer.reschedule(genesis)

    def prune(self, keep: int, on_blocks: Callable[[int], None] = lambda _count: None) -> None:
        """Drop all the history that is more than `keep` blocks below the tip, and free its disk."""
        self._writer.prune(keep, on_blocks)
        self._ledger.store.compact()

    def hand_over_balances(self) -> None:
        """Turn the built-in bank off for good, once the host has stored its balances. No block so far can be undone.

        Reopen the ledger with the host's bank, under the same genesis without `balances`.
        """
        self._writer.hand_over_balances()

    def troubles(self) -> dict[str, str]:
        """What is wrong now, by cause: `invalid_block` until the next commit, `write_failed` and `damage`."""
        return self._writer.activity.troubles | self._ledger.store.troubles

    def metrics(self) -> Metrics:
        change = self._ledger.stage()
        state, reader = change.state, Reader(change.state, change.genesis)
        gauges = {
            "height": reader.tip.height,
            "tip_timestamp": reader.tip.timestamp,
            "first_height": reader.first_height,
            "rollback_floor": state.require(schema.FLOOR),
            "trusted_blocks": sum(last - first + 1 for first, last in reader.trusted_heights()),
            "sequence": state.sequence,
        }
        return Metrics(self._writer.activity.counters(), gauges, reader.pools(), change.genesis.rules_hash)

    def audit(self, on_block: Callable[[], None] = lambda: None) -> Audit:
        """Recompute every invariant at the last committed block. Blocks may go on being applied meanwhile."""
        from zbc_apps.host.audit import audit  # most programs never need it

        state = self._ledger.state()
        return audit(state, self._ledger.genesis_of(state), on_block)

    def close(self) -> None:
        """It waits only for calls that are inside LevelDB, so a signal handler may call it. Later ones are refused."""
        self._ledger.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _stage(self, next_header: Header | None = None) -> Change:
        with self._writer.lock:
            change, batches = self._writer.stage(), self._ledger.store.batches
            if next_header and batches and next_header.previous_hash != change.state.tip.hash:
                batches.check_parent(change.writes_before, next_header.previous_hash)
            return change

    def _balances(self) -> Balances | None:
        return self._writer.bank

    def _add(self, change: Change, effect: BlockEffect, trusted: bool, batch: WriteBatch | None) -> None:
        change.add_block(effect, trusted)
        self._writer.write(change, batch)

    def _met(self, error: InvalidBlock) -> None:
        super()._met(error)
        self._writer.activity.troubles["invalid_block"] = str(error)
