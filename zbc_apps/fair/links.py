"""Which of a history's hashes lie on one chain, in whatever order they come and whatever is missing between them."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import islice, pairwise
from typing import NamedTuple

from zbc_apps.fair.hash_chain import LINKS_PER_REPORT, Link, earlier_hashes, first_among, previous_hash

LONGEST_BLIND_GAP = 500_000
_MOST_BLIND_LINKS = 3_000_000

OnProgress = Callable[[int], None]


class Place(NamedTuple):
    oldest: bytes
    """The hash that stands for its run of linked hashes."""
    position: int
    """How many links lead to that one."""


def adjacent_pairs(hashes: Collection[bytes], link: Link) -> int:
    return sum(previous_hash(each, link) in hashes for each in hashes)


def find_places(
    numbers: Mapping[bytes, int | None], link: Link, most: int, on_progress: OnProgress
) -> dict[bytes, Place]:
    """`numbers` has each hash's game number, if known. They only say how far to look for the next hash."""
    older = {each: (before, 1) for each in numbers if (before := previous_hash(each, link)) in numbers}

    def look_below(start: bytes, limit: int) -> None:
        if found := first_among(start, numbers, link, limit, on_progress):
            older[start] = found

    numbered = sorted(((number, each) for each, number in numbers.items() if number is not None), reverse=True)
    for (number, each), (next_number, _) in pairwise(numbered):
        if each not in older and number - next_number <= most:
            look_below(each, number - next_number)
    # One run has nothing older. Any others may be parted from it by a gap that no number explains.
    limit = 4
    while len(ends := [each for each in numbers if each not in older]) > 1 and limit < LONGEST_BLIND_GAP:
        limit = min(8 * limit, LONGEST_BLIND_GAP)
        if limit * len(ends) > _MOST_BLIND_LINKS:
            break
        for each in ends:
            look_below(each, limit)
    return _places(numbers, older)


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


def run_sizes(places: Mapping[bytes, Place]) -> Counter[bytes]:
    return Counter(place.oldest for place in places.values())


def derive(
    known: Mapping[int, bytes], wanted: Iterable[int], link: Link, most: int, on_progress: OnProgress
) -> dict[int, bytes]:
    """The hashes of the wanted games, each from the nearest later game that is known, if that is within reach."""
    found, latest = dict(known), None
    for number in sorted({*known, *wanted}, reverse=True):
        if number not in found and latest is not None and latest - number <= most:
            found[number] = _walk(found[latest], latest - number, link, on_progress)
        latest = number if number in found else latest
    return found


def _walk(start: bytes, links: int, link: Link, on_progress: OnProgress) -> bytes:
    for done in range(0, links, LINKS_PER_REPORT):
        steps = min(links - done, LINKS_PER_REPORT)
        start = next(islice(earlier_hashes(start, link), steps - 1, None))
        on_progress(steps)
    return start
