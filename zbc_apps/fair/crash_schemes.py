"""How each operator turns a game's hash into a crash point, in hundredths.

Operators compute in doubles, so these do too: integers would sometimes differ by a hundredth.
"""

import hmac
import math
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from typing import NamedTuple

from zbc_apps.errors import InputError, quoted
from zbc_apps.fair.hash_chain import Link
from zbc_apps.fair.seeds import encode_text

_E = 2.0**52
_NINE_DIGITS = Context(prec=9, rounding=ROUND_HALF_UP)
_BLOCK_339300 = "000000000000000007a9a31ff7f07463d91af6b5454241d5faf282e5e0fe1b3a"


class Result(NamedTuple):
    point: int | None
    caveat: str | None = None
    """Why there is no point, where there is none."""
    needs_salt: bool = False


class Scheme(NamedTuple):
    link: Link | None = None
    """None if the operator does not say."""
    result: Callable[[bytes, str], Result] | None = None
    """From the hash and the salt. None if too little is published."""
    salt: str = ""
    commitment: str | None = None
    reach: Callable[[int], Fraction] | None = None
    """The chance of reaching a target above 100."""


def point_of_99(r: int) -> int:
    return max(100, math.floor(99 / (1 - r / _E)))


def _keyed_by_salt(game_hash: bytes, salt: str) -> bytes:
    return hmac.digest(encode_text(salt), game_hash, "sha256")


def _keyed_by_hash(game_hash: bytes, salt: str) -> bytes:
    return hmac.digest(game_hash.hex().encode(), encode_text(salt), "sha256")


def _first_52_bits(digest: bytes) -> int:
    return int.from_bytes(digest[:7]) >> 4


def _bcgame(game_hash: bytes, salt: str) -> Result:
    digest = _keyed_by_salt(game_hash, salt) if salt else game_hash
    x = float(_NINE_DIGITS.create_decimal(_first_52_bits(digest) / _E))
    if x == 1:
        return Result(None, "BC.Game's rounding makes X exactly 1, where its formula has no value")
    return Result(max(100, math.floor(99 / (1 - x))))


def _bustabit(game_hash: bytes, salt: str) -> Result:
    return Result(point_of_99(_first_52_bits(_keyed_by_salt(game_hash, salt))))


def _bustabit_v1(game_hash: bytes, salt: str) -> Result:
    digest = _keyed_by_hash(game_hash, salt)
    r = _first_52_bits(digest)
    return Result(0 if int.from_bytes(digest) % 101 == 0 else math.floor((100 * _E - r) / (_E - r)))


def _stake(game_hash: bytes, salt: str) -> Result:
    n = int.from_bytes(_keyed_by_hash(game_hash, salt)[:4])
    # Truncated as the digits are shown: multiplying the double by 100 could lose a hundredth.
    return Result(int(Decimal(repr(max(1.0, 2**32 / (n + 1) * 0.99))) * 100))


def _gamdom(game_hash: bytes, salt: str) -> Result:
    digest = _keyed_by_hash(game_hash, salt)
    if int.from_bytes(digest) % 100 == 0:
        return Result(100)
    r = _first_52_bits(digest)
    return Result(math.floor(100 * (_E - r / 50) / (_E - r)))


def _reach_99(target: int) -> Fraction:
    return Fraction(99, target)


SCHEMES = {
    "bcgame": Scheme(
        "text", _bcgame, "0000000000000000000e3a66df611d6935b30632f352e4934c21059696117f28", None, _reach_99
    ),
    "bustabit-v1": Scheme(
        "text",
        _bustabit_v1,
        _BLOCK_339300,
        "c1cfa8e28fc38999eaa888487e443bad50a65e0b710f649affa6718cfbfada4d",
        lambda target: Fraction(100, 101) * Fraction(99, target - 1),
    ),
    "bustabit-v2": Scheme(
        "text",
        _bustabit,
        "0000000000000000004d6ec16dafe9d8370958664c1dc422f452892264c59526",
        "86728f5fc3bd99db94d3cdaf105d67788194e9701bf95d049ad0e1ee3d004277",
        _reach_99,
    ),
    "bustabit": Scheme(
        "raw",
        _bustabit,
        "00000000000000000001e08b7fd44f95e3e950ac65650a8031a6d5e1750e34be",
        "567a98370fb7545137ddb53687723cf0b8a1f5e93b1f76f4a1da29416930fa59",
        _reach_99,
    ),
    "stake": Scheme(
        "text",
        _stake,
        "0000000000000000001b34dc6a1e86083f95500b096231436e9b25cbdd0075c4",
        "78a9757d3be42b74a3f70239078ad9317125fe9ee630d5bdada46de963e56752",
        _reach_99,
    ),
    "gamdom": Scheme(
        "text",
        _gamdom,
        _BLOCK_339300,
        "1d75b6cfadffdfc7dea5b7ed2c463c909571430c8f08fd3d0042b66661a8e4fc",
        lambda target: Fraction(99, 100) * Fraction(98, target - 2),
    ),
    "thrill": Scheme(reach=lambda target: Fraction(100, 101) * Fraction(100, target)),
    **dict.fromkeys(("gamba", "500casino", "shuffle", "goated", "cybet", "links-only"), Scheme()),
}


def find_scheme(name: str) -> str:
    """The name as `SCHEMES` spells it, from such forms as `BC.Game` and `500 Casino`."""
    for known in SCHEMES:
        if _letters(known) == _letters(name):
            return known
    raise InputError(f"{quoted(name)} is not a scheme; the choices are {', '.join(SCHEMES)}")


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))
