"""A bet's `params`, and what they win."""

from dataclasses import dataclass

from zbc_apps.games.catalogue import BUILT_IN_GAMES, game_named, misbehaviour
from zbc_apps.games.draw import draw
from zbc_apps.games.game import Wager

MOST_PLAYS = 100


@dataclass(frozen=True, slots=True)
class Ticket:
    """What a bet's `params` ask for."""

    game: str
    wager: Wager
    plays: int

    @property
    def name(self) -> str:
        """In words that start with the game's name, whether or not a plug-in's wager does."""
        own = self.wager.name
        return own if f"{own} ".startswith(f"{self.game} ") else f"{self.game} {own}"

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


class _PluginTicket(Ticket):
    """The pool's safety rests on a game keeping within its stated multipliers, so another package's is held to them."""

    def winnings(self, stake: int, seed: bytes, app_id: int) -> int:
        try:
            winnings = super().winnings(stake, seed, app_id)
        except Exception as error:
            raise misbehaviour(self.game, f"raises {type(error).__name__} on bet {app_id}: {error}") from error
        most = stake * min(self.wager.top_multiplier, self.wager.cap_multiplier) // 100
        if type(winnings) is not int or not 0 <= winnings <= most:
            raise misbehaviour(self.game, f"pays {winnings!r} on bet {app_id}, and not an integer from 0 to {most}")
        return winnings


def new_ticket(game_name: str, wager: Wager, plays: int) -> Ticket:
    return (Ticket if game_name in BUILT_IN_GAMES else _PluginTicket)(game_name, wager, plays)


_valid_tickets: dict[tuple[str, bytes | None], Ticket] = {}
"""Those read so far. Only valid ones are kept, so no input can make it grow past the games' own selections."""


def read_ticket(game_name: str, params: bytes | None) -> Ticket | None:
    """None unless `params` are a valid selection, then at most a valid number of plays."""
    if (known := _valid_tickets.get((game_name, params))) is not None:
        return known
    game = game_named(game_name)
    if params is None or len(params) > game.selection_size + 1:
        return None
    wager = game.wagers.get(params[: game.selection_size])
    plays = params[-1] if len(params) > game.selection_size else 1
    if wager is None or not 1 <= plays <= MOST_PLAYS:
        return None
    return _valid_tickets.setdefault((game_name, params), new_ticket(game_name, wager, plays))
