"""How each operator turns a game's hash into a crash point, in hundredths.

Operators compute in doubles, so these do too: integers would sometimes differ by a hundredth.
"""

import hmac
import math
import re
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import partial
from typing import Literal, NamedTuple

from zbc_apps.analysis.odds import Odds
from zbc_apps.errors import InputError, quoted
from zbc_apps.fair.columns import letters
from zbc_apps.fair.seeds import encode_text
from zbc_apps.games.game import Chance, hundredths

Link = Literal["text", "raw"]
"""Whether a link hashes the 64 lower-case hex digits or the 32 bytes."""
LINKS: tuple[Link, ...] = ("text", "raw")

_E = 2.0**52
_NINE_DIGITS = Context(prec=9, rounding=ROUND_HALF_UP)
_BLOCK_339300 = "000000000000000007a9a31ff7f07463d91af6b5454241d5faf282e5e0fe1b3a"

REAL_NUMBERS = range(10**6, 10**8)
"""Those that can decide a chain or a salt. Smaller ones may only count rows."""
BUSTABIT_MIDDLE_ERA = range(10_000_001, 12_279_451)
"""These games are on today's chain. Those before them are `bustabit-v2`'s."""
_BCGAME_SALTED = range(2_561_903, 5_282_961)
"""The games that are confirmed to use the default salt. Those before them used none."""
BCGAME_LATER_SALTS = (
    "000000000000000000030587dd9ded1fcc5d603652da58deb670319bd2e09445",
    "0000000000000000000301e2801a9a9598bfb114e574a91a887f2132f33047e6",
    "000000000000000000010283162e089cc99f643ee5043141412e839945afe2f9",
)
"""In order of use, and all unconfirmed. It is not known at which game the second began."""
_BCGAME_LAST_SALT_FROM = 9_614_372


class NoPoint(Exception):
    """Why a game's result cannot be recomputed."""


class Scheme(NamedTuple):
    link: Link | None = None
    """None if the operator does not say."""
    point: Callable[[bytes, str], int] | None = None
    """From the hash and the salt. None if too little is published."""
    salt: str = ""
    commitment: str | None = None
    checkpoint: tuple[str, int] = ("", 0)
    """A past game's hash, and how many links lead from it to the commitment. A walk can stop there."""
    reach: Callable[[int], Fraction] | None = partial(Fraction, 99)
    """The chance of reaching a target above 100. None if too little is published."""


def point_of_99(r: int) -> int:
    return max(100, math.floor(99 / (1 - r / _E)))


def _keyed_by_salt(game_hash: bytes, salt: str) -> bytes:
    return hmac.digest(encode_text(salt), game_hash, "sha256")


def _keyed_by_hash(game_hash: bytes, salt: str) -> bytes:
    return hmac.digest(game_hash.hex().encode(), encode_text(salt), "sha256")


def _first_52_bits(digest: bytes) -> int:
    return int.from_bytes(digest[:7]) >> 4


def _bcgame(game_hash: bytes, salt: str) -> int:
    digest = _keyed_by_salt(game_hash, salt) if salt else game_hash
    x = float(_NINE_DIGITS.create_decimal(_first_52_bits(digest) / _E))
    if x == 1:
        raise NoPoint("BC.Game's rounding makes X exactly 1, where its formula has no value")
    return max(100, math.floor(99 / (1 - x)))


def _bustabit(game_hash: bytes, salt: str) -> int:
    return point_of_99(_first_52_bits(_keyed_by_salt(game_hash, salt)))


def _bustabit_v1(game_hash: bytes, salt: str) -> int:
    digest = _keyed_by_hash(game_hash, salt)
    r = _first_52_bits(digest)
    return 0 if int.from_bytes(digest) % 101 == 0 else math.floor((100 * _E - r) / (_E - r))


def _stake(game_hash: bytes, salt: str) -> int:
    n = int.from_bytes(_keyed_by_hash(game_hash, salt)[:4])
    # Truncated as the digits are shown: multiplying the double by 100 could lose a hundredth.
    return int(Decimal(repr(max(1.0, 2**32 / (n + 1) * 0.99))) * 100)


def _gamdom(game_hash: bytes, salt: str) -> int:
    digest = _keyed_by_hash(game_hash, salt)
    if int.from_bytes(digest) % 100 == 0:
        return 100
    r = _first_52_bits(digest)
    return math.floor(100 * (_E - r / 50) / (_E - r))


