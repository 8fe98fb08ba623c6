"""The templates, their filters, and the geometry of their pictures. Pages escape everything, and run no script."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple
from urllib.parse import urlencode

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse

from zbc_apps.errors import AppsError
from zbc_apps.node.devnet import Devnet
from zbc_apps.node.view import FullNode
from zbc_apps.protocol.words import parse_ticket
from zbc_apps.wire.accounts import format_address
from zbc_apps.wire.primitives import ZBC
from zbc_apps.wire.text import format_amount, format_time, format_token, format_wait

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


def series(points: Sequence[tuple[int, int]]) -> Series:
    """Of heights and values. Steps, not slopes: a value holds until the block that changes it."""
    heights, values = zip(*points, strict=True)
    first, last, low, high = heights[0], heights[-1], min(values), max(values)

    def y(value: int) -> str:
        return f"{95 - 90 * (value - low) / (high - low) if high > low else 50 if high else 95:.1f}"

    steps = (f"H{1000 * (height - first) / (last + 1 - first):.1f}V{y(value)}" for height, value in points)
    return Series(f"M0 {y(values[0])}{''.join(steps)}H1000", first, last, low, high)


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


def _multiple(fraction: str | Fraction) -> str:
    """To three figures at least, so that a small payout does not read as none."""
    value = float(Fraction(fraction))
    return (f"{value:,.2f}".rstrip("0").rstrip(".") if value >= 1 else f"{value:.3g}") + "\N{MULTIPLICATION SIGN}"


def _multiplier(bet: str, word: str) -> str:
    """What one play paid for each unit staked, before any rounding."""
    return _multiple(Fraction(parse_ticket(bet).wager.winnings(100, [int(word)]), 100))


def _signed(amount: int | str, token: int | str = ZBC) -> str:
    sign = "+" if int(amount) > 0 else "\N{MINUS SIGN}" if int(amount) else ""
    return sign + format_amount(abs(int(amount)), int(token))


def _address(account: bytes | str) -> str:
    return format_address(bytes.fromhex(account) if isinstance(account, str) else account)


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("zbc_apps.node"), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
)
_templates.globals.update(
    WHEEL=WHEEL, PIPS=PIPS, crash_curve=crash_curve, caption=caption, wait=format_wait, multiplier=_multiplier
)
_templates.filters.update(
    money=lambda amount, token=ZBC: format_amount(int(amount), int(token)),
    signed=_signed,
    token=lambda token: format_token(int(token)),
    address=_address,
    time=format_time,
    count="{:,}".format,
    number=lambda fraction: float(Fraction(fraction)),
    percent=lambda fraction, digits=2: f"{float(Fraction(fraction)):.{digits}%}",
    multiple=_multiple,
    decimals=lambda text: re.sub(r"\b[0-9]+/[1-9][0-9]*\b", lambda found: _multiple(found[0]), text),
    query=lambda fields: "?" + urlencode({name: value for name, value in fields.items() if value not in (None, "")}),
    sentence=lambda text: text[:1].upper() + text[1:] + ("" if text.endswith(".") else "."),
)


def render(request: Request, template: str, status: int = 200, **values: object) -> HTMLResponse:
    node, root = request.app.state.node, request.scope["explorer_root"]
    is_devnet = isinstance(node, Devnet)
    shared = {"root": root, "read_only": not is_devnet, "has_faucet": is_devnet and node.bank}
    shared |= {"takes_transactions": isinstance(node, FullNode), "searched": request.query_params.get("q", "")}
    shared |= {"pruned_below": None}
    with suppress(AppsError):  # an error's page must not need the ledger
        reader = node.module.read()
        shared["pruned_below"] = reader.first_height if reader.is_pruned else None
    page = _templates.get_template(f"{template}.html").render(shared | values)
    # A form that came back from the cache would repeat its last bet instead of placing a new one.
    return HTMLResponse(page.encode(errors="replace"), status, {"Cache-Control": "no-store"})


def redirect(request: Request, path: str) -> RedirectResponse:
    return RedirectResponse(request.scope["explorer_root"] + path, 303)
