"""A single-zero wheel, and a bet on a number or a colour."""

from collections.abc import Container, Iterator

from zbc_apps.games.game import Game, Outcome, PeriodicWager

POCKETS = 37
RED = frozenset({1, 3, 5, 7, 9, 12, 14, 16, 18, 19, 21, 23, 25, 27, 30, 32, 34, 36})
BLACK = frozenset(range(1, POCKETS)) - RED
NUMBER_PAYS = 3600
COLOUR_PAYS = 200


class Roulette(PeriodicWager):
    period = POCKETS
    cap_multiplier = NUMBER_PAYS  # ZooBC caps a colour bet as if it were on a number

    def __init__(self, selection: tuple[int, int], name: str, pockets: Container[int], pays: int) -> None:
        super().__init__(selection, f"roulette {name}")
        self.pockets = pockets
        self.pays = pays

    def multiplier(self, word: int) -> int:
        return self.pays if word % POCKETS in self.pockets else 0

    def outcome(self, word: int) -> Outcome:
        pocket = word % POCKETS
        return {"pocket": pocket, "colour": "red" if pocket in RED else "black" if pocket in BLACK else "green"}

    def describe(self, word: int) -> str:
        return "{pocket} {colour}".format(**self.outcome(word))


def _wagers() -> Iterator[Roulette]:
    for number in range(POCKETS):
        yield Roulette((0, number), str(number), [number], NUMBER_PAYS)
    yield Roulette((1, 0), "red", RED, COLOUR_PAYS)
    yield Roulette((1, 1), "black", BLACK, COLOUR_PAYS)


ROULETTE = Game("roulette", 2, "red | black | 0..36", _wagers)
