"""Testing each producer, each account and each pair of the two against the exact odds. `docs/auditing.md` explains.

A bet gives a likelihood ratio for each of a few strengths of cheating. With a fair draw each ratio has a mean of at
most 1, whatever was bet before. So does their product over any run of bets, and by Ville's inequality the chance that
it ever reaches N is at most 1/N, however the stakes were chosen and whenever the bettor stops.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from operator import add, sub
from typing import TypedDict

from zbc_apps.analysis.stats import Totals, odds_of
from zbc_apps.games.catalogue import BUILT_IN_GAMES
from zbc_apps.host.bets import Bet

HIDDEN_SHARES = (0.1, 0.25, 0.45, 0.7, 0.9, 0.99)
"""The strengths: what share of the lost draws a producer withholds. The last also fits one who knows the seed."""

FALSE_ALARM_RATE = 0.01

# Honest bets would dilute a cheat's, so the evidence is averaged over views: all games or one, and all stakes or those
# from a power of ten upwards. The weights are fixed in advance and add up to 1, which keeps the bound valid.
_PLUGINS = "plug-ins"
_WEIGHT_OF_ONE_GAME = 0.5 / (len(BUILT_IN_GAMES) + 1)
_WEIGHT_OF_ONE_POWER = 0.5 / 18
_NO_EVIDENCE = [0.0] * len(HIDDEN_SHARES)

_Subject = tuple[bytes | None, bytes | None]
"""A producer and an account. None stands for any."""


def log_ratios(bet: Bet) -> Sequence[float]:
    """How much one drawn bet says that its bettor is being favoured, at each strength."""
    plays = bet.plays or 1
    if plays == 1:
        return _withholding(bet.name)[bet.winnings >= bet.stake]
    payout = bet.winnings / (bet.stake // plays)  # rounding only lowers it, and with it the ratio
    return [tilt * payout - log_mean for tilt, log_mean in _tilts(bet.name, plays)]


@cache
def chance_of_a_loss(name: str) -> float:
    return float(odds_of(name).loss_probability)


@cache
def _withholding(name: str) -> tuple[list[float], list[float]]:
    """For a loss and for a win: how much likelier it is, among the blocks that such a producer does publish."""
    loss = chance_of_a_loss(name)
    wins = [-math.log1p(-hidden * loss) for hidden in HIDDEN_SHARES]
    return [win + math.log1p(-hidden) for win, hidden in zip(wins, HIDDEN_SHARES, strict=True)], wins


@cache
def _tilts(name: str, plays: int) -> list[tuple[float, float]]:
    """For several plays the ratio is Chernoff's, `exp(tilt * payout)` over its exact mean.

    Each tilt raises the mean payout about as far as that withholding would. It is held down where one rare prize would
    otherwise decide everything.
    """
    odds, tilts = odds_of(name), []
    steepest = 1 / max(1.0, float(odds.top_payout))
    for hidden in HIDDEN_SHARES:
        deviations = 0.8 * hidden / (2 - hidden)
        tilt = min(deviations / ((odds.deviation or 1) * math.sqrt(plays)), steepest * hidden)
        mean = sum(float(probability) * math.exp(tilt * float(payout)) for _, probability, payout in odds.chances)
        tilts.append((tilt, plays * math.log(mean)))
    return tilts


class TokenTotals(TypedDict):
    token: str
    bets: int
    staked: str
    expected: str
    won: str


class Finding(TypedDict):
    producer: str | None
    account: str | None
    p_value: float
    """Corrected for the number of comparisons."""
    bets: int
    tokens: list[TokenTotals]
    strongest_game: str | None
    """Where the evidence is; None if it is in all the games together."""
    wins: int
    """How many single plays there paid at least their stake."""
    expected_wins: float


class FairnessJson(TypedDict):
    bets: int
    comparisons: int
    flagged: list[Finding]
    """Those with a p-value of at most 0.01, the smallest first."""
    producers: list[Finding]
    """All of them, flagged or not."""


@dataclass(slots=True)
class _Record:
    totals: dict[int, Totals] = field(default_factory=lambda: defaultdict(Totals))
    """By token."""
    evidence: dict[tuple[str, int], list[float]] = field(default_factory=dict)
    """The sums of the log ratios, by game and by the stake's power of ten."""
    wins: Counter[str] = field(default_factory=Counter)
    expected_wins: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    """Both are of single plays, by game."""

    @property
    def bets(self) -> int:
        return sum(totals.bets for totals in self.totals.values())


