"""Many copies of one pool, run side by side under the consensus rules.

Each array has a column for each trial. Only a trial whose winners must queue leaves the
vectorised path. The tests hold this to the real module, unit for unit, on the same draws.
"""

import heapq
import random
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zbc_apps.consensus.envelope import allowance
from zbc_apps.consensus.loss_limit import floor_of, reserve
from zbc_apps.host.bets import Bet
from zbc_apps.ledger.records import WindowShare
from zbc_apps.protocol.envelopes import ENVELOPES
from zbc_apps.protocol.parameters import Rules
from zbc_apps.protocol.words import parse_ticket
from zbc_apps.wire.primitives import check_integer

Integers = NDArray[np.int64]

LARGEST_DEBT = 2**62
LARGEST_STAKE = -1
"""As a stake: the most that the pool takes at that moment."""
CEILING = 8 * 10**16
"""No stake takes a pool past this, as none takes a real pool past `MAX`. It keeps every product within 64 bits."""


class Start(NamedTuple):
    """What a real pool has beside its balance."""

    height: int
    debts: Sequence[Bet]
    open_bets: Sequence[Bet]
    window: Mapping[int, WindowShare]
    base: int
    """The loss limit's."""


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
        self.owed += check_integer("what the pool owes", sum(debt.owed for debt in debts), 0, LARGEST_DEBT)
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
