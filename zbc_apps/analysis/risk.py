"""A treasury's questions about a new pool or a real one, answered by simulation."""

import heapq
import math
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from zbc_apps.analysis.odds import Z_95
from zbc_apps.analysis.pools import CEILING, LARGEST_DEBT, LARGEST_STAKE, Arrivals, Pools, Start
from zbc_apps.analysis.queries import RiskQuery
from zbc_apps.chain.replies import Json
from zbc_apps.consensus.loss_limit import reserve
from zbc_apps.errors import InputError, quoted
from zbc_apps.games.game import Wager
from zbc_apps.host.bets import Status
from zbc_apps.host.reader import Reader
from zbc_apps.protocol.parameters import Rules
from zbc_apps.protocol.words import parse_ticket
from zbc_apps.wire.primitives import COIN, MAX, MIN, check_integer
from zbc_apps.wire.text import format_token, parse_amount

DEFAULT_BLOCKS = 11_520
_RECENT_BETS = 1000
_USUAL_STAKE = 10 * COIN
_PLAYS_PER_TRIAL = 100_000
"""By default a busy chain is simulated for fewer blocks, so that the answer comes in seconds."""
_LARGEST_POOL = 10**16
"""Leaves room for the simulation's 64-bit products."""
_MOST_WINDOW_CELLS = 50_000_000
_MOST_BETS_AT_ONCE = 5_000_000
_MOST_TRIALS = 1_000_000
_ONE_OF_EACH_GAME = ("dice under", "coin heads", "roulette red", "slots", "lottery 7", "crash 2")


class MixEntry(NamedTuple):
    wager: Wager
    stake: int
    weight: float


def read_stake(text: str, token: int) -> int:
    return LARGEST_STAKE if text.strip() == "max" else parse_amount(text, token)


def _given_mix(query: RiskQuery) -> list[MixEntry]:
    """With no bets, it is one bet of each of the six games."""
    mix, usual_stake = [], _USUAL_STAKE if query.stake is None else query.stake
    for entry in query.entries or _ONE_OF_EACH_GAME:
        words, stake, weight = f"{entry}::".split(":", 2)
        wager, amount = parse_ticket(words).wager, read_stake(stake, query.token) if stake else usual_stake
        try:
            mix.append(MixEntry(wager, amount, float(weight.strip(":") or 1)))
        except ValueError:
            raise InputError(f"the weight in {quoted(entry)} is not a number") from None
    return mix


