"""A lifelike devnet chain from a seed: the same seed gives the same bytes."""

import random
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from zbc_apps.chain.signing import Parent, Producer, sign_bet, sign_transaction
from zbc_apps.consensus.admission import largest_stake
from zbc_apps.consensus.context import Context
from zbc_apps.consensus.transition import apply_genesis
from zbc_apps.errors import InputError
from zbc_apps.games.catalogue import ZOOBC_GAMES
from zbc_apps.games.tickets import Ticket
from zbc_apps.ledger.store import Overlay
from zbc_apps.protocol.blocks import Block, Deposit
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.protocol.parameters import Rules
from zbc_apps.protocol.words import parse_ticket
from zbc_apps.wire.accounts import EMPTY_ACCOUNT, AccountType
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.primitives import COIN, ZBC
from zbc_apps.wire.signatures import Signer, scheme_of
from zbc_apps.wire.transaction import CREATE_APP, CreateApp, Head, Tail, transaction_id

_START_TIME = 1_767_225_600
_BLOCK_SECONDS = 15
_POOLS = {ZBC: 1_000_000 * COIN, -7_340_032_001: 50_000 * COIN, 9_114_307_552_860_113: 2_000_000}
_TOKEN_SHARES = (75, 20, 5)
_BALANCE = 10**17
# A short window makes the envelope bind, so that even a short chain has debts.
_RULES = Rules(envelope_window=8)
# Polkadot is left out, as its signatures are randomised.
_ACCOUNT_TYPES = [AccountType.ZBC] * 12 + [kind for kind in AccountType if kind is not AccountType.POLKADOT]
_FLIP = parse_ticket("coin heads")
_FLIP_STAKE = 100 * COIN


class ChainGenerator:
    def __init__(self, seed: int, loss_limit: int = 0) -> None:
        self._random = random.Random(f"zbc-apps generate {seed}")
        self._bettors = [Signer(self._random.randbytes(32), kind) for kind in _ACCOUNT_TYPES if scheme_of(kind)]
        # Every node's owner also bets, so some draws are deferred.
        self._producers = [Producer(self._random.randbytes(32), owner.account) for owner in self._bettors[:5]]
        self._bets_made = 0
        self.genesis = Genesis(
            genesis_hash=sha3(self._random.randbytes(32)),
            timestamp=_START_TIME,
            seed=self._random.randbytes(64),
            pool=_POOLS,
            balances={bettor.account: dict.fromkeys(_POOLS, _BALANCE) for bettor in self._bettors},
            rules=_RULES,
        )
        opening = Context(Overlay(None, apply_genesis(self.genesis).changes.new_values), 1, self.genesis)
        self._opening_cap = cache(partial(largest_stake, opening))
        # The same traffic, so that a chain can be compared with and without the limit.
        self.genesis = replace(self.genesis, rules=replace(_RULES, loss_limit_basis_points=loss_limit))

    def blocks(self, count: int, bets: int) -> Iterator[Block]:
        parent: Parent = self.genesis
        for height in range(1, count + 1):
            timestamp = _START_TIME + height * _BLOCK_SECONDS
            block = self._produce(parent, timestamp, [self._bet(timestamp) for _ in range(bets)])
            parent = block.header
            yield block

    def _produce(self, parent: Parent, timestamp: int, transactions: list[bytes]) -> Block:
        token = self._token()
        deposits = [Deposit(token, self._up_to(_POOLS[token] // 1000))] if self._random.randrange(10) == 0 else []
        while True:
            with suppress(InputError):  # once in 15 million blocks, a key has no proof to offer
                return self._random.choice(self._producers).produce(parent, timestamp, transactions, deposits)

    def _bet(self, block_time: int) -> bytes:
        pick = self._random.choice
        bettor = pick(pick([self._bettors, self._bettors[:5]]))
        head = Head(
            CREATE_APP,
            version=pick([1, 2, 3]),
            timestamp=block_time - self._random.randrange(60),
            sender=bettor.account,
            recipient=EMPTY_ACCOUNT,
            body=self._app().encode(),
            fee=_RULES.min_fee * pick([1, 1, 2]),
        )
        self._bets_made += 1
        return sign_transaction(bettor, self.genesis.genesis_hash, head, Tail(message=b"%d" % self._bets_made))

    def _app(self) -> CreateApp:
        pick = self._random.choice
        app_type, game = pick(list(ZOOBC_GAMES.items()))
        ticket = Ticket(game.name, pick(list(game.wagers.values())), pick([1, 1, 1, 1, 2, 5, 10, 100]))
        token = self._token()
        cap = self._opening_cap(Ticket(game.name, ticket.wager, 1), token)
        app = CreateApp(app_type, token, max(ticket.plays, self._up_to(cap // 2)), 1, ticket.params)
        if self._random.randrange(16):
            return app
        return pick([app._replace(stake=cap * 1000), app._replace(stake=0), app._replace(seats=2)])  # paid no-ops

    def _token(self) -> int:
        return self._random.choices(list(_POOLS), _TOKEN_SHARES)[0]

    def _up_to(self, most: int) -> int:
        """Spread over four orders of magnitude, as real stakes are: many small, a few huge."""
        return 1 + self._random.randrange(1 + (most >> self._random.randrange(14)))


class CheatingChainGenerator(ChainGenerator):
    """One of four producers withholds the blocks that would make a friend lose, who flips a coin in each block."""

    def __init__(self, seed: int, loss_limit: int, hidden_percent: int) -> None:
        super().__init__(seed, loss_limit)
        self._hidden_percent = hidden_percent
        self._producers = self._producers[:4]
        self.cheat, self.friend = self._producers[0], self._bettors[5]
        self._flips: dict[int, int] = {}
        """App ids, by the height of their draw."""

    def _produce(self, parent: Parent, timestamp: int, transactions: list[bytes]) -> Block:
        flip = sign_bet(self.friend, self.genesis.genesis_hash, _FLIP.name, stake=_FLIP_STAKE, timestamp=timestamp)
        height, transactions = parent.height + 1, [*transactions[:-1], flip]
        self._flips[height + self.genesis.rules.resolve_delay] = transaction_id(sha3(flip))
        block, due = super()._produce(parent, timestamp, transactions), self._flips.pop(height, None)
        loses = due is not None and not _FLIP.winnings(_FLIP_STAKE, block.header.seed, due)
        if loses and self._is_the_cheats(block) and self._random.randrange(100) < self._hidden_percent:
            while self._is_the_cheats(block):
                block = super()._produce(parent, timestamp, transactions)
        return block

    def _is_the_cheats(self, block: Block) -> bool:
        return block.header.producer_owner == self.cheat.owner
