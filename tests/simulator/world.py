"""The chain that the nodes must follow, with the naive model's result for each of its blocks."""

import random
import struct
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from tests import kit
from tests.model import Invalid, Model
from zbc_apps import ZBC, Block, Deposit, EventKind, Genesis, Module, NoOp, Upgrade
from zbc_apps.tools import Producer, Signer
from zbc_apps.wire.hashes import sha3

TRANSFER = struct.Struct("<I36s36sqq")
"""The hosts' own transaction: type 1, sender, recipient, token and amount."""
TOKENS = (ZBC, ZBC, -3, 8)
BETTORS = [kit.ALICE, *(Signer(bytes([number]) * 32) for number in range(3))]
ROLLBACK_DEPTH = 6

_PRODUCERS = [kit.HOUSE, kit.RIVAL, kit.ALICE_NODE, Producer(b"n" * 32, BETTORS[1].account)]
ALL_HOLDINGS = [
    (account, token)
    for account in (*(each.account for each in BETTORS), kit.HOUSE.owner, kit.RIVAL.owner)
    for token in set(TOKENS)
]
_ENVELOPES = ("gross", "net", "none")
_LOSS_LIMITS = (0, 300, 2000, 10_000)
_BETS = (
    *("coin heads", "crash 1.20", "crash 3", "dice over", "dice total 4", "roulette black", "slots", "lottery 3"),
    *("plinko 8 low", "andar-bahar 1-5", "aliquot linear 1.25"),
)


class HostedModel(Model):
    """The model with a host's own rules added: transfers, and each fee paid to the block's producer."""

    def after(self, block):
        model = super().after(block)
        model.move(block.header.producer_owner, ZBC, model.fees - self.fees)
        return model

    def transact(self, transaction, now):
        if not is_transfer(transaction):
            return super().transact(transaction, now)
        _, sender, recipient, token, amount = TRANSFER.unpack(transaction)
        self.move(sender, token, -amount)
        return self.move(recipient, token, amount)


class Link(NamedTuple):
    block: Block | None
    """None at the start."""
    hash: bytes
    hosted: Model
    built_in: Model
    """Under the built-in bank, which knows no transfers and burns the fees."""

    @property
    def has_bets(self) -> bool:
        return any(event[0] in (EventKind.STAKE, EventKind.NOOP) for event in self.hosted.events)


def is_transfer(transaction: bytes) -> bool:
    return transaction[0] == 1


def spoiled(block: Block, draw: random.Random, is_trusted: bool) -> Block:
    """The same block, made invalid in a way that even a node which trusts signatures and proofs sees, if it does."""
    header = block.header
    ways = [
        replace(block, transactions=[*block.transactions, b"\x18"]),
        replace(block, deposits=[Deposit(ZBC, 0)]),
        replace(block, header=replace(header, timestamp=0)),
        replace(block, header=replace(header, proof=kit.flip(header.proof))),
        replace(
            block, transactions=[*block.transactions, kit.flip(kit.bet(timestamp=header.timestamp, fee=0, stake=0))]
        ),
    ]
    return draw.choice(ways[:3] if is_trusted else ways)


