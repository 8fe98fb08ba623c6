"""Andar Bahar with boosts: cards go alternately to two sides until one matches the joker's rank.

On chain, a play's word is read as independent digits, lowest first, in the radices 20825 (where
the three matching cards lie among the 51), 10 and 9 (the boosted buckets), 20 and 20 (the boosts).
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from itertools import chain, product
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

# Each of these lists is indexed by a word's digits.
_RACE_LENGTHS = list(chain.from_iterable([cards] * comb(51 - cards, 2) for cards in range(1, 50)))
"""A race ends at card k when the other two matches lie among the 51 - k after it."""
_BUCKET_PAIRS = [(BUCKETS[first], BUCKETS[other + (other >= first)]) for other in range(9) for first in range(10)]
_BOOST_PAIRS = [(first, second) for second in BOOSTS for first in BOOSTS]

RACES = len(_RACE_LENGTHS)
BOOST_DRAWS = len(_BUCKET_PAIRS) * len(_BOOST_PAIRS)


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


def deal(word: int) -> Round:
    digits, race = divmod(word, RACES)
    boosts, buckets = divmod(digits % BOOST_DRAWS, len(_BUCKET_PAIRS))
    return Round(_RACE_LENGTHS[race], dict(zip(_BUCKET_PAIRS[buckets], _BOOST_PAIRS[boosts], strict=True)))


class AndarBahar(MultiplierWager):
    def __init__(self, bet: str) -> None:
        super().__init__([BETS.index(bet)], f"andar-bahar {bet}")
        self.bet = bet
        self.pays = (SIDE_PAYS | BUCKET_PAYS)[bet]
        self.top_multiplier = self.pays if bet in SIDES else self.pays * max(BOOSTS)

    def multiplier(self, word: int) -> int:
        return deal(word).multiplier(self.bet)

    def multipliers(self, words: Sequence[int]) -> Iterable[int]:
        """The race and the boosts are independent, so two small tables save dealing each round."""
        unboosted, factors = self._unboosted, self._factors
        return [(pays := unboosted[word % RACES]) and pays * factors[word // RACES % BOOST_DRAWS] for word in words]

    def outcome(self, word: int) -> Outcome:
        played = deal(word)
        return {"cards": played.cards, "winner": played.winner, "boosts": played.boost_text}

    def describe(self, word: int) -> str:
        played = deal(word)
        return f"{played.winner} wins at card {played.cards}; boosts {played.boost_text}"

    def chances(self) -> list[Chance]:
        rounds = Counter[int]()
        for (pays, races), (factor, draws) in product(Counter(self._unboosted).items(), Counter(self._factors).items()):
            rounds[pays * factor] += races * draws
        labels = {0: "lose", self.pays: "win"} | {self.pays * factor: f"win, boosted x{factor}" for factor in BOOSTS}
        return [
            Chance(labels[multiplier], Fraction(count, RACES * BOOST_DRAWS), Fraction(multiplier, 100))
            for multiplier, count in sorted(rounds.items(), reverse=True)
        ]

    @cached_property
    def _unboosted(self) -> list[int]:
        """What each race pays this bet."""
        by_length = [Round(cards, {}).multiplier(self.bet) for cards in range(1, 50)]
        return [by_length[cards - 1] for cards in _RACE_LENGTHS]

    @cached_property
    def _factors(self) -> list[int]:
        """How each draw of the boosts multiplies this bet."""
        places = [pair.index(self.bet) if self.bet in pair else None for pair in _BUCKET_PAIRS]
        return [1 if place is None else boosts[place] for boosts in _BOOST_PAIRS for place in places]


ANDAR_BAHAR = Game("andar-bahar", 1, "andar | bahar | 1-5 | 6-10 | ... | 41-45 | 46-49", lambda: map(AndarBahar, BETS))
