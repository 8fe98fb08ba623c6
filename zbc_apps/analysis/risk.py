"""A treasury's questions, answered by seeded simulation."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from zbc_apps.analysis.odds import Z_95
from zbc_apps.analysis.simulation import CEILING, LARGEST_STAKE, Arrivals, Pools
from zbc_apps.errors import InputError
from zbc_apps.games.game import Wager
from zbc_apps.protocol.parameters import Rules
from zbc_apps.wire.integers import MAX, MIN, check_integer

_LARGEST_POOL = 10**16
"""Leaves room for the simulation's 64-bit products."""
_MOST_WINDOW_CELLS = 50_000_000
_MOST_BETS_AT_ONCE = 5_000_000
_MOST_TRIALS = 1_000_000
_LARGEST_DEBT = 2**62


class MixEntry(NamedTuple):
    wager: Wager
    stake: int | None
    """None stakes the most that the cap allows."""
    weight: float


@dataclass(frozen=True, kw_only=True)
class Scenario:
    pool: int
    rules: Rules
    mix: Sequence[MixEntry]
    bets_per_block: float
    """The mean of a Poisson count."""
    blocks: int
    trials: int
    seed: int
    ruin_level: float = 0
    """Ruin is the pool, less its debts, falling to this share of the opening pool."""

    def __post_init__(self) -> None:
        check_integer("the pool, in atomic units,", self.pool, 1, _LARGEST_POOL)
        check_integer("blocks", self.blocks, 1)
        check_integer(
            "trials",
            self.trials,
            2,
            min(_MOST_TRIALS, _MOST_WINDOW_CELLS // min(self.rules.envelope_window, self.blocks)),
        )
        check_integer("seed", self.seed, 0)
        if not 0 < self.bets_per_block * self.trials <= _MOST_BETS_AT_ONCE:
            raise InputError(f"bets a block, times trials, must be above 0 and at most {_MOST_BETS_AT_ONCE:,}")
        if not 0 <= self.ruin_level < 1:
            raise InputError("the ruin level must be at least 0 and below 1")
        if not self.mix or not all(0 < entry.weight < 1e100 and entry.stake != 0 for entry in self.mix):
            raise InputError("the mix needs at least one bet, each with a positive stake and weight")


def assess_risk(scenario: Scenario, on_block: Callable[[], None] = lambda: None) -> dict[str, Any]:
    """Each figure is a mean over the trials, with its 95% interval."""
    pools, traffic = Pools(scenario.pool, scenario.rules, scenario.trials, scenario.blocks), _Traffic(scenario)
    peak, lowest = pools.balance.copy(), pools.balance.copy()
    drawdown, peak_owed = np.zeros(scenario.trials), pools.owed.copy()
    hit_ceiling = np.zeros(scenario.trials, bool)
    for _ in range(scenario.blocks):
        pools.run_block(traffic.next_block())
        if pools.owed.max() > _LARGEST_DEBT:
            raise InputError(f"the amounts outgrow the simulation at block {pools.height}; scale the pool down")
        equity = pools.balance - pools.owed
        peak, lowest, peak_owed = (
            np.maximum(peak, equity),
            np.minimum(lowest, equity),
            np.maximum(peak_owed, pools.owed),
        )
        drawdown = np.maximum(drawdown, 1 - equity / peak)
        hit_ceiling |= pools.balance > CEILING // 2
        on_block()
    waited, longest_wait = pools.waits()
    return {
        "drawdown": _mean(drawdown) | {"p95": float(np.percentile(drawdown, 95))},
        "ruin": _proportion(int(np.count_nonzero(lowest <= scenario.ruin_level * scenario.pool)), scenario.trials),
        "profit": _mean(pools.balance - pools.owed - scenario.pool, floor=-math.inf),
        "refused": _ratio(pools.refused, pools.offered),
        "peak_owed": _mean(peak_owed),
        "final_owed": _mean(pools.owed),
        "delayed": _ratio(pools.delayed, pools.wins),
        "mean_wait": _ratio(waited, pools.delayed),
        "longest_wait": _mean(longest_wait),
        "trials_near_the_ceiling": int(hit_ceiling.sum()),
    }


class _Traffic:
    """Draws each bet and its outcome together, from the exact pay tables."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._random = np.random.default_rng(scenario.seed)
        rows = [(entry, chance) for entry in scenario.mix for chance in entry.wager.chances()]
        weights = np.cumsum([entry.weight * float(chance.probability) for entry, chance in rows])
        self._thresholds = weights / weights[-1]
        self._columns = np.array(
            [
                (
                    entry.stake or LARGEST_STAKE,
                    entry.wager.cap_multiplier,
                    entry.wager.top_multiplier,
                    *chance.payout.as_integer_ratio(),
                )
                for entry, chance in rows
            ],
            np.int64,
        ).T

    def next_block(self) -> Arrivals:
        counts = self._random.poisson(self._scenario.bets_per_block, self._scenario.trials)
        shape = (int(counts.max()), len(counts))
        stake, *rest = self._columns[:, np.searchsorted(self._thresholds, self._random.random(shape))]
        return Arrivals(self._random.integers(MIN, MAX, shape), stake * (np.arange(shape[0])[:, None] < counts), *rest)


def _interval(mean: float, margin: float, floor: float = 0) -> dict[str, float]:
    return {"mean": mean, "low": max(floor, mean - margin), "high": mean + margin}


def _mean(samples: ArrayLike, floor: float = 0) -> dict[str, float]:
    values = np.asarray(samples, float)
    return _interval(float(values.mean()), Z_95 * float(values.std(ddof=1)) / math.sqrt(len(values)), floor)


def _ratio(numerators: ArrayLike, denominators: ArrayLike) -> dict[str, float]:
    """Of the totals over all trials, with the delta method's error."""
    above, below = np.asarray(numerators, float), np.asarray(denominators, float)
    if not below.any():
        return _interval(0, 0)
    ratio = float(above.sum() / below.sum())
    return _mean(ratio + (above - ratio * below) / below.mean())


def _proportion(hits: int, trials: int) -> dict[str, float]:
    """Wilson's interval, which stays honest when no trial, or every trial, is a hit."""
    centre = (hits + Z_95**2 / 2) / (trials + Z_95**2)
    margin = Z_95 * math.sqrt(hits * (trials - hits) / trials + Z_95**2 / 4) / (trials + Z_95**2)
    return {"mean": hits / trials, "low": max(0.0, round(centre - margin, 12)), "high": min(1.0, centre + margin)}
