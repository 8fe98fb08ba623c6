"""One node for each kind of host. Each uses the public surface alone, and recovers as the manual says."""

import io
import json
import random
import shutil
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from tests.model import Model
from tests.simulator.faults import BankFailure, Crash, Machine, Violation
from tests.simulator.world import ALL_HOLDINGS, TRANSFER, Link, World, is_transfer
from zbc_apps import (
    ZBC,
    AppsError,
    BalanceChanges,
    Block,
    ChainWriter,
    Draft,
    ErrorCode,
    EventKind,
    Genesis,
    HostDatabase,
    InputError,
    InvalidBlock,
    Module,
    Step,
    StorageError,
    open_database,
    read_genesis,
)
from zbc_apps.chain.chain_files import block_record, genesis_record
from zbc_apps.chain.lines import EventsFile
from zbc_apps.chain.replay import Replica
from zbc_apps.interop.random_chains import BETTORS
from zbc_apps.interop.session import Session

Balances = Mapping[tuple[bytes, int], int]


class Node(ABC):
    has_built_in_bank = False
    trusts = False
    """Whether it skips signatures and proofs, whatever it is told."""
    has_a_bank_of_its_own = False
    """One that outlives its ledger."""

    def __init__(self, home: Path, world: World, draw: random.Random, counts: Counter[str], keep: int | None) -> None:
        self.home, self.directory = home, home / "ledger"
        self.world, self.draw, self.counts, self.keep = world, draw, counts, keep
        self.machine = Machine(draw, counts, home / "chain.jsonl")
        self.module: Any = None
        self._resources = ExitStack()

    @property
    def genesis(self) -> Genesis:
        return self.world.banked_genesis if self.has_built_in_bank else self.world.genesis

    def model(self, link: Link) -> Model:
        return link.built_in if self.has_built_in_bank else link.hosted

    @abstractmethod
    def start(self, genesis: Genesis | None) -> None:
        """Open the ledger, and recover."""

    @abstractmethod
    def balances(self) -> Balances | None: ...

    def set_balances(self, link: Link) -> None:  # noqa: B027
        """The host's own state sync, to go with a new ledger."""

    def check_files(self) -> None:  # noqa: B027
        """Those that it keeps beside the ledger, when it is level with the chain."""

    def stop(self) -> None:
        self.module = None
        self._resources.close()

    def recover_from_bank_failure(self) -> None:
        self.module.catch_up()

    def apply(self, block: Block, trust: bool) -> None:
        self._draft(self.module, block, trust).commit()

    def roll_back(self, height: int) -> None:
        self.module.rollback(height)

    def switch(self, height: int, blocks: Sequence[Block], trust: bool) -> None:
        self._branch(height, blocks, trust).switch()

    def end_without_the_bets(self, block: Block) -> None:
        draft = self.module.begin(block.header, block.deposits, upcoming=block.transactions, trust=True)
        draft.end()
        draft.commit()

    def rebuild(self, link: Link, snapshot: tuple[bytes, bytes] | None) -> None:
        """The ledger and the balances, from a snapshot and its digest or from the genesis."""
        self.stop()
        shutil.rmtree(self.home, ignore_errors=True)
        self.home.mkdir()
        self.machine.forget_files()
        if snapshot:
            Module.import_snapshot(self._location(), io.BytesIO(snapshot[0]), snapshot[1], self.genesis)
        self.set_balances(link)
        self.stop()

    def _location(self) -> Any:
        return self.directory

    def _open(self, genesis: Genesis | None, **options: Any) -> None:
        self.module = self._resources.enter_context(Module(self._location(), genesis, keep=self.keep, **options))

    def _branch(self, height: int, blocks: Sequence[Block], trust: bool) -> Any:
        branch = self.module.branch(height)
        for block in blocks:
            self._draft(branch, block, trust).commit()
            self.machine.may_crash("on a branch")
        return branch

    def _draft(self, head: Any, block: Block, trust: bool) -> Draft:
        draft = head.begin(block.header, block.deposits, upcoming=block.transactions, trust=trust)
        for transaction in block.transactions:
            if is_transfer(transaction) and not self.has_built_in_bank:
                _, sender, recipient, token, amount = TRANSFER.unpack(transaction)
                draft.debit(sender, token, amount)
                draft.credit(recipient, token, amount)
            else:
                draft.apply(transaction)
        if not self.has_built_in_bank:
            draft.credit(block.header.producer_owner, ZBC, draft.fees)
        draft.end()
        return draft


