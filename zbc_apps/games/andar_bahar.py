"""Andar Bahar with boosts: cards go alternately to two sides until one matches the joker's rank.

On chain, a play's word is read as independent digits, lowest first, in the radices 20825 (where
the three matching cards lie among the 51), 10 and 9 (the boosted buckets), 20 and 20 (the boosts).
"""

from collections import Counter
from collections.abc import Mapping
from fractions import Fraction
from functools import cache
from math import comb
from typing import NamedTuple

from zbc_apps.games.game import Chance, Game, MultiplierWager, Outcome

SIDE_PAYS = {"andar": 190, "bahar": 200}
BUCKET_PAYS = {
    "1-5": 270,
    "6-10": 340,
    "11-15": 430,
    "16-20": 570,
    "21-25": 800,
    "26-30": 1200,
    "31-35": 2000,
    "36-40": 3800,
    "41-45": 10500,
    "46-49": 75000,
}
SIDES = tuple(SIDE_PAYS)
BUCKETS = tuple(BUCKET_PAYS)
BETS = (*SIDES, *BUCKETS)
BOOSTS = (2,) * 13 + (3,) * 5 + (5,) * 2
"""Twenty equally likely draws: 65%, 25% and 10%."""

RACES = comb(51, 3)
BOOST_DRAWS = len(BUCKETS) * (len(BUCKETS) - 1) * len(BOOSTS) ** 2


class Round(NamedTuple):
    cards: int
    """The length of the race."""
    boosts: Mapping[str, int]
    """Two buckets and their factors."""

    @property
    def winner(self) -> str:
        return SIDES[(self.cards - 1) % 2]

    @property
    def bucket(self) -> str:
        return BUCKETS[(self.cards - 1) // 5]

    @property
    def boost_text(self) -> str:
        return ", ".join(f"{bucket} x{factor}" for bucket, factor in self.boosts.items())

    def multiplier(self, bet: str) -> int:
        if bet == self.winner:
            return SIDE_PAYS[bet]
        return BUCKET_PAYS[bet] * self.boosts.get(bet, 1) if bet == self.bucket else 0


def choose_boosts(first: int, second: int, first_boost: int, second_boost: int) -> dict[str, int]:
    """`second` counts among the nine buckets that `first` leaves."""
    return {BUCKETS[first]: BOOSTS[first_boost], BUCKETS[second + (second >= first)]: BOOSTS[second_boost]}


def deal(word: int) -> Round:
    boost_draw, race = divmod(word, RACES)
    return Round(_race_lengths()[race], _boosts(boost_draw))


def _boosts(digits: int) -> dict[str, int]:
    digits, first = divmod(digits, len(BUCKETS))
    digits, second = divmod(digits, len(BUCKETS) - 1)
    digits, first_boost = divmod(digits, len(BOOSTS))
    return choose_boosts(first, second, first_boost, digits % len(BOOSTS))


@cache
def _race_lengths() -> list[int]:
    """A race ends at card k when the other two matches lie among the 51 - k after it."""
    return [cards for cards in range(1, 50) for _ in range(comb(51 - cards, 2))]


@cache
def _boost_counts() -> dict[str, Counter[int]]:
    """For each bet, how many of the boost draws give it each factor."""
    draws = [_boosts(digits) for digits in range(BOOST_DRAWS)]
    return {bet: Counter(boosts.get(bet, 1) for boosts in draws) for bet in BETS}


class AndarBahar(MultiplierWager):
    def __init__(self, bet: str) -> None:
        super().__init__([BETS.index(bet)], f"andar-bahar {bet}")
        self.bet = bet
        self.top_multiplier = SIDE_PAYS[bet] if bet in SIDES else BUCKET_PAYS[bet] * max(BOOSTS)

    def multiplier(self, word: int) -> int:
        return deal(word).multiplier(self.bet)

    def outcome(self, word: int) -> Outcome:
        played = deal(word)
        return {"cards": played.cards, "winner": played.winner, "boosts": played.boost_text}

    def describe(self, word: int) -> str:
        played = deal(word)
        return f"{played.winner} wins at card {played.cards}; boosts {played.boost_text}"

    def chances(self) -> list[Chance]:
        factors = _boost_counts()[self.bet]
        rounds = Counter[int]()
        for cards, races in Counter(_race_lengths()).items():
            for factor, draws in factors.items():
                rounds[Round(cards, {self.bet: factor}).multiplier(self.bet)] += races * draws
        return [
            Chance(self._label(multiplier), Fraction(count, RACES * BOOST_DRAWS), Fraction(multiplier, 100))
            for multiplier, count in sorted(rounds.items(), reverse=True)
        ]

    def _label(self, multiplier: int) -> str:
        factor = multiplier // {**SIDE_PAYS, **BUCKET_PAYS}[self.bet]
        return {0: "lose", 1: "win"}.get(factor, f"win, boosted x{factor}")


ANDAR_BAHAR = Game("andar-bahar", 1, "andar | bahar | 1-5 | 6-10 | ... | 41-45 | 46-49", lambda: map(AndarBahar, BETS))