class World:
    def __init__(self, draw: random.Random, counts: Counter[str]) -> None:
        self._draw = draw
        self._counts = counts
        self._blocks: dict[bytes, Block] = {}
        self._archives: dict[bool, Module] = {}
        self.has_built_in_bank = draw.random() < 0.6
        """Without it, a bet may be funded by a transfer alone."""
        self.banked_genesis = self._genesis()
        self.genesis = replace(self.banked_genesis, balances=None)
        built_in = Model(self.banked_genesis if self.has_built_in_bank else self.genesis)
        self.links = [Link(None, self.genesis.hash, HostedModel(self.banked_genesis), built_in)]

    def link(self, height: int) -> Link:
        return self.links[height - self.genesis.height]

    @property
    def height(self) -> int:
        return self.links[-1].hosted.height

    def archive(self, genesis: Genesis) -> Module:
        """A node in memory that has every block, and that nothing ever happens to."""
        has_bank = genesis.balances is not None
        if has_bank not in self._archives:
            rules = replace(genesis.rules, rollback_depth=10**6)
            self._archives[has_bank] = Module(None, replace(genesis, rules=rules))
        module = self._archives[has_bank]
        while module.tip.height > self.height or module.tip.hash != self.link(module.tip.height).hash:
            module.rollback(module.tip.height - 1)
        for height in range(module.tip.height + 1, self.height + 1):
            module.apply_block(self.link(height).block, trust=True)
        return module

    def announce_an_upgrade(self) -> None:
        """One that is far off, so that the model need not know of it."""
        upgrades = [*self.genesis.upgrades, Upgrade(10**6 + len(self.genesis.upgrades), min_fee=1)]
        self.genesis, self.banked_genesis = (
            replace(each, upgrades=upgrades) for each in (self.genesis, self.banked_genesis)
        )

    def blocks_up_to(self, tip_hash: bytes) -> list[Block]:
        """On any branch."""
        blocks = []
        while block := self._blocks.get(tip_hash):
            blocks.append(block)
            tip_hash = block.header.previous_hash
        return blocks[::-1]

    def fork(self) -> None:
        """Now and then it is deeper than any node can undo."""
        depth = self._draw.randint(1, ROLLBACK_DEPTH + 1)
        del self.links[max(1, len(self.links) - depth) :]
        self._counts["forks"] += 1
        for _ in range(depth + self._draw.randint(0, 1)):
            self.extend()

    def extend(self) -> None:
        draw, tip = self._draw, self.links[-1]
        parent = tip.block.header if tip.block else self.genesis
        transactions = [self._transaction(parent.timestamp) for _ in range(draw.choice([0, 0, 1, 2, 3, 6]))]
        deposits = [Deposit(draw.choice(TOKENS), draw.randint(1, 3000))] * (draw.random() < 0.1)
        timestamp = parent.timestamp + draw.choice([0, 15, 15, 15, 1500])
        block = draw.choice(_PRODUCERS).produce(parent, timestamp, transactions, deposits)
        while True:
            block = replace(block, header=replace(block.header, hash=sha3(repr(block).encode())))
            try:
                link = Link(block, block.header.hash, tip.hosted.after(block), tip.built_in.after(block))
                break
            except Invalid:
                block = replace(block, transactions=block.transactions[:-1])
        self.links.append(link)
        self._blocks[link.hash] = block
        self._counts["transfers"] += sum(map(is_transfer, block.transactions))
        self._counts["upgrades"] += any(each.height == self.height for each in self.genesis.upgrades)
        self._counts["bets refused by the loss limit"] += sum(
            (event[0], event[3]) == (EventKind.NOOP, NoOp.LOSS_LIMIT) for event in link.hosted.events
        )
        self._counts["bets"] += sum(event[0] == EventKind.STAKE for event in link.hosted.events)

    def _transaction(self, now: int) -> bytes:
        draw, token = self._draw, self._draw.choice(TOKENS)
        if draw.random() < 0.2:
            sender, recipient = draw.sample(BETTORS, 2)
            return TRANSFER.pack(1, sender.account, recipient.account, token, draw.randint(1, 2000))
        return kit.bet(
            draw.choice(_BETS),
            stake=draw.choice([draw.randint(0, 40), draw.randint(0, 400), draw.randint(0, 2000)]),
            token=token,
            plays=draw.choice([1, 1, 1, 3, 100]),
            signer=draw.choice(BETTORS),
            fee=draw.randint(0, 3),
            nonce=draw.getrandbits(32),
            timestamp=now,
            version=3,
            expiry=draw.choice([0, 2000, 86400]),
        )

    def _genesis(self) -> Genesis:
        draw = self._draw
        height = draw.choice([0, 1000])
        upgrades = [
            Upgrade(height + draw.randint(1, 20), extra_games=kit.EXTRA_GAMES),
            Upgrade(height + draw.randint(21, 50), envelope=draw.choice(_ENVELOPES)),
            Upgrade(height + draw.randint(51, 80), cap_basis_points=draw.choice([100, 10_000])),
        ]
        if draw.random() < 0.6:
            heights = sorted({*draw.sample(range(height + 1, height + 100), 3)} - {each.height for each in upgrades})
            upgrades += [Upgrade(at, loss_limit_basis_points=draw.choice(_LOSS_LIMITS)) for at in heights]
        return kit.genesis(
            pool={ZBC: draw.choice([500, 20_000, 10**10]), -3: 9000},
            balances={each.account: dict.fromkeys(TOKENS, draw.choice([0, 3000, 10**6, 10**6])) for each in BETTORS},
            upgrades=sorted(upgrades, key=lambda upgrade: upgrade.height),
            loss_limit_basis_points=draw.choice([0, 0, *_LOSS_LIMITS]),
            height=height,
            envelope=draw.choice(_ENVELOPES),
            envelope_window=draw.randint(1, 12),
            resolve_delay=draw.randint(2, 4),
            cap_basis_points=draw.choice([500, 10_000]),
            rollback_depth=ROLLBACK_DEPTH,
        )
