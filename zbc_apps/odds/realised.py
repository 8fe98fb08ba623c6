"""What each game really returned, beside what it should."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

from zbc_apps.games.tickets import Ticket
from zbc_apps.odds.exact import Odds
from zbc_apps.protocol.words import parse_ticket
from zbc_apps.queries.history import Bet

Z_95 = 1.959964


@dataclass(slots=True)
class _Totals:
    bets: int = 0
    plays: int = 0
    staked: int = 0
    won: int = 0
    expected: float = 0
    variance: float = 0


def realised_returns(bets: Iterable[Bet]) -> list[dict[str, Any]]:
    """A row for each game and token, over the bets that have been drawn.

    The interval uses each play's exact variance, which a sample with no top prize would understate.
    """
    totals: dict[tuple[str, int], _Totals] = defaultdict(_Totals)
    for bet in bets:
        if bet.drawn_at is None or bet.name is None or bet.plays is None:
            continue
        ticket, rtp, variance = _price(bet.name, bet.plays)
        play_stake = ticket.play_stake(bet.stake)
        row = totals[bet.game, bet.token]
        row.bets += 1
        row.plays += bet.plays
        row.staked += bet.stake
        row.won += bet.winnings
        row.expected += bet.plays * play_stake * rtp
        row.variance += bet.plays * play_stake**2 * variance
    return [_row(game, token, row) for (game, token), row in sorted(totals.items())]


@cache
def _price(name: str, plays: int) -> tuple[Ticket, float, float]:
    ticket = parse_ticket(name, plays)
    odds = Odds.of(ticket.wager)
    return ticket, float(odds.rtp), float(odds.variance)


def _row(game: str, token: int, totals: _Totals) -> dict[str, Any]:
    realised, margin = totals.won / totals.staked, Z_95 * math.sqrt(totals.variance) / totals.staked
    return {
        "game": game,
        "token": str(token),
        "bets": totals.bets,
        "plays": totals.plays,
        "staked": str(totals.staked),
        "won": str(totals.won),
        "realised_return": realised,
        "exact_return": totals.expected / totals.staked,
        "interval_95": [max(0.0, realised - margin), realised + margin],
    }