def _recent_mix(reader: Reader, token: int, stake: int | None) -> tuple[list[MixEntry], float]:
    """And how many come in a block. Each play counts as a bet, unless the stake is given."""
    placed = (bet for bet in reader.bets(newest_first=True, token=token) if bet.noop is None)
    counts, oldest = Counter[tuple[str, int]](), reader.tip.height
    for bet in islice(placed, _RECENT_BETS):
        plays, oldest = (bet.plays or 1) if stake is None else 1, bet.height
        counts[bet.name or bet.game, bet.stake // plays if stake is None else stake] += plays
    mix = [MixEntry(parse_ticket(name).wager, amount, count) for (name, amount), count in counts.items()]
    return mix, counts.total() / (reader.tip.height - oldest + 1) or 1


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
    ruin_level: float
    """Ruin is the pool, less its debts, falling to this share of the opening pool."""
    start: Start | None = None

    def __post_init__(self) -> None:
        check_integer("the pool, in atomic units,", self.pool, 0 if self.start else 1, _LARGEST_POOL)
        check_integer("blocks", self.blocks, 1)
        window = min(self.rules.envelope_window, self.blocks)
        check_integer("trials", self.trials, 2, min(_MOST_TRIALS, _MOST_WINDOW_CELLS // window))
        if self.start and (len(self.start.open_bets) + len(self.start.debts) // 10) * self.trials > _MOST_BETS_AT_ONCE:
            raise InputError(f"this pool has too many open bets and debts for {self.trials:,} trials; ask for fewer")
        check_integer("seed", self.seed, 0)
        if not 0 < self.bets_per_block * self.trials <= _MOST_BETS_AT_ONCE:
            raise InputError(f"bets a block, times trials, must be above 0 and at most {_MOST_BETS_AT_ONCE:,}")
        if not 0 <= self.ruin_level < 1:
            raise InputError("the ruin level must be at least 0 and below 1")
        if not all(0 < weight < 1e100 and (stake > 0 or stake == LARGEST_STAKE) for _, stake, weight in self.mix):
            raise InputError("each bet of the mix needs a positive stake and weight")


def assess_new_pool(query: RiskQuery, pool: int, rules: Rules, on_block: Callable[[], None]) -> Json:
    traffic = 1 if query.traffic is None else query.traffic
    scenario = _scenario(query, DEFAULT_BLOCKS, pool=pool, rules=rules, mix=_given_mix(query), bets_per_block=traffic)
    return _assess(scenario, on_block)


def assess_ledger(query: RiskQuery, reader: Reader, rules: Rules, on_block: Callable[[], None]) -> Json:
    """With a deposit, the figures are those after it, and `without_deposit` has those of the same draws before it."""
    token, deposit = query.token, check_integer("the deposit", query.deposit, 0)
    pool, height = reader.pool(token), reader.tip.height
    if not (pool.balance or pool.owed or deposit):
        raise InputError(f"the pool of {format_token(token)} is empty, so give a deposit to try")
    recent, pace = _recent_mix(reader, token, query.stake)
    mix = recent if recent and not query.entries else _given_mix(query)
    traffic = pace if query.traffic is None else query.traffic
    blocks = max(100, min(DEFAULT_BLOCKS, int(_PLAYS_PER_TRIAL / max(1, traffic))))
    debts, open_bets = (list(reader.bets(status=status, token=token)) for status in (Status.OWED, Status.PENDING))
    start = Start(height, debts, open_bets, reader.books.window(token), pool.loss_limit.base if pool.loss_limit else 0)
    now = _scenario(query, blocks, pool=pool.balance, rules=rules, mix=mix, bets_per_block=traffic, start=start)
    topped_up = replace(now, pool=now.pool + deposit, start=start._replace(base=start.base + deposit))
    return {
        **_assess(topped_up, on_block),
        "height": height,
        "token": str(token),
        "owed": str(pool.owed),
        "deposit": str(deposit),
        "mix": "given" if query.entries else "recent" if recent else "default",
        "note": pool.what_pays_debts() if pool.debts else None,
        "without_deposit": _assess(now, on_block) if deposit else None,
    }


def _scenario(query: RiskQuery, usual_blocks: int, **rest: Any) -> Scenario:
    blocks = usual_blocks if query.blocks is None else query.blocks
    return Scenario(blocks=blocks, trials=query.trials, seed=query.seed, ruin_level=query.ruin_level, **rest)


def _assess(scenario: Scenario, on_block: Callable[[], None]) -> Json:
    """Each figure is a mean over the trials, with its 95% interval."""
    pools = Pools(scenario.pool, scenario.rules, scenario.trials, scenario.blocks)
    if scenario.start:
        pools.resume(scenario.start, random.Random(scenario.seed))
    opening = scenario.pool - int(pools.owed[0])
    peak, lowest = np.maximum(1, pools.balance - pools.owed), pools.balance - pools.owed
    drawdown, peak_owed = np.zeros(scenario.trials), pools.owed.copy()
    hit_ceiling = np.zeros(scenario.trials, bool)
    for arrivals in _traffic(scenario):
        pools.run_block(arrivals)
        if pools.owed.max() > LARGEST_DEBT:
            raise InputError(f"the amounts outgrow the simulation at block {pools.height}; scale the pool down")
        equity = pools.balance - pools.owed
        peak, lowest = np.maximum(peak, equity), np.minimum(lowest, equity)
        peak_owed = np.maximum(peak_owed, pools.owed)
        drawdown = np.maximum(drawdown, 1 - equity / peak)
        hit_ceiling |= pools.balance > CEILING // 2
        on_block()
    waited, longest_wait = pools.waits()
    rules = scenario.rules
    return {
        **{name: getattr(scenario, name) for name in ("trials", "blocks", "seed", "bets_per_block")},
        **{name: getattr(rules, name) for name in ("cap_basis_points", "envelope", "loss_limit_basis_points")},
        "pool": str(scenario.pool),
        "pool_needed": _pools_needed(scenario, scenario.pool - opening),
        "drawdown": _mean(drawdown) | {"p95": float(np.percentile(drawdown, 95))},
        "ruin": _proportion(int(np.count_nonzero(lowest <= scenario.ruin_level * max(0, opening))), scenario.trials),
        "profit": _mean(pools.balance - pools.owed - opening, floor=-math.inf),
        "refused": _ratio(pools.refused, pools.offered),
        "peak_owed": _mean(peak_owed),
        "final_owed": _mean(pools.owed),
        "delayed": _ratio(pools.delayed, pools.wins),
        "mean_wait": _ratio(waited, pools.delayed),
        "longest_wait": _mean(longest_wait),
        "trials_near_the_ceiling": int(hit_ceiling.sum()),
    }


def _pools_needed(scenario: Scenario, owed: int) -> list[dict[str, str]]:
    """The least balance that admits a bet as a period starts, for the few of the mix that need the most."""
    rules, needs = scenario.rules, dict[str, tuple[int, int]]()
    for wager, stake, _ in scenario.mix:
        pool = -(-(stake * wager.cap_multiplier // 100) * 10_000 // rules.cap_basis_points)
        if limit := rules.loss_limit_basis_points:
            pool = max(pool, owed - (stake - reserve(wager, stake)) * 10_000 // limit)
        if stake != LARGEST_STAKE:
            needs[wager.name] = max(needs.get(wager.name, (0, 0)), (pool, stake))
    most = heapq.nlargest(len(_ONE_OF_EACH_GAME), needs.items(), key=lambda need: need[1])
    return [{"bet": name, "stake": str(stake), "pool": str(pool)} for name, (pool, stake) in most]


def _traffic(scenario: Scenario) -> Iterator[Arrivals]:
    """Draws each bet and its outcome together, from the exact pay tables."""
    rows, weights = [], []
    for wager, stake, weight in scenario.mix:
        terms = stake, wager.cap_multiplier, wager.top_multiplier
        for _, probability, payout in wager.chances():
            rows.append((*terms, payout.numerator, payout.denominator))
            weights.append(weight * float(probability))
    columns, totals = np.array(rows, np.int64).T, np.cumsum(weights)
    draw = np.random.default_rng(scenario.seed)
    for _ in range(scenario.blocks):
        counts = draw.poisson(scenario.bets_per_block, scenario.trials)
        shape = (int(counts.max()), scenario.trials)
        stakes, *rest = columns[:, np.searchsorted(totals / totals[-1], draw.random(shape))]
        yield Arrivals(draw.integers(MIN, MAX, shape), stakes * (np.arange(shape[0])[:, None] < counts), *rest)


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