class Fairness:
    """Takes drawn bets in any order. Its memory grows with the pairs, and not with the bets."""

    def __init__(self) -> None:
        self._pairs = defaultdict[tuple[bytes | None, bytes], _Record](_Record)

    def add(self, bet: Bet, totals: Totals) -> None:
        """`totals` are the bet's own; negative ones take it out again."""
        record = self._pairs[bet.producer, bet.account]
        record.totals[bet.token].add(totals)
        game = bet.game if bet.game in BUILT_IN_GAMES else _PLUGINS
        if bet.plays == 1:
            record.wins[game] += totals.bets * (bet.winnings >= bet.stake)
            record.expected_wins[game] += totals.bets * (1 - chance_of_a_loss(bet.name))
        cell = game, len(str(bet.stake)) - 1
        so_far = record.evidence.get(cell, _NO_EVIDENCE)
        record.evidence[cell] = list(map(add if totals.bets > 0 else sub, so_far, log_ratios(bet)))

    def report(self, on_subject: Callable[[], object] = lambda: None) -> FairnessJson:
        subjects, findings = defaultdict[_Subject, list[_Record]](list), []
        for (producer, account), record in self._pairs.items():
            if record.bets:
                for part_of in ((producer, account), (producer, None), (None, account)):
                    subjects[part_of].append(record)
        needed = math.log(max(1, len(subjects)) / FALSE_ALARM_RATE)
        for subject, records in subjects.items():
            on_subject()
            if subject[1] is None or _most_evidence(records) >= needed:
                findings.append(_test(subject, records, len(subjects)))
        findings.sort(key=lambda each: (each["p_value"], -each["bets"], each["producer"] or "", each["account"] or ""))
        producers = [each for each in findings if each["account"] is None]
        return {
            "bets": sum(each["bets"] for each in producers),
            "comparisons": len(subjects),
            "flagged": [each for each in findings if each["p_value"] <= FALSE_ALARM_RATE],
            "producers": producers,
        }


def fairness(bets: Iterable[Bet]) -> FairnessJson:
    """What `zbc-apps fairness --json` prints: who did better, in these bets, than chance allows."""
    test = Fairness()
    for bet in bets:
        if bet.drawn_at is not None:
            test.add(bet, Totals.of(bet))
    return test.report()


def _most_evidence(records: list[_Record]) -> float:
    """No view can have more, so most subjects need no closer look."""
    return sum(max(0.0, *logs) for record in records for logs in record.evidence.values())


def _test(subject: _Subject, records: list[_Record], comparisons: int) -> Finding:
    terms = list(_weighted_views(records))
    peak, game = max(terms, key=lambda term: term[0])
    log_average = peak + math.log(sum(math.exp(term - peak) for term, _ in terms))
    game = game if log_average > math.log(comparisons) else None  # with no evidence, no game stands out
    tokens = defaultdict[int, Totals](Totals)
    for record in records:
        for token, totals in record.totals.items():
            tokens[token].add(totals)
    producer, account = (each.hex() if each else None for each in subject)
    expected_wins = sum(n for each in records for name, n in each.expected_wins.items() if game in (None, name))
    return {
        "producer": producer,
        "account": account,
        "p_value": max(1e-300, math.exp(min(0.0, math.log(comparisons) - log_average))),
        "bets": sum(record.bets for record in records),
        "tokens": [_token_totals(token, tokens[token]) for token in sorted(tokens) if tokens[token].bets],
        "strongest_game": game,
        "wins": sum(n for record in records for name, n in record.wins.items() if game in (None, name)),
        "expected_wins": round(expected_wins, 2),
    }


def _weighted_views(records: list[_Record]) -> Iterator[tuple[float, str | None]]:
    """The log of each view's weighted ratio, at each strength, with the view's game. Empty views are left out."""
    cells = defaultdict[str | None, dict[int, list[float]]](dict)
    for record in records:
        for (game, power), logs in record.evidence.items():
            for powers in (cells[None], cells[game]):
                powers[power] = list(map(add, powers.get(power, _NO_EVIDENCE), logs))
    for view, powers in cells.items():
        so_far, descending = _NO_EVIDENCE, sorted(powers, reverse=True)
        for power, next_lower in zip(descending, [*descending[1:], None], strict=True):
            so_far = list(map(add, so_far, powers[power]))
            # Every threshold between two stakes selects the same bets.
            weight = 0.5 * (next_lower is None) + _WEIGHT_OF_ONE_POWER * (power - (next_lower or 0))
            weight *= (0.5 if view is None else _WEIGHT_OF_ONE_GAME) / len(HIDDEN_SHARES)
            yield from ((math.log(weight) + log, view) for log in so_far)


def _token_totals(token: int, totals: Totals) -> TokenTotals:
    return {
        "token": str(token),
        "bets": totals.bets,
        "staked": str(totals.staked),
        "expected": str(totals.expected),
        "won": str(totals.won),
    }
