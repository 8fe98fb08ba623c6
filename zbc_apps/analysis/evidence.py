"""How much one drawn bet says that its bettor is being favoured.

A bet gives a likelihood ratio for each of a few strengths of cheating. With a fair draw each ratio has a mean of at
most 1, whatever was bet before. So does their product over any run of bets, and by Ville's inequality the chance that
it ever reaches N is at most 1/N, however the stakes were chosen and whenever the bettor stops.
"""

import math
from collections.abc import Sequence
from functools import cache

from zbc_apps.analysis.stats import odds_of
from zbc_apps.host.bets import Bet

HIDDEN_SHARES = (0.1, 0.25, 0.45, 0.7, 0.9, 0.99)
"""The strengths: what share of the lost draws a producer withholds. The last also fits one who knows the seed."""


def log_ratios(bet: Bet) -> Sequence[float]:
    """One for each strength."""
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