class BuiltInBankNode(Node):
    has_built_in_bank = True

    def start(self, genesis: Genesis | None) -> None:
        self._open(genesis)

    def balances(self) -> Balances:
        reader = self.module.read()
        return {(each.account, token): n for each in BETTORS for token, n in reader.balances(each.account).items()}


class SharedBatchNode(Node):
    """Its balances are in the ledger's database, and go in the same write batch."""

    _database: Any = None

    def start(self, genesis: Genesis | None) -> None:
        self._location()
        if (tip := self._database.get(b"host/tip")) is None:
            raise StorageError("the host's own records are damaged")
        bank = SimpleNamespace(balance=self._balance, apply=self._store)
        self._open(genesis, bank=bank, at=(int(tip[32:]), tip[:32]))

    def stop(self) -> None:
        super().stop()
        self._database = None

    def apply(self, block: Block, trust: bool) -> None:
        try:
            self._write(self._draft(self.module, block, trust).commit, block.header)
        except StorageError as error:
            if "No space left" in str(error):  # a careless host frees the disk, and only makes a new module
                with suppress(InputError):
                    self.start(None)
                    self.roll_back(self.module.tip.height)
            raise

    def roll_back(self, height: int) -> None:
        self._write(partial(self.module.rollback, height), self.module.branch(height).tip)

    def switch(self, height: int, blocks: Sequence[Block], trust: bool) -> None:
        branch = self._branch(height, blocks, trust)
        self._write(branch.switch, branch.tip)

    def recover_from_bank_failure(self) -> None:
        """The batch was never written."""

    def balances(self) -> Balances:
        return {holding: self._balance(*holding) for holding in ALL_HOLDINGS}

    def set_balances(self, link: Link) -> None:
        with self._location().database.batch() as batch:
            for (account, token), amount in link.hosted.balances.items():
                batch.put(b"host/%d/%b" % (token, account), b"%d" % amount)
            batch.put(b"host/tip", b"%b%d" % (link.hash, link.hosted.height))

    def _write(self, step: Any, tip: Any) -> None:
        with self.module.batch() as batch:
            batch.put(b"host/tip", b"%b%d" % (tip.hash, tip.height))
            step(batch)

    def _location(self) -> HostDatabase:
        if self._database is None:
            self._database = self._resources.enter_context(open_database(self.directory))
        return HostDatabase(self._database, b"apps/")

    def _balance(self, account: bytes, token: int) -> int:
        return int(self._database.get(b"host/%d/%b" % (token, account), b"0"))

    def _store(self, changes: BalanceChanges, batch: Any) -> None:
        def put() -> None:
            for (account, token), amount in changes.items():
                batch.put(b"host/%d/%b" % (token, account), b"%d" % (self._balance(account, token) + amount))

        self.machine.write("bank", put, BankFailure())


