"""A ball falls through rows of pegs; its bucket is how often it went right.

On chain, row j (from 0, at the top) goes right if bit j of the play's word is set.
"""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import product, starmap
from math import comb

from zbc_apps.games.game import Chance, Game, MultiplierWager, Outcome

# By risk and rows, in hundredths, from the edge to the centre. They are consensus rules, and never change.
_HALF_TABLES: dict[str, dict[int, tuple[int, ...]]] = {
    "low": {
        8: (560, 210, 110, 100, 50),
        9: (560, 200, 160, 100, 70),
        10: (890, 300, 140, 110, 100, 50),
        11: (840, 300, 190, 130, 100, 70),
        12: (1000, 300, 160, 140, 110, 100, 50),
        13: (810, 400, 300, 190, 120, 90, 70),
        14: (710, 400, 190, 140, 130, 110, 100, 50),
        15: (1500, 800, 300, 200, 150, 110, 100, 70),
        16: (1600, 900, 200, 140, 140, 120, 110, 100, 50),
    },
    "medium": {
        8: (1300, 300, 130, 70, 40),
        9: (1800, 400, 170, 90, 50),
        10: (2200, 500, 200, 140, 60, 40),
        11: (2400, 600, 300, 180, 70, 50),
        12: (3300, 1100, 400, 200, 110, 60, 30),
        13: (4300, 1300, 600, 300, 130, 70, 40),
        14: (5800, 1500, 700, 400, 190, 100, 50, 20),
        15: (8800, 1800, 1100, 500, 300, 130, 50, 30),
        16: (11000, 4100, 1000, 500, 300, 150, 100, 50, 30),
    },
    "high": {
        8: (2900, 400, 150, 30, 20),
        9: (4300, 700, 200, 60, 20),
        10: (7600, 1000, 300, 90, 30, 20),
        11: (12000, 1400, 520, 140, 40, 20),
        12: (17000, 2400, 810, 200, 70, 20, 20),
        13: (26000, 3700, 1100, 400, 100, 20, 20),
        14: (42000, 5600, 1800, 500, 190, 30, 20, 20),
        15: (62000, 8300, 2700, 800, 300, 50, 20, 20),
        16: (100000, 13000, 2600, 900, 400, 200, 20, 20, 20),
    },
    "expert": {
        8: (5000, 460, 110, 10, 10),
        9: (10000, 780, 150, 20, 10),
        10: (20100, 1100, 200, 60, 10, 10),
        11: (32400, 1600, 400, 110, 20, 10),
        12: (61900, 3000, 600, 150, 40, 10, 10),
        13: (101200, 5200, 1000, 300, 60, 10, 10),
        14: (236900, 8000, 1600, 300, 120, 20, 10, 10),
        15: (500000, 12500, 2300, 600, 180, 20, 10, 10),
        16: (1000000, 21600, 2600, 700, 250, 110, 10, 10, 10),
    },
}
RISKS = tuple(_HALF_TABLES)
ROWS = range(8, 17)


def pay_table(rows: int, risk: str) -> list[int]:
    """Each bucket's multiplier, from the left."""
    half = _HALF_TABLES[risk][rows]
    return [half[min(bucket, rows - bucket)] for bucket in range(rows + 1)]


def bucket_chances(payouts: Sequence[Fraction]) -> list[Chance]:
    rows = len(payouts) - 1
    return [
        Chance(f"bucket {bucket}", Fraction(comb(rows, bucket), 2**rows), payout)
        for bucket, payout in enumerate(payouts)
    ]


class Plinko(MultiplierWager):
    def __init__(self, rows: int, risk: str) -> None:
        self.rows = rows
        self.table = pay_table(rows, risk)
        self.top_multiplier = max(self.table)
        super().__init__([rows, RISKS.index(risk)], f"plinko {rows} {risk}")

    def bucket(self, word: int) -> int:
        return (word % (1 << self.rows)).bit_count()

    def path(self, word: int) -> str:
        return "".join("LR"[word >> row & 1] for row in range(self.rows))

    def multiplier(self, word: int) -> int:
        return self.table[self.bucket(word)]

    def multipliers(self, words: Sequence[int]) -> Iterable[int]:
        table, turns = self.table, 2**self.rows - 1
        return [table[(word & turns).bit_count()] for word in words]

    def outcome(self, word: int) -> Outcome:
        return {"path": self.path(word), "bucket": self.bucket(word)}

    def describe(self, word: int) -> str:
        return f"{self.path(word)} into bucket {self.bucket(word)}"

    def chances(self) -> list[Chance]:
        return bucket_chances([Fraction(multiplier, 100) for multiplier in self.table])


PLINKO = Game("plinko", 2, "8..16, then low | medium | high | expert", lambda: starmap(Plinko, product(ROWS, RISKS)))
