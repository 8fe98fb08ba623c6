"""Text that people paste."""

import re

INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
"""What web pages, chats and editors slip into text: soft hyphens, zero-width characters and marks of direction."""


def tidy(text: str) -> str:
    """Without invisible characters, or the white space around it."""
    return (text if text.isascii() else INVISIBLE.sub("", text)).strip()
