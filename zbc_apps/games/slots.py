"""Three reels of eight symbols."""

from zbc_apps.games.game import Game, Outcome, PeriodicWager

SEVEN = 7
SEVENS_PAY = 5000
TRIPLE_PAYS = 1500
PAIR_PAYS = 180
_LABELS = {SEVENS_PAY: "three sevens", TRIPLE_PAYS: "other triple", PAIR_PAYS: "two alike", 0: "lose"}


def reels(word: int) -> list[int]:
    return [word % 8, word // 8 % 8, word // 64 % 8]


class Slots(PeriodicWager):
    period = 8**3

    def __init__(self) -> None:
        super().__init__([], "slots")

    def multiplier(self, word: int) -> int:
        symbols = set(reels(word))
        if symbols == {SEVEN}:
            return SEVENS_PAY
        return {1: TRIPLE_PAYS, 2: PAIR_PAYS, 3: 0}[len(symbols)]

    def label(self, word: int) -> str:
        return _LABELS[self.multiplier(word)]

    def outcome(self, word: int) -> Outcome:
        return {"reels": reels(word)}

    def describe(self, word: int) -> str:
        return " ".join(f"[{symbol}]" for symbol in reels(word))


SLOTS = Game("slots", 0, "(no selection)", lambda: [Slots()])
