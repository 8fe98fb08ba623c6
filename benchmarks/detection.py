"""`make detection`: how often `fairness` flags an honest chain, and how soon it catches a producer who withholds.

The draws are the real games', from seeded random block seeds. Nothing is signed or stored, so thousands of chains fit.
"""

import random
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from zbc_apps import ZBC, Bet
from zbc_apps.analysis.fairness import Fairness
from zbc_apps.analysis.stats import Totals
from zbc_apps.games.tickets import Ticket
from zbc_apps.protocol.words import parse_ticket
from zbc_apps.wire.primitives import COIN

PRODUCERS = [b"producer %d" % number for number in range(4)]
ACCOUNTS = [b"account %d" % number for number in range(30)]
CHEAT, FRIEND, QUITTERS = PRODUCERS[0], b"friend", ACCOUNTS[:10]
OTHER_BETS_PER_BLOCK = 5
CHECKPOINTS = (100, 300, 1500, 6000)

_FLIP = parse_ticket("coin heads")
_NAMES = (
    "coin tails",
    "dice total 12",
    "roulette red",
    "roulette 17",
    "slots",
    "lottery 42",
    "crash 9.5",
    "plinko 16 high",
)
_TICKETS = [parse_ticket(name, plays) for name in _NAMES for plays in (1, 1, 1, 3, 20)]


def drawn_blocks(seed: int, hidden_percent: int) -> Iterator[list[Bet]]:
    """The friend flips a coin in each block. A third of the others stop for good once they are well ahead."""
    draw, accounts, gains = random.Random(f"{seed} {hidden_percent}"), list(ACCOUNTS), dict.fromkeys(ACCOUNTS, 0)
    while True:
        placed = [(FRIEND, _FLIP, 100 * COIN)]
        for _ in range(OTHER_BETS_PER_BLOCK):
            placed.append((draw.choice(accounts), draw.choice(_TICKETS), int(COIN * 10 ** min(6, draw.expovariate(1)))))
        producer, block_seed = draw.choice(PRODUCERS), draw.randbytes(64)
        if producer == CHEAT and not _FLIP.winnings(COIN, block_seed, 0) and draw.randrange(100) < hidden_percent:
            producer, block_seed = draw.choice(PRODUCERS[1:]), draw.randbytes(64)
        bets = [_drawn(app_id, *each, producer, block_seed) for app_id, each in enumerate(placed)]
        for bet in bets[1:]:
            gains[bet.account] += (bet.winnings > bet.stake) * 2 - 1
            if (
                bet.account in QUITTERS
                and bet.account in accounts
                and (gains[bet.account] > 2 or bet.winnings > 50 * bet.stake)
            ):
                accounts.remove(bet.account)
        yield bets


def _drawn(app_id: int, account: bytes, ticket: Ticket, stake: int, producer: bytes, seed: bytes) -> Bet:
    terms = ticket.game, ticket.name, ticket.plays, ZBC, stake
    return Bet(
        app_id, b"", b"", account, 0, 0, *terms, 0, None, 2, ticket.winnings(stake, seed, app_id), (), 0, producer
    )


def flags(seed: int, hidden_percent: int, checkpoints: tuple[int, ...]) -> list[set[tuple[str | None, str | None]]]:
    """Who is flagged after each of these numbers of blocks."""
    test, found = Fairness(), []
    for height, bets in zip(range(1, checkpoints[-1] + 1), drawn_blocks(seed, hidden_percent), strict=False):
        for bet in bets:
            test.add(bet, Totals.of(bet))
        if height in checkpoints:
            found.append({(each["producer"], each["account"]) for each in test.report()["flagged"]})
    return found


def names_the_cheat(flagged: set[tuple[str | None, str | None]]) -> bool:
    return (CHEAT.hex(), FRIEND.hex()) in flagged


def accuses_the_honest(flagged: set[tuple[str | None, str | None]]) -> bool:
    return any(
        producer not in (None, CHEAT.hex()) or account not in (None, FRIEND.hex()) for producer, account in flagged
    )


if __name__ == "__main__":
    chains = int(sys.argv[1]) if sys.argv[1:] else 200
    with ProcessPoolExecutor() as workers:
        honest = list(
            workers.map(partial(flags, hidden_percent=0, checkpoints=(10, 30, 100, 300, 1500)), range(10 * chains))
        )
        print(f"{sum(map(any, honest))} of {len(honest):,} honest chains were flagged at any of five looks")
        print(
            "hidden", *(f"{blocks:>6,}" for blocks in CHECKPOINTS), "blocks; then chains with an honest party flagged"
        )
        for percent in (15, 30, 50, 70, 100):
            runs = list(workers.map(partial(flags, hidden_percent=percent, checkpoints=CHECKPOINTS), range(chains)))
            caught = (f"{sum(map(names_the_cheat, looks)) / chains:6.0%}" for looks in zip(*runs, strict=True))
            print(f"{percent:5}%", *caught, sum(any(map(accuses_the_honest, run)) for run in runs), flush=True)
