"""Seeded random chains that crowd the rules' edges together, for `vectors fuzz` and the simulator."""

import random
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from zbc_apps.chain.signing import Parent, Producer, sign_transaction
from zbc_apps.consensus.validator import CLOCK_DRIFT
from zbc_apps.games.catalogue import BUILT_IN_GAMES, EXTRA_GAMES, ZOOBC_GAMES
from zbc_apps.games.tickets import Ticket
from zbc_apps.protocol.blocks import Block, Deposit
from zbc_apps.protocol.envelopes import ENVELOPES
from zbc_apps.protocol.genesis import Genesis
from zbc_apps.protocol.parameters import Rules, Upgrade
from zbc_apps.wire.accounts import EMPTY_ACCOUNT, AccountType
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.primitives import MAX, ZBC
from zbc_apps.wire.signatures import Signer
from zbc_apps.wire.transaction import CREATE_APP, CreateApp, Head, Tail

TOKENS = (ZBC, -3, 2**62)
BETTORS = [Signer(sha3(b"bettor %d" % number)) for number in range(4)]
HOUSE = Producer(sha3(b"house"), Signer(sha3(b"house")).account)
PRODUCERS = [
    HOUSE,
    *(Producer(sha3(bettor.account), bettor.account) for bettor in BETTORS[:2]),
    Producer(sha3(b"twin"), Signer(sha3(b"bettor 0"), AccountType.SOLANA).account),  # a bettor's key, in another type
]
FLAWS = ("timestamp", "deposit", "cut short", "height", "parent", "seed", "proof", "signature")

_EXTRA_TYPES = {game.name: app_type for app_type, game in enumerate(EXTRA_GAMES, 200)}
_POOLS = (0, 500, 20_000, 20_000, 10**6, 10**11, 2**60, 2**61, 2**62, MAX - 3000)
_HOSTS_OWN = b"\x02\x00\x00\x00 a transaction of another type"


class Move(NamedTuple):
    """A block with no parent yet, so that it can be made again when those before it are taken away."""

    level: int
    """It replaces the blocks of this level and above. A straight chain's levels count up."""
    producer: Producer
    timestamp: int
    contents: tuple[bytes | Deposit, ...]
    flaw: str | None = None

    def on(self, parent: Parent) -> Block:
        transactions = [each for each in self.contents if isinstance(each, bytes)]
        deposits = [each for each in self.contents if isinstance(each, Deposit)]
        block = self.producer.produce(parent, self.timestamp, transactions, deposits)
        return spoiled(block, self.flaw) if self.flaw else block


def spoiled(block: Block, flaw: str) -> Block:
    """The block with one of `FLAWS`, which makes it invalid."""
    header = block.header
    head = Head(CREATE_APP, 1, header.timestamp, BETTORS[0].account, EMPTY_ACCOUNT, bytes([min(ZOOBC_GAMES)]), 0)
    match flaw:
        case "deposit":
            return replace(block, deposits=[*block.deposits, Deposit(ZBC, 0)])
        case "cut short":
            return replace(block, transactions=[*block.transactions, b"\x18"])
        case "signature":
            return replace(block, transactions=[*block.transactions, sign_transaction(BETTORS[0], bytes(32), head)])
    headers = {
        "timestamp": replace(header, timestamp=0),
        "height": replace(header, height=header.height + 1),
        "parent": replace(header, previous_hash=header.hash),
        "seed": replace(header, seed=header.seed[::-1]),
        "proof": replace(header, proof=header.proof and header.proof[::-1]),
    }
    return replace(block, header=headers[flaw])


