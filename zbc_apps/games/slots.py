"""Three reels of eight symbols."""

from zbc_apps.games.game import Game, Outcome, PeriodicWager

SEVEN = 7
PAYS = {"three sevens": 5000, "other triple": 1500, "two alike": 180, "lose": 0}


def reels(word: int) -> list[int]:
    return [word % 8, word // 8 % 8, word // 64 % 8]


class Slots(PeriodicWager):
    period = 8**3

    def __init__(self) -> None:
        super().__init__([], "slots")

    def label(self, word: int) -> str:
        symbols = set(reels(word))
        if symbols == {SEVEN}:
            return "three sevens"
        return {1: "other triple", 2: "two alike", 3: "lose"}[len(symbols)]

    def multiplier(self, word: int) -> int:
        return PAYS[self.label(word)]

    def outcome(self, word: int) -> Outcome:
        return {"reels": reels(word)}

    def describe(self, word: int) -> str:
        return " ".join(f"[{symbol}]" for symbol in reels(word))


SLOTS = Game("slots", 0, "(no selection)", lambda: [Slots()])
