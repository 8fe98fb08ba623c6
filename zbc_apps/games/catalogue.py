"""Every game by name: the built-in ones, and those that installed packages offer, with their fingerprints."""

import hashlib
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from zbc_apps.errors import ErrorCode, InputError, quoted
from zbc_apps.games.aliquot import ALIQUOT
from zbc_apps.games.andar_bahar import ANDAR_BAHAR
from zbc_apps.games.coin import COIN
from zbc_apps.games.crash import CRASH
from zbc_apps.games.dice import DICE
from zbc_apps.games.draw import WORDS, splitmix64
from zbc_apps.games.game import Game, PeriodicWager, Wager
from zbc_apps.games.lottery import LOTTERY
from zbc_apps.games.plinko import PLINKO
from zbc_apps.games.roulette import ROULETTE
from zbc_apps.games.slots import SLOTS

ZOOBC_GAMES = {16: DICE, 17: COIN, 18: ROULETTE, 19: SLOTS, 20: LOTTERY, 21: CRASH}
"""By app type."""
EXTRA_GAMES = (PLINKO, ANDAR_BAHAR, ALIQUOT)
"""A chain that wants one of these chooses its app type."""
BUILT_IN_GAMES = {game.name: game for game in (*ZOOBC_GAMES.values(), *EXTRA_GAMES)}

ENTRY_POINTS = "zbc_apps.games"

# Chains store fingerprints, so these never change.
_WORDS = (*range(64), *(2**bit for bit in range(6, 64)), WORDS - 1, *splitmix64(0, 389))
_STAKE = 1_000_000_007
_STAKES_OF_MANY_PLAYS = (1, 33, 99, 10**8, 2**56 + 1)
_LONGEST_PERIOD = 2**16


class Installed(NamedTuple):
    games: dict[str, Game]
    broken: dict[str, str]
    """Why each of the other entry points cannot be used."""


def game_named(name: str) -> Game:
    """The name only picks among the installed entry points, so no file can choose what is imported."""
    if game := BUILT_IN_GAMES.get(name) or installed().games.get(name):
        return game
    cause = installed().broken.get(name) or "install the package that offers it; `zbc-apps games` lists what is here"
    raise InputError(f"the game {quoted(name)} is not available: {cause}", code=ErrorCode.UNKNOWN_GAME)


def all_games() -> dict[str, Game]:
    return BUILT_IN_GAMES | installed().games


@cache
def installed() -> Installed:
    from importlib.metadata import entry_points  # slow to load, and most chains have no plug-in

    found = Installed({}, {})
    for entry in sorted(entry_points(group=ENTRY_POINTS), key=lambda entry: entry.name):
        try:
            game = _well_formed(entry.load())
        except Exception as error:  # one package's fault must not hide the others
            found.broken[entry.name] = f"{entry.value} does not load ({type(error).__name__}: {error})"
            continue
        if game.name in BUILT_IN_GAMES:
            found.broken[entry.name] = f"{entry.value} has the name of a built-in game"
        elif game.name in found.broken or found.games.setdefault(game.name, game) is not game:
            found.games.pop(game.name, None)
            found.broken[game.name] = "two installed packages offer a game of that name"
    return found


def _well_formed(game: object) -> Game:
    if not isinstance(game, Game):
        raise TypeError(f"it is a {type(game).__name__}, not a Game")
    if not (game.name.strip() and game.name.isprintable() and game.wagers):
        raise ValueError("a game needs a name and at least one wager")
    for selection, wager in game.wagers.items():
        if len(selection) != game.selection_size:
            raise ValueError(f"the selection of {wager.name} is not {game.selection_size} bytes long")
    return game


@cache
def fingerprint(game: Game) -> str:
    """A hash of what a game does, so that two nodes cannot run different code under one name unawares.

    It covers each selection, its multipliers for the cap and the loss limit, and its winnings on fixed words and
    stakes. Names and wording are left out. It guards against mistakes, and is no proof that two games are the same.
    """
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
