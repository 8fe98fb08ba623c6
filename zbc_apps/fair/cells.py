"""What a table's cell says, in any usual style of writing numbers."""

import re
from collections.abc import Sequence
from decimal import ROUND_DOWN, ROUND_HALF_UP, Decimal
from functools import lru_cache

Readings = tuple[Decimal, ...]
"""`1,150` has two. Either may agree with a result, as a wrong guess would accuse an honest operator."""

_HASH = re.compile(r"(?<![0-9a-z])(?:0x)?([0-9a-f]{64})(?![0-9a-z])")
_BLANK = re.compile(r"[\W_]*|n/?a|#n/a|nan|null|none|nil|undefined|pending|hidden", re.IGNORECASE)
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|average|mean):?", re.IGNORECASE)
_WRAPPING = re.compile(r"""^[\s'"=#x\u00d7]+|[\s'"x\u00d7]+$""", re.IGNORECASE)
_NUMBER_STYLES = [
    (re.compile(rf"([0-9]{{1,20}}|[1-9][0-9]{{0,2}}(?:[{groups}][0-9]{{2,3}}){{0,5}}[{groups}][0-9]{{3}})?"
                rf"(?:[{mark}]([0-9]{{0,25}}))?(e[+-]?[0-9]{{1,2}})?"))
    for mark, groups in ((".", ", '_\u2019"), (",", ". '_\u2019"))
]  # fmt: skip
_DIGITS_THAT_PROGRAMS_KEEP = 6
_CENT = Decimal("0.01")


def is_blank(cell: str) -> bool:
    return bool(_BLANK.fullmatch(cell))


def is_total(cells: Sequence[str]) -> bool:
    """A spreadsheet's last row, which has a label and then sums."""
    return bool(_TOTAL.fullmatch(next(filter(None, cells), ""))) and not any(map(hash_in, cells))


def hash_in(cell: str) -> bytes | None:
    found = _HASH.search(cell.lower()) if len(cell) >= 64 else None
    return bytes.fromhex(found[1]) if found else None


@lru_cache(maxsize=2**14)
def readings(cell: str) -> Readings:
    """Empty if it is not a number. An `x` or a `#` around it is ignored."""
    text, found = " ".join(_WRAPPING.sub("", cell).lower().split()) if len(cell) < 60 else "", []
    for style in _NUMBER_STYLES:
        if (parts := style.fullmatch(text)) and (parts[1] or parts[2]):
            whole = re.sub(r"\D", "", parts[1] or "0")
            found.append(Decimal(f"{whole}.{parts[2] or ''}{parts[3] or ''}"))
    return tuple(dict.fromkeys(found))


def whole_number(cell: str) -> int | None:
    """A spreadsheet or pandas may have written it as `4905010.0`."""
    if cell.isascii() and cell.isdigit() and len(cell) <= 20:
        return int(cell)
    largest = max(readings(cell), default=None)
    return int(largest) if largest is not None and largest < 10**20 and largest == int(largest) else None


def shows(recorded: Readings, hundredths: int) -> bool:
    """Whether a recorded multiplier is this result, allowing for the digits that a program adds or drops."""
    result = Decimal(hundredths) * _CENT
    return result in recorded or any(_is_nearly(each, result) for each in recorded if each < 10**20)


def _is_nearly(value: Decimal, result: Decimal) -> bool:
    _, digits, exponent = value.as_tuple()
    if isinstance(exponent, int) and exponent < -2:
        return result in (value.quantize(_CENT, ROUND_DOWN), value.quantize(_CENT, ROUND_HALF_UP))
    return len(digits) >= _DIGITS_THAT_PROGRAMS_KEEP and result.quantize(value, ROUND_HALF_UP) == value
