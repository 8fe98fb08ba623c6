"""A node as its API and explorer see it: what it holds, how it is doing, and whether it takes transactions."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property
from typing import TypeVar

from zbc_apps.analysis.fairness import Fairness, FairnessJson
from zbc_apps.analysis.stats import Totals
from zbc_apps.errors import AppsError, ErrorCode, LedgerBusy, NotFound, Refused, StorageError, log
from zbc_apps.host.bets import Bet
from zbc_apps.host.module import Module
from zbc_apps.host.reader import Reader
from zbc_apps.node.bank import MinedTransfer
from zbc_apps.node.host import Host
from zbc_apps.node.mempool import Dropped, Mempool, Waiting
from zbc_apps.protocol.events import EventKind
from zbc_apps.protocol.parameters import Rules
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.text import format_time

Item = TypeVar("Item")
Mined = Bet | MinedTransfer
BalancesOf = Callable[[bytes], Mapping[int, int]]
"""An account's amounts by token, and none for an account that is unknown."""

_PATIENCE_SECONDS = 0.5

client_has_left = ContextVar[Callable[[], bool]]("client_has_left", default=lambda: False)
"""For the request that is being answered."""


class Node:
    seconds_until_stale = 600.0

    def __init__(self, module: Module, balances: BalancesOf | None = None, *, is_replica: bool = False) -> None:
        """A replica has one source of blocks, so an invalid one halts it."""
        self.module = module
        self.bank = module.bank if isinstance(module, Host) else None
        self._hosts_balances = self.bank.balances if self.bank else balances
        self.is_replica = is_replica
        self.is_stopping = False
        self.block_time = 0.0
        """In seconds, where the node makes its own blocks."""
        self._is_between_blocks = threading.Event()
        self._is_between_blocks.set()

    @property
    def rules(self) -> Rules:
        return self.module.genesis.rules_at(self.module.tip.height + 1)

    @cached_property
    def watch(self) -> "Watch":
        return Watch(self.module, self.give_way)

    def balances(self, account: bytes) -> Mapping[int, int] | None:
        """Empty for an unknown account, and None if the balances are a host's that does not show them."""
        if self._hosts_balances:
            return self._hosts_balances(account)
        return None if self.module.genesis.balances is None else self.module.read().balances(account)

    def waiting(self) -> dict[bytes, Waiting]:
        """By transaction hash, oldest first. Only a full node has any."""
        return {}

    def find(self, transaction_hash: bytes) -> Mined | Waiting | Dropped | None:
        try:
            return self.module.read().bet(transaction_hash)
        except NotFound as missing:
            if missing.code == ErrorCode.PRUNED:
                raise
        return self.bank.find(transaction_hash) if self.bank else None

    def troubles(self) -> dict[str, str]:
        """A message for each cause. The module reads no clock, so a stale tip is judged here."""
        stale = {}
        with suppress(StorageError):  # the module reports that itself
            tip = self.module.tip
            if time.time() - tip.timestamp > self.seconds_until_stale + self.block_time:
                stale["stale_tip"] = f"the latest block, {tip.height}, is from {format_time(tip.timestamp)}"
        return self.module.troubles() | stale

    def is_synced(self) -> bool:
        """A host that has refused a peer's block is still level with its chain."""
        return self.troubles().keys() <= (set() if self.is_replica else {"invalid_block"})

    def check_can_advise(self) -> None:
        """A halted replica's history is still true. What it would say of the next block is not."""
        troubles = self.troubles() if self.is_replica else {}
        if cause := troubles.get("invalid_block") or troubles.get("stale_tip"):
            raise LedgerBusy(f"this replica is behind its chain, and answers only of the past: {cause}")

    def give_way(self) -> None:
        """A long query calls this often. It waits while a block is made, and raises once its answer is not wanted.

        Threads share one core's worth of Python, so the query would slow the block down.
        """
        if not self._is_between_blocks.is_set():
            self._is_between_blocks.wait()
        if self.is_stopping:
            raise LedgerBusy("this node is stopping; ask again when it is back")
        if client_has_left.get()():
            raise LedgerBusy("the client has left")

    def giving_way(self, items: Iterable[Item]) -> Iterator[Item]:
        for item in items:
            self.give_way()
            yield item


class FullNode(Node, ABC):
    """One that takes transactions."""

    def __init__(self, host: Host, mempool: Mempool, registry: Mapping[bytes, bytes]) -> None:
        """`registry` gives the owner of each producer's key."""
        super().__init__(host)
        self.host, self.mempool, self.registry = host, mempool, registry

    def now(self) -> int:
        """The next block's time, which may not be before the tip's."""
        return max(int(time.time()), self.module.tip.timestamp)

    def waiting(self) -> dict[bytes, Waiting]:
        return self.mempool.waiting()

    def find(self, transaction_hash: bytes) -> Mined | Waiting | Dropped | None:
        # It leaves the mempool after it is mined, so asking in this order cannot miss it.
        unmined = self.mempool.find(transaction_hash)
        return super().find(transaction_hash) or unmined

    def submit(self, transaction: bytes) -> tuple[bytes, bool]:
        """The transaction's hash, and whether it is new here."""
        transaction_hash = sha3(transaction)
        try:
            return transaction_hash, self._offer(transaction)
        except Refused:
            if isinstance(self.find(transaction_hash), Mined | Waiting):
                return transaction_hash, False
            raise

    @abstractmethod
    def _offer(self, transaction: bytes) -> bool:
        """False if the mempool already had it."""


class Watch:
    """The test of producers. It uses floats, so a thread keeps it, and not the ledger.

    It works only when it is asked, and goes on from where it stopped. `give_way` is called between blocks.
    """

    def __init__(self, module: Module, give_way: Callable[[], None]) -> None:
        self._module, self._give_way = module, give_way
        self._lock, self._thread = threading.Lock(), threading.Thread()
        self._start_again()

    def catch_up(self) -> None:
        """It waits a moment at most."""
        with self._lock:
            if not self._thread.is_alive():
                self._thread = threading.Thread(target=self._run, name="zbc-apps fairness", daemon=True)
                self._thread.start()
        self._thread.join(_PATIENCE_SECONDS)

    def _start_again(self) -> None:
        self._reader, self._test = self._module.read(), Fairness()
        self.first_height = self._reader.first_height
        self.height = self.first_height - 1
        """The draws up to this block have been counted."""
        self.report: tuple[int, FairnessJson] | None = None
        """The latest, with the height that it reaches."""

    def _run(self) -> None:
        try:
            try:
                self._follow(self._module.read())
            except NotFound:  # pruning has overtaken it
                self._start_again()
                self._follow(self._reader)
        except AppsError as error:
            self.height, self._test = self.first_height - 1, Fairness()
            log.info("the test of producers has stopped: %s", error)

    def _follow(self, reader: Reader) -> None:
        while self.height >= self.first_height and (
            self.height > reader.tip.height or reader.tip_at(self.height) != self._reader.tip_at(self.height)
        ):
            self._count(self.height, -1)
            self.height, self.report = self.height - 1, None
        self._reader = reader
        while self.height < reader.tip.height:
            self._count(self.height + 1, 1)
            self.height += 1
        if self.report is None or self.report[0] != self.height:
            self.report = self.height, self._test.report(self._give_way)

    def _count(self, height: int, sign: int) -> None:
        self._give_way()
        for event in self._reader.events(height, accounts=False):
            if event.kind is EventKind.DRAWN:
                bet = self._reader.bet(event.app_id)
                self._test.add(bet, Totals.of(bet, sign))
