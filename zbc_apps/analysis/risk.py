"""A treasury's questions, answered by running many copies of one pool side by side, under the consensus rules.

Each array has a column for each trial. Only a trial whose winners must queue leaves the
vectorised path. The tests hold this to the real module, unit for unit, on the same draws.
"""

import heapq
import math
import random
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from zbc_apps.analysis.odds import Z_95
from zbc_apps.consensus.envelope import allowance
from zbc_apps.consensus.loss_limit import floor_of, reserve
from zbc_apps.errors import InputError, quoted
from zbc_apps.games.game import Wager
from zbc_apps.host.bets import Bet
from zbc_apps.ledger.records import WindowShare
from zbc_apps.protocol.envelopes import ENVELOPES
from zbc_apps.protocol.parameters import Rules
from zbc_apps.protocol.words import parse_ticket
from zbc_apps.wire.amounts import ZBC, parse_amount
from zbc_apps.wire.integers import MAX, MIN, check_integer

DEFAULT_BLOCKS = 11_520
_LARGEST_POOL = 10**16
"""Leaves room for the simulation's 64-bit products."""
_MOST_WINDOW_CELLS = 50_000_000
_MOST_BETS_AT_ONCE = 5_000_000
_MOST_TRIALS = 1_000_000
_LARGEST_DEBT = 2**62
_ONE_OF_EACH_GAME = ("dice under", "coin heads", "roulette red", "slots", "lottery 7", "crash 2")

Integers = NDArray[np.int64]

LARGEST_STAKE = -1
"""As a stake: the most that the pool takes at that moment."""
CEILING = 8 * 10**16
"""No stake takes a pool past this, as none takes a real pool past `MAX`. It keeps every product within 64 bits."""


class MixEntry(NamedTuple):
    wager: Wager
    stake: int
    weight: float


def read_stake(text: str, token: int = ZBC) -> int:
    return LARGEST_STAKE if text.strip() == "max" else parse_amount(text, token)


def read_mix(entries: Sequence[str], usual_stake: int, token: int = ZBC) -> list[MixEntry]:
    """Each entry is `BET[:STAKE[:WEIGHT]]`. With none, the mix is one bet of each of the six games."""
    mix = []
    for entry in entries or _ONE_OF_EACH_GAME:
        words, stake, weight = f"{entry}::".split(":", 2)
        wager, amount = parse_ticket(words).wager, read_stake(stake, token) if stake else usual_stake
        try:
            mix.append(MixEntry(wager, amount, float(weight.strip(":") or 1)))
        except ValueError:
            raise InputError(f"the weight in {quoted(entry)} is not a number") from None
    return mix


class Start(NamedTuple):
    """What a real pool has beside its balance."""

    height: int
    debts: Sequence[Bet]
    open_bets: Sequence[Bet]
    window: Mapping[int, WindowShare]
    base: int
    """The loss limit's."""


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
        if not self.mix or not all(0 < entry.weight < 1e100 and _is_a_stake(entry.stake) for entry in self.mix):
            raise InputError("the mix needs at least one bet, each with a positive stake and weight")


def _is_a_stake(stake: int) -> bool:
    return stake > 0 or stake == LARGEST_STAKE


def assess_risk(scenario: Scenario, on_block: Callable[[], None] = lambda: None) -> dict[str, Any]:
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
        if pools.owed.max() > _LARGEST_DEBT:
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


class Arrivals(NamedTuple):
    """One block's bets: a row for each place in the block. A stake of 0 is no bet."""

    app_id: Integers
    stake: Integers
    cap_multiplier: Integers
    top_multiplier: Integers
    payout_numerator: Integers
    payout_denominator: Integers


class _Debt(NamedTuple):
    app_id: int
    owed: int
    paid: int
    paid_at: int
    drawn_at: int


