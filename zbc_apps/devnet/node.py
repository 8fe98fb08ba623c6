"""The node: it takes bets, makes blocks, and says what became of a transaction."""

import hashlib
import time
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from zbc_apps import AppsError, Bet, ErrorCode, InputError, Module, NotFound, Refused, Rules
from zbc_apps.devnet.keys import PRODUCERS
from zbc_apps.devnet.mempool import Dropped, Mempool, Waiting

_MOST_BETS_SCANNED = 5000


class ReadOnly(AppsError):
    code = ErrorCode.READ_ONLY


class Page(NamedTuple):
    bets: list[Bet]
    next: str | None
    """The cursor for the page after this one."""


class Node:
    def __init__(self, module: Module, mempool: Mempool | None) -> None:
        """With no mempool, it only reads."""
        self.module = module
        self.mempool = mempool

    @property
    def rules(self) -> Rules:
        return self.module.genesis.rules_at(self.module.tip.height + 1)

    def now(self) -> int:
        """The next block's time, which may not be before the tip's."""
        return max(int(time.time()), self.module.tip.timestamp)

    def has_account(self, account: bytes) -> bool:
        """The devnet has no transfers, so only the genesis makes accounts."""
        return account in (self.module.genesis.balances or {})

    def submit(self, transaction: bytes) -> tuple[bytes, bool]:
        """The transaction's hash, and whether it is new here."""
        if self.mempool is None:
            raise ReadOnly("this node is read-only: it takes no transactions")
        transaction_hash = hashlib.sha3_256(transaction).digest()
        try:
            return transaction_hash, self.mempool.add(transaction, self.module.check(transaction, self.now()))
        except Refused:
            if isinstance(self.find(transaction_hash), Bet | Waiting):
                return transaction_hash, False
            raise

    def find(self, transaction_hash: bytes) -> Bet | Waiting | Dropped | None:
        # A bet leaves the mempool after it enters the ledger, so asking in this order cannot miss it.
        unmined = self.mempool.find(transaction_hash) if self.mempool else None
        with suppress(NotFound):
            return self.module.read().bet(transaction_hash)
        return unmined

    def page(self, account: bytes | None, game: str | None, status: str | None, cursor: str | None, size: int) -> Page:
        """Newest first. A rare filter gives short pages, as each looks at a bounded number of bets."""
        reader = self.module.read()
        height, _, position = (cursor or f"{reader.tip.height + 1}-0").partition("-")
        before = int(height), int(position)
        older = (b for b in reader.bets(account, last=before[0], newest_first=True) if (b.height, b.position) < before)
        found, last = list[Bet](), None
        for last in islice(older, _MOST_BETS_SCANNED):
            if game in (None, last.game) and status in (None, last.status):
                found.append(last)
                if len(found) == size:
                    break
        return Page(found, f"{last.height}-{last.position}" if last and next(older, None) else None)

    def produce_block(self) -> None:
        if self.mempool is None:
            raise ReadOnly("this node is read-only: it makes no blocks")
        tip, now, waiting = self.module.tip, self.now(), self.mempool.waiting()
        picked = self.module.pick([entry.transaction for entry in waiting.values()], now)
        try:
            block = PRODUCERS[tip.height % len(PRODUCERS)].produce(tip, now, picked)
        except InputError:  # once in 15 million blocks, a key has no proof to offer
            block = PRODUCERS[(tip.height + 1) % len(PRODUCERS)].produce(tip, now, picked)
        self.module.apply_block(block)

        mined, dropped = {hashlib.sha3_256(transaction).digest() for transaction in picked}, {}
        for transaction_hash in waiting.keys() - mined:
            try:
                self.module.check(waiting[transaction_hash].transaction, now)
            except Refused as refusal:
                dropped[transaction_hash] = refusal
        self.mempool.settle(mined, dropped)
