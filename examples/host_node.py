"""A small host node: `python examples/host_node.py NEW_DIRECTORY`.

It has its own LevelDB, balances, transfers and mempool, and commits them in one batch with the
module. It funds a bettor and takes the bet in one block, meets a fork, and writes a chain file.
"""

import struct
import sys
from hashlib import sha3_256
from pathlib import Path

from nacl.exceptions import BadSignatureError
from nacl.signing import VerifyKey

from zbc_apps import (
    ZBC,
    BalanceChanges,
    Block,
    ChainWriter,
    Draft,
    Genesis,
    HostDatabase,
    Module,
    Refused,
    WriteBatch,
)
from zbc_apps.tools import Producer, Signer, format_amount, parse_amount, sign_bet

try:
    import plyvel
except ModuleNotFoundError:  # where plyvel has no wheel, its fork is installed
    import plyvel_next as plyvel

TRANSFER = struct.Struct("<I36s36sQ")  # this host's own transaction: type 1, from, to, amount; then a signature
TREASURY, ALICE = Signer(b"t" * 32), Signer(b"a" * 32)
PRODUCER, RIVAL = Producer(b"p" * 32, TREASURY.account), Producer(b"r" * 32, TREASURY.account)
# With no `balances`, the built-in bank is off.
GENESIS = Genesis(genesis_hash=b"g" * 32, timestamp=0, seed=b"s" * 64, pool={ZBC: parse_amount("10000")})


class Bank:
    """The host's balances, in the host's database."""

    def __init__(self, database: plyvel.DB) -> None:
        self.database = database

    def balance(self, account: bytes, token: int) -> int:
        return int(self.database.get(b"balance/%d/%b" % (token, account), b"0"))

    def apply(self, changes: BalanceChanges, batch: WriteBatch | None) -> None:
        for (account, token), amount in changes.items():
            balance = self.balance(account, token) + amount
            (batch or self.database).put(b"balance/%d/%b" % (token, account), b"%d" % balance)


class Node:
    def __init__(self, directory: Path) -> None:
        self.database = plyvel.DB(str(directory / "node"), create_if_missing=True, paranoid_checks=True)
        self.bank = Bank(self.database)
        self.apps = Module(HostDatabase(self.database, b"apps/"), GENESIS, bank=self.bank)
        self.chain_file = ChainWriter(directory / "chain.jsonl", GENESIS)
        self.mempool: list[bytes] = []
        if self.database.get(b"started") is None:
            with self.batch() as batch:
                self.bank.apply({(TREASURY.account, ZBC): parse_amount("500")}, batch)
                batch.put(b"started", b"")

    def batch(self) -> "plyvel._plyvel.WriteBatch":
        return self.database.write_batch(transaction=True, sync=True)  # or an exception would commit half

    def produce(self, producer: Producer) -> None:
        """Try the mempool on a draft, in order, and make a block of what fits."""
        tip, picked = self.apps.tip, []
        trial = self.apps.begin(producer.produce(tip, tip.timestamp + 15).header)
        for transaction in self.mempool:
            try:
                if not is_transfer(transaction):
                    trial.check(transaction)
                self.apply_transaction(trial, transaction)
                picked.append(transaction)
            except Refused as refusal:
                print(f"left out: {refusal}")
        trial.drop()
        self.mempool.clear()
        self.accept(producer.produce(tip, tip.timestamp + 15, picked))

    def accept(self, block: Block) -> None:
        """Any exception before the batch is written leaves no trace."""
        draft = self.apps.begin(block.header, block.deposits, upcoming=block.transactions)
        for transaction in block.transactions:
            self.apply_transaction(draft, transaction)
        draft.credit(block.header.producer_owner, ZBC, draft.fees)
        result = draft.end()
        with self.batch() as batch:
            batch.put(b"tip", block.header.hash)
            draft.commit(batch)
        self.chain_file.append(block)
        print(f"block {result.height}:", " ".join(event.kind.name.lower() for event in result.events) or "-")

    def apply_transaction(self, draft: Draft, transaction: bytes) -> None:
        if not is_transfer(transaction):
            draft.apply(transaction)
            return
        _, sender, recipient, amount = TRANSFER.unpack_from(transaction)
        try:
            VerifyKey(sender[4:]).verify(sha3_256(transaction[:-64]).digest(), transaction[-64:])
        except BadSignatureError:
            raise Refused("the transfer's signature is wrong", code="bad_signature") from None
        draft.debit(sender, ZBC, amount)  # a real host also refuses a transfer that it has seen before
        draft.credit(recipient, ZBC, amount)

    def roll_back(self, height: int) -> None:
        """The module reverses every balance that moved through a draft, the transfers too."""
        with self.batch() as batch:
            batch.put(b"tip", self.apps.read().tip_at(height).hash)
            self.apps.rollback(height, batch)
        self.chain_file.truncate(height)

    def close(self) -> None:
        self.chain_file.close()
        self.apps.close()
        self.database.close()


def is_transfer(transaction: bytes) -> bool:
    return len(transaction) == TRANSFER.size + 64 and transaction.startswith(b"\x01\0\0\0")


def transfer(sender: Signer, recipient: bytes, amount: int) -> bytes:
    unsigned = TRANSFER.pack(1, sender.account, recipient, amount)
    return unsigned + sender.sign(sha3_256(unsigned).digest())


def main(directory: Path) -> None:
    directory.mkdir(parents=True)
    node = Node(directory)
    bet, too_much = (
        sign_bet(ALICE, GENESIS.genesis_hash, "coin heads", stake=parse_amount(stake), timestamp=0, plays=10)
        for stake in ("10", "15")
    )
    node.mempool += [transfer(TREASURY, ALICE.account, parse_amount("20")), bet, too_much]
    for _ in range(3):
        node.produce(PRODUCER)
    print(f"Alice has {format_amount(node.bank.balance(ALICE.account, ZBC))}")

    print("a longer branch forks after block 2")
    node.roll_back(2)
    for _ in range(2):
        node.produce(RIVAL)
    print(f"Alice has {format_amount(node.bank.balance(ALICE.account, ZBC))}")
    print(f"root {node.apps.tip.root.hex()}")
    node.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
