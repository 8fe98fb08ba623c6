"""One seed's run: the chain grows and forks, and every node follows it through whatever goes wrong."""

import io
import random
import tempfile
from collections import Counter
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from tests.simulator import damage, nodes
from tests.simulator.faults import BankFailure, Crash, Faults, FaultyDatabase
from tests.simulator.nodes import Node
from tests.simulator.world import ROLLBACK_DEPTH, Link, World
from zbc_apps import ZBC, ErrorCode, InputError, Module, NotFound, Refused, StorageError
from zbc_apps.ledger import leveldb
from zbc_apps.ledger.binding import plyvel

ROUNDS = 100
_REFUSED_WITH_ANY_BANK = (ErrorCode.DUPLICATE_TRANSACTION, ErrorCode.EXPIRED_TRANSACTION)
_IN_MEMORY = "/dev/shm" if Path("/dev/shm").is_dir() else None


class Violation(Exception):
    """Something happened that the module promises cannot."""


def simulate(seed: int) -> Counter[str]:
    """What happened, by kind."""
    counts = Counter[str]()
    draw = random.Random(seed)
    world, faults = World(random.Random(f"world {seed}"), counts), Faults(random.Random(f"faults {seed}"), counts)
    kinds = [nodes.SharedBatchNode, nodes.SeparateStoreNode, nodes.ReleasedBankNode, nodes.PipeNode]
    kinds += [nodes.BuiltInBankNode] * 2 * world.has_built_in_bank
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=_IN_MEMORY))).resolve()
        stack.enter_context(mock.patch.object(leveldb, "plyvel", SimpleNamespace(DB=partial(FaultyDatabase, faults))))
        operators: list[Operator] = []
        for number, kind in enumerate(kinds):
            node = kind(scratch / str(number), world, faults, draw.choice([None, ROLLBACK_DEPTH, ROLLBACK_DEPTH + 5]))
            stack.callback(node.stop)
            operators.append(Operator(node, operators, random.Random(f"node {number} {seed}"), counts))
        for _ in range(ROUNDS):
            world.fork() if draw.random() < 0.08 else world.extend()
            for operator in operators:
                operator.take_turn()
        for operator in operators:
            operator.follow_the_chain(check=True)
    return counts


