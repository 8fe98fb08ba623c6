"""`python -m benchmarks.diagnosis`: how often `diagnose` explains a formula that it does not know, how good its
estimate of further bets is, and how fast it is. An argument runs one part: `unknown`, `near`, `estimate` or `speed`.

The made-up nodes work out their winnings here, with none of the code that searches for them.
"""

import hashlib
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice

from zbc_apps.analysis.diagnose import judge
from zbc_apps.analysis.formulas import Sample
from zbc_apps.games.catalogue import game_named
from zbc_apps.games.draw import WORDS, draw
from zbc_apps.games.tickets import Ticket

Reword = Callable[[int], int]
"""From a play's word, the word with which the built-in game has the node's outcome."""
DELAYS = 2, 3, 1
SIZES = 3, 10, 30, 100, 300, 1000
KNOWN: dict[str, Reword] = {
    "dice": lambda w: w % 6 + 6 * ((w >> 32) % 6),
    "coin": lambda w: w >> 63,
    "roulette": lambda w: w * 37 >> 64,
    "slots": lambda w: w % 8 + 8 * ((w >> 8) % 8) + 64 * ((w >> 16) % 8),
    "lottery": lambda w: w // 100,
    "crash": lambda w: w % 2**52 << 12,
}


def hashed(word: int) -> int:
    return int.from_bytes(hashlib.sha256(word.to_bytes(8)).digest()[:8])


_SCRAMBLES: list[Reword] = [
    hashed,
    lambda w: w * 0x2545F4914F6CDD1D % WORDS >> 11 | w % 2**11 << 53,
    lambda w: w % 1_000_003 * (WORDS // 1_000_003),
    lambda w: (w ^ w >> 32 ^ w << 32) % WORDS,
]
UNKNOWN = [(game, scramble) for game in KNOWN for scramble in _SCRAMBLES] + [
    ("dice", lambda w: w % 6 + 6 * (hashed(w) % 6)),  # one die, or two reels, are among those that it tries
    ("slots", lambda w: KNOWN["slots"](w) % 64 + 64 * (hashed(w) % 8)),
]
NEAR: list[tuple[str, Reword]] = [
    ("slots", lambda w: KNOWN["slots"](w) ^ 0o777),  # the seven is symbol 0
    ("crash", lambda w: max(0, WORDS - (WORDS - KNOWN["crash"](w)) * 99 // 98)),  # it returns 98%
]


def bets(game: str, reword: Reword, chance: random.Random) -> Iterator[Sample]:
    """Any selection and stake. One bet in five has several plays."""
    wagers = list(game_named(game).wagers.values())
    while True:
        ticket = Ticket(game, chance.choice(wagers), chance.choice([1] * 8 + [3, 20]))
        app_id, stake = chance.getrandbits(63), chance.randrange(10**6, 10**9)
        seeds = {delay: chance.randbytes(64) for delay in DELAYS}
        words = [reword(word) for word in draw(seeds[2], app_id, ticket.plays)]
        yield Sample(app_id, ticket.params, stake, ticket.wager.winnings(ticket.play_stake(stake), words), seeds)


def verdicts(nodes: list[tuple[str, Reword]], size: int, each: int) -> Counter[str]:
    chance = random.Random(size)
    games = ((game, list(islice(bets(game, reword, chance), size))) for game, reword in nodes * each)
    return Counter(judge(game, samples, DELAYS).verdict for game, samples in games)


def unknown() -> None:
    total = sum((verdicts(UNKNOWN, size, 25) for size in SIZES), Counter[str]())
    print(f"{total.total():,} games under unknown formulas: {dict(total)}")


def near() -> None:
    for size in SIZES:
        print(f"{size:5,} bets under a known formula with a rare difference: {dict(verdicts(NEAR, size, 25))}")


def estimate() -> None:
    chance, enough, fewer = random.Random(0), Counter[str](), Counter[str]()
    for game, reword in [*KNOWN.items()] * 40:
        samples = list(islice(stream := bets(game, reword, chance), 10))
        if more := judge(game, samples, DELAYS).more_bets:
            samples += islice(stream, more)
            for counts, added in ((fewer, more // 4), (enough, more)):
                counts[judge(game, samples[: 10 + added], DELAYS).verdict] += 1
    print(f"After 10 bets and as many more as it asked for: {dict(enough)}; with a quarter of them: {dict(fewer)}")


def speed() -> None:
    def cpu(*arguments: str) -> float:
        before = sum(os.times()[2:4])
        subprocess.run([sys.executable, "-m", "zbc_apps", *arguments], check=True, stdout=subprocess.DEVNULL)
        return sum(os.times()[2:4]) - before

    with tempfile.TemporaryDirectory() as folder:
        chain, events = f"{folder}/chain.jsonl", f"{folder}/events.jsonl"
        cpu("generate", chain, "--blocks", "10000", "--bets", "10")
        replay = cpu("replay", chain, "--trust", "--jobs", "1", "--events", events)
        diagnose = cpu("diagnose", chain, "--expect", events)
    print(f"100,000 bets: {diagnose:.0f} s of CPU, {diagnose / replay:.1f} times a trusted replay")


if __name__ == "__main__":
    for part in (unknown, near, estimate, speed):
        if sys.argv[1:] in ([], [part.__name__]):
            part()
