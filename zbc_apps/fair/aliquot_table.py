"""Aliquot for play coins, as a pure state machine: each move takes the time and gives a new table."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple, Self

from zbc_apps.errors import InputError
from zbc_apps.games.aliquot import THRESHOLDS, WEIGHTS, Aliquot

OPENING_BALANCE = 1000
_STAKES = [10, 20, 50, 100]
_CHOICES: dict[str, list[Any]] = {"stake": _STAKES, "weight": [*WEIGHTS], "auto_collect": ["off", *THRESHOLDS]}


def credit(stake: int, live_quote: Fraction, carry: Fraction) -> tuple[int, Fraction]:
    """The whole units paid, and the new carry."""
    return divmod(stake * live_quote + carry, 1)


class Round(NamedTuple):
    wager: Aliquot
    bits: int
    started: float
    step: int = 0
    """How many bits are revealed."""

    @property
    def quote(self) -> Fraction:
        return self.wager.quote(self.bits, self.step)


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

    def cycle(self, setting: str) -> Self:
        """Move `stake`, `weight` or `auto_collect` on to its next choice."""
        self._check_unlocked("the stake, the weight and auto-collect are")
        choices = _CHOICES[setting]
        return replace(self, **{setting: choices[(choices.index(getattr(self, setting)) + 1) % len(choices)]})

    def reset(self) -> Self:
        self._check_unlocked("a reset is")
        return replace(self, balance=OPENING_BALANCE, carry=Fraction(0), settled=None)

    def start(self, bits: int, now: float) -> Self:
        self._check_unlocked("a second round is")
        if self.balance < self.stake:
            raise InputError("too few coins for that stake: lower it, or reset the balance")
        wager = Aliquot(self.weight, "step 12" if self.auto_collect == "off" else self.auto_collect)
        return replace(self, balance=self.balance - self.stake, round=Round(wager, bits, now), settled=None)

    def advance(self, now: float) -> Self:
        """Apply the reveals that are due, one at a time, as any of them may end the round."""
        table = self
        while table.round and table.next_reveal is not None and table.next_reveal <= now:
            revealed = table.round._replace(step=table.round.step + 1)
            last_step, _ = revealed.wager.ending(revealed.bits)
            table = table._settle(revealed) if revealed.step == last_step else replace(table, round=revealed)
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
