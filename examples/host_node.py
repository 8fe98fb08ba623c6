"""A whole block pipeline, small enough to copy: `python examples/host_node.py NEW_DIRECTORY`.

Each node has its own LevelDB, balances, transfers and mempool, and commits them in one batch with the module.
Two of them admit, pick and produce; one refuses a forged rival, switches to a true one, and restarts.
"""

import struct
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from hashlib import sha3_256
from pathlib import Path

from nacl.exceptions import BadSignatureError
from nacl.signing import VerifyKey

from zbc_apps import (
    ZBC,
    BalanceChanges,
    Block,
    Branch,
    ChainWriter,
    Database,
    Draft,
    ErrorCode,
    Genesis,
    HostDatabase,
    InvalidBlock,
    LeftOut,
    Module,
    Refused,
    Rules,
    WriteBatch,
    decode_block,
    encode_block,
    open_database,
)
from zbc_apps.tools import Producer, Signer, format_amount, parse_amount, sign_bet

TRANSFER = struct.Struct("<I36s36sQ")  # this host's own transaction: type 1, from, to, amount; then a signature
BLOCK_BYTES = 2**20
TREASURY, ALICE = Signer(b"t" * 32), Signer(b"a" * 32)
# With no `balances`, the built-in bank is off.
GENESIS = Genesis(
    genesis_hash=b"g" * 32,
    timestamp=0,
    seed=b"s" * 64,
    pool={ZBC: parse_amount("10000")},
    rules=Rules(loss_limit_basis_points=2000),
)


class Bank:
    """The host's balances, in the host's database."""

    def __init__(self, database: Database) -> None:
        self.database = database

    def balance(self, account: bytes, token: int) -> int:
        return int(self.database.get(b"balance/%d/%b" % (token, account)) or 0)

    def apply(self, changes: BalanceChanges, batch: WriteBatch) -> None:
        for (account, token), amount in changes.items():
            batch.put(b"balance/%d/%b" % (token, account), b"%d" % (self.balance(account, token) + amount))


class Node:
    def __init__(self, directory: Path, producer: Producer) -> None:
        """Starting is also the whole of recovery."""
        self.producer = producer
        self.database = open_database(directory / "node")
        self.bank = Bank(self.database)
        if self.database.get(b"tip") is None:
            with self.database.batch() as batch:
                self.bank.apply({(TREASURY.account, ZBC): parse_amount("500")}, batch)
                batch.put(b"tip", struct.pack("<Q32s", GENESIS.height, GENESIS.hash))
        at = struct.unpack("<Q32s", self.database.get(b"tip"))
        self.apps = Module(HostDatabase(self.database, b"apps/"), GENESIS, bank=self.bank, at=at)
        self.chain_file = ChainWriter(directory / "chain.jsonl", GENESIS)
        self.chain_file.keep_level(self.apps)
        self.mempool: list[bytes] = []
        self.waiting = self.apps.check_state()

    def admit(self, transaction: bytes) -> None:
        """Raises `Refused` unless it is good on top of all that is waiting."""
        if is_transfer(transaction):
            sender, _, amount = read_transfer(transaction)
            self.waiting.reserve(sender, ZBC, amount)
        else:
            self.waiting.admit(transaction, self.apps.tip.timestamp)  # a real host gives its clock
        self.mempool.append(transaction)

    def produce(self) -> bytes:
        """The next block, as peers receive it. It has no hash until its transactions are chosen."""
        tip, left_out = self.apps.tip, list[LeftOut]()
        header = replace(self.producer.produce(tip, tip.timestamp + 15).header, hash=b"")
        picked = self.apps.pick(
            self.mempool, header.timestamp, max_bytes=BLOCK_BYTES, keep_hosts=True, left_out=left_out
        )
        draft, included = self.apps.begin(header, upcoming=picked, producing=True), []
        for transaction in picked:
            with suppress(Refused):  # `pick` does not know what the transfers move
                if not is_transfer(transaction):
                    draft.check(transaction)
                apply_transaction(draft, transaction)
                included.append(transaction)
        draft.credit(header.producer_owner, ZBC, draft.fees)
        header = replace(header, hash=sha3_256(b"".join([tip.hash, header.seed, *included])).digest())
        result = draft.end(header.hash)
        with self.apps.batch() as batch:
            batch.put(b"tip", struct.pack("<Q32s", header.height, header.hash))
            draft.commit(batch)
        hopeless = {each.transaction_hash for each in left_out if not each.retry}
        self.after_a_step([each for each in self.mempool if sha3_256(each).digest() not in hopeless], included)
        print(f"block {result.height}:", " ".join(event.kind.name.lower() for event in result.events) or "-")
        return encode_block(Block(header, included))

    def receive(self, records: Sequence[bytes]) -> None:
        """Blocks from a peer, which extend the chain or fork from it. Unless all are valid, nothing changes."""
        blocks = [decode_block(record) for record in records]
        branch = self.apps.branch(blocks[0].header.height - 1)
        for block in blocks:
            apply_block(branch, block)
        with self.apps.batch() as batch:
            batch.put(b"tip", struct.pack("<Q32s", branch.tip.height, branch.tip.hash))
            branch.switch(batch)  # it reverses every balance that moved through a draft, the transfers too
        self.after_a_step(self.mempool, [transaction for block in blocks for transaction in block.transactions])

    def after_a_step(self, candidates: list[bytes], mined: list[bytes]) -> None:
        """The check state has started afresh, so what still waits is admitted again."""
        self.chain_file.keep_level(self.apps)
        self.mempool = []
        for transaction in candidates:
            if transaction not in mined:
                with suppress(Refused):
                    self.admit(transaction)

    def close(self) -> None:
        self.chain_file.close()
        self.database.close()


