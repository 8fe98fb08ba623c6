"""The formulas that `diagnose` tries, and the search for those that give a game's recorded winnings.

A formula takes an outcome's numbers from the word in its own way, and packs them into the word that gives the same
outcome in the built-in game. So the pay tables stay where they are, in `games/`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import combinations, permutations, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zbc_apps.games.catalogue import game_named
from zbc_apps.games.crash import Crash
from zbc_apps.games.draw import WORDS, draw
from zbc_apps.games.game import MultiplierWager
from zbc_apps.games.tickets import Ticket, read_ticket


class Family(NamedTuple):
    modulus: int
    places: tuple[int, ...]
    """The built-in game's numbers are `w // place % modulus`."""
    any_divisor_to: int
    """Above it, only powers of 2, 10 and the modulus are tried."""
    numberings: Mapping[str, Callable[[bytes], Iterable[int]]]
    """Each makes the node's selection from ours."""


def _dice_kinds(order: Sequence[int]) -> Callable[[bytes], Iterable[int]]:
    return lambda ours: [order[ours[0]], ours[1]]


FAMILIES = {
    "dice": Family(6, (1, 6), 40, {
        f"under, over, lucky 7 and total are {order}": _dice_kinds(order) for order in [*permutations(range(4))][1:]
    } | {"under, over, lucky 7 and total are (1, 2, 3, 4)": _dice_kinds((1, 2, 3, 4))}),
    "coin": Family(2, (1,), 100, {
        "heads is 1 and tails 0": lambda ours: [1 - ours[0]],
        "heads is 1 and tails 2": lambda ours: [1 + ours[0]],
        "heads is 2 and tails 1": lambda ours: [2 - ours[0]],
    }),
    "roulette": Family(37, (1,), 100, {
        "black is 01 00 and red 01 01": lambda ours: [1, 1 - ours[1]] if ours[0] else ours,
        "red is 01 01 and black 01 02": lambda ours: [1, 1 + ours[1]] if ours[0] else ours,
        "red is 01 00 and black 02 00": lambda ours: [1 + ours[1], 0] if ours[0] else ours,
        "a colour starts with 00 and a number with 01": lambda ours: [1 - ours[0], ours[1]],
    }),
    "slots": Family(8, (1, 8, 64), 12, {}),
    "lottery": Family(100, (1,), 100, {"the numbers are 1 to 100": lambda ours: [1 + ours[0]]}),
    "crash": Family(2**52, (2**12,), 1, {"the target is big-endian": reversed}),
}  # fmt: skip

