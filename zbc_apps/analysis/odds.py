"""Exact odds, of a bet or of a Plinko table that the user pastes: for one play, and for a session of many."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, TypedDict

from zbc_apps.errors import InputError, quoted
from zbc_apps.games.catalogue import all_games
from zbc_apps.games.game import Chance, Wager
from zbc_apps.games.plinko import bucket_chances
from zbc_apps.games.tickets import Ticket
from zbc_apps.protocol.words import find_game, is_a_games_name, parse_ticket
from zbc_apps.wire.text import tidy

Z_95 = 1.959964

_BUCKETS = range(2, 66)
_MULTIPLIER = re.compile(r"x?([0-9]{1,12}(?:\.[0-9]{0,12})?|\.[0-9]{1,12})(k?)x?")
_MOST_CELLS = 2**20
_MOST_PLAYS = 100_000
_ROUNDING = 1e-12
_PERCENTILES = (10, 50, 90)
_BINS = 12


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


def odds_by_game(words: str) -> dict[str, list[Odds]]:
    """Of the bet that the words name, of every bet of the game that they name, or with no words of every game."""
    if words and not is_a_games_name(words):
        ticket = parse_ticket(words)
        return {ticket.game: [Odds.of(ticket.wager, ticket.game)]}
    games = [find_game(words)] if words else all_games().values()
    return {game.name: [Odds.of(wager, game.name) for wager in game.wagers.values()] for game in games}


def bet_names() -> dict[str, list[str]]:
    """Every bet in words, by game, those of the installed plug-ins included."""
    return {name: [Ticket(name, wager, 1).name for wager in game.wagers.values()] for name, game in all_games().items()}


def _text(fraction: Fraction) -> str:
    return f"{fraction.numerator}/{fraction.denominator}"


def plinko_table_odds(pasted: str) -> Odds:
    """The multipliers of all the buckets, from the left."""
    text = re.sub(r"[\[\]\"']", " ", tidy(pasted).lower().replace("\N{MULTIPLICATION SIGN}", "x"))
    cells = [cell.strip(",") for cell in re.split(r"[\s;|]+", text) if cell.strip(",x")]
    if len(cells) == 1:
        cells = cells[0].split(",")
    if len(cells) not in _BUCKETS:
        raise InputError(f"a Plinko table has 2 to 65 multipliers, one for each bucket; this has {len(cells)}")
    payouts = [_read_multiplier(number, cell) for number, cell in enumerate(cells, 1)]
    return Odds(f"plinko, a pasted table of {len(cells) - 1} rows", bucket_chances(payouts))


def _read_multiplier(number: int, cell: str) -> Fraction:
    # A comma before one or two digits is a decimal mark. Before three it could be either.
    parts = _MULTIPLIER.fullmatch(re.sub(r",(?=[0-9]{1,2}x?$)", ".", cell))
    if parts is None:
        raise InputError(f"multiplier {number} is {quoted(cell)}; write it like 1000, 0.2 or 1.5x")
    return Fraction(parts[1]) * (1000 if parts[2] else 1)


def session_odds(odds: Odds, plays: int) -> dict[str, Any]:
    """The chance of ending strictly ahead, and percentiles of the return, for equal stakes."""
    if not 1 <= plays <= _MOST_PLAYS:
        raise InputError(f"a session has 1 to {_MOST_PLAYS:,} plays, not {plays}")
    # By Cantelli's inequality, the 90th percentile is within three deviations of the mean. No
    # payout is negative, so cutting off the totals above that leaves those below it exact.
    reach = max(plays, plays * float(odds.rtp) + 3.1 * odds.deviation * math.sqrt(plays))
    step = _common_step(odds)
    exact = reach / step < _MOST_CELLS
    if not exact:
        step = Fraction(math.ceil(reach), _MOST_CELLS - 2)
    cumulative = _cumulative(odds, step, math.ceil(reach / step) + 2, plays)

    def return_at(cell: int) -> float:
        return float(cell * step / plays)

    cells = {percent: int(cumulative.searchsorted(percent / 100 - _ROUNDING)) for percent in (1, *_PERCENTILES)}
    return {
        "plays": plays,
        "ahead": round(float(1 - cumulative[plays // step].clip(0, 1)), 10),
        **{f"p{percent}": return_at(cells[percent]) for percent in _PERCENTILES},
        "grid": None if exact else float(step),
        "histogram": [
            {"from": return_at(low), "to": None if high is None else return_at(high), "probability": probability}
            for low, high, probability in _bins(cumulative, cells[1], 2 * cells[90] - cells[50])
        ],
    }


def _common_step(odds: Odds) -> Fraction:
    """The largest amount that divides every payout."""
    payouts = [chance.payout for chance in odds.chances]
    numerator = math.gcd(*(payout.numerator for payout in payouts))
    return Fraction(numerator or 1, math.lcm(*(payout.denominator for payout in payouts)))


def _cumulative(odds: Odds, step: Fraction, cells: int, plays: int) -> Any:
    """The chance of a total payout up to each cell, by convolution, as an array."""
    import numpy as np  # it is slow to load

    one_play = np.zeros(cells)
    for _, probability, payout in odds.chances:
        cell, beyond = divmod(payout / step, 1)
        for index, share in ((cell, 1 - beyond), (cell + 1, beyond)):  # a split that keeps the mean
            if index < cells:
                one_play[index] += float(probability * share)
    size = 1 << (2 * cells).bit_length()
    spectrum, total = np.fft.rfft(one_play, size), one_play
    for bit in f"{plays:b}"[1:]:
        total = np.fft.irfft(np.fft.rfft(total, size) ** 2, size)[:cells]
        if bit == "1":
            total = np.fft.irfft(np.fft.rfft(total, size) * spectrum, size)[:cells]
    return total.cumsum()


def _bins(cumulative: Sequence[float], low: int, high: int) -> list[tuple[int, int | None, float]]:
    high = min(high + 1, len(cumulative) - 1)
    edges = sorted({0, *range(low, high + 1, max(1, math.ceil((high - low) / _BINS)))})
    below = [0.0, *(float(cumulative[edge - 1]) for edge in edges[1:]), 1.0]
    ends = [*edges[1:], None]
    return [(edge, ends[n], max(0.0, round(below[n + 1] - below[n], 10))) for n, edge in enumerate(edges)]
