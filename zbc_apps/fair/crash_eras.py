"""Operators have changed their chains and salts over the years. A game's number says which applied."""

from zbc_apps.fair.crash_schemes import SCHEMES, Result

BUSTABIT_MIDDLE_ERA = range(10_000_001, 12_279_451)
"""These games are on today's chain. Those before them are `bustabit-v2`'s."""
BCGAME_SALTED = range(2_561_903, 5_282_961)
"""The games that are confirmed to use the default salt. Those before them used none."""
BCGAME_LATER_SALTS = (
    "000000000000000000030587dd9ded1fcc5d603652da58deb670319bd2e09445",
    "0000000000000000000301e2801a9a9598bfb114e574a91a887f2132f33047e6",
)


def chain_of(scheme: str, number: int | None) -> str:
    if number is None or scheme not in ("bustabit", "bustabit-v2"):
        return scheme
    return "bustabit-v2" if number < BUSTABIT_MIDDLE_ERA.start else "bustabit"


def result_of(game_hash: bytes, number: int | None, name: str, salt: str | None) -> Result:
    """With no salt given, the scheme's own for that game."""
    scheme = SCHEMES[name]
    if scheme.result is None:
        return Result(None, f"too little is published to recompute the multipliers of {name}")
    if name == "bustabit" and number is not None and number in BUSTABIT_MIDDLE_ERA and salt in (None, scheme.salt):
        first, last = BUSTABIT_MIDDLE_ERA[0], BUSTABIT_MIDDLE_ERA[-1]
        return Result(None, f"the results of games {first:,} to {last:,} also took a third party's signature")
    if name == "bcgame" and salt is None and number is not None and number not in BCGAME_SALTED:
        if number > BCGAME_SALTED[-1]:
            cause = f"BC.Game changed its salt after game {BCGAME_SALTED[-1]:,}, so give --salt"
            return Result(None, cause, needs_salt=True)
        salt = ""
    return scheme.result(game_hash, scheme.salt if salt is None else salt)
