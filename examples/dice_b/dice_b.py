"""A plug-in game: ZooBC's dice, supposing that each die came from its own half of the word."""

from collections.abc import Container, Iterator
from fractions import Fraction

from zbc_apps.games import Chance, Game, MultiplierWager


def roll(word: int) -> list[int]:
    return [word % 2**32 % 6 + 1, word // 2**32 % 6 + 1]


class DiceB(MultiplierWager):
    def __init__(self, selection: list[int], name: str, totals: Container[int], pays: int) -> None:
        super().__init__(selection, f"dice-b {name}")
        self.totals = totals
        self.pays = pays

    def multiplier(self, word: int) -> int:
        return self.pays if sum(roll(word)) in self.totals else 0

    def outcome(self, word: int) -> dict[str, list[int]]:
        return {"dice": roll(word)}

    def describe(self, word: int) -> str:
        return "{} + {}".format(*roll(word))

    def chances(self) -> list[Chance]:
        win = Fraction(sum(a + b in self.totals for a in range(1, 7) for b in range(1, 7)), 36)
        return [Chance("win", win, Fraction(self.pays, 100)), Chance("lose", 1 - win, Fraction(0))]


def wagers() -> Iterator[DiceB]:
    yield DiceB([0, 0], "under", range(2, 7), 228)
    yield DiceB([1, 0], "over", range(8, 13), 228)
    yield DiceB([2, 0], "lucky 7", [7], 570)
    for total in range(2, 13):
        yield DiceB([3, total], f"total {total}", [total], 3420 // (6 - abs(7 - total)))


DICE_B = Game("dice-b", 2, "under | over | lucky 7 | total 2..12", wagers)
