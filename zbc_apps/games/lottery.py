"""One number in a hundred."""

from zbc_apps.games.game import Game, Outcome, PeriodicWager

NUMBERS = 100
PAYS = 9000


class Lottery(PeriodicWager):
    period = NUMBERS

    def __init__(self, number: int) -> None:
        super().__init__([number], f"lottery {number}")
        self.number = number

    def multiplier(self, word: int) -> int:
        return PAYS if word % NUMBERS == self.number else 0

    def outcome(self, word: int) -> Outcome:
        return {"number": word % NUMBERS}

    def describe(self, word: int) -> str:
        return f"number {word % NUMBERS}"


LOTTERY = Game("lottery", 1, "0..99", lambda: map(Lottery, range(NUMBERS)))
