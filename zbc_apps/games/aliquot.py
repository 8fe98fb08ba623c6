"""Aliquot: twelve bits are revealed one by one, under a live quote that is always fair.

On chain, the bits are the low twelve of the play's word, highest first, and the selection fixes
when to collect. Fractions of a unit carry from one play of a bet to the next.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache, cached_property
from math import ceil
from typing import NamedTuple

from zbc_apps.games.game import Chance, Game, Outcome, Wager

STEPS = 12
ROUNDS = 2**STEPS
OPENING_QUOTE = Fraction(97, 100)
WEIGHTS = {"linear": 1, "square": 2, "cube": 3}


class Policy(NamedTuple):
    last_step: int = STEPS
    threshold: Fraction | None = None

    def ends_round(self, step: int, live_quote: Fraction) -> bool:
        """Asked after each reveal. The round then pays `live_quote`, which may be zero."""
        reached = self.threshold is not None and live_quote >= self.threshold
        return live_quote == 0 or reached or step == self.last_step


THRESHOLDS = ("1.25", "1.75", "2.50")
POLICIES = {"step 6": Policy(6), "step 12": Policy()} | {text: Policy(STEPS, Fraction(text)) for text in THRESHOLDS}


def divisor_sum(number: int) -> int:
    return sum(divisor for divisor in range(1, number) if number % divisor == 0)


def blocks(bits: int) -> list[int]:
    return [(bits >> shift & 15) + 1 for shift in (8, 4, 0)]


def score(bits: int) -> int:
    a, b, c = map(divisor_sum, blocks(bits))
    return abs(a - 2 * b + c)


def quote(power: int, bits: int, step: int) -> Fraction:
    """The live quote once the first `step` of a round's twelve bits are known."""
    totals = _score_totals(power)
    return OPENING_QUOTE * Fraction(totals[step][bits >> STEPS - step] << step, totals[0][0])


def credit(stake: int, live_quote: Fraction, carry: Fraction) -> tuple[int, Fraction]:
    """The whole units paid, and the new carry."""
    return divmod(stake * live_quote + carry, 1)


@cache
def _score_totals(power: int) -> list[list[int]]:
    """For each step and each prefix of that many bits, the sum of S^p over the rounds that start so."""
    totals = [[score(bits) ** power for bits in range(ROUNDS)]]
    while len(finer := totals[0]) > 1:
        totals.insert(0, [low + high for low, high in zip(finer[::2], finer[1::2], strict=True)])
    return totals


class Aliquot(Wager):
    def __init__(self, weight: str, policy: str) -> None:
        self.power = WEIGHTS[weight]
        self.policy = POLICIES[policy]
        spellings = [policy.removeprefix("step "), *(["off", ""] if self.policy == Policy() else [])]
        aliases = [f"aliquot {weight} {spelling}" for spelling in spellings]
        super().__init__([self.power, list(POLICIES).index(policy)], f"aliquot {weight} {policy}", aliases)

    def ending(self, word: int) -> tuple[int, Fraction]:
        """The step at which the round ends, and the quote that it pays."""
        quotes = ((step, quote(self.power, word % ROUNDS, step)) for step in range(1, STEPS + 1))
        return next(ending for ending in quotes if self.policy.ends_round(*ending))

    def winnings(self, play_stake: int, words: Sequence[int]) -> int:
        total, carry = 0, Fraction(0)
        for word in words:
            paid, carry = credit(play_stake, self._quotes[word % ROUNDS], carry)
            total += paid
        return total

    @cached_property
    def top_multiplier(self) -> int:
        return ceil(100 * max(self._quotes))

    def largest_winnings(self, play_stake: int, plays: int) -> int:
        return self.winnings(play_stake, [self._quotes.index(max(self._quotes))] * plays)

    def outcome(self, word: int) -> Outcome:
        step, paid = self.ending(word)
        return {"bits": f"{word % ROUNDS:012b}", "step": step, "quote": str(paid)}

    def describe(self, word: int) -> str:
        step, paid = self.ending(word)
        return f"bits {word % ROUNDS:012b}, ended at step {step} on a quote of {paid}"

    def chances(self) -> list[Chance]:
        return [
            Chance("collect" if paid else "lose", Fraction(count, ROUNDS), paid)
            for paid, count in sorted(Counter(self._quotes).items(), reverse=True)
        ]

    @cached_property
    def _quotes(self) -> list[Fraction]:
        """What each round pays. Those that share the revealed bits end alike, so are played once."""
        quotes: list[Fraction] = []
        while len(quotes) < ROUNDS:
            step, paid = self.ending(len(quotes))
            quotes += [paid] * 2 ** (STEPS - step)
        return quotes


def _wagers() -> Iterator[Aliquot]:
    return (Aliquot(weight, policy) for weight in WEIGHTS for policy in POLICIES)


ALIQUOT = Game("aliquot", 2, "linear | square | cube, then step 6 | step 12 | 1.25 | 1.75 | 2.50", _wagers)
