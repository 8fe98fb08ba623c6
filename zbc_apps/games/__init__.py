"""The table of games, and a bet's `params`. A new game is one file and one entry here."""

import re
from dataclasses import dataclass
from functools import cache

from zbc_apps.errors import InputError, quoted
from zbc_apps.games.aliquot import ALIQUOT
from zbc_apps.games.andar_bahar import ANDAR_BAHAR
from zbc_apps.games.coin import COIN
from zbc_apps.games.crash import CRASH
from zbc_apps.games.dice import DICE
from zbc_apps.games.draw import draw
from zbc_apps.games.game import Game, Wager
from zbc_apps.games.lottery import LOTTERY
from zbc_apps.games.plinko import PLINKO
from zbc_apps.games.roulette import ROULETTE
from zbc_apps.games.slots import SLOTS
from zbc_apps.primitives.integers import check_integer

ZOOBC_GAMES = {16: DICE, 17: COIN, 18: ROULETTE, 19: SLOTS, 20: LOTTERY, 21: CRASH}
"""By app type."""
EXTRA_GAMES = (PLINKO, ANDAR_BAHAR, ALIQUOT)
"""A chain that wants one of these chooses its app type."""
GAMES = {game.name: game for game in (*ZOOBC_GAMES.values(), *EXTRA_GAMES)}

MOST_PLAYS = 100


@dataclass(frozen=True, slots=True)
class Ticket:
    """What a bet's `params` ask for."""

    game: str
    wager: Wager
    plays: int

    @property
    def params(self) -> bytes:
        return self.wager.selection + (bytes([self.plays]) if self.plays > 1 else b"")

    @property
    def smallest_stake(self) -> int:
        """Each play stakes at least one atomic unit."""
        return self.plays

    def play_stake(self, stake: int) -> int:
        """The remainder stays in the pool."""
        return stake // self.plays

    def winnings(self, stake: int, seed: bytes, app_id: int) -> int:
        return self.wager.winnings(self.play_stake(stake), draw(seed, app_id, self.plays))


_valid_tickets: dict[tuple[str, bytes | None], Ticket] = {}
"""Those read so far. Only valid ones are kept, so no input can make it grow past the games' own selections."""


def read_ticket(game_name: str, params: bytes | None) -> Ticket | None:
    """None unless `params` are a valid selection, then at most a valid number of plays."""
    if (known := _valid_tickets.get((game_name, params))) is not None:
        return known
    game = GAMES[game_name]
    if params is None or len(params) > game.selection_size + 1:
        return None
    wager = game.wagers.get(params[: game.selection_size])
    plays = params[-1] if len(params) > game.selection_size else 1
    if wager is None or not 1 <= plays <= MOST_PLAYS:
        return None
    return _valid_tickets.setdefault((game_name, params), Ticket(game_name, wager, plays))


def parse_ticket(words: str, plays: int = 1) -> Ticket:
    """A bet as people say it, such as `roulette red` or `crash 2.28`."""
    if not isinstance(words, str):
        raise InputError(f"a bet is given in words, such as 'roulette red', not as {quoted(words)}")
    game = find_game(words)
    wager = _wagers_by_words(game).get(_normalise(words))
    if wager is None:
        raise InputError(f"{quoted(words)} is not a bet; {game.name} takes {game.usage}")
    return Ticket(game.name, wager, check_integer("plays", plays, 1, MOST_PLAYS))


def find_game(words: str) -> Game:
    """The game that a bet's words start with."""
    typed = f"{_normalise(words)} "
    for game in GAMES.values():
        if typed.startswith(f"{_normalise(game.name)} "):
            return game
    raise InputError(f"{quoted(words)} names no game; the games are {', '.join(GAMES)}")


@cache
def _wagers_by_words(game: Game) -> dict[str, Wager]:
    return {_normalise(words): wager for wager in game.wagers.values() for words in (wager.name, *wager.aliases)}


def _normalise(words: str) -> str:
    """Numbers are compared as text, never as floats: `02.50x` becomes `2.5`. `00` is not `0`."""
    tokens = re.sub(r"(?<=[a-z])[-_]|(?<=step)", " ", words.lower()).split()
    return " ".join(
        re.sub(r"^(?:0+(?=[1-9]))?(\d+?)(?:(\.\d*[1-9])0*|\.0*)?x?$", r"\1\2", token[:64]) for token in tokens
    )
