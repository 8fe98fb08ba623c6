"""Hash chains: the SHA-256 of a game's hash is the previous game's."""

from binascii import hexlify
from collections.abc import Callable, Container, Iterator
from hashlib import sha256
from itertools import islice
from typing import Literal

Link = Literal["text", "raw"]
"""Whether a link hashes the 64 lower-case hex digits or the 32 bytes."""

LINKS: tuple[Link, ...] = ("text", "raw")
LINKS_PER_REPORT = 100_000


def previous_hash(game_hash: bytes, link: Link) -> bytes:
    return next(earlier_hashes(game_hash, link))


def earlier_hashes(game_hash: bytes, link: Link) -> Iterator[bytes]:
    as_text = link == "text"
    while True:
        game_hash = sha256(hexlify(game_hash) if as_text else game_hash).digest()
        yield game_hash


def first_among(
    start: bytes, targets: Container[bytes], link: Link, most: int, on_progress: Callable[[int], None]
) -> tuple[bytes, int] | None:
    """The first of the targets that a hash leads to within `most` links, and how many links that takes."""
    for links, earlier in enumerate(islice(earlier_hashes(start, link), most), 1):
        if earlier in targets:
            on_progress(links % LINKS_PER_REPORT)
            return earlier, links
        if not links % LINKS_PER_REPORT:
            on_progress(LINKS_PER_REPORT)
    return None


def links_to(start: bytes, target: bytes, link: Link, most: int, on_progress: Callable[[int], None]) -> int | None:
    found = (start, 0) if start == target else first_among(start, {target}, link, most, on_progress)
    return found[1] if found else None
