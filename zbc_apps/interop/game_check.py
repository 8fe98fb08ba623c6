"""Testing a game before a chain relies on it. Passing is evidence, not proof: only a sample of words is tried."""

import json
import math
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NoReturn

from zbc_apps.games.catalogue import fingerprint
from zbc_apps.games.draw import WORDS, splitmix64
from zbc_apps.games.game import Game, MultiplierWager, PeriodicWager, Wager

_EDGE_WORDS = (*range(8), 2**32, 2**53 + 1, 2**63 - 1, 2**63, WORDS - 2, WORDS - 1)
_STAKES = (1, 99, 10**8 + 1, 2**62 + 1)
_WORDS_IN_ALL = 400_000
_FEWEST_WORDS = 2000
_LONGEST_PERIOD = 2**20
_IMPOSSIBLE = math.log(1e12)
"""An honest game fails one comparison of frequencies less than once in a million million."""


class _FailedError(Exception):
    pass


def check_game(game: Game) -> dict[str, str]:
    """Why, for each check that fails."""
    words = splitmix64(1, max(_FEWEST_WORDS, _WORDS_IN_ALL // len(game.wagers) // 2))
    failures = {}
    for name, (test, _) in CHECKS.items():
        for wager in game.wagers.values():
            try:
                test(wager, words)
            except Exception as error:
                cause = error if isinstance(error, _FailedError) else f"it raises {type(error).__name__}: {error}"
                failures[name] = f"{wager.name}: {cause}"
                break
    if not failures and _fingerprint_elsewhere(game.name) != fingerprint(game):
        failures["repeatable"] = "it has another fingerprint in another process"
    return failures


class _Whole(int):
    """An integer that objects to meeting a float, as does whatever is worked out from it."""

    def _object(self, *_other: object) -> NoReturn:
        raise _FailedError("it divides with / or uses a float, whose rounding can differ between machines")

    __truediv__ = __rtruediv__ = __float__ = _object


def _tracked(name: str) -> Callable[[_Whole, Any], Any]:
    def operate(self: _Whole, other: Any) -> Any:
        if isinstance(other, float):
            self._object()
        result = getattr(int, name)(self, other)
        return _Whole(result) if type(result) is int else result

    return operate


_ARITHMETIC = ("add", "sub", "mul", "floordiv", "mod", "and", "or", "xor", "rshift", "lshift")
for _name in (*_ARITHMETIC, *(f"r{each}" for each in _ARITHMETIC), "lt", "le", "gt", "ge"):
    setattr(_Whole, f"__{_name}__", _tracked(f"__{_name}__"))


def _integers(wager: Wager, words: Sequence[int]) -> None:
    results = [wager.cap_multiplier, wager.top_multiplier]
    for word in map(_Whole, (*_EDGE_WORDS, *words[:100])):
        results.append(wager.winnings(_Whole(_STAKES[-1]), [word]))
        if isinstance(wager, MultiplierWager):
            results.append(wager.multiplier(word))
    for result in results:
        if type(result) not in (int, _Whole):
            raise _FailedError(f"it gives {result!r}, which is not an integer")


def _repeatable(wager: Wager, words: Sequence[int]) -> None:
    forwards, backwards = ({word: wager.winnings(10**8, [word]) for word in words[:500][::way]} for way in (1, -1))
    for word, winnings in forwards.items():
        if backwards[word] != winnings:
            raise _FailedError(f"the word {word} wins {winnings} once, and {backwards[word]} another time")
        # A periodic wager settles bets from a table of its first period.
        if isinstance(wager, PeriodicWager) and wager.multiplier(word) != wager.multiplier(word % wager.period):
            raise _FailedError(f"the word {word} does not pay as the same word modulo its period does")


def _cap(wager: Wager, words: Sequence[int]) -> None:
    multiplier = min(wager.cap_multiplier, wager.top_multiplier)
    best = max((*_EDGE_WORDS, *words), key=lambda word: wager.winnings(10**8, [word]))
    for plays in ([best] * 100, [best], words[:100], *([word] for word in (*_EDGE_WORDS, *words[:50]))):
        for stake in _STAKES:
            if not 0 <= (won := wager.winnings(stake, plays)) <= (most := stake * len(plays) * multiplier // 100):
                raise _FailedError(f"{len(plays)} plays of {stake} win {won}, and its cap allows 0 to {most}")


def _chances(wager: Wager, words: Sequence[int]) -> None:
    stated: dict[Fraction, Fraction] = {}
    for _, probability, payout in wager.chances():
        if isinstance(probability, float) or isinstance(payout, float) or probability < 0:
            raise _FailedError("its chances must be exact fractions, and not negative")
        stated[Fraction(payout)] = stated.get(payout, Fraction()) + probability
    if (total := sum(stated.values())) != 1:
        raise _FailedError(f"its chances add up to {total}, and not to 1")
    is_exact = isinstance(wager, PeriodicWager) and wager.period <= _LONGEST_PERIOD
    tried = range(wager.period) if isinstance(wager, PeriodicWager) and is_exact else words
    stake = 10**4 * math.lcm(*(payout.denominator for payout in stated))  # so that no payout is rounded
    seen = {Fraction(won, stake): n for won, n in Counter(wager.winnings(stake, [word]) for word in tried).items()}
    for payout in {*stated, *seen}:
        chance, share = stated.get(payout, Fraction()), Fraction(seen.get(payout, 0), len(tried))
        if share != chance and (is_exact or len(tried) * _divergence(share, chance) > _IMPOSSIBLE):
            raise _FailedError(f"it pays {payout}x on {float(share):.4%} of words, not {float(chance):.4%}")


def _divergence(share: Fraction, chance: Fraction) -> float:
    """By Chernoff's bound, n words stray this far from a chance with probability at most exp(-n times this)."""
    sides = ((share, chance), (1 - share, 1 - chance))
    return sum(float(seen) * math.log(seen / stated) if stated else math.inf for seen, stated in sides if seen)


def _receipts(wager: Wager, words: Sequence[int]) -> None:
    for word in (*_EDGE_WORDS, *words[:20]):
        json.loads(json.dumps(dict(wager.outcome(word))), parse_float=_Whole()._object)
        if not isinstance(wager.describe(word), str):
            raise _FailedError(f"it does not describe the word {word} in text")


def _fingerprint_elsewhere(name: str) -> str:
    """Another hash seed there shows up any reliance on `hash` or on the order of a set."""
    program = (
        "import sys; from zbc_apps.games import catalogue; "
        "print(catalogue.fingerprint(catalogue.game_named(sys.argv[1])))"
    )
    environment = os.environ | {"PYTHONHASHSEED": "random", "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, "-P", "-c", program, name], env=environment, capture_output=True, text=True)
    return done.stdout.strip().rpartition("\n")[2]


CHECKS = {
    "integers": (_integers, "its winnings are whole numbers, worked out with no float"),
    "repeatable": (_repeatable, "the same words always win the same, in any order and in another process"),
    "cap": (_cap, "it never wins less than nothing, or more than its largest multiplier allows"),
    "chances": (_chances, "it pays as often, and as much, as its chances say"),
    "receipts": (_receipts, "its outcomes and descriptions can go in a receipt"),
}
