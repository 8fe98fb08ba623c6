"""Aliquot: twelve bits are revealed one by one, under a live quote that is always fair.

On chain, the bits are the low twelve of the play's word, highest first, and the selection fixes
when to collect. Fractions of a unit carry from one play of a bet to the next.
"""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from functools import cache, cached_property
from itertools import product, starmap
from math import ceil

from zbc_apps.games.game import Chance, Game, Outcome, Wager

STEPS = 12
ROUNDS = 2**STEPS
RETURN_PERCENT = 97
WEIGHTS = {"linear": 1, "square": 2, "cube": 3}
THRESHOLDS = {"1.25": 125, "1.75": 175, "2.50": 250}
POLICIES = ("step 6", "step 12", *THRESHOLDS)

DIVISOR_SUMS = {number: sum(each for each in range(1, number) if number % each == 0) for number in range(1, 17)}


def blocks(bits: int) -> tuple[int, int, int]:
    return (bits >> 8) + 1, (bits >> 4 & 15) + 1, (bits & 15) + 1


def score(bits: int) -> int:
    a, b, c = blocks(bits)
    return abs(DIVISOR_SUMS[a] - 2 * DIVISOR_SUMS[b] + DIVISOR_SUMS[c])


@cache
def _quotes(power: int) -> tuple[list[list[int]], int]:
    """The live quotes' numerators, by step and by the bits revealed, and their one denominator.

    A quote is 0.97 times the mean of S^p over the rounds that start with those bits, over its mean in all rounds.
    """
    sums = [[score(bits) ** power for bits in range(ROUNDS)]]
    while len(finer := sums[0]) > 1:
        sums.insert(0, [low + high for low, high in zip(finer[::2], finer[1::2], strict=True)])
    return [[RETURN_PERCENT * each << step for each in row] for step, row in enumerate(sums)], 100 * sums[0][0]


class Aliquot(Wager):
    def __init__(self, weight: str, policy: str) -> None:
        self.power = WEIGHTS[weight]
        self.last_step = 6 if policy == "step 6" else STEPS
        self.threshold = THRESHOLDS.get(policy)
        spellings = [policy.removeprefix("step "), *(["off", ""] if policy == "step 12" else [])]
        aliases = [f"aliquot {weight} {spelling}" for spelling in spellings]
        super().__init__([self.power, POLICIES.index(policy)], f"aliquot {weight} {policy}", aliases)

    def quote(self, bits: int, step: int) -> Fraction:
        """The live quote once the first `step` of a round's twelve bits are known."""
        numerators, denominator = _quotes(self.power)
        return Fraction(numerators[step][bits >> STEPS - step], denominator)

    def ending(self, word: int) -> tuple[int, Fraction]:
        """The step at which the round ends, and the quote that it pays."""
        step, _ = self._endings[word % ROUNDS]
        return step, self.quote(word % ROUNDS, step)

    def winnings(self, play_stake: int, words: Sequence[int]) -> int:
        """Carrying each play's fraction to the next comes to rounding their total down once."""
        endings, (_, denominator) = self._endings, _quotes(self.power)
        return play_stake * sum([endings[word % ROUNDS][1] for word in words]) // denominator

    @cached_property
    def top_multiplier(self) -> int:
        return ceil(100 * self._top_quote)

    def largest_winnings(self, play_stake: int, plays: int) -> int:
        return play_stake * plays * self._top_quote // 1

    def outcome(self, word: int) -> Outcome:
        step, paid = self.ending(word)
        return {"bits": f"{word % ROUNDS:012b}", "step": step, "quote": str(paid)}

    def describe(self, word: int) -> str:
        return "bits {bits}, ended at step {step} on a quote of {quote}".format(**self.outcome(word))

    def chances(self) -> list[Chance]:
        _, denominator = _quotes(self.power)
        return [
            Chance("collect" if paid else "lose", Fraction(count, ROUNDS), Fraction(paid, denominator))
            for paid, count in sorted(Counter(paid for _, paid in self._endings).items(), reverse=True)
        ]

    @cached_property
    def _top_quote(self) -> Fraction:
        return Fraction(max(paid for _, paid in self._endings), _quotes(self.power)[1])

    @cached_property
    def _endings(self) -> list[tuple[int, int]]:
        """For each round, its last step and the numerator of the quote there."""
        numerators, denominator = _quotes(self.power)

        def play_on(step: int, revealed: int) -> list[tuple[int, int]]:
            live = numerators[step][revealed]
            reached = self.threshold is not None and 100 * live >= self.threshold * denominator
            if live == 0 or reached or step == self.last_step:
                return [(step, live)] * 2 ** (STEPS - step)
            return play_on(step + 1, 2 * revealed) + play_on(step + 1, 2 * revealed + 1)

        return play_on(0, 0)


_USAGE = "linear | square | cube, then step 6 | step 12 | 1.25 | 1.75 | 2.50"
ALIQUOT = Game("aliquot", 2, _USAGE, lambda: starmap(Aliquot, product(WEIGHTS, POLICIES)))