class SeparateStoreNode(Node):
    """It is its own `SeparateBank`, whose attributes stand for a store that survives a crash. It keeps a chain file."""

    has_a_bank_of_its_own = True

    def set_balances(self, link: Link) -> None:
        self._balances = Counter(link.hosted.balances)
        self._steps = [Step(0, link.hosted.height, link.hash, {})]
        self._last_in_the_file: tuple[int, bytes] | None = None
        self._upgrades_in_the_file = 0
        """Both as `keep_level` last left them."""

    def balances(self) -> Balances:
        return self._balances

    @property
    def sequence(self) -> int:
        return self._steps[-1].sequence

    @property
    def position(self) -> tuple[int, bytes]:
        return self._steps[-1][1:3]

    def balance(self, account: bytes, token: int) -> int:
        return self._balances[account, token]

    def apply_step(self, step: Step) -> None:
        def write() -> None:
            self._balances.update(step.balance_changes)
            self._steps.append(step)

        if step.sequence != self.sequence + 1:
            raise Violation(f"step {step.sequence} came after step {self.sequence}")
        self.machine.write("bank", write, BankFailure())

    def start(self, genesis: Genesis | None) -> None:
        if self.draw.random() < 0.3:
            self._start_as_first_released(genesis)
        self._open(genesis, bank=self, at=self.position)
        held = len(read_genesis(self.machine.chain_file).upgrades) if self.machine.chain_file.exists() else 0
        self._writer = self._resources.enter_context(ChainWriter(self.machine.chain_file, self.module.genesis))
        if held < self._upgrades_in_the_file:
            raise Violation("the chain file has lost its name or an upgrade")
        self._keep_level()

    def apply(self, block: Block, trust: bool) -> None:
        super().apply(block, trust)
        self._keep_level()

    def roll_back(self, height: int) -> None:
        self._last_in_the_file = None
        super().roll_back(height)
        self._keep_level()

    def switch(self, height: int, blocks: Sequence[Block], trust: bool) -> None:
        self._last_in_the_file = None
        super().switch(height, blocks, trust)
        self._keep_level()

    def check_files(self) -> None:
        self._keep_level()
        lines = [json.loads(line) for line in self.machine.chain_file.read_text().splitlines()[1:]]
        right = self.world.links[len(self.world.links) - len(lines) :]
        if [line["hash"] for line in lines] != [link.hash.hex() for link in right]:
            raise Violation("the chain file is not the chain")

    def _keep_level(self) -> None:
        try:
            self._writer.keep_level(self.module)
        except InputError as error:
            if "cannot be continued" not in str(error) and error.code != ErrorCode.ROLLBACK_TOO_DEEP:
                raise
            raise InputError(str(error), code=ErrorCode.ROLLBACK_TOO_DEEP) from error
        height, last_hash = self._last_in_the_file or (0, b"")
        if self._writer.height < height and any(link.hash == last_hash for link in self.world.links):
            raise Violation(f"the chain file has been cut from block {height} to {self._writer.height}")
        self._last_in_the_file, self._upgrades_in_the_file = self._writer._last[:2], len(self.module.genesis.upgrades)

    def _start_as_first_released(self, genesis: Genesis | None) -> None:
        """The recovery that the manual once gave may be refused, but must lose nothing.

        A bank that has joined and taken no step says only 0, as a new one does, so only `at` can place it.
        """
        if not self.sequence:
            return
        with suppress(InputError), Module(self.directory, genesis, bank=self) as apps:
            while self.sequence > apps.sequence:
                self._balances.subtract(self._steps.pop().balance_changes)
            for step in apps.changes(after=self.sequence):
                self.apply_step(step)
            if self.position != (apps.tip.height, apps.tip.hash):
                raise Violation(f"the bank's steps were undone to block {self.position[0]}, below the ledger's tip")


