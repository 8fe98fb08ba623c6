"""The devnet: it drives the host from a clock, and has test accounts and a faucet."""

import hashlib
import secrets
import threading
import time

from zbc_apps import ZBC, Block, InputError, Refused
from zbc_apps.chain.signing import Producer
from zbc_apps.node.host import Host
from zbc_apps.node.mempool import Mempool
from zbc_apps.node.transfers import sign_transfer
from zbc_apps.node.view import FullNode
from zbc_apps.wire.accounts import format_address
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.primitives import COIN
from zbc_apps.wire.signatures import Signer
from zbc_apps.wire.text import format_amount

FAUCET_AMOUNT = 1000 * COIN

# These keys are public: they hold only play money.
TEST_KEYS = [hashlib.sha256(b"zbc-apps devnet account %d" % number).digest() for number in range(5)]
TEST_ACCOUNTS = [Signer(key) for key in TEST_KEYS]

_NODE_KEYS = [hashlib.sha256(b"zbc-apps devnet node %d" % number).digest() for number in range(4)]
# The last test account owns one node, so that its bets show what a deferral looks like.
_OWNERS = [TEST_ACCOUNTS[-1].account, *(Signer(key).account for key in _NODE_KEYS[1:])]
PRODUCERS = [Producer(key, owner) for key, owner in zip(_NODE_KEYS, _OWNERS, strict=True)]


class Devnet(FullNode):
    def __init__(self, host: Host, mempool: Mempool) -> None:
        super().__init__(host, mempool, {each.public_key: each.owner for each in PRODUCERS})

    def is_synced(self) -> bool:
        """It is its chain's only node, so no block is missing, however old the tip."""
        return True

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
                    self.host.admit(transaction, now)
                except Refused as refusal:
                    dropped[sha3(transaction)] = refusal
            self.mempool.settle(map(sha3, mined), dropped)
        finally:
            self._is_between_blocks.set()

    def _offer(self, transaction: bytes) -> bool:
        return self.mempool.add(self.host.admit(transaction, self.now()))

    def _mine(self, waiting: list[bytes], now: int) -> list[bytes]:
        chosen = self.host.choose(waiting, now)
        self.host.commit(self.host.run(self._produce(chosen, now)))
        return chosen

    def _produce(self, transactions: list[bytes], now: int) -> Block:
        tip = self.module.tip
        try:
            return PRODUCERS[tip.height % len(PRODUCERS)].produce(tip, now, transactions)
        except InputError:  # once in 15 million blocks, a key has no proof to offer
            return PRODUCERS[(tip.height + 1) % len(PRODUCERS)].produce(tip, now, transactions)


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
