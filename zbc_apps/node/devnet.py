"""The node: it takes transactions, makes blocks, and says what became of a transaction.

It embeds the module as any host would, with a bank of its own and transfers between the bets.
"""

import secrets
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import TypeVar

from zbc_apps import ZBC, AppsError, Bet, Block, Draft, ErrorCode, InputError, Module, NotFound, Refused, Rules
from zbc_apps.node.bank import DevnetBank, MinedTransfer
from zbc_apps.node.keys import PRODUCERS, TEST_ACCOUNTS
from zbc_apps.node.mempool import Dropped, Mempool, Waiting
from zbc_apps.node.transfers import Transfer, check_transfer, is_transfer, sign_transfer
from zbc_apps.wire.amounts import COIN, format_amount
from zbc_apps.wire.hashes import sha3

FAUCET_AMOUNT = 1000 * COIN
Item = TypeVar("Item")
Mined = Bet | MinedTransfer


class ReadOnly(AppsError):
    code = ErrorCode.READ_ONLY


class Node:
    def __init__(self, module: Module, mempool: Mempool | None = None, bank: DevnetBank | None = None) -> None:
        """With no mempool, it only reads. With no bank, it has no transfers."""
        self.module = module
        self.mempool = mempool
        self.bank = bank
        self._is_between_blocks = threading.Event()
        self._is_between_blocks.set()

    @property
    def rules(self) -> Rules:
        return self.module.genesis.rules_at(self.module.tip.height + 1)

    def now(self) -> int:
        """The next block's time, which may not be before the tip's."""
        return max(int(time.time()), self.module.tip.timestamp)

    def balances(self, account: bytes) -> Mapping[int, int] | None:
        """Empty for an unknown account, and None if the balances are another host's."""
        if self.bank:
            return self.bank.balances(account)
        return None if self.module.genesis.balances is None else self.module.read().balances(account)

    def submit(self, transaction: bytes) -> tuple[bytes, bool]:
        """The transaction's hash, and whether it is new here."""
        if self.mempool is None:
            raise ReadOnly("this node is read-only: it takes no transactions")
        transaction_hash = sha3(transaction)
        try:
            return transaction_hash, self.mempool.add(self._admit(transaction, self.now()))
        except Refused:
            if isinstance(self.find(transaction_hash), Mined | Waiting):
                return transaction_hash, False
            raise

    def faucet_transfer(self, recipient: bytes, timestamp: int, nonce: bytes | None = None) -> bytes:
        """From a test account. The same arguments give the same transaction, so a repeated request pays once."""
        fee = self.rules.min_fee
        for signer in TEST_ACCOUNTS if self.bank else ():
            if signer.account != recipient and (self.balances(signer.account) or {}).get(ZBC, 0) >= FAUCET_AMOUNT + fee:
                chain, message = self.module.genesis.genesis_hash, nonce or secrets.token_hex(4).encode()
                return sign_transfer(
                    signer, chain, recipient, amount=FAUCET_AMOUNT, timestamp=timestamp, fee=fee, message=message
                )
        raise InputError(f"this chain has no faucet: no test account holds {format_amount(FAUCET_AMOUNT)}")

    def find(self, transaction_hash: bytes) -> Mined | Waiting | Dropped | None:
        # It leaves the mempool after it is mined, so asking in this order cannot miss it.
        unmined = self.mempool.find(transaction_hash) if self.mempool else None
        try:
            return self.module.read().bet(transaction_hash)
        except NotFound as missing:
            if missing.code == ErrorCode.PRUNED:
                raise
        return (self.bank.find(transaction_hash) if self.bank else None) or unmined

    def give_way(self) -> None:
        """A long query calls this often. Threads share one core's worth of Python, so it would slow a block down."""
        if not self._is_between_blocks.is_set():
            self._is_between_blocks.wait()

    def giving_way(self, items: Iterable[Item]) -> Iterator[Item]:
        for item in items:
            self.give_way()
            yield item

    def produce_block(self) -> None:
        if self.mempool is None:
            raise ReadOnly("this node is read-only: it makes no blocks")
        self._is_between_blocks.clear()
        try:
            now, waiting = self.now(), [entry.transaction for entry in self.mempool.waiting().values()]
            mined, dropped = set(self._mine(waiting, now)), {}
            for transaction in set(waiting) - mined:
                try:
                    self._admit(transaction, now)
                except Refused as refusal:
                    dropped[sha3(transaction)] = refusal
            self.mempool.settle(map(sha3, mined), dropped)
        finally:
            self._is_between_blocks.set()

    def _mine(self, waiting: list[bytes], now: int) -> list[bytes]:
        """The bets come first, and then the transfers that are still covered."""
        block = self._produce(self.module.pick(waiting, now), now)
        draft, mined = self.module.begin(block.header), list(block.transactions)
        for bet in block.transactions:
            draft.apply(bet)
        transfers = []
        for transaction in filter(is_transfer, waiting):
            with suppress(Refused):
                _move(draft, self._check_transfer(transaction, now))
                transfers.append(MinedTransfer(transaction, block.header.height, len(mined)))
                mined.append(transaction)
        draft.end()
        if self.bank:
            self.bank.announce(block.header.height, transfers)
        draft.commit()
        return mined

    def _produce(self, bets: list[bytes], now: int) -> Block:
        tip = self.module.tip
        try:
            return PRODUCERS[tip.height % len(PRODUCERS)].produce(tip, now, bets)
        except InputError:  # once in 15 million blocks, a key has no proof to offer
            return PRODUCERS[(tip.height + 1) % len(PRODUCERS)].produce(tip, now, bets)

    def _admit(self, transaction: bytes, now: int) -> Waiting:
        if not (self.bank and is_transfer(transaction)):
            bet = self.module.check(transaction, now)
            return Waiting(transaction, bet.account, bet.fee + (bet.stake if bet.token == ZBC else 0))
        sender, _, amount, fee = self._check_transfer(transaction, now)
        if self.bank.balance(sender, ZBC) < amount + fee:
            cause = f"insufficient balance for {format_amount(amount)} and the fee of {format_amount(fee)}"
            raise Refused(cause, code=ErrorCode.INSUFFICIENT_BALANCE)
        return Waiting(transaction, sender, amount + fee)

    def _check_transfer(self, transaction: bytes, now: int) -> Transfer:
        if self.bank and (mined := self.bank.find(sha3(transaction))):
            raise Refused(f"the transaction is already in block {mined.height}", code=ErrorCode.DUPLICATE_TRANSACTION)
        return check_transfer(transaction, self.module.genesis, self.module.tip.height + 1, now)


def _move(draft: Draft, transfer: Transfer) -> None:
    """Fees go to nobody, as under the built-in bank."""
    draft.debit(transfer.sender, ZBC, transfer.amount + transfer.fee)
    draft.credit(transfer.recipient, ZBC, transfer.amount)
