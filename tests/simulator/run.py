"""One seed's run: the chain grows and forks, and every node follows it through whatever goes wrong."""

import io
import random
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path
from unittest import mock

from tests.simulator import damage, nodes
from tests.simulator.faults import BankFailure, Crash, Violation
from tests.simulator.nodes import Node
from tests.simulator.world import ROLLBACK_DEPTH, ROUNDS, Link, World
from zbc_apps import ZBC, Block, ErrorCode, InputError, InvalidBlock, Module, NotFound, Refused, StorageError
from zbc_apps.chain.replay import Replica
from zbc_apps.interop.random_chains import spoiled
from zbc_apps.wire import vrf

KINDS = (nodes.SharedBatchNode, nodes.SeparateStoreNode, nodes.PipeNode, nodes.ReplayNode, nodes.BuiltInBankNode) * 2
_REFUSED_WITH_ANY_BANK = (ErrorCode.DUPLICATE_TRANSACTION, ErrorCode.EXPIRED_TRANSACTION)
_BANK_IS_ELSEWHERE = (ErrorCode.BANK_REQUIRED, ErrorCode.BANK_AHEAD)
_IN_MEMORY = "/dev/shm" if Path("/dev/shm").is_dir() else None


def simulate(seed: int, kinds: Sequence[type[Node]] = KINDS, rounds: int = ROUNDS) -> Counter[str]:
    """What happened, by kind."""
    counts, draw = Counter[str](), random.Random(seed)
    world = World(random.Random(f"world {seed}"), counts)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=_IN_MEMORY))).resolve()
        stack.enter_context(mock.patch.object(vrf, "verify", cache(vrf.verify)))  # every node would get the same
        operators: list[Operator] = []
        for number, kind in enumerate(kinds):
            if world.has_built_in_bank or not kind.has_built_in_bank:
                keep = draw.choice([None, ROLLBACK_DEPTH, ROLLBACK_DEPTH + 5])
                node = kind(scratch / str(number), world, random.Random(f"node {number} {seed}"), counts, keep)
                stack.callback(node.stop)
                operators.append(Operator(node, operators))
        for round_ in range(rounds, -1, -1):
            if round_:
                world.fork() if draw.random() < 0.08 else world.extend()
            if draw.random() < 0.03:
                world.announce_an_upgrade()
            for operator in operators:
                with operator.node.machine.running():
                    operator.take_turn() if round_ else operator.follow_the_chain(check=True)
    return counts


