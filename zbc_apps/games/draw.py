"""From a block's seed to one unsigned 64-bit word for each play of a bet."""

import struct
from collections.abc import Sequence
from functools import cache
from hashlib import sha3_256

WORDS = 2**64
"""How many different words there are."""

_GAMMA = 0x9E3779B97F4A7C15
_FIRST_MIX = 0xBF58476D1CE4E5B9
_SECOND_MIX = 0x94D049BB133111EB
_FIRST_WORD = struct.Struct("<Q")
_ID_AND_ZERO = struct.Struct("<qq")


def draw_preimage(seed: bytes, app_id: int) -> bytes:
    return b"zbc-apps" + seed + _ID_AND_ZERO.pack(app_id, 0)


def draw(seed: bytes, app_id: int, plays: int) -> Sequence[int]:
    """The first word is `r`; the others are splitmix64's outputs from that state."""
    (r,) = _FIRST_WORD.unpack_from(sha3_256(draw_preimage(seed, app_id)).digest())
    return (r,) if plays == 1 else (r, *splitmix64_in_lanes(r, plays - 1))


def splitmix64(state: int, count: int) -> tuple[int, ...]:
    """The generator's next `count` outputs, as its definition gives them."""
    outputs = []
    for _ in range(count):
        state = z = (state + _GAMMA) % WORDS
        z = (z ^ z >> 30) * _FIRST_MIX % WORDS
        z = (z ^ z >> 27) * _SECOND_MIX % WORDS
        outputs.append(z ^ z >> 31)
    return tuple(outputs)


def splitmix64_in_lanes(state: int, count: int) -> tuple[int, ...]:
    """The same outputs, several times faster for many plays, as `make bench` shows.

    Output i depends only on `state + i * gamma`, so all are mixed at once, side by side in one
    long integer. Each has a 128-bit lane: room for a product, which `mask` cuts back to 64 bits.
    """
    ones, steps, mask, layout = _lanes(count)
    z = (state * ones + steps) & mask
    z = ((z ^ z >> 30) & mask) * _FIRST_MIX & mask
    z = ((z ^ z >> 27) & mask) * _SECOND_MIX & mask
    return layout.unpack((z ^ z >> 31).to_bytes(layout.size, "little"))


@cache
def _lanes(count: int) -> tuple[int, int, int, struct.Struct]:
    ones = sum(1 << 128 * lane for lane in range(count))
    steps = sum((lane + 1) * _GAMMA << 128 * lane for lane in range(count))
    return ones, steps, ones * (WORDS - 1), struct.Struct("<" + "Q8x" * count)
