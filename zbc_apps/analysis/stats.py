"""What was staked and won, beside what the exact odds would lead one to expect."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NotRequired, TypedDict, cast

from zbc_apps.analysis.odds import Z_95, Odds
from zbc_apps.errors import InputError, quoted
from zbc_apps.host.bets import Bet
from zbc_apps.host.books import Books
from zbc_apps.protocol.words import parse_ticket
from zbc_apps.wire.text import DAY, format_day

_SCALE = 10**30
"""Expectations are summed as integers on this scale, so that a sum is the same in any order."""

_day = lru_cache(maxsize=64)(lambda number: format_day(number * DAY))
KEYS: dict[str, Callable[[Bet], str]] = {
    "game": lambda bet: bet.game,
    "token": lambda bet: str(bet.token),
    "day": lambda bet: _day(bet.timestamp // DAY),
    "account": lambda bet: bet.account.hex(),
    "producer": lambda bet: (bet.producer or b"").hex(),
}


class StatsRow(TypedDict):
    """It has the key that was asked for, and always the token. A profit is the house's."""

    game: NotRequired[str]
    day: NotRequired[str]
    account: NotRequired[str]
    producer: NotRequired[str]
    token: str
    bets: int
    plays: int
    staked: str
    won: str
    profit: str
    expected_profit: str
    realised_return: float
    exact_return: float
    interval_95: list[float]


class StatsJson(TypedDict):
    by: str
    stats: list[StatsRow]
    totals: list[StatsRow]
    """One for each token."""


@dataclass(slots=True)
class Totals:
    """Of drawn bets in one token."""

    bets: int = 0
    plays: int = 0
    staked: int = 0
    won: int = 0
    scaled_mean: int = 0
    scaled_variance: int = 0

    @classmethod
    def of(cls, bet: Bet, sign: int = 1) -> "Totals":
        """A sign of -1 takes the bet out of a sum again."""
        plays, (mean, variance) = bet.plays or 1, _moments(bet.name)
        play_stake = bet.stake // plays
        played = sign * plays * play_stake
        return cls(
            sign, sign * plays, sign * bet.stake, sign * bet.winnings, played * mean, played * play_stake * variance
        )

    @property
    def expected(self) -> int:
        """The winnings, to the nearest unit."""
        return (self.scaled_mean + _SCALE // 2) // _SCALE

    def add(self, other: "Totals") -> None:
        self.bets += other.bets
        self.plays += other.plays
        self.staked += other.staked
        self.won += other.won
        self.scaled_mean += other.scaled_mean
        self.scaled_variance += other.scaled_variance


def bet_stats(bets: Iterable[Bet], by: str = "game") -> StatsJson:
    """What `zbc-apps stats --json` prints: the drawn bets by game, token, day, account or producer."""
    if by not in KEYS:
        raise InputError(f"statistics are by {', '.join(KEYS)}, and not by {quoted(by)}")
    key, groups = KEYS[by], defaultdict[tuple[str, int], Totals](Totals)
    for bet in bets:
        if bet.drawn_at is not None:
            groups[key(bet), bet.token].add(Totals.of(bet))
    return _stats_json(by, groups.items())


def stats_by_game(books: Books) -> StatsJson:
    """From the stored totals, which keep no variance, so the intervals have no width."""
    groups = defaultdict[tuple[str, int], Totals](Totals)
    for token, ticket, (bets, staked, won, remainders) in books.tickets():
        played = staked - remainders * (ticket.plays > 1)
        groups[ticket.game, token].add(
            Totals(bets, bets * ticket.plays, staked, won, played * _moments(ticket.name)[0])
        )
    return _stats_json("game", groups.items())


def _stats_json(by: str, groups: Iterable[tuple[tuple[str, int], Totals]]) -> StatsJson:
    """`groups` are by the key's value and the token."""
    rows, by_token = [], defaultdict[int, Totals](Totals)
    for (value, token), totals in sorted(groups, key=lambda group: group[0][1] if by == "token" else group[0]):
        if totals.bets:
            rows.append(cast("StatsRow", {by: value} | _row(token, totals)))
            by_token[token].add(totals)
    return {"by": by, "stats": rows, "totals": [_row(token, by_token[token]) for token in sorted(by_token)]}


def _row(token: int, totals: Totals) -> StatsRow:
    """The interval uses each play's exact variance, which a sample with no top prize would understate."""
    staked = totals.staked
    realised, margin = totals.won / staked, Z_95 * math.sqrt(totals.scaled_variance / _SCALE) / staked
    return {
        "token": str(token),
        "bets": totals.bets,
        "plays": totals.plays,
        "staked": str(staked),
        "won": str(totals.won),
        "profit": str(staked - totals.won),
        "expected_profit": str(staked - totals.expected),
        "realised_return": realised,
        "exact_return": totals.scaled_mean / (_SCALE * staked),
        "interval_95": [max(0.0, realised - margin), realised + margin],
    }


@cache
def odds_of(name: str) -> Odds:
    return Odds.of(parse_ticket(name).wager)


@cache
def _moments(name: str) -> tuple[int, int]:
    odds = odds_of(name)
    return round(odds.rtp * _SCALE), round(odds.variance * _SCALE)
