"""Text as people read, type and paste it, and dates in UTC. Nothing here reads a clock."""

import re
from datetime import date

from zbc_apps.errors import InputError, quoted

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
