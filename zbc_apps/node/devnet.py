"""The devnet's host: it takes transactions, and makes blocks of them.

It embeds the module as any host would, through the public names, with a bank of its own and transfers between the bets.
"""

import hashlib
import secrets
import threading
import time
from contextlib import suppress

from zbc_apps import ZBC, Block, Draft, ErrorCode, InputError, Module, Refused
from zbc_apps.chain.signing import Producer
from zbc_apps.node.bank import DevnetBank, MinedTransfer
from zbc_apps.node.mempool import Dropped, Mempool, Waiting
from zbc_apps.node.transfers import Transfer, check_transfer, is_transfer, sign_transfer
from zbc_apps.node.view import Mined, Node
from zbc_apps.wire.address import format_address
from zbc_apps.wire.amounts import COIN, format_amount
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.signatures import Signer

FAUCET_AMOUNT = 1000 * COIN

# These keys are public: they hold only play money.
TEST_KEYS = [hashlib.sha256(b"zbc-apps devnet account %d" % number).digest() for number in range(5)]
TEST_ACCOUNTS = [Signer(key) for key in TEST_KEYS]

_NODE_KEYS = [hashlib.sha256(b"zbc-apps devnet node %d" % number).digest() for number in range(4)]
# The last test account owns one node, so that its bets show what a deferral looks like.
_OWNERS = [TEST_ACCOUNTS[-1].account, *(Signer(key).account for key in _NODE_KEYS[1:])]
PRODUCERS = [Producer(key, owner) for key, owner in zip(_NODE_KEYS, _OWNERS, strict=True)]


class Devnet(Node):
    def __init__(self, module: Module, mempool: Mempool, bank: DevnetBank | None = None) -> None:
        """With no bank, it has no transfers."""
        super().__init__(module, bank)
        self.mempool = mempool

    def now(self) -> int:
        """The next block's time, which may not be before the tip's."""
        return max(int(time.time()), self.module.tip.timestamp)

    def is_synced(self) -> bool:
        """It is its chain's only node, so no block is missing, however old the tip."""
        return True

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

    def produce_blocks(self, stop: threading.Event) -> None:
        """A long query gets a turn between two blocks, even if they take all of the block time."""
        due = time.monotonic() + self.block_time
        while not stop.wait(max(self.block_time / 10, due - time.monotonic())):
            due = time.monotonic() + self.block_time
            self.produce_block()

    def produce_block(self) -> None:
        self._is_between_blocks.clear()
        try:
            now, waiting = self.now(), [entry.transaction for entry in self.waiting().values()]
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


def banner(node: Devnet, url: str) -> str:
    genesis_hash, height = node.module.genesis.genesis_hash, node.module.tip.height
    lines = [
        f"A one-process devnet with play money is on {url}",
        f"Genesis {genesis_hash.hex()}, height {height}, a block every {node.block_time:g} s",
    ]
    funded = [
        f"{format_address(signer.account)}  ZBC_KEY={key.hex()}"
        for signer, key in zip(TEST_ACCOUNTS, TEST_KEYS, strict=True)
        if node.balances(signer.account) != {}
    ]
    heading = "Test accounts (their keys are public):" if funded else "This genesis funds none of the test accounts."
    return "\n".join([*lines, heading, *funded])


def _move(draft: Draft, transfer: Transfer) -> None:
    """Fees go to nobody, as under the built-in bank."""
    draft.debit(transfer.sender, ZBC, transfer.amount + transfer.fee)
    draft.credit(transfer.recipient, ZBC, transfer.amount)
