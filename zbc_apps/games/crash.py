"""A multiplier climbs until it crashes; the bet is that it reaches a target."""

from collections.abc import Iterable, Sequence
from fractions import Fraction

from zbc_apps.games.game import Chance, Game, MultiplierWager, Outcome, hundredths

RETURN_PERCENT = 99
TARGETS = range(101, 1001)


def crash_point(word: int) -> int:
    return max(100, RETURN_PERCENT * 2**52 // (2**52 - (word >> 12)))


class Crash(MultiplierWager):
    def __init__(self, target: int) -> None:
        super().__init__(target.to_bytes(2, "little"), f"crash {hundredths(target)}")
        self.target = self.top_multiplier = target
        # `crash_point` solved for the word, which saves a long division a play.
        self.lowest_winning_word = (2**52 - RETURN_PERCENT * 2**52 // target) << 12

    def multiplier(self, word: int) -> int:
        return self.target if crash_point(word) >= self.target else 0

    def multipliers(self, words: Sequence[int]) -> Iterable[int]:
        target, lowest = self.target, self.lowest_winning_word
        return [target if word >= lowest else 0 for word in words]

    def outcome(self, word: int) -> Outcome:
        return {"point": hundredths(crash_point(word))}

    def describe(self, word: int) -> str:
        return f"crashed at {hundredths(crash_point(word))}"

    def chances(self) -> list[Chance]:
        """The share of winning words is this, less a rounding of under 2^-52."""
        win = Fraction(RETURN_PERCENT, self.target)
        return [Chance("win", win, Fraction(self.target, 100)), Chance("lose", 1 - win, Fraction(0))]


CRASH = Game("crash", 2, "1.01..10.00", lambda: map(Crash, TARGETS))
