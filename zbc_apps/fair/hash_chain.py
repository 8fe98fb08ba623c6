"""Hash chains: the SHA-256 of a game's hash is the previous game's."""

from binascii import hexlify
from collections.abc import Callable, Iterator
from hashlib import sha256
from itertools import islice
from typing import Literal

Link = Literal["text", "raw"]
"""Whether a link hashes the 64 lower-case hex digits or the 32 bytes."""

LINKS: tuple[Link, ...] = ("text", "raw")
_LINKS_PER_REPORT = 100_000


def previous_hash(game_hash: bytes, link: Link) -> bytes:
    return next(earlier_hashes(game_hash, link))


def earlier_hashes(game_hash: bytes, link: Link) -> Iterator[bytes]:
    as_text = link == "text"
    while True:
        game_hash = sha256(hexlify(game_hash) if as_text else game_hash).digest()
        yield game_hash


def links_to(
    game_hash: bytes, target: bytes, link: Link, most: int, on_progress: Callable[[int], None] = lambda _: None
) -> int | None:
    """How many links lead from a hash to the target; None if more than `most`, or none."""
    if game_hash == target:
        return 0
    for links, earlier in enumerate(islice(earlier_hashes(game_hash, link), most), 1):
        if earlier == target:
            return links
        if not links % _LINKS_PER_REPORT:
            on_progress(_LINKS_PER_REPORT)
    return None
