"""The total payout of many plays, by convolution."""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zbc_apps.analysis.odds import Odds
from zbc_apps.errors import InputError

Probabilities = NDArray[np.float64]

_MOST_CELLS = 2**20
_MOST_PLAYS = 100_000
_ROUNDING = 1e-12
_PERCENTILES = (10, 50, 90)
_BINS = 12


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
    cumulative = np.cumsum(_power(_one_play(odds, step, math.ceil(reach / step) + 2), plays))

    def return_at(cell: int) -> float:
        return float(cell * step / plays)

    cells = {percent: int(np.searchsorted(cumulative, percent / 100 - _ROUNDING)) for percent in (1, *_PERCENTILES)}
    return {
        "plays": plays,
        "ahead": round(float(np.clip(1 - cumulative[plays // step], 0, 1)), 10),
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


def _one_play(odds: Odds, step: Fraction, cells: int) -> Probabilities:
    """A payout between two cells is split between them, which keeps the mean."""
    probabilities = np.zeros(cells)
    for _, probability, payout in odds.chances:
        cell, beyond = divmod(payout / step, 1)
        for index, share in ((cell, 1 - beyond), (cell + 1, beyond)):
            if index < cells:
                probabilities[index] += float(probability * share)
    return probabilities


def _power(one_play: Probabilities, plays: int) -> Probabilities:
    size = 1 << (2 * len(one_play)).bit_length()
    spectrum = np.fft.rfft(one_play, size)
    total = one_play
    for bit in f"{plays:b}"[1:]:
        total = np.fft.irfft(np.fft.rfft(total, size) ** 2, size)[: len(one_play)]
        if bit == "1":
            total = np.fft.irfft(np.fft.rfft(total, size) * spectrum, size)[: len(one_play)]
    return total


def _bins(cumulative: Probabilities, low: int, high: int) -> list[tuple[int, int | None, float]]:
    high = min(high + 1, len(cumulative) - 1)
    edges = sorted({0, *range(low, high + 1, max(1, math.ceil((high - low) / _BINS)))})
    below = [0.0, *(float(cumulative[edge - 1]) for edge in edges[1:]), 1.0]
    ends = [*edges[1:], None]
    return [(edge, ends[n], max(0.0, round(below[n + 1] - below[n], 10))) for n, edge in enumerate(edges)]
