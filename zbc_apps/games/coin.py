"""Heads or tails."""

from zbc_apps.games.game import Game, Outcome, PeriodicWager

SIDES = ("heads", "tails")
PAYS = 198


class Coin(PeriodicWager):
    period = len(SIDES)

    def __init__(self, side: int) -> None:
        super().__init__([side], f"coin {SIDES[side]}")
        self.side = side

    def multiplier(self, word: int) -> int:
        return PAYS if word % self.period == self.side else 0

    def outcome(self, word: int) -> Outcome:
        return {"side": self.describe(word)}

    def describe(self, word: int) -> str:
        return SIDES[word % self.period]


COIN = Game("coin", 1, "heads | tails", lambda: map(Coin, range(len(SIDES))))