def apply_block(branch: Branch, block: Block) -> None:
    draft = branch.begin(block.header, block.deposits, upcoming=block.transactions)
    for transaction in block.transactions:
        apply_transaction(draft, transaction)
    draft.credit(block.header.producer_owner, ZBC, draft.fees)
    draft.end()
    draft.commit()


def apply_transaction(draft: Draft, transaction: bytes) -> None:
    if is_transfer(transaction):
        sender, recipient, amount = read_transfer(transaction)
        draft.debit(sender, ZBC, amount)  # a real host also refuses a transfer that it has seen before
        draft.credit(recipient, ZBC, amount)
    else:
        draft.apply(transaction)


def is_transfer(transaction: bytes) -> bool:
    return len(transaction) == TRANSFER.size + 64 and transaction.startswith(b"\x01\0\0\0")


def read_transfer(transaction: bytes) -> tuple[bytes, bytes, int]:
    _, sender, recipient, amount = TRANSFER.unpack_from(transaction)
    try:
        VerifyKey(sender[4:]).verify(sha3_256(transaction[:-64]).digest(), transaction[-64:])
    except BadSignatureError:
        raise Refused("the transfer's signature is wrong", code=ErrorCode.BAD_SIGNATURE) from None
    return sender, recipient, amount


def sign_transfer(sender: Signer, recipient: bytes, amount: int) -> bytes:
    unsigned = TRANSFER.pack(1, sender.account, recipient, amount)
    return unsigned + sender.sign(sha3_256(unsigned).digest())


def main(directory: Path) -> None:
    directory.mkdir(parents=True)
    ours, theirs = Producer(b"p" * 32, TREASURY.account), Producer(b"r" * 32, TREASURY.account)
    node, peer = Node(directory / "ours", ours), Node(directory / "theirs", theirs)

    node.admit(sign_transfer(TREASURY, ALICE.account, parse_amount("20")))
    peer.receive([node.produce()])
    for stake in ("10", "15"):  # she can afford either, and not both
        try:
            node.admit(
                sign_bet(ALICE, GENESIS.genesis_hash, "coin heads", stake=parse_amount(stake), timestamp=0, plays=10)
            )
        except Refused as refusal:
            print(f"refused: {refusal}")
    peer.receive([node.produce()])
    node.produce()
    node.produce()
    print(f"Alice has {format_amount(node.bank.balance(ALICE.account, ZBC))}")

    print("the peer makes a longer branch after block 2")
    rival = [peer.produce() for _ in range(3)]
    last = decode_block(rival[-1])
    try:
        node.receive([*rival[:-1], encode_block(replace(last, header=replace(last.header, seed=bytes(64))))])
    except (InvalidBlock, Refused) as error:
        print(f"still at block {node.apps.tip.height}: {error}")
    node.receive(rival)

    node.close()
    node = Node(directory / "ours", ours)
    held = format_amount(node.bank.balance(ALICE.account, ZBC))
    print(f"after a restart at block {node.apps.tip.height}, Alice has {held}")
    print(f"root {node.apps.tip.root.hex()}")
    node.close()
    peer.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
