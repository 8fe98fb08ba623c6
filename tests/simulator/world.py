"""The chain that the nodes must follow, with the naive model's result for each of its blocks."""

import random
import struct
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from tests.model import Invalid, Model
from zbc_apps import ZBC, Block, EventKind, Genesis, Module, NoOp, Upgrade
from zbc_apps.interop.random_chains import BETTORS, PRODUCERS, TOKENS, RandomChain

TRANSFER = struct.Struct("<I36s36sqq")
"""The hosts' own transaction: type 1, sender, recipient, token and amount."""
ROLLBACK_DEPTH = 6
ROUNDS = 100

_ACCOUNTS = {*(each.account for each in BETTORS), *(each.owner for each in PRODUCERS)}
ALL_HOLDINGS = [(account, token) for account in sorted(_ACCOUNTS) for token in TOKENS]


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


class World:
    def __init__(self, draw: random.Random, counts: Counter[str]) -> None:
        self._draw = draw
        self._counts = counts
        self._blocks: dict[bytes, Block] = {}
        self._archives: dict[bool, Module] = {}
        self.has_built_in_bank = draw.random() < 0.6
        """Without it, a bet may be funded by a transfer alone."""
        self._chain = RandomChain(draw, ROUNDS)
        while self._chain.genesis.balances is None:
            self._chain = RandomChain(draw, ROUNDS)
        rules = replace(self._chain.genesis.rules, rollback_depth=ROLLBACK_DEPTH)
        self.banked_genesis = replace(self._chain.genesis, rules=rules)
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
        """The generator's next block, with transfers, and without whatever would make it invalid."""
        tip, move = self.links[-1], self._chain.move()
        contents = list(move.contents)
        for _ in range(self._draw.choice([0, 0, 1, 2])):
            contents.insert(self._draw.randint(0, len(contents)), self._transfer())
        while True:
            block = move._replace(contents=tuple(contents)).on(tip.block.header if tip.block else self.genesis)
            try:
                link = Link(block, block.header.hash, tip.hosted.after(block), tip.built_in.after(block))
                break
            except Invalid:
                contents.pop(self._draw.randrange(len(contents)))
        self.links.append(link)
        self._blocks[link.hash] = block
        self._counts["transfers"] += sum(map(is_transfer, block.transactions))
        self._counts["upgrades"] += any(each.height == self.height for each in self.genesis.upgrades)
        self._counts["bets refused by the loss limit"] += sum(
            (event[0], event[3]) == (EventKind.NOOP, NoOp.LOSS_LIMIT) for event in link.hosted.events
        )
        self._counts["bets"] += sum(event[0] == EventKind.STAKE for event in link.hosted.events)

    def _transfer(self) -> bytes:
        sender, recipient = self._draw.sample(BETTORS, 2)
        return TRANSFER.pack(
            1, sender.account, recipient.account, self._draw.choice(TOKENS), self._draw.randint(1, 2000)
        )
