"""The exact odds of one play."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import TypedDict

from zbc_apps.games.catalogue import all_games
from zbc_apps.games.game import Chance, Wager
from zbc_apps.games.tickets import Ticket
from zbc_apps.protocol.words import parse_ticket

Z_95 = 1.959964


class OutcomeJson(TypedDict):
    outcome: str
    probability: str
    payout: str
    share: str


class OddsJson(TypedDict):
    """Fractions are text, such as `99/100`."""

    bet: str
    rtp: str
    edge: str
    variance: str
    deviation: float
    loss_probability: str
    top_payout: str
    top_probability: str
    median_wait: int
    wait_95: int
    outcomes: list[OutcomeJson]


@dataclass(frozen=True)
class Odds:
    name: str
    chances: Sequence[Chance]

    @classmethod
    def of(cls, wager: Wager, game: str | None = None) -> "Odds":
        name = wager.name if game is None else Ticket(game, wager, 1).name
        return cls(name, [Chance(label, Fraction(odds), Fraction(payout)) for label, odds, payout in wager.chances()])

    @cached_property
    def rtp(self) -> Fraction:
        """The expected payout for a stake of 1, before rounding."""
        return self._moment(1)

    @cached_property
    def variance(self) -> Fraction:
        return self._moment(2) - self.rtp**2

    @cached_property
    def deviation(self) -> float:
        return math.sqrt(self.variance)

    @cached_property
    def top_payout(self) -> Fraction:
        return max(chance.payout for chance in self.chances)

    @cached_property
    def top_probability(self) -> Fraction:
        top = self.top_payout
        return sum((chance.probability for chance in self.chances if chance.payout == top), Fraction())

    @cached_property
    def loss_probability(self) -> Fraction:
        """Of getting back less than the stake."""
        return sum((chance.probability for chance in self.chances if chance.payout < 1), Fraction())

    def wait_for_top(self, confidence: float) -> int:
        """The fewest plays that bring the top prize with at least this probability."""
        if self.top_probability == 1:
            return 1
        return math.ceil(math.log1p(-confidence) / math.log1p(-float(self.top_probability)))

    def to_json(self) -> OddsJson:
        return {
            "bet": self.name,
            "rtp": _text(self.rtp),
            "edge": _text(1 - self.rtp),
            "variance": _text(self.variance),
            "deviation": self.deviation,
            "loss_probability": _text(self.loss_probability),
            "top_payout": _text(self.top_payout),
            "top_probability": _text(self.top_probability),
            "median_wait": self.wait_for_top(0.5),
            "wait_95": self.wait_for_top(0.95),
            "outcomes": [
                {"outcome": label, "probability": _text(odds), "payout": _text(payout), "share": _text(odds * payout)}
                for label, odds, payout in self.chances
            ],
        }

    def _moment(self, power: int) -> Fraction:
        return sum((chance.probability * chance.payout**power for chance in self.chances), Fraction())


def bet_odds(bet: str) -> OddsJson:
    """The exact odds of a bet such as `roulette red`, as `zbc-apps odds --json` prints them."""
    ticket = parse_ticket(bet)
    return Odds.of(ticket.wager, ticket.game).to_json()


def bet_names() -> dict[str, list[str]]:
    """Every bet in words, by game, those of the installed plug-ins included."""
    return {name: [Ticket(name, wager, 1).name for wager in game.wagers.values()] for name, game in all_games().items()}


def _text(fraction: Fraction) -> str:
    return f"{fraction.numerator}/{fraction.denominator}"
