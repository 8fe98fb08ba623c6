"""Aliquot for play coins, as a pure state machine: each move takes the time and gives a new table."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple, Self

from zbc_apps.errors import InputError
from zbc_apps.games.aliquot import POLICIES, STEPS, THRESHOLDS, WEIGHTS, Policy, credit, quote

STAKES = (10, 20, 50, 100)
AUTO_COLLECTS = ("off", *THRESHOLDS)
OPENING_BALANCE = 1000


class Round(NamedTuple):
    bits: int
    started: float
    power: int
    step: int = 0
    """How many bits are revealed."""

    @property
    def quote(self) -> Fraction:
        return quote(self.power, self.bits, self.step)


@dataclass(frozen=True)
class Table:
    interval: float
    """Seconds between reveals."""
    balance: int = OPENING_BALANCE
    carry: Fraction = Fraction(0)
    stake: int = 20
    weight: str = "linear"
    auto_collect: str = "off"
    round: Round | None = None
    """The round in progress."""
    settled: tuple[Round, int] | None = None
    """The last round, and what it paid."""

    @property
    def next_reveal(self) -> float | None:
        return self.round and self.round.started + (self.round.step + 1) * self.interval

    def choose(self, *, stake: int | None = None, weight: str | None = None, auto_collect: str | None = None) -> Self:
        self._check_unlocked("the stake, the weight and auto-collect are")
        table = replace(
            self,
            stake=stake or self.stake,
            weight=weight or self.weight,
            auto_collect=auto_collect or self.auto_collect,
        )
        if table.stake not in STAKES or table.weight not in WEIGHTS or table.auto_collect not in AUTO_COLLECTS:
            raise InputError("that is not one of the table's choices")
        return table

    def reset(self) -> Self:
        self._check_unlocked("a reset is")
        return replace(self, balance=OPENING_BALANCE, carry=Fraction(0), settled=None)

    def start(self, bits: int, now: float) -> Self:
        self._check_unlocked("a second round is")
        if self.balance < self.stake:
            raise InputError("too few coins for that stake: lower it, or reset the balance")
        return replace(
            self, balance=self.balance - self.stake, round=Round(bits, now, WEIGHTS[self.weight]), settled=None
        )

    def advance(self, now: float) -> Self:
        """Apply the reveals that are due, one at a time, as any of them may end the round."""
        table, policy = self, POLICIES.get(self.auto_collect, Policy(STEPS))
        while table.round and table.next_reveal is not None and table.next_reveal <= now:
            revealed = table.round._replace(step=table.round.step + 1)
            ends = policy.ends_round(revealed.step, revealed.quote)
            table = table._settle(revealed) if ends else replace(table, round=revealed)
        return table

    def collect(self, now: float) -> Self:
        """A late key press cannot take a quote that has already gone."""
        table = self.advance(now)
        return table._settle(table.round) if table.round else table

    def _settle(self, ended: Round) -> Self:
        paid, carry = credit(self.stake, ended.quote, self.carry)
        return replace(self, balance=self.balance + paid, carry=carry, round=None, settled=(ended, paid))

    def _check_unlocked(self, what: str) -> None:
        if self.round:
            raise InputError(f"{what} locked until the round settles")
