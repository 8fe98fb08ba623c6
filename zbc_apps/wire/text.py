"""Text, dates in UTC and amounts, as people read, type and paste them. Nothing here reads a clock."""

import re
from datetime import date

from zbc_apps.errors import InputError, quoted
from zbc_apps.wire.primitives import COIN, DECIMALS, MAX, ZBC

INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
"""What web pages, chats and editors slip into text: soft hyphens, zero-width characters and marks of direction."""
DAY = 86_400
_UNITS = (DAY, "day"), (3600, "hour"), (60, "minute"), (1, "second")
_EPOCH = date(1970, 1, 1).toordinal()


def tidy(text: str) -> str:
    """Without invisible characters, or the white space around it."""
    return (text if text.isascii() else INVISIBLE.sub("", text)).strip()


def format_day(timestamp: int) -> str:
    """Such as `2027-01-15`. A time outside the years 1 to 9999 is given as a count of days."""
    ordinal = _EPOCH + timestamp // DAY
    return date.fromordinal(ordinal).isoformat() if 1 <= ordinal <= date.max.toordinal() else f"day {timestamp // DAY}"


def format_time(timestamp: int) -> str:
    minutes, seconds = divmod(timestamp % DAY, 60)
    return f"{format_day(timestamp)} {minutes // 60:02}:{minutes % 60:02}:{seconds:02} UTC"


def parse_day(text: str) -> int:
    """The day's first second."""
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text.strip()):
            return (date.fromisoformat(text.strip()).toordinal() - _EPOCH) * DAY
    except ValueError:
        pass
    raise InputError(f"{quoted(text)} is not a date; write it like 2027-01-15")


def format_wait(blocks: int, seconds: int) -> str:
    """Such as `155,520 blocks (27 days)`."""
    count, unit = next((seconds // size, unit) for size, unit in _UNITS if seconds >= 2 * size or size == 1)
    return f"{blocks:,} block{'s' * (blocks != 1)} ({count:,} {unit}{'s' * (count != 1)})"


def format_amount(amount: int, token: int = ZBC) -> str:
    """The decimals of other tokens are not known, so they are shown in atomic units."""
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
