"""Counting a replay's paid no-ops, as a wrong rule for a game's selections turns its real bets into them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from zbc_apps.consensus.validator import Candidate, Inspection
from zbc_apps.protocol.events import Event, EventKind, NoOp


class NoOpCount:
    def __init__(self) -> None:
        self.by_game: dict[str, Counter[str]] = defaultdict(Counter)
        """Then by reason."""
        self._transactions = Counter[str]()

    def count_block(self, inspections: Iterable[Inspection], events: Sequence[Event], deposits: int) -> None:
        """After its deposits, a block has one event for each solo transaction."""
        games, noop = [each.game for each in inspections if type(each) is Candidate], EventKind.NOOP
        if games:
            self._transactions.update(games)
        for game, event in zip(games, events[deposits:], strict=False):
            if event.kind is noop:
                self.by_game[game][NoOp(event.amount).code] += 1

    def warnings(self) -> list[str]:
        """A node's mempool refuses no-ops, so a real chain has few."""
        return [
            f"{count:,} of {self._transactions[game]:,} {game} bets were {reason} no-ops: {_likely_cause(reason)}"
            for game, reasons in sorted(self.by_game.items())
            for reason, count in reasons.items()
            if 2 * count > self._transactions[game]
        ]


def _likely_cause(reason: str) -> str:
    if reason == NoOp.MALFORMED_BET.code:
        return "this chain's selection bytes may differ from the ones chosen here"
    return "check the opening pools, the deposits and the chain's parameters"
