"""A generated chain with a planted cheat: a producer who withholds the blocks that would make a friend lose."""

from zbc_apps.chain.signing import Parent, sign_bet
from zbc_apps.node.generate import ChainGenerator
from zbc_apps.protocol.blocks import Block
from zbc_apps.protocol.words import parse_ticket
from zbc_apps.wire.amounts import COIN
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.transaction import transaction_id

_FLIP = parse_ticket("coin heads")
_STAKE = 100 * COIN


class CheatingChainGenerator(ChainGenerator):
    """The cheat is one of four producers. The friend flips one coin in each block, as one of its bets."""

    def __init__(self, seed: int, loss_limit: int, hidden_percent: int) -> None:
        super().__init__(seed, loss_limit)
        self._hidden_percent = hidden_percent
        self._producers = self._producers[:4]
        self.cheat, self.friend = self._producers[0], self._bettors[5]
        self._flips: dict[int, int] = {}
        """App ids, by the height of their draw."""

    def _produce(self, parent: Parent, timestamp: int, transactions: list[bytes]) -> Block:
        flip = sign_bet(self.friend, self.genesis.genesis_hash, _FLIP.name, stake=_STAKE, timestamp=timestamp)
        height, transactions = parent.height + 1, [*transactions[:-1], flip]
        self._flips[height + self.genesis.rules.resolve_delay] = transaction_id(sha3(flip))
        block, due = super()._produce(parent, timestamp, transactions), self._flips.pop(height, None)
        loses = due is not None and not _FLIP.winnings(_STAKE, block.header.seed, due)
        if loses and self._is_the_cheats(block) and self._random.randrange(100) < self._hidden_percent:
            while self._is_the_cheats(block):
                block = super()._produce(parent, timestamp, transactions)
        return block

    def _is_the_cheats(self, block: Block) -> bool:
        return block.header.producer_owner == self.cheat.owner