SCHEMES = {
    "bcgame": Scheme("text", _bcgame, "0000000000000000000e3a66df611d6935b30632f352e4934c21059696117f28"),
    "bustabit-v1": Scheme(
        "text",
        _bustabit_v1,
        _BLOCK_339300,
        "c1cfa8e28fc38999eaa888487e443bad50a65e0b710f649affa6718cfbfada4d",
        ("57941303fe75144f4b40bd4f300cd6b23a84708b740c948e02244ca919ddf20a", 3_700_000),
        lambda target: Fraction(100, 101) * Fraction(99, target - 1),
    ),
    "bustabit-v2": Scheme(
        "text",
        _bustabit,
        "0000000000000000004d6ec16dafe9d8370958664c1dc422f452892264c59526",
        "86728f5fc3bd99db94d3cdaf105d67788194e9701bf95d049ad0e1ee3d004277",
        ("b88e971826215ca01744852dea35bab47eb2a906dac3b0b26a653216b5b86b7f", 8_100_000),
    ),
    "bustabit": Scheme(
        "raw",
        _bustabit,
        "00000000000000000001e08b7fd44f95e3e950ac65650a8031a6d5e1750e34be",
        "567a98370fb7545137ddb53687723cf0b8a1f5e93b1f76f4a1da29416930fa59",
        ("5a57c87e0f0286858d239c5e84558d0f1c5db2cf575406116fa6a1f0e5a4f857", 3_300_000),
    ),
    "stake": Scheme(
        "text",
        _stake,
        "0000000000000000001b34dc6a1e86083f95500b096231436e9b25cbdd0075c4",
        "78a9757d3be42b74a3f70239078ad9317125fe9ee630d5bdada46de963e56752",
        ("41046cbc2e40490432b6bd9bc164891defd26933f0552b402225a16aca783591", 2_000_000),
    ),
    "gamdom": Scheme(
        "text",
        _gamdom,
        _BLOCK_339300,
        "1d75b6cfadffdfc7dea5b7ed2c463c909571430c8f08fd3d0042b66661a8e4fc",
        ("41198cafc9105dea41f08eb3568b353c2ca8da71e564820f7fb66062d0b7a0c3", 6_750_000),
        lambda target: Fraction(99, 100) * Fraction(98, target - 2),
    ),
    "thrill": Scheme(reach=lambda target: Fraction(100, 101) * Fraction(100, target)),
    **dict.fromkeys(("gamba", "500casino", "shuffle", "goated", "cybet", "links-only"), Scheme(reach=None)),
}


def find_scheme(name: str) -> str:
    """The name as `SCHEMES` spells it, from such forms as `BC.Game` and `500 Casino`."""
    for known in SCHEMES:
        if letters(known) == letters(name):
            return known
    raise InputError(f"{quoted(name)} is not a scheme; the choices are {', '.join(SCHEMES)}")


def scheme_odds(bet: str, scheme: str) -> Odds:
    """Of a bet such as `crash 2.00`, under another casino's formula."""
    scheme = find_scheme(scheme)
    if (reach := SCHEMES[scheme].reach) is None:
        priced = ", ".join(name for name, each in SCHEMES.items() if each.reach)
        raise InputError(f"{scheme} publishes too little to be priced; these can be: {priced}")
    parts = re.fullmatch(r"crash ([0-9]{1,7}(?:\.[0-9]{1,2})?)x?", bet.lower())
    if parts is None or (payout := Fraction(parts[1])) <= 1:
        raise InputError("--scheme goes with a crash target above 1.00, such as `odds crash 2.00 --scheme stake`")
    target = int(payout * 100)
    chances = [Chance("win", reach(target), payout), Chance("lose", 1 - reach(target), Fraction(0))]
    return Odds(f"crash {hundredths(target)} under {scheme}", chances)


def chain_of(scheme: str, number: int | None) -> str:
    """Operators have changed their chains and salts over the years. A game's number says which applied."""
    if number is None or scheme not in ("bustabit", "bustabit-v2"):
        return scheme
    return "bustabit-v2" if number < BUSTABIT_MIDDLE_ERA.start else "bustabit"


def salt_of(scheme: str, number: int | None) -> str | None:
    """None if it is not known."""
    if scheme != "bcgame" or number is None or number in _BCGAME_SALTED:
        return SCHEMES[scheme].salt
    if number < _BCGAME_SALTED.start:
        return ""
    return BCGAME_LATER_SALTS[-1] if number >= _BCGAME_LAST_SALT_FROM else None


def point_of(game_hash: bytes, number: int | None, name: str, salt: str | None) -> int:
    scheme = SCHEMES[name]
    if scheme.point is None:
        raise NoPoint(f"too little is published to recompute the multipliers of {name}")
    if name == "bustabit" and number is not None and number in BUSTABIT_MIDDLE_ERA and salt == scheme.salt:
        first, last = BUSTABIT_MIDDLE_ERA[0], BUSTABIT_MIDDLE_ERA[-1]
        raise NoPoint(f"the results of games {first:,} to {last:,} also took a third party's signature")
    if salt is None:
        cause = f"BC.Game changed its salt after game {_BCGAME_SALTED[-1]:,}, so give --salt. Its verifier shows "
        raise NoPoint(cause + " and, from May 2023, ".join(BCGAME_LATER_SALTS[:2]))
    return scheme.point(game_hash, salt)
