"""Amounts as people read and type them. ZBC has eight decimals; other tokens are shown in atomic units."""

import re

from zbc_apps.errors import InputError, quoted
from zbc_apps.wire.integers import MAX

ZBC = 0
"""The token that fees are paid in."""
DECIMALS = 8
COIN = 10**DECIMALS


def format_amount(amount: int, token: int = ZBC) -> str:
    if token != ZBC:
        return f"{amount:,} units"
    whole, fraction = divmod(abs(amount), COIN)
    decimals = f"{fraction:0{DECIMALS}}".rstrip("0").ljust(2, "0")
    return f"{'-' if amount < 0 else ''}{whole:,}.{decimals} ZBC"


def format_token(token: int) -> str:
    return "ZBC" if token == ZBC else f"token {token}"


def parse_amount(text: str, token: int = ZBC) -> int:
    """Atomic units, from ZBC such as `1.5`, or from a whole number of another token's units."""
    decimals = DECIMALS if token == ZBC else 0
    number = text.strip().upper().removesuffix("ZBC" if token == ZBC else "UNITS").rstrip()
    parts = re.fullmatch(r"(?=\.?[0-9])([0-9]{0,30})(?:\.([0-9]{0,30}))?", number)
    if parts is None:
        raise InputError(f"{quoted(text)} is not an amount; write it like 1500 or 1.5, with no sign or separators")
    whole, fraction = parts[1], (parts[2] or "").rstrip("0")
    if len(fraction) > decimals:
        unit = "ZBC has 8 decimals" if token == ZBC else "tokens other than ZBC are counted in whole atomic units"
        raise InputError(f"{quoted(text)} has too many decimals: {unit}")
    amount = int("0" + whole + fraction.ljust(decimals, "0"))
    if amount > MAX:
        raise InputError(f"{quoted(text)} is above the largest amount, {format_amount(MAX, token)}")
    return amount