class Operator:
    """Runs one node: restarts it, rebuilds it when it says that it is damaged, and checks it after every recovery."""

    def __init__(self, node: Node, peers: list["Operator"], draw: random.Random, counts: Counter[str]) -> None:
        self.node = node
        self._world = node.world
        self._peers = peers
        self._draw = draw
        self._counts = counts
        self._needs_rebuilding = True
        self._damage: damage.Damage | None = None
        self._tip_before_damage = None

    def take_turn(self) -> None:
        chance = self._draw.random()
        if chance < 0.035 and self._damage is None and self._is_one_block_behind():
            self._damage_files()
        elif 0.035 <= chance < 0.045:
            self._needs_rebuilding = True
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
            except (StorageError, plyvel.Error) as error:
                if "No space left" not in str(error) and "an earlier write failed" not in str(error):
                    self._accept_damage(error)
            except InputError as error:
                if error.code != ErrorCode.ROLLBACK_TOO_DEEP:
                    raise
                self._counts["forks too deep to undo"] += 1
                self._needs_rebuilding = True
            node.stop()
            node.faults.is_dead = False

    def _is_one_block_behind(self) -> bool:
        module, links = self.node.module, self._world.links
        return module is not None and len(links) > 1 and module.tip.hash == links[-2].hash

    def _start(self) -> None:
        self.node.start()
        before, self._tip_before_damage = self._tip_before_damage, None
        if before and self._damage and self.node.module.tip != before:
            # LevelDB opens a host's database before the module sees it, so there any last writes can go unnoticed.
            if self.node.checks_its_own_files and not self._damage.may_lose_the_tail:
                raise Violation(f"after {self._damage.name}, the ledger opened with a shorter history")
            self._counts["lost tails"] += 1
        if self._damage and not self._damage.may_show_later:
            self._damage = None  # it has opened, so it must be whole

    def _sync(self, target: int) -> None:
        reader, world = self.node.module.read(), self._world
        shared = min(reader.tip.height, target)
        with suppress(NotFound):  # the fork is below a pruned ledger's history, and the rollback will be refused
            while reader.tip_at(shared).hash != world.link(shared).hash:
                shared -= 1
        if shared < reader.tip.height:
            self.node.roll_back(shared)
            self._counts["rollbacks"] += 1
        for height in range(shared + 1, target + 1):
            self.node.apply(world.link(height).block, trust=self._draw.random() < 0.9)
            self._counts["node-blocks"] += 1

    def _check(self, thoroughly: bool) -> None:
        node, model = self.node, self.node.model(self._world.links[-1])
        _expect("the root", node.module.tip.root, model.root)
        if not thoroughly:
            return
        balances = {holding: amount for holding, amount in node.balances().items() if amount}
        supply = Counter({pool.token: pool.balance for pool in node.module.read().pools()})
        for (_, token), amount in balances.items():
            supply[token] += amount
        supply[ZBC] += model.fees * isinstance(node, nodes.BuiltInBankNode)
        _expect("the supply", supply, Counter(self._world.banked_genesis.supply()) + Counter(model.deposited))
        _expect("the balances", balances, {holding: amount for holding, amount in model.balances.items() if amount})
        _expect("the audit", node.module.audit().mismatches, [])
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
                [each.receipt(bet.app_id) for bet in each.bets(status=status)] for each in (reader, archive.read())
            )
            _expect(f"the receipts of the {status} bets", *receipts)
        for link in self._draw.choices(world.links[1:], k=5):
            for transaction in link.block.transactions:
                for now in (link.block.header.timestamp, reader.tip.timestamp):
                    if (refusal := _refusal(archive, transaction, now)) in _REFUSED_WITH_ANY_BANK:
                        _expect("the refusal of an old transaction", _refusal(module, transaction, now), refusal)
        self._counts["comparisons of a pruned node with an archive"] += reader.is_pruned

    def _damage_files(self) -> None:
        kinds = [kind for kind in damage.KINDS if self.node.survives_a_lost_tail or not kind.may_lose_the_tail]
        kind = self._draw.choice(kinds)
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
        with node.faults.paused():
            node.faults.databases[str(node.directory)].compact_range(start=b"", stop=b"\xff")
            node.stop()
            node.start()
            self._sync(world.height - 1)
            node.roll_back(world.height - 1)  # a write that changes nothing, so that there is something to flush
            node.faults.databases[str(node.directory)].compact_range(
                start=b"\xff", stop=b"\xff"
            )  # only flushes the log
            self._sync(world.height - (self._draw.random() < 0.2))

    def _accept_damage(self, error: Exception) -> None:
        if self._damage is None or (isinstance(error, StorageError) and "damaged" not in str(error)):
            raise Violation(f"a ledger that opened as whole has failed: {error}") from error
        self._counts["damage reported"] += 1
        self._needs_rebuilding = True

    def _rebuild(self) -> None:
        kind, link, snapshot = self._source()
        self._damage = self._tip_before_damage = None
        self.node.rebuild(link, snapshot)
        self._needs_rebuilding = False
        self._counts[kind] += 1

    def _source(self) -> tuple[str, Link, tuple[bytes, bytes] | None]:
        """A sound peer's snapshot, where there is one on this branch."""
        world = self._world
        for peer in self._draw.sample(self._peers, 2):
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
    try:
        module.check(transaction, now)
    except Refused as refusal:
        return refusal.code
    return None


def _expect(what: str, found: object, right: object) -> None:
    if found != right:
        raise Violation(f"{what} is {found!r}, and should be {right!r}")
