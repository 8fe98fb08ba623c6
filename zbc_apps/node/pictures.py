"""Geometry for the explorer's SVG. The templates do the drawing."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from zbc_apps.analysis.trend import Span

WHEEL = (
    *(0, 32, 15, 19, 4, 21, 2, 25, 17, 34, 6, 27, 13, 36, 11, 30, 8, 23, 10),
    *(5, 24, 16, 33, 1, 20, 14, 31, 9, 22, 18, 29, 7, 28, 12, 35, 3, 26),
)
"""Clockwise from zero. The colours alternate, starting with red."""

_LONGEST_CAPTION = 6
_CORNERS = [(-1, -1), (1, 1), (1, -1), (-1, 1)]
PIPS = {face: [*_CORNERS, (-1, 0), (1, 0)][: face // 2 * 2] + [(0, 0)] * (face % 2) for face in range(1, 7)}


class Series(NamedTuple):
    path: str
    """In a box 1000 wide and 100 high."""
    first: int
    last: int
    low: int
    high: int


def series(spans: Sequence[Span], last: int) -> Series:
    """Steps, not slopes: a value holds until the block that changes it."""
    first, low, high = spans[0].height, min(span.low for span in spans), max(span.high for span in spans)

    def y(value: int) -> str:
        return f"{95 - 90 * (value - low) / (high - low) if high > low else 50 if high else 95:.1f}"

    steps = (
        f"H{1000 * (span.height - first) / max(1, last + 1 - first):.1f}"
        + "".join(f"V{y(value)}" for value in ((span.low, span.high) if span.low != span.high else ()) + (span.last,))
        for span in spans
    )
    return Series(f"M0 {y(spans[0].last)}{''.join(steps)}H1000", first, last, low, high)


def crash_curve(point: str) -> list[tuple[float, float]]:
    """The climb to a crash point, in a box 100 wide and high."""
    extent = 1 - 0.75 / float(point)
    return [(round(8 + 8.4 * extent * step, 1), round(92 - 0.6 * (extent * step) ** 2, 1)) for step in range(11)]


def caption(game: str, outcome: Mapping[str, object]) -> str:
    """A few characters for a game with no picture of its own. By default they are its outcome's first short value."""
    if game == "aliquot":
        quote = Fraction(str(outcome["quote"]))
        return ("<0.01" if 0 < quote < Fraction(1, 100) else f"{float(quote):.2f}") + "\N{MULTIPLICATION SIGN}"
    texts = map(str, [outcome["winner"]] if game == "andar-bahar" else outcome.values())
    return next((text for text in texts if len(text) <= _LONGEST_CAPTION), "?")