class RandomChain:
    """Each chain has a few games, tokens and habits of its own, as an even mix of all would seldom reach an edge."""

    def __init__(self, draw: random.Random, length: int, six_games: bool = False) -> None:
        self._draw, self._length, self._six_games = draw, length, six_games
        games = {game.name: app_type for app_type, game in ZOOBC_GAMES.items()} | ({} if six_games else _EXTRA_TYPES)
        self._games = draw.sample(list(games.items()), draw.randint(1, 4))
        self._bettors = BETTORS[: draw.choice([1, 2, 4, 4])]
        self._tokens = draw.sample(TOKENS, draw.choice([1, 1, 2, 3]))
        self._traffic = draw.choice([(0, 0, 0, 1, 2), (0, 0, 1, 2, 3, 6), (0, 0, 0, 0, 0, 1, 24)])
        self._plays = draw.choice([(1, 1, 1, 3, 100), (1, 100, 100)])  # many plays nearly always win something
        self._deposit_odds = draw.choice([3, 8, 30])
        self._producers = self._runs_of_producers()
        self.genesis = self._genesis()
        self._now = self.genesis.timestamp

    def moves(self) -> list[Move]:
        """With forks, some too deep to undo, and invalid blocks. Their transactions often come again."""
        draw, fork_odds = self._draw, self._draw.choice([5, 8, 30])
        moves: list[Move] = []
        level, again = 0, list[bytes | Deposit]()
        for _ in range(self._length):
            if is_fork := level and not draw.randrange(fork_odds):
                level = max(0, level - draw.choice([1, 2, 3, 4, self.genesis.rules.rollback_depth + 1]))
                again = [each for move in moves[-3:] for each in move.contents if move.level >= level]
            move = self.move(level)
            if is_fork and draw.randrange(3):  # a large bet shows whether the rollback has put everything back
                move = move._replace(contents=(self._bet(halvings=0),))
            elif again and draw.randrange(2):
                move = move._replace(contents=(*move.contents, draw.choice(again)))
            if draw.randrange(12):
                level, again = level + 1, list(move.contents) * (not draw.randrange(12))
            else:
                move, again = move._replace(flaw=draw.choice(FLAWS)), list(move.contents)
            moves.append(move)
        return moves

    def move(self, level: int = 0) -> Move:
        """It has no flaw, though a bettor may be short of funds, a bet late, or a deposit too large."""
        draw = self._draw
        self._now += draw.choice([0, 15, 15, 15, 1500])
        contents: list[bytes | Deposit] = [
            self._bet(draw.choice([0, 0, 2, 6])) for _ in range(draw.choice(self._traffic))
        ]
        if not draw.randrange(self._deposit_odds):
            token = draw.choice(self._tokens)
            deposit = Deposit(token, draw.randint(1, self.genesis.pool.get(token, 3000)))
            contents.insert(draw.randint(0, len(contents)), deposit if draw.randrange(4) else _HOSTS_OWN)
        return Move(level, next(self._producers), self._now, tuple(contents))

    def _runs_of_producers(self) -> Iterator[Producer]:
        """While a bettor's node produces, that bettor's draws are deferred."""
        lengths = self._draw.choice([(1, 2), (1, 1, 2, 3, 8), (1, 1, 2, 3, 8), (1, 3, self._length)])
        while True:
            yield from [self._draw.choice(PRODUCERS)] * self._draw.choice(lengths)

    def _bet(self, halvings: int) -> bytes:
        draw, (game, app_type) = self._draw, self._draw.choice(self._games)
        wager = draw.choice(list(BUILT_IN_GAMES[game].wagers.values()))
        token, bettor = draw.choice(self._tokens), draw.choice(self._bettors)
        cap = _largest_stake(self.genesis.pool.get(token, 3000), self.genesis.rules, wager.cap_multiplier)
        stake = 1 + (draw.randint(0, cap) >> halvings)
        plays = min(draw.choice(self._plays), stake)
        if not draw.randrange(8):
            stake = draw.choice([plays, cap]) + draw.randint(-1, 1)
        app = CreateApp(app_type, token, stake, 1, Ticket(game, wager, plays).params)
        if not draw.randrange(20):
            app = draw.choice([app._replace(seats=2), app._replace(params=draw.randbytes(draw.randrange(4)))])
        head = Head(CREATE_APP, draw.randint(1, 3), self._now, bettor.account, EMPTY_ACCOUNT, app.encode(), 0)
        head = head._replace(fee=draw.randint(0, 3), expiry=draw.choice([0, 2000, 10**6]) * (head.version == 3))
        if not draw.randrange(20):
            age = draw.choice([head.lifetime, -CLOCK_DRIFT]) + draw.randint(-1, 1)
            head = head._replace(timestamp=self._now - age)
        return sign_transaction(bettor, self.genesis.genesis_hash, head, Tail(message=draw.randbytes(4)))

    def _genesis(self) -> Genesis:
        draw = self._draw
        choices: dict[str, list[Any]] = {"envelope": list(ENVELOPES), "cap_basis_points": [100, 500, 10_000, 10_000]}
        if not self._six_games:
            choices["extra_games"] = [{}, _EXTRA_TYPES]
            choices |= {"loss_limit_basis_points": [0, 100, 300, 2000, 10_000]} if draw.randrange(2) else {}
        rules = Rules(
            resolve_delay=draw.choice([2, 2, 2, 3, 4]),
            envelope_window=draw.choice([1, 2, 2, 3, draw.randint(4, 12), 5760]),
            rollback_depth=draw.choice([4, 6, 1440]),
            **{name: draw.choice(values) for name, values in choices.items()},
        )
        start = draw.choice([0, 0, 1000])
        heights = sorted(draw.sample(range(1, self._length), draw.choice([0, self._length // 10, self._length // 3])))
        changes = [(start + height, draw.choice(["envelope", *choices])) for height in heights]
        pool = {token: draw.choice(_POOLS) for token in self._tokens}
        multiplier = next(iter(BUILT_IN_GAMES[self._games[0][0]].wagers.values())).cap_multiplier
        wealth = draw.choice([(40, 70), (40, 70), (100, 400, 10**5), (10**5,)])
        balances = {
            bettor.account: {
                token: _balance(pool.get(token, 0), rules, multiplier, draw.choice(wealth)) for token in TOKENS
            }
            for bettor in BETTORS
        }
        return Genesis(
            genesis_hash=draw.randbytes(32),
            height=start,
            hash=draw.randbytes(32) if start else b"",
            timestamp=1_700_000_000,
            seed=draw.randbytes(64),
            pool=pool,
            balances=balances if draw.randrange(3) else None,
            rules=rules,
            upgrades=[Upgrade(height, **{name: draw.choice(choices[name])}) for height, name in changes],
        )


def _largest_stake(pool: int, rules: Rules, multiplier: int) -> int:
    """About what the first block admits."""
    return pool * min(rules.cap_basis_points, rules.loss_limit_basis_points or MAX) // 10_000 * 100 // multiplier


def _balance(pool: int, rules: Rules, multiplier: int, percent: int) -> int:
    """A share of the largest stake, so that bettors can run short. The token's supply stays within `MAX`."""
    return min(max(_largest_stake(pool, rules, multiplier), 100) * percent // 100, (MAX - pool) // len(BETTORS) // 2)
