"""The templates and their filters. Pages escape everything, and run no script."""

import re
from fractions import Fraction
from urllib.parse import urlencode

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse

from zbc_apps import ZBC, tools
from zbc_apps.node import pictures


def _multiple(fraction: str | Fraction) -> str:
    """To three figures at least, so that a small payout does not read as none."""
    value = float(Fraction(fraction))
    return (f"{value:,.2f}".rstrip("0").rstrip(".") if value >= 1 else f"{value:.3g}") + "\N{MULTIPLICATION SIGN}"


def _signed(amount: int | str, token: int | str = ZBC) -> str:
    sign = "+" if int(amount) > 0 else "\N{MINUS SIGN}" if int(amount) else ""
    return sign + tools.format_amount(abs(int(amount)), int(token))


def _address(account: bytes | str) -> str:
    return tools.format_address(bytes.fromhex(account) if isinstance(account, str) else account)


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("zbc_apps.node"), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
)
_templates.globals["pictures"] = pictures
_templates.filters.update(
    money=lambda amount, token=ZBC: tools.format_amount(int(amount), int(token)),
    signed=_signed,
    token=lambda token: tools.format_token(int(token)),
    address=_address,
    time=tools.format_time,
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
    shared = {"root": root, "read_only": node.mempool is None, "has_faucet": node.mempool and node.bank}
    page = _templates.get_template(f"{template}.html").render(shared | values)
    # A form that came back from the cache would repeat its last bet instead of placing a new one.
    return HTMLResponse(page.encode(errors="replace"), status, {"Cache-Control": "no-store"})


def redirect(request: Request, path: str) -> RedirectResponse:
    return RedirectResponse(request.scope["explorer_root"] + path, 303)
