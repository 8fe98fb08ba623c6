"""The games, one to a file. These names are what a plug-in game imports; the rest of the package is internal."""

from zbc_apps.games.catalogue import game_named
from zbc_apps.games.game import Chance, Game, MultiplierWager, PeriodicWager, Wager

__all__ = ["Chance", "Game", "MultiplierWager", "PeriodicWager", "Wager", "game_named"]
