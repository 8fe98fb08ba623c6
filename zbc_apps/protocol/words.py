"""Bets as people say them, such as `roulette red` or `crash 2.28`. No rule depends on these."""

import re
from collections.abc import Iterable
from functools import cache

from zbc_apps.errors import InputError, quoted
from zbc_apps.games.catalogue import BUILT_IN_GAMES, all_games
from zbc_apps.games.game import Game, Wager
from zbc_apps.games.tickets import MOST_PLAYS, Ticket, new_ticket
from zbc_apps.wire.primitives import check_integer


def parse_ticket(words: str, plays: int = 1) -> Ticket:
    game = find_game(words)
    wager = _wagers_by_words(game).get(_normalise(words))
    if wager is None:
        raise InputError(f"{quoted(words)} is not a bet; {game.name} takes {game.usage}")
    return new_ticket(game.name, wager, check_integer("plays", plays, 1, MOST_PLAYS))


def find_game(words: str) -> Game:
    """The game that a bet's words start with. Plug-ins are loaded only if the words are not a built-in bet."""
    if not isinstance(words, str):
        raise InputError(f"a bet is given in words, such as 'roulette red', not as {quoted(words)}")
    typed = _normalise(words)
    game = _longest_match(typed, BUILT_IN_GAMES.values())
    if game is None or typed not in _wagers_by_words(game):
        game = _longest_match(typed, all_games().values())
    if game is None:
        raise InputError(f"{quoted(words)} names no game; the games are {', '.join(all_games())}")
    return game


def is_a_games_name(words: str) -> bool:
    return _normalise(words) == _normalise(find_game(words).name)


def _longest_match(typed: str, games: Iterable[Game]) -> Game | None:
    matches = [game for game in games if f"{typed} ".startswith(f"{_normalise(game.name)} ")]
    return max(matches, key=lambda game: len(game.name), default=None)


@cache
def _wagers_by_words(game: Game) -> dict[str, Wager]:
    return {
        _normalise(words): wager
        for wager in game.wagers.values()
        for words in (Ticket(game.name, wager, 1).name, *wager.aliases)
    }


def _normalise(words: str) -> str:
    """Numbers are compared as text, never as floats: `02.50x` becomes `2.5`. `00` is not `0`."""
    tokens = re.sub(r"(?<=[a-z])[-_]|(?<=step)", " ", words.lower()).split()
    return " ".join(
        re.sub(r"^(?:0+(?=[1-9]))?(\d+?)(?:(\.\d*[1-9])0*|\.0*)?x?$", r"\1\2", token[:64]) for token in tokens
    )
