"""One node for each kind of host. Each uses the public API alone, and recovers as the manual says."""

import io
import shutil
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from tests.model import Model
from tests.simulator.faults import BankFailure, Faults, FaultyDatabase
from tests.simulator.world import ALL_HOLDINGS, BETTORS, TRANSFER, Link, World, is_transfer
from zbc_apps import ZBC, AppsError, BalanceChanges, Block, Draft, HostDatabase, InputError, Module, Step, StorageError
from zbc_apps.chain.chain_records import block_record, genesis_record
from zbc_apps.host.banking import RelayedBank
from zbc_apps.interop.session import Session

Balances = Mapping[tuple[bytes, int], int]


class Node(ABC):
    survives_a_lost_tail = True
    checks_its_own_files = True

    def __init__(self, directory: Path, world: World, faults: Faults, keep: int | None) -> None:
        self.keep = keep
        self.directory = directory
        self.world = world
        self.faults = faults
        self.genesis = world.genesis
        self.module: Any = None

    def model(self, link: Link) -> Model:
        return link.hosted

    @abstractmethod
    def start(self) -> None:
        """Open the ledger, and recover."""

    @abstractmethod
    def balances(self) -> Balances: ...

    @abstractmethod
    def set_balances(self, balances: Balances) -> None:
        """The host's own state sync, to go with a new ledger."""

    def stop(self) -> None:
        if self.module:
            self.module.close()
        self.module = None

    def recover_from_bank_failure(self) -> None:
        self.module.catch_up()

    def apply(self, block: Block, trust: bool) -> None:
        self._draft(block, trust).commit()

    def roll_back(self, height: int) -> None:
        self.module.rollback(height)

    def rebuild(self, link: Link, snapshot: tuple[bytes, bytes] | None) -> None:
        """From a snapshot and its digest, or from the genesis."""
        self.stop()
        shutil.rmtree(self.directory, ignore_errors=True)
        if snapshot:
            Module.import_snapshot(self._location(), io.BytesIO(snapshot[0]), snapshot[1], self.genesis)
        self.set_balances(self.model(link).balances)
        self.stop()

    def _location(self) -> Any:
        return self.directory

    def _draft(self, block: Block, trust: bool) -> Draft:
        draft = self.module.begin(block.header, block.deposits, trust=trust)
        for transaction in block.transactions:
            if is_transfer(transaction):
                _, sender, recipient, token, amount = TRANSFER.unpack(transaction)
                draft.debit(sender, token, amount)
                draft.credit(recipient, token, amount)
            else:
                draft.apply(transaction)
        draft.credit(block.header.producer_owner, ZBC, draft.fees)
        draft.end()
        return draft


class BuiltInBankNode(Node):
    def __init__(self, directory: Path, world: World, faults: Faults, keep: int | None) -> None:
        super().__init__(directory, world, faults, keep)
        self.genesis = world.banked_genesis

    def model(self, link: Link) -> Model:
        return link.built_in

    def start(self) -> None:
        self.module = Module(self.directory, self.genesis, keep=self.keep)

    def apply(self, block: Block, trust: bool) -> None:
        self.module.apply_block(block, trust=trust)

    def balances(self) -> Balances:
        reader = self.module.read()
        return {(each.account, token): n for each in BETTORS for token, n in reader.balances(each.account).items()}

    def set_balances(self, balances: Balances) -> None:
        """They are in the ledger."""


class SharedBatchNode(Node):
    """Its balances are in the ledger's database, and go in the same write batch."""

    checks_its_own_files = False
    _database: Any = None

    def start(self) -> None:
        location = self._location()
        if self._database.get(b"host/ready", verify_checksums=True) is None:
            raise StorageError("the host's own records are damaged")
        self.module = Module(
            location, self.genesis, bank=SimpleNamespace(balance=self._balance, apply=self._store), keep=self.keep
        )

    def stop(self) -> None:
        super().stop()
        if self._database:
            self._database.close()
        self._database = None

    def apply(self, block: Block, trust: bool) -> None:
        draft, batch = self._draft(block, trust), self._database.write_batch(transaction=True, sync=True)
        draft.commit(batch)
        batch.write()

    def roll_back(self, height: int) -> None:
        self.module.rollback(height, batch := self._database.write_batch(transaction=True, sync=True))
        batch.write()

    def recover_from_bank_failure(self) -> None:
        """The batch was never written."""

    def balances(self) -> Balances:
        return {holding: self._balance(*holding) for holding in ALL_HOLDINGS}

    def set_balances(self, balances: Balances) -> None:
        batch = self._location().database.write_batch(transaction=True, sync=True)
        for (account, token), amount in balances.items():
            batch.put(b"host/%d/%b" % (token, account), b"%d" % amount)
        batch.put(b"host/ready", b"")
        batch.write()

    def _location(self) -> HostDatabase:
        if self._database is None:
            self._database = FaultyDatabase(
                self.faults, str(self.directory), create_if_missing=True, paranoid_checks=True
            )
        return HostDatabase(self._database, b"apps/")

    def _balance(self, account: bytes, token: int) -> int:
        return int(self._database.get(b"host/%d/%b" % (token, account), b"0", verify_checksums=True))

    def _store(self, changes: BalanceChanges, batch: Any) -> None:
        for (account, token), amount in changes.items():
            put = partial(batch.put, b"host/%d/%b" % (token, account), b"%d" % (self._balance(account, token) + amount))
            self.faults.write("bank", put, BankFailure())