class PipeNode(SeparateStoreNode):
    """A host in another language: it writes only by the pipe's requests, and now and then loses a reply."""

    _is_careless = False

    def start(self, genesis: Genesis | None) -> None:
        self._session = self._resources.enter_context(closing(Session(str(self.directory), self.balance)))
        request = {"genesis": genesis and genesis_record(genesis), "host_bank": True, "keep": self.keep}
        request["chain_file"] = str(self.machine.chain_file)
        if self._is_careless:  # it carries on without saying where it is
            self._is_careless = False
            with suppress(InputError):
                self._take(self._send("rollback", height=self._send("open", **request)["height"]))
            self._send("close")
        height, tip_hash = self.position
        self._send("open", **request, sequence=self.sequence, height=height, hash=tip_hash.hex())
        self.module = self._session.module
        self.recover_from_bank_failure()

    def recover_from_bank_failure(self) -> None:
        for step in self._send("changes", after=self.sequence)["steps"]:
            self._take(step)

    def apply(self, block: Block, trust: bool) -> None:
        self._take(self._send_block(block, trust))

    def roll_back(self, height: int) -> None:
        self._take(self._send("rollback", height=height))

    def switch(self, height: int, blocks: Sequence[Block], trust: bool) -> None:
        self._send("branch", height=height)
        try:
            for block in blocks:
                self._send_block(block, trust)
                self.machine.may_crash("on a branch")
        except InvalidBlock:
            self._send("abandon")
            raise
        self._take(self._send("switch"))

    def end_without_the_bets(self, block: Block) -> None:
        self._send("begin", block=block_record(block), trust=True)
        self._take(self._send("end") | self._send("commit"))

    def _keep_level(self) -> None:
        """The pipe does."""

    def _send_block(self, block: Block, trust: bool) -> dict[str, Any]:
        self._send("begin", block=block_record(block), trust=trust)
        fees = 0
        for transaction in block.transactions:
            if is_transfer(transaction):
                _, sender, recipient, token, amount = TRANSFER.unpack(transaction)
                self._send("debit", account=sender.hex(), token=token, amount=amount)
                self._send("credit", account=recipient.hex(), token=token, amount=amount)
            else:
                fees = self._send("apply", transaction=transaction.hex())["fees"]
        self._send("credit", account=block.header.producer_owner.hex(), token=ZBC, amount=fees)
        return self._send("end") | self._send("commit")

    def _take(self, reply: dict[str, Any]) -> None:
        if "success" in reply and self.machine.strikes():
            self.counts["lost pipe replies"] += 1
            self._is_careless = True
            raise Crash
        rows = reply["balance_changes"]
        changes = {(bytes.fromhex(row["account"]), int(row["token"])): int(row["amount"]) for row in rows}
        self.apply_step(Step(reply["sequence"], reply["height"], bytes.fromhex(reply["hash"]), changes))

    def _send(self, op: str, **request: object) -> dict[str, Any]:
        reply = self._session.handle({"op": op, **request})
        if "cannot be continued" in reply.get("error", "") or "chain_file_error" in reply:
            raise InputError("the chain file cannot follow", code=ErrorCode.ROLLBACK_TOO_DEEP)
        if not reply["success"]:
            kinds = {"internal": StorageError, "usage": InputError, "verify_failed": InvalidBlock}
            raise kinds.get(reply["error_class"], AppsError)(reply["error"], code=reply.get("code"))
        return reply


class ReplayNode(Node):
    """No host: it replays the chain from wherever it must, and keeps an events file."""

    def set_balances(self, link: Link) -> None:
        self._first_event_height = link.hosted.height + 1

    def start(self, genesis: Genesis | None) -> None:
        if genesis is None:
            with Module(self.directory) as module:
                genesis = module.genesis
        events = self._resources.enter_context(closing(EventsFile(self.home / "events.jsonl")))
        self.trusts = self.draw.random() < 0.5
        replica = Replica(self.directory, genesis, trust=self.trusts, reorg=True, keep=self.keep, events=events)
        self.module, self._given = self._resources.enter_context(replica), genesis
        replica.replay(genesis, [])

    def balances(self) -> None:
        return None

    def apply(self, block: Block, trust: bool) -> None:
        self.switch(block.header.height - 1, [block], trust)

    def roll_back(self, height: int) -> None:
        self.module.undo(height)

    def switch(self, height: int, blocks: Sequence[Block], trust: bool) -> None:
        start = self.world.genesis.height
        held = self.world.links[1 if self.draw.random() < 0.03 else max(1, height - start - 1) : height - start + 1]
        self.module.replay(self._given, [*(link.block for link in held), *blocks])

    def check_files(self) -> None:
        lines = map(json.loads, (self.home / "events.jsonl").read_text().splitlines())
        found = [
            (line["height"], line["event"], int(line.get("app_id", 0)))
            for line in lines
            if line["height"] > self.world.genesis.height
        ]
        links = [link for link in self.world.links[1:] if link.hosted.height >= self._first_event_height]
        right = [
            (link.hosted.height, EventKind(kind).name.lower(), app_id)
            for link in links
            for kind, app_id, *_ in link.hosted.events
        ]
        if found != right:
            raise Violation(f"the events file is not the chain's: it differs in {sorted({*found} ^ {*right})[:5]}")
