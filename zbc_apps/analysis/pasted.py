"""Pricing a Plinko table that the user pastes."""

import re
from fractions import Fraction

from zbc_apps.analysis.odds import Odds
from zbc_apps.errors import InputError, quoted
from zbc_apps.games.plinko import bucket_chances

_BUCKETS = range(2, 66)
_MULTIPLIER = re.compile(r"x?([0-9]{1,12}(?:\.[0-9]{0,12})?|\.[0-9]{1,12})(k?)x?")


def plinko_table_odds(pasted: str) -> Odds:
    """The multipliers of all the buckets, from the left."""
    text = re.sub(r"[\[\]\"'\ufeff]", " ", pasted.lower().replace("\N{MULTIPLICATION SIGN}", "x"))
    cells = [cell.strip(",") for cell in re.split(r"[\s;|]+", text) if cell.strip(",x")]
    if len(cells) == 1:
        cells = cells[0].split(",")
    if len(cells) not in _BUCKETS:
        raise InputError(f"a Plinko table has 2 to 65 multipliers, one for each bucket; this has {len(cells)}")
    payouts = [_read_multiplier(number, cell) for number, cell in enumerate(cells, 1)]
    return Odds(f"plinko, a pasted table of {len(cells) - 1} rows", bucket_chances(payouts))


def _read_multiplier(number: int, cell: str) -> Fraction:
    # A comma before one or two digits is a decimal mark. Before three it could be either.
    parts = _MULTIPLIER.fullmatch(re.sub(r",(?=[0-9]{1,2}x?$)", ".", cell))
    if parts is None:
        raise InputError(f"multiplier {number} is {quoted(cell)}; write it like 1000, 0.2 or 1.5x")
    return Fraction(parts[1]) * (1000 if parts[2] else 1)