ROUNDED_ONCE, WHOLE_STAKE = "the plays are rounded once", "the stake is not split, and the plays are rounded once"
_ROUNDINGS: dict[str, Callable[[int, list[int]], int]] = {
    "": lambda stake, paid: sum(stake // len(paid) * multiplier // 100 for multiplier in paid if multiplier),
    ROUNDED_ONCE: lambda stake, paid: stake // len(paid) * sum(paid) // 100,
    WHOLE_STAKE: lambda stake, paid: stake * sum(paid) // (100 * len(paid)),
}
"""Each gives a bet's winnings from its stake and its plays' multipliers."""
PLAYS_FIRST = "the plays byte comes first"


class Number(NamedTuple):
    """One number of an outcome: `w * times // over % modulus`."""

    times: int
    over: int
    modulus: int

    def __str__(self) -> str:
        if self.times > 1:
            return f"(w * {self.times}) >> 64"
        shifted = f"(w >> {self.over.bit_length() - 1})" if self.over.bit_count() == 1 else f"(w // {self.over})"
        return f"{shifted if self.over > 1 else 'w'} % {self.modulus}"


class Sample(NamedTuple):
    """A bet that the node played."""

    app_id: int
    params: bytes | None
    stake: int
    winnings: int
    seeds: Mapping[int, bytes]
    """Its draw block's, for each delay under which the chain has that block."""


class Formula(NamedTuple):
    """With only a game and a delay, it is that game as it stands."""

    game: str
    delay: int
    numbering: str = ""
    plays_first: bool = False
    numbers: tuple[Number, ...] = ()
    rounding: str = ""

    def departures(self, delay: int) -> list[str]:
        """In words, from the game as it stands on a chain with that delay."""
        numbers = " and ".join(map(str, self.numbers))
        late = f"resolve_delay is {self.delay}" * (self.delay != delay)
        return [each for each in (numbers, self.numbering, PLAYS_FIRST * self.plays_first, self.rounding, late) if each]

    def ticket(self, params: bytes | None) -> Ticket | None:
        if params is None:
            return None
        size = game_named(self.game).selection_size
        if self.plays_first and len(params) > size:
            params = params[1:] + params[:1]
        ours = selections(self.game, self.numbering).get(params[:size])
        return None if ours is None else read_ticket(self.game, ours + params[size:])

    def multipliers(self, ticket: Ticket, seed: bytes, app_id: int) -> list[int]:
        """Of each play; none if the game does not pay by the play."""
        words = draw(seed, app_id, ticket.plays)
        if self.numbers:
            packed = [0] * len(words)
            for (times, over, modulus), place in zip(self.numbers, FAMILIES[self.game].places, strict=True):
                packed = [rest + w * times // over % modulus * place for rest, w in zip(packed, words, strict=True)]
            words = packed
        return list(ticket.wager.multipliers(words)) if isinstance(ticket.wager, MultiplierWager) else []

    def winnings(self, ticket: Ticket, stake: int, seed: bytes, app_id: int) -> int:
        if not (self.numbers or self.rounding):
            return ticket.winnings(stake, seed, app_id)
        return _ROUNDINGS[self.rounding](stake, self.multipliers(ticket, seed, app_id))


class Fit(NamedTuple):
    formula: Formula
    undecided: list[str]
    """What could be otherwise, with no change to any of these bets."""


class Search(NamedTuple):
    fits: Iterator[Fit]
    """Each is checked against every bet only when it is asked for."""
    at_most: int
    tried: int


def search(game: str, samples: Sequence[Sample], delays: Iterable[int]) -> Search:
    groups, tried = [], 0
    for delay in delays:
        if all(delay in sample.seeds for sample in samples):
            for readings, tickets in _readings(Formula(game, delay), samples):
                bets = [(sample, tickets[sample.params]) for sample in samples]
                groups.append((readings, bets, _sieve(game, bets, delay) if game in FAMILIES else np.empty((1, 0))))
                tried += len(_candidates(game)[1]) * len(_ROUNDINGS) if game in FAMILIES else 1
    fits = (fit for readings, bets, rows in groups for row in rows if (fit := _exact_fit(readings, row, bets)))
    return Search(fits, sum(len(rows) for *_, rows in groups), tried)


@cache
def selections(game: str, numbering: str) -> dict[bytes, bytes]:
    """Ours, by the node's."""
    return {
        bytes(FAMILIES[game].numberings[numbering](ours)) if numbering else ours: ours
        for ours in game_named(game).wagers
    }


def _readings(own: Formula, samples: Sequence[Sample]) -> Iterator[tuple[list[Formula], dict[bytes | None, Ticket]]]:
    """The ways to read `params` under which every sample is a bet. Those that read the samples alike go together."""
    least_stakes = {sample.params: sample.stake for sample in sorted(samples, key=lambda sample: -sample.stake)}
    numberings = ["", *(FAMILIES[own.game].numberings if own.game in FAMILIES else ())]
    alike = defaultdict(list)
    for plays_first, numbering in product([False, True][: 1 + (len(numberings) > 1)], numberings):
        reading = own._replace(numbering=numbering, plays_first=plays_first)
        read = [(reading.ticket(params), stake) for params, stake in least_stakes.items()]
        tickets = tuple(ticket for ticket, stake in read if ticket and stake >= ticket.smallest_stake)
        if len(tickets) == len(read):
            alike[tickets].append(reading)
    return ((readings, dict(zip(least_stakes, tickets, strict=True))) for tickets, readings in alike.items())


@cache
def _candidates(game: str) -> tuple[list[Number], NDArray[Any]]:
    """The numbers, and a row of their indices for each formula. No game's payout depends on their order."""
    modulus, places, any_divisor_to, _ = FAMILIES[game]
    divisors = {*range(1, any_divisor_to + 1), *(base**power for base in (2, 10, modulus) for power in range(64))}
    numbers = [Number(1, over, modulus) for over in sorted(divisors) if over * modulus <= WORDS]
    if modulus.bit_count() > 1:  # for a power of two, this is one of the shifts
        numbers.append(Number(modulus, WORDS, modulus))
    return numbers, np.array(list(combinations(range(len(numbers)), len(places))), np.uint8)


def _sieve(game: str, bets: Sequence[tuple[Sample, Ticket]], delay: int) -> NDArray[Any]:
    """Tries all of a game's rows at once, allowing for any rounding, until at most one is left."""
    (numbers, rows), (modulus, places, *_) = _candidates(game), FAMILIES[game]
    divisors = np.array([[number.over] for number in numbers if number.times == 1], np.uint64)
    for sample, ticket in bets:
        if len(rows) <= 1:
            break
        words, plays, won = draw(sample.seeds[delay], sample.app_id, ticket.plays), ticket.plays, sample.winnings
        scaled = np.array([[word * modulus >> 64 for word in words]], np.uint64)
        values = np.vstack([np.array(words, np.uint64) // divisors % modulus, scaled])
        packed = sum((values * place)[column] for column, place in zip(rows.T, places, strict=True))
        totals = _multipliers(ticket.wager, packed).sum(axis=1)
        rounded_away = 99 * min(plays, won)  # hundredths of a unit; a play that wins, wins at least one unit
        least, most = -(-100 * won * plays // sample.stake), (100 * won + rounded_away) // (sample.stake // plays)
        rows = rows[(least <= totals) & (totals <= most)]
    return rows


def _multipliers(wager: Any, words: Any) -> Any:
    if isinstance(wager, Crash):
        return np.where(words >= wager.lowest_winning_word, wager.target, 0)
    return np.array(wager.multipliers(range(wager.period))).take(words.astype(np.intp))


def _exact_fit(readings: list[Formula], row: NDArray[Any], bets: Sequence[tuple[Sample, Ticket]]) -> Fit | None:
    formula, family = readings[0], FAMILIES.get(readings[0].game)
    numbers = tuple(_candidates(formula.game)[0][index] for index in row)
    if family and tuple(number.over for number in numbers) != family.places:
        formula = formula._replace(numbers=numbers)
    roundings = list(_ROUNDINGS) if family else [""]
    for (app_id, _, stake, winnings, seeds), ticket in bets:
        if family:
            paid = formula.multipliers(ticket, seeds[formula.delay], app_id)
            roundings = [name for name in roundings if _ROUNDINGS[name](stake, paid) == winnings]
        if not roundings or (not family and ticket.winnings(stake, seeds[formula.delay], app_id) != winnings):
            return None
    choices: dict[str, set[Any]] = {
        "the bytes of unused selections": {reading.numbering for reading in readings},
        "the place of the plays byte": {reading.plays_first for reading in readings},
        "the rounding": set(roundings),
    }
    return Fit(formula._replace(rounding=roundings[0]), [what for what, ways in choices.items() if len(ways) > 1])
