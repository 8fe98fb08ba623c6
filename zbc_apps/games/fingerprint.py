"""A hash of what a game does, so that two nodes cannot run different code under one name unawares.

It covers each selection, its multipliers for the cap and the loss limit, and its winnings on fixed words and stakes.
Names and wording are left out. It guards against mistakes, and is no proof that two games are the same.
"""

import hashlib
from collections.abc import Iterator
from functools import cache

from zbc_apps.errors import ErrorCode, InputError, quoted
from zbc_apps.games.catalogue import game_named
from zbc_apps.games.draw import WORDS, splitmix64
from zbc_apps.games.game import Game, PeriodicWager, Wager

# Chains store fingerprints, so these never change.
_WORDS = (*range(64), *(2**bit for bit in range(6, 64)), WORDS - 1, *splitmix64(0, 389))
_STAKE = 1_000_000_007
_STAKES_OF_MANY_PLAYS = (1, 33, 99, 10**8, 2**56 + 1)
_LONGEST_PERIOD = 2**16


@cache
def fingerprint(game: Game) -> str:
    digest = hashlib.sha3_256(b"zbc-apps/game/1")
    try:
        for selection, wager in sorted(game.wagers.items()):
            digest.update(f"{selection.hex()} {' '.join(map(str, _behaviour(wager)))}\n".encode())
    except Exception as error:
        raise misbehaviour(game.name, f"raises {type(error).__name__}: {error}") from error
    return digest.hexdigest()


def require_game(name: str, expected: str) -> None:
    if (found := fingerprint(game_named(name))) != expected:
        raise InputError(
            f"the installed game {quoted(name)} has the fingerprint {found}, and this chain names {quoted(expected)}. "
            "Install the version that the chain uses",
            code=ErrorCode.GAME_MISMATCH,
        )


def misbehaviour(name: str, cause: str) -> InputError:
    return InputError(f"the game {quoted(name)} {cause}; see `zbc-apps games check`", code=ErrorCode.GAME_MISMATCH)


def _behaviour(wager: Wager) -> Iterator[int]:
    yield from (wager.cap_multiplier, wager.top_multiplier)
    every_outcome = range(min(wager.period, _LONGEST_PERIOD) if isinstance(wager, PeriodicWager) else 0)
    yield from (wager.winnings(_STAKE, [word]) for word in (*_WORDS, *every_outcome))
    yield from (wager.winnings(stake, _WORDS[-100:]) for stake in _STAKES_OF_MANY_PLAYS)