class Pools:
    def __init__(self, opening: int, rules: Rules, trials: int, blocks: int) -> None:
        def zeros() -> Integers:
            return np.zeros(trials, np.int64)

        self.rules = rules
        self.height = 0
        self.balance = zeros() + opening
        self.owed = zeros()
        self.offered, self.refused, self.wins, self.delayed = zeros(), zeros(), zeros(), zeros()
        self._reserved, self._floor = zeros(), zeros() + floor_of(opening, rules.loss_limit_basis_points)
        self._start_height = 0
        self._waited, self._longest_wait = zeros(), zeros()
        self._window_stakes, self._window_paid = np.zeros((2, trials), object)  # a day's totals can pass 64 bits
        self._ring = min(rules.envelope_window, blocks + 1)
        self._stakes_at = np.zeros((self._ring, trials), np.int64)
        self._paid_at = np.zeros((self._ring, trials), np.int64)
        self._undrawn: deque[tuple[Integers, Integers, Integers]] = deque()
        self._debts: list[list[_Debt]] = [[] for _ in range(trials)]

    def resume(self, start: Start, draw: random.Random) -> None:
        """Take over a real pool's tip as height 0. Each trial draws its open bets for itself."""
        self._start_height, trials = start.height, len(self._debts)
        self._floor[:] = floor_of(start.base, self.rules.loss_limit_basis_points)
        for height, share in start.window.items():
            self._stakes_at[self._slot(height - start.height)] += share.stakes
            self._paid_at[self._slot(height - start.height)] += share.paid
            self._window_stakes += share.stakes
            self._window_paid += share.paid
        debts = []
        for bet in start.debts:
            paid_at = bet.instalments[-1].height - start.height if bet.instalments else 0
            debts.append(_Debt(bet.app_id, bet.owed, bet.paid, paid_at, -(bet.debt_age or 0)))
        debts.sort()
        self._debts = [list(debts) for _ in range(trials)]
        self.owed += check_integer("what the pool owes", sum(debt.owed for debt in debts), 0, _LARGEST_DEBT)
        self.wins += len(debts)
        self.delayed += len(debts)
        due = defaultdict[int, list[Bet]](list)
        for bet in start.open_bets:
            due[max(1, bet.height + self.rules.resolve_delay - start.height)].append(bet)
        for height in range(1, self.rules.resolve_delay + 1):
            app_ids, winnings = np.zeros((2, len(due[height]), trials), np.int64)
            reserved = np.zeros(trials, np.int64)
            for place, bet in enumerate(due[height]):
                ticket, app_ids[place] = parse_ticket(bet.name or bet.game, bet.plays or 1), bet.app_id
                winnings[place] = [ticket.winnings(bet.stake, draw.randbytes(64), bet.app_id) for _ in range(trials)]
                reserved += reserve(ticket.wager, bet.stake)
            self._undrawn.append((app_ids, winnings, reserved))
            self._reserved += reserved

    def _slot(self, height: int) -> int:
        """A real block's is the one that is cleared as it leaves the window; if it never does, one that never is."""
        return (height if height > 0 else min(height + self.rules.envelope_window, self._ring)) % self._ring

    def run_block(self, arrivals: Arrivals) -> None:
        self.height += 1
        slot = self._slot(self.height)
        self._window_stakes -= self._stakes_at[slot]
        self._window_paid -= self._paid_at[slot]
        self._paid_at[slot] = 0

        if (self._start_height + self.height) % self.rules.envelope_window == 0:
            base = np.maximum(0, self._secured())
            self._floor = base - _share(base, self.rules.loss_limit_basis_points, 10_000)

        reserved_before = self._reserved.copy()
        stakes = self._place(arrivals)
        self._stakes_at[slot] = stakes.sum(axis=0)
        self._window_stakes += self._stakes_at[slot]
        winnings = _share(stakes, arrivals.payout_numerator, arrivals.payout_denominator)
        self._undrawn.append((arrivals.app_id, winnings, self._reserved - reserved_before))
        if len(self._undrawn) > self.rules.resolve_delay:
            app_ids, winnings, reserves = self._undrawn.popleft()
            self._reserved -= reserves
            self._pay(slot, app_ids, winnings)

    def waits(self) -> tuple[Integers, Integers]:
        """The blocks that delayed winners waited: in all, and the longest. Open debts count up to now."""
        open_waits = [[self.height - debt.drawn_at for debt in debts] for debts in self._debts]
        longest = np.maximum(self._longest_wait, [max(waits, default=0) for waits in open_waits])
        return self._waited + np.array([sum(waits) for waits in open_waits]), longest

    def _secured(self) -> Integers:
        return self.balance - self.owed - self._reserved

    def _place(self, arrivals: Arrivals) -> Integers:
        """In order, as each stake raises the cap on the next."""
        stakes = np.zeros_like(arrivals.stake)
        for place, wanted in enumerate(arrivals.stake):
            payout_cap = _share(self.balance, self.rules.cap_basis_points, 10_000)
            largest = np.minimum((payout_cap * 100 + 99) // arrivals.cap_multiplier[place], CEILING - self.balance)
            if self.rules.loss_limit_basis_points:
                top = arrivals.top_multiplier[place]
                largest = np.minimum(largest, _largest_within(self._secured() - self._floor, top))
            stakes[place] = np.where(wanted == LARGEST_STAKE, largest, wanted * (wanted <= largest))
            self.balance += stakes[place]
            if self.rules.loss_limit_basis_points:
                self._reserved += _share(stakes[place], top, 100)
        self.offered += np.count_nonzero(arrivals.stake, axis=0)
        self.refused += np.count_nonzero((arrivals.stake != 0) & (stakes == 0), axis=0)
        return stakes

    def _pay(self, slot: int, app_ids: Integers, winnings: Integers) -> None:
        totals: Any = self.balance, self._window_stakes, self._window_paid
        allowed = np.maximum(0, allowance(ENVELOPES[self.rules.envelope], *totals))
        budget = np.minimum(allowed, self.balance).astype(np.int64)
        won = winnings.sum(axis=0)
        self.wins += np.count_nonzero(winnings, axis=0)
        queueing = (self.owed > 0) | (won > budget)
        paid = np.minimum(budget, self.owed + won)
        for trial in np.flatnonzero(queueing & ((won > 0) | (budget > 0))).tolist():
            draws = zip(app_ids[:, trial].tolist(), winnings[:, trial].tolist(), strict=True)
            self._queue(trial, slot, int(budget[trial]), sorted(draw for draw in draws if draw[1]))
        self.balance = self.balance - paid
        self.owed += won - paid
        self._paid_at[slot] += paid
        self._window_paid += paid

    def _queue(self, trial: int, slot: int, budget: int, wins: list[tuple[int, int]]) -> None:
        """Share one trial's budget: earlier debts first, then this block's wins, each by app id."""
        debts, height = self._debts[trial], self.height
        while budget and debts:
            app_id, owed, paid, paid_at, drawn_at = heapq.heappop(debts)
            if paid:
                self._paid_at[slot, trial] += paid
                if paid_at > height - self.rules.envelope_window:
                    self._paid_at[self._slot(paid_at), trial] -= paid
                else:
                    self._window_paid[trial] += paid
            if budget < owed:
                heapq.heappush(debts, _Debt(app_id, owed - budget, paid + budget, height, drawn_at))
            else:
                self._waited[trial] += height - drawn_at
                self._longest_wait[trial] = max(self._longest_wait[trial], height - drawn_at)
            budget = max(0, budget - owed)
        for app_id, winnings in wins:
            if budget < winnings:
                heapq.heappush(debts, _Debt(app_id, winnings - budget, budget, height, height))
                self.delayed[trial] += 1
            budget = max(0, budget - winnings)


def _share(amounts: Integers, numerator: Integers | int, denominator: Integers | int) -> Integers:
    """In two parts, so that no product leaves 64 bits."""
    whole, part = np.divmod(amounts, denominator)
    return np.asarray(whole * numerator + part * numerator // denominator, np.int64)


def _largest_within(room: Integers, top: Integers) -> Integers:
    """The largest stake for which `stake * top // 100 - stake <= room`."""
    return np.where(room < 0, 0, np.where(top > 100, (room * 100 + 99) // np.maximum(1, top - 100), CEILING))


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
