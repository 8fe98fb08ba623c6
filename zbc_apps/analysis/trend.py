"""One pool's balance and debts over a chain of any length, in bounded memory and without losing a low or a high."""

from collections import deque
from typing import NamedTuple

from zbc_apps.host.history import PoolPoint
from zbc_apps.protocol.events import EventKind

_MOST_SPANS = 400
_SIGNS = {EventKind.DEPOSIT: (1, 0), EventKind.STAKE: (1, 0), EventKind.DRAWN: (0, 1), EventKind.PAID: (-1, -1)}
"""What each kind of event does to the balance and to the debts."""


class Span(NamedTuple):
    """A value over some blocks, as each left it."""

    height: int
    """The first of them."""
    low: int
    high: int
    last: int


class Trend:
    """Values are counted from 0 at the first block, and only the blocks that change them are noted."""

    def __init__(self) -> None:
        self.latest = PoolPoint(-1, 0, 0)
        self._recent = deque[PoolPoint]()
        """Those that a rollback could still undo."""
        self._last_folded = self.latest
        self._folded = _Spans(), _Spans()

    def note(self, height: int, kind: EventKind, amount: int) -> None:
        if signs := _SIGNS.get(kind):
            before, balance, owed = self.latest
            if before == height:
                self._recent.pop()
            self.latest = PoolPoint(height, balance + signs[0] * amount, owed + signs[1] * amount)
            self._recent.append(self.latest)

    def fold_below(self, height: int) -> None:
        while self._recent and self._recent[0].height < height:
            self._last_folded = self._recent.popleft()
            _fold(self._last_folded, self._folded)

    def cut_back(self, height: int) -> None:
        while self._recent and self._recent[-1].height > height:
            self._recent.pop()
        self.latest = self._recent[-1] if self._recent else self._last_folded

    def spans(self) -> tuple[list[Span], list[Span]]:
        """Of the balance, and of the debts."""
        both = self._folded[0].copy(), self._folded[1].copy()
        for point in self._recent:
            _fold(point, both)
        return both[0].spans, both[1].spans


class _Spans:
    def __init__(self, spans: list[Span] | None = None, width: int = 1) -> None:
        self.spans = spans or []
        self._width = width

    def copy(self) -> "_Spans":
        return _Spans(list(self.spans), self._width)

    def add(self, span: Span) -> None:
        if self.spans and (before := self.spans[-1]).height // self._width == span.height // self._width:
            self.spans[-1] = Span(before.height, min(before.low, span.low), max(before.high, span.high), span.last)
            return
        self.spans.append(span)
        if len(self.spans) > _MOST_SPANS:
            narrow, self.spans, self._width = self.spans, [], 2 * self._width
            for each in narrow:
                self.add(each)


def _fold(point: PoolPoint, both: tuple[_Spans, _Spans]) -> None:
    for spans, value in zip(both, (point.balance, point.owed), strict=True):
        spans.add(Span(point.height, value, value, value))
