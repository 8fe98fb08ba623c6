"""Two dice, and a bet on their total."""

from collections.abc import Container, Iterator

from zbc_apps.games.game import Game, Outcome, PeriodicWager


def roll(word: int) -> tuple[int, int]:
    return word % 6 + 1, word // 6 % 6 + 1


class Dice(PeriodicWager):
    period = 36

    def __init__(self, selection: tuple[int, int], name: str, totals: Container[int], pays: int, alias: str) -> None:
        super().__init__(selection, f"dice {name}", [f"dice {alias}"])
        self.totals = totals
        self.pays = pays

    def multiplier(self, word: int) -> int:
        return self.pays if sum(roll(word)) in self.totals else 0

    def outcome(self, word: int) -> Outcome:
        return {"dice": list(roll(word))}

    def describe(self, word: int) -> str:
        first, second = roll(word)
        return f"{first} + {second} = {first + second}"


def _wagers() -> Iterator[Dice]:
    yield Dice((0, 0), "under", range(2, 7), 228, alias="under 7")
    yield Dice((1, 0), "over", range(8, 13), 228, alias="over 7")
    yield Dice((2, 0), "lucky 7", [7], 570, alias="lucky")
    for total in range(2, 13):
        yield Dice((3, total), f"total {total}", [total], 3420 // (6 - abs(7 - total)), alias=str(total))


DICE = Game("dice", 2, "under | over | lucky 7 | total 2..12", _wagers)
