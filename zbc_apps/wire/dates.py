"""Unix times as people read and type them, always in UTC. Nothing here reads a clock."""

import re
from datetime import date

from zbc_apps.errors import InputError, quoted

DAY = 86_400
_EPOCH = date(1970, 1, 1).toordinal()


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
