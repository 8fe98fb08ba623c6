"""Hash chains: the SHA-256 of a game's hash is the previous game's."""

import secrets
from binascii import hexlify
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from hashlib import sha256
from itertools import islice, pairwise
from typing import BinaryIO, Literal, NamedTuple

Link = Literal["text", "raw"]
"""Whether a link hashes the 64 lower-case hex digits or the 32 bytes."""
OnProgress = Callable[[int], None]

LINKS: tuple[Link, ...] = ("text", "raw")
MOST_LINKS = 20_000_000
_LINKS_PER_REPORT = 100_000
_LONGEST_BLIND_GAP = 500_000
_MOST_BLIND_LINKS = 3_000_000


class Place(NamedTuple):
    oldest: bytes
    """The hash that stands for its run of linked hashes."""
    position: int
    """How many links lead to that one."""


def earlier_hashes(game_hash: bytes, link: Link) -> Iterator[bytes]:
    as_text = link == "text"
    while True:
        game_hash = sha256(hexlify(game_hash) if as_text else game_hash).digest()
        yield game_hash


def write_new_chain(out: BinaryIO, games: int, link: Link, on_progress: OnProgress) -> bytes:
    """From a fresh secret, one hash a line, newest first. Gives the commitment."""
    hashes = earlier_hashes(secrets.token_bytes(32), link)
    for done in range(0, games, _LINKS_PER_REPORT):
        out.writelines(hexlify(each) + b"\n" for each in islice(hashes, min(_LINKS_PER_REPORT, games - done)))
        on_progress(_LINKS_PER_REPORT)
    return next(hashes)


class Walker:
    """Follows at most `most` links in all. One link from each hash of a file is free."""

    def __init__(self, most: int = MOST_LINKS, on_progress: OnProgress = lambda _links: None) -> None:
        self.most = self.left = most
        self.fell_short = False
        """Whether the limit has prevented a walk. A hash that seems unlinked may then be sound."""
        self._on_progress = on_progress

    def walk(self, start: bytes, link: Link, most: int, targets: Container[bytes] = ()) -> tuple[bytes, int]:
        """The first of the targets that it meets, or else where it stops; and how many links that took."""
        end, links = start, 0
        for links, end in enumerate(islice(earlier_hashes(start, link), most), 1):
            if not links % _LINKS_PER_REPORT:
                self._on_progress(_LINKS_PER_REPORT)
            if end in targets:
                break
        self.left -= links
        return end, links

    def link_up(self, numbers: Mapping[bytes, int | None], usual: Link | None) -> tuple[Link, dict[bytes, Place]]:
        """Which hashes lie on one chain, in any order and with any gaps. Game numbers only say how far to look."""
        neighbours = {link: _neighbours(numbers, link) for link in LINKS}
        forms = sorted(LINKS, key=lambda link: (len(neighbours[link]), link == usual), reverse=True)
        for link in forms:
            if older := self._bridge_gaps(numbers, neighbours[link], link):
                return link, _places(numbers, older)
        return forms[0], _places(numbers, {})

    def derive(self, known: Mapping[int, bytes], wanted: Iterable[int], link: Link) -> dict[int, bytes]:
        """The hashes of the wanted games, each from the nearest later game that is known, if that is within reach."""
        found, latest = dict(known), None
        for number in sorted({*known, *wanted}, reverse=True):
            if number not in found and latest is not None and self._can_afford(latest - number):
                found[number], _ = self.walk(found[latest], link, latest - number)
            latest = number if number in found else latest
        return found

    def _bridge_gaps(
        self, numbers: Mapping[bytes, int | None], older: dict[bytes, tuple[bytes, int]], link: Link
    ) -> dict[bytes, tuple[bytes, int]]:
        def look_below(start: bytes, most: int) -> None:
            if self._can_afford(most) and (found := self.walk(start, link, most, numbers))[1] and found[0] in numbers:
                older[start] = found

        inner = older.keys() & {each for each, _ in older.values()}
        ends = sorted((number, each) for each, number in numbers.items() if number is not None and each not in inner)
        for (number, each), (next_number, _) in pairwise(reversed(ends)):
            if each not in older:
                look_below(each, number - next_number)
        # One run has nothing older. Any others may be parted from it by a gap that no number explains.
        gap = 4
        while len(oldest := [each for each in numbers if each not in older]) > 1 and gap < _LONGEST_BLIND_GAP:
            gap = min(8 * gap, _LONGEST_BLIND_GAP)
            if gap * len(oldest) > _MOST_BLIND_LINKS:
                break
            for each in oldest:
                look_below(each, gap)
        return older

    def _can_afford(self, links: int) -> bool:
        self.fell_short |= links > self.left
        return links <= self.left


def run_sizes(places: Mapping[bytes, Place]) -> Counter[bytes]:
    return Counter(place.oldest for place in places.values())


def _neighbours(hashes: Mapping[bytes, object], link: Link) -> dict[bytes, tuple[bytes, int]]:
    return {each: (before, 1) for each in hashes if (before := next(earlier_hashes(each, link))) in hashes}


def _places(hashes: Iterable[bytes], older: Mapping[bytes, tuple[bytes, int]]) -> dict[bytes, Place]:
    places: dict[bytes, Place] = {}
    for each in hashes:
        path = []
        while each not in places and each in older:
            path.append(each)
            each = older[each][0]
        oldest, position = places.setdefault(each, Place(each, 0))
        for newer in reversed(path):
            position += older[newer][1]
            places[newer] = Place(oldest, position)
    return places