class Operator:
    """Runs one node: restarts it, rebuilds it when it must, and checks it after every recovery."""

    def __init__(self, node: Node, peers: list["Operator"]) -> None:
        self.node, self._peers = node, peers
        self._world, self._draw, self._counts = node.world, node.draw, node.counts
        self._needs_rebuilding = True
        self._ledger_was_replaced = False
        self._upgrades_given = 0
        self._damage: damage.Damage | None = None
        self._tip_before_damage = None

    def take_turn(self) -> None:
        chance, is_sound = self._draw.random(), self.node.module is not None and self._damage is None
        if chance < 0.025 and is_sound and self._is_one_block_behind():
            self._damage_files()
        elif 0.025 <= chance < 0.03:
            self._needs_rebuilding = True
        elif 0.03 <= chance < 0.06 and is_sound and self.node.has_a_bank_of_its_own:
            self._draw.choice([self._lose_the_ledger, self._restore_the_ledger, self._put_back_an_older_ledger])()
        elif 0.06 <= chance < 0.07 and is_sound:
            self._open_with_an_older_genesis()
        elif self._upgrades_given < len(self.node.genesis.upgrades):
            self.node.stop()
        if chance < 0.9:  # otherwise it falls behind for a while
            self.follow_the_chain(check=False)

    def follow_the_chain(self, check: bool) -> None:
        node = self.node
        while True:
            try:
                if self._needs_rebuilding:
                    self._rebuild()
                if node.module is None:
                    check = True
                    self._start()
                try:
                    self._sync(self._world.height)
                except BankFailure:
                    check = True
                    node.recover_from_bank_failure()
                    self._sync(self._world.height)
                return self._check(thoroughly=check)
            except (Crash, BankFailure):
                pass
            except StorageError as error:
                if "No space left" not in str(error) and "an earlier write failed" not in str(error):
                    self._accept_damage(error)
            except InputError as error:
                if error.code != ErrorCode.ROLLBACK_TOO_DEEP:
                    raise
                self._counts["forks too deep to undo"] += 1
                self._needs_rebuilding = True
            node.stop()
            node.machine.restart(node.directory)

    def _is_one_block_behind(self) -> bool:
        return len(self._world.links) > 1 and self.node.module.tip.hash == self._world.links[-2].hash

    def _start(self) -> None:
        """A ledger that has been given every upgrade is opened with no genesis, so it must have kept them."""
        node = self.node
        is_new = self._upgrades_given < len(node.genesis.upgrades) or self._ledger_was_replaced
        try:
            node.start(node.genesis if is_new else None)
        except InputError as error:
            if not (self._ledger_was_replaced and error.code in _BANK_IS_ELSEWHERE):
                raise
            node.stop()
            self._replay_to_the_banks_block()
            node.start(node.genesis)
        self._upgrades_given, self._ledger_was_replaced = len(node.genesis.upgrades), False
        _expect("the schedule of upgrades", node.module.genesis.upgrades, node.genesis.upgrades)
        before, self._tip_before_damage = self._tip_before_damage, None
        if before and self._damage and node.module.tip != before:
            raise Violation(f"after {self._damage.name}, the ledger opened with a shorter history")
        if self._damage and not self._damage.may_show_later:
            self._damage = None  # it has opened, so it must be whole

    def _sync(self, target: int) -> None:
        node, world, draw = self.node, self._world, self._draw
        reader = node.module.read()
        tip = reader.tip.height
        shared = min(tip, target)
        with suppress(NotFound):  # the fork is below a pruned ledger's history, and will be refused
            while reader.tip_at(shared).hash != world.link(shared).hash:
                shared -= 1
        blocks = [world.link(height).block for height in range(shared + 1, target + 1)]
        if shared < tip and blocks and draw.random() < 0.75:
            if draw.random() < 0.3:
                bad = draw.randrange(min(len(blocks), tip - shared))
                rival = [*blocks[:bad], self._spoiled(blocks[bad]), *blocks[bad + 1 :]]
                self._expect_refusal("invalid rivals", InvalidBlock, partial(node.switch, shared, rival, False))
            node.switch(shared, blocks, trust=draw.random() < 0.5)
            self._counts["switches"] += 1
            self._counts["node-blocks"] += len(blocks)
            return
        if shared < tip:
            node.roll_back(shared)
            self._counts["rollbacks"] += 1
        for block in blocks:
            if draw.random() < 0.03:
                self._expect_refusal("invalid blocks", InvalidBlock, partial(node.apply, self._spoiled(block), False))
            if draw.random() < 0.03 and world.link(block.header.height).has_bets and node.balances() is not None:
                self._expect_refusal(
                    "blocks ended without their bets", InputError, partial(node.end_without_the_bets, block)
                )
            node.apply(block, trust=draw.random() < 0.5)
            self._counts["node-blocks"] += 1

    def _spoiled(self, block: Block) -> Block:
        """It keeps its place in the chain, and even a node that trusts signatures and proofs must refuse it."""
        unless_trusted = [] if self.node.trusts else ["proof", "signature"]
        return spoiled(block, self._draw.choice(["timestamp", "deposit", "cut short", *unless_trusted]))

    def _expect_refusal(self, what: str, error: type[Exception], action: Callable[[], object]) -> None:
        before = self.node.module.tip
        try:
            action()
        except error:
            _expect(f"the tip after one of the {what}", self.node.module.tip, before)
            self._counts[what] += 1
        else:
            raise Violation(f"one of the {what} was taken")

    def _check(self, thoroughly: bool) -> None:
        node, model = self.node, self.node.model(self._world.links[-1])
        _expect("the root", node.module.tip.root, model.root)
        if not thoroughly:
            return
        if (held := node.balances()) is not None:
            balances = {holding: amount for holding, amount in held.items() if amount}
            supply = Counter({pool.token: pool.balance for pool in node.module.read().pools()})
            for (_, token), amount in balances.items():
                supply[token] += amount
            supply[ZBC] += model.fees * node.has_built_in_bank
            _expect("the supply", supply, Counter(self._world.banked_genesis.supply()) + Counter(model.deposited))
            _expect("the balances", balances, {holding: amount for holding, amount in model.balances.items() if amount})
        _expect("the audit", node.module.audit().mismatches, [])
        node.check_files()
        self._check_against_an_archive()
        self._counts["audits"] += 1

    def _check_against_an_archive(self) -> None:
        """Pruned or not, a node has the same state digest, the same receipts for what is unsettled, and the same answer
        for each transaction that it has seen.
        """
        module, world = self.node.module, self._world
        reader, archive = module.read(), world.archive(self.node.genesis)
        if self._draw.random() < 0.3:
            digests = (each.export_snapshot(None, state_only=True) for each in (reader, archive.read()))
            _expect("the state-only digest", *digests)
        for status in ("pending", "owed"):
            receipts = (
                [each.receipt(bet.app_id) | {"trusted": None} for bet in each.bets(status=status)]
                for each in (reader, archive.read())
            )
            _expect(f"the receipts of the {status} bets", *receipts)
        for link in self._draw.choices(world.links[1:], k=3):
            for transaction in link.block.transactions:
                for now in (link.block.header.timestamp, reader.tip.timestamp):
                    if (refusal := _refusal(archive, transaction, now)) in _REFUSED_WITH_ANY_BANK:
                        _expect(
                            "the refusal of an old transaction", _refusal(module, transaction, now) or refusal, refusal
                        )
        self._counts["comparisons of a pruned node with an archive"] += reader.is_pruned

    def _open_with_an_older_genesis(self) -> None:
        node = self.node
        older = node.genesis.until(node.module.tip.height)
        if older.upgrades != node.module.genesis.upgrades:
            node.stop()
            with node.machine.paused(), suppress(InputError):
                node.start(older)
            node.stop()
            self._counts["opens with an older genesis"] += 1

    def _lose_the_ledger(self) -> None:
        self._replace_the_ledger()
        self._counts["lost ledgers"] += 1

    def _restore_the_ledger(self) -> None:
        reader, stream = self.node.module.read(), io.BytesIO()
        info = reader.export_snapshot(stream, state_only=reader.is_pruned or self._draw.random() < 0.5)
        self._replace_the_ledger()
        with self.node.machine.paused():
            Module.import_snapshot(self.node.directory, io.BytesIO(stream.getvalue()), info.digest, self.node.genesis)
        self._counts["restores beside a live bank"] += 1

    def _put_back_an_older_ledger(self) -> None:
        """The first time, it only takes the copy."""
        node, copy = self.node, self.node.home / "copy"
        if copy.exists():
            self._replace_the_ledger()
            copy.rename(node.directory)
            self._counts["older ledgers put back"] += 1
        else:
            node.stop()
            shutil.copytree(node.directory, copy)

    def _replace_the_ledger(self) -> None:
        self.node.stop()
        self.node.machine.forget_files()
        shutil.rmtree(self.node.directory, ignore_errors=True)
        self._ledger_was_replaced = True

    def _replay_to_the_banks_block(self) -> None:
        node = self.node
        self._replace_the_ledger()
        with node.machine.paused(), Replica(node.directory, node.genesis, trust=True, keep=node.keep) as replica:
            replica.replay(node.genesis, self._world.blocks_up_to(node.position[1]))
        self._counts["ledgers rebuilt and joined"] += 1

    def _damage_files(self) -> None:
        kind = self._draw.choice(list(damage.KINDS))
        self._settle_files()
        tip = self.node.module.tip
        self.node.stop()
        if damage.inflict(kind, self.node.directory, self._draw):
            self._damage, self._tip_before_damage = kind, tip
            self._counts[kind.name] += 1

    def _settle_files(self) -> None:
        """LevelDB arranges its files on a thread of its own, so a seed alone would not repeat them. This leaves an old
        table, a table that was just flushed, and a log with the latest block, on every run.
        """
        node, world = self.node, self._world
        with node.machine.paused():
            node.machine.leveldb.compact_range(start=b"", stop=b"\xff")
            node.stop()
            node.start(None)
            node.roll_back(world.height - 1)  # a write that changes nothing, so that there is something to flush
            node.machine.leveldb.compact_range(start=b"\xff", stop=b"\xff")  # only flushes the log
            self._sync(world.height - (self._draw.random() < 0.2))

    def _accept_damage(self, error: Exception) -> None:
        if self._damage is None or "damaged" not in str(error):
            raise Violation(f"a ledger that nothing had damaged has failed: {error}") from error
        self._counts["damage reported"] += 1
        self._needs_rebuilding = True

    def _rebuild(self) -> None:
        kind, link, snapshot = self._source()
        self._damage = self._tip_before_damage = None
        self._upgrades_given, self._ledger_was_replaced = -1, False
        self.node.rebuild(link, snapshot)
        self._needs_rebuilding = False
        self._counts[kind] += 1

    def _source(self) -> tuple[str, Link, tuple[bytes, bytes] | None]:
        """A sound peer's snapshot, where there is one on this branch."""
        world = self._world
        for peer in self._draw.choices(self._peers, k=2):
            module = peer.node.module
            if peer is self or not module or peer._damage or peer.node.genesis != self.node.genesis:
                continue
            if module.tip.height <= world.height and module.tip.hash == world.link(module.tip.height).hash:
                reader, stream = module.read(), io.BytesIO()
                state_only = reader.is_pruned or self._draw.random() < 0.5
                height = self._draw.randint(module.metrics().gauges["rollback_floor"], reader.tip.height)
                info = reader.export_snapshot(stream, state_only=state_only, height=height)
                kind = "state syncs" if state_only else "full snapshot syncs"
                return kind, world.link(height), (stream.getvalue(), info.digest)
        return "replays from the genesis", world.links[0], None


def _refusal(module: Module, transaction: bytes, now: int) -> str | None:
    """None for a copy that awaits a bank, which admits nothing."""
    try:
        module.check(transaction, now)
    except Refused as refusal:
        return refusal.code
    except InputError as error:
        if error.code != ErrorCode.BANK_REQUIRED:
            raise
        return None
    return "admitted"


def _expect(what: str, found: object, right: object) -> None:
    if found != right:
        raise Violation(f"{what} is {found!r}, and should be {right!r}")