class SeparateStoreNode(Node):
    """It is its own `SeparateBank`. Its attributes stand for a store that survives a crash."""

    def set_balances(self, balances: Balances) -> None:
        self._balances, self._steps = Counter(balances), list[BalanceChanges]()

    def balances(self) -> Balances:
        return self._balances

    @property
    def sequence(self) -> int:
        return len(self._steps)

    def balance(self, account: bytes, token: int) -> int:
        return self._balances[account, token]

    def apply_step(self, step: Step) -> None:
        def write() -> None:
            self._balances.update(step.balance_changes)
            self._steps.append(step.balance_changes)

        if step.sequence != self.sequence + 1:
            raise AssertionError(f"step {step.sequence} came after step {self.sequence}")
        self.faults.write("bank", write, BankFailure())

    def start(self) -> None:
        self.module = Module(self.directory, self.genesis, bank=self, keep=self.keep)
        self._undo_down_to(self.module.sequence)
        for step in self.module.changes(after=self.sequence):
            self.apply_step(step)

    def _undo_down_to(self, sequence: int) -> None:
        while self.sequence > sequence:
            self.faults.write("bank", lambda: self._balances.subtract(self._steps.pop()), BankFailure())


class ReleasedBankNode(Node):
    """A host written for release e803259: it stores one balance at a time, then its tip. When it starts, it rolls the
    module back to that tip.
    """

    survives_a_lost_tail = False

    def set_balances(self, balances: Balances) -> None:
        self._balances, self._height = Counter(balances), None

    def balances(self) -> Balances:
        return self._balances

    def start(self) -> None:
        bank = SimpleNamespace(balance=lambda account, token: self._balances[account, token], apply=self._store)
        self.module = Module(self.directory, self.genesis, bank=bank, keep=self.keep)
        tip = self.module.tip.height
        self.roll_back(tip if self._height is None else min(self._height, tip))

    def apply(self, block: Block, trust: bool) -> None:
        super().apply(block, trust)
        self._height = block.header.height

    def roll_back(self, height: int) -> None:
        super().roll_back(height)
        self._height = height

    def _store(self, changes: BalanceChanges, batch: None) -> None:
        for holding, amount in changes.items():
            self.faults.write("bank", partial(self._balances.update, {holding: amount}), BankFailure())


class PipeNode(SeparateStoreNode, RelayedBank):
    """A host in another language: it writes only by the pipe's requests."""

    def start(self) -> None:
        self._session = Session(str(self.directory), self)
        opened = self._send("open", genesis=genesis_record(self.genesis), host_bank=True, keep=self.keep)
        self.module = self._session.module
        self._undo_down_to(opened["sequence"])
        self.recover_from_bank_failure()

    def recover_from_bank_failure(self) -> None:
        for step in self._send("changes", after=self.sequence)["steps"]:
            self._take(step)

    def apply(self, block: Block, trust: bool) -> None:
        self._send("begin", block=block_record(block), trust=trust, sequence=self.sequence)
        fees = 0
        for transaction in block.transactions:
            if is_transfer(transaction):
                _, sender, recipient, token, amount = TRANSFER.unpack(transaction)
                self._send("debit", account=sender.hex(), token=token, amount=amount)
                self._send("credit", account=recipient.hex(), token=token, amount=amount)
            else:
                fees = self._send("apply", transaction=transaction.hex())["fees"]
        self._send("credit", account=block.header.producer_owner.hex(), token=ZBC, amount=fees)
        self._take(self._send("end") | self._send("commit"))

    def roll_back(self, height: int) -> None:
        self._take(self._send("rollback", height=height, sequence=self.sequence))

    def _take(self, reply: dict[str, Any]) -> None:
        rows = reply["balance_changes"]
        changes = {(bytes.fromhex(row["account"]), int(row["token"])): int(row["amount"]) for row in rows}
        self.apply_step(Step(reply["sequence"], reply["height"], bytes.fromhex(reply["hash"]), changes))

    def _send(self, op: str, **request: object) -> dict[str, Any]:
        reply = self._session.handle({"op": op, **request})
        if not reply["success"]:
            kind = {"internal": StorageError, "usage": InputError}.get(reply["error_class"], AppsError)
            raise kind(reply["error"], code=reply.get("code"))
        return reply
