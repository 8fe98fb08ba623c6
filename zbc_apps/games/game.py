"""The protocol that every game follows. A game does no I/O and uses no floats."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from math import ceil
from typing import ClassVar, NamedTuple

Outcome = Mapping[str, int | str | Sequence[int]]
"""What one play showed, for receipts: `{"dice": [3, 4]}`."""


class Chance(NamedTuple):
    """One row of a pay table, with the play's word taken as uniformly random."""

    label: str
    probability: Fraction
    payout: Fraction
    """A multiple of the stake, which it includes."""


def hundredths(value: int) -> str:
    return f"{value // 100}.{value % 100:02}"


class Wager(ABC):
    """One valid selection of one game, such as `roulette red`."""

    def __init__(self, selection: Iterable[int], name: str, aliases: Sequence[str] = ()) -> None:
        self.selection = bytes(selection)
        """How `params` starts."""
        self.name = name
        """The game and the selection, as people say them."""
        self.aliases = aliases

    @abstractmethod
    def winnings(self, play_stake: int, words: Sequence[int]) -> int:
        """What the plays drawn as `words` win together."""

    @abstractmethod
    def outcome(self, word: int) -> Outcome: ...

    @abstractmethod
    def describe(self, word: int) -> str:
        """The outcome, for people."""

    @abstractmethod
    def chances(self) -> list[Chance]: ...

    @cached_property
    def top_multiplier(self) -> int:
        """The most that a play can pay, in hundredths, rounded up.

        The built-in games all state theirs, so that no result depends on how their odds are listed.
        """
        return ceil(100 * max(chance.payout for chance in self.chances()))

    @cached_property
    def cap_multiplier(self) -> int:
        """What the cap takes as the largest payout, in hundredths."""
        return self.top_multiplier

    def largest_winnings(self, play_stake: int, plays: int) -> int:
        return plays * (play_stake * self.top_multiplier // 100)


class MultiplierWager(Wager):
    """A wager whose plays each pay a whole number of hundredths, rounded down on their own."""

    @abstractmethod
    def multiplier(self, word: int) -> int:
        """In hundredths, stake included; 0 for a loss."""

    def multipliers(self, words: Sequence[int]) -> Iterable[int]:
        return map(self.multiplier, words)

    def winnings(self, play_stake: int, words: Sequence[int]) -> int:
        total = 0
        for multiplier in self.multipliers(words):
            if multiplier:
                total += play_stake * multiplier // 100
        return total


class PeriodicWager(MultiplierWager):
    """A wager that depends only on `word mod period`: one table both settles and prices it."""

    period: ClassVar[int]

    def label(self, word: int) -> str:
        """The row of the pay table that this word falls in."""
        return "win" if self.multiplier(word) else "lose"

    def multipliers(self, words: Sequence[int]) -> Iterable[int]:
        table, period = self._table, self.period
        return [table[word % period] for word in words]

    def chances(self) -> list[Chance]:
        rows = Counter((multiplier, self.label(word)) for word, multiplier in enumerate(self._table))
        return [
            Chance(label, Fraction(count, self.period), Fraction(multiplier, 100))
            for (multiplier, label), count in sorted(rows.items(), reverse=True)
        ]

    @cached_property
    def top_multiplier(self) -> int:
        return max(self._table)

    @cached_property
    def _table(self) -> list[int]:
        return [self.multiplier(word) for word in range(self.period)]


class Game:
    def __init__(self, name: str, selection_size: int, usage: str, list_wagers: Callable[[], Iterable[Wager]]) -> None:
        self.name = name
        self.selection_size = selection_size
        self.usage = usage
        """The selections, in brief, for help and error messages."""
        self._list_wagers = list_wagers

    @cached_property
    def wagers(self) -> dict[bytes, Wager]:
        """Every valid selection. Bytes that are not here are not a bet."""
        wagers: dict[bytes, Wager] = {}
        for wager in self._list_wagers():
            if wagers.setdefault(wager.selection, wager) is not wager:
                raise ValueError(f"{wager.name} has the same selection as {wagers[wager.selection].name}")
        return wagers
