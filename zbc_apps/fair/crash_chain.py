"""Checking a history's links, and giving every game that it can a hash."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from zbc_apps.fair import links
from zbc_apps.fair.crash_schemes import Scheme
from zbc_apps.fair.hash_chain import LINKS, Link
from zbc_apps.fair.history import Game
from zbc_apps.fair.links import OnProgress, Place
from zbc_apps.fair.verdict import Finding, Verdict

ANCHOR_LINE = -1


class Chain(NamedTuple):
    games: list[Game]
    """With the hashes that could be derived, and the numbers that the links give."""
    link: Link
    linked: int
    """How many hashes lead to another."""
    missing: int
    """How many games lie between them with no hash of their own here."""
    newest: bytes | None
    order: str | None


def check_chain(
    games: Sequence[Game], anchors: Sequence[Game], scheme: Scheme, verdict: Verdict, most: int, on_progress: OnProgress
) -> Chain:
    hashed = [game for game in (*anchors, *games) if game.hash is not None]
    first_rows = {game.hash: game for game in reversed(hashed) if game.hash is not None}
    link, places = _link_up({key: game.number for key, game in first_rows.items()}, scheme, most, on_progress)
    sizes = links.run_sizes(places)
    main = max(sizes, key=sizes.__getitem__, default=None)
    on_main = {key: place.position for key, place in places.items() if place.oldest == main}
    offset = _number_offset(hashed, on_main, verdict)
    _judge_other_runs(first_rows, places, on_main, offset is not None, scheme, verdict)

    if offset is not None:
        games = [game._replace(number=on_main[game.hash] + offset) if game.hash in on_main else game for game in games]
        known = {position + offset: key for key, position in on_main.items()}
        for game in hashed:  # another run still gives the games before its own
            if (
                game.hash
                and game.number is not None
                and game.hash not in on_main
                and sizes[places[game.hash].oldest] > 1
            ):
                known.setdefault(game.number, game.hash)
        wanted = [game.number for game in games if game.hash is None and game.number is not None]
        found = links.derive(known, wanted, link, most, on_progress) if wanted else {}
        games = [game._replace(hash=found.get(game.number or 0)) if game.hash is None else game for game in games]
    else:
        games = [game._replace(number=None) if game.hash else game for game in games]
    newest = max(on_main, key=on_main.__getitem__, default=None)
    positions = [on_main[game.hash] for game in hashed if game.hash in on_main and game.line != ANCHOR_LINE]
    missing = max(positions) - min(positions) + 1 - len(set(positions)) if positions else 0
    return Chain(list(games), link, len(places) - len(sizes), missing, newest, _order(positions))


def _link_up(
    numbers: Mapping[bytes, int | None], scheme: Scheme, most: int, on_progress: OnProgress
) -> tuple[Link, dict[bytes, Place]]:
    """The hashes themselves show how they link, if any two are neighbours."""
    forms = sorted(LINKS, key=lambda form: (links.adjacent_pairs(numbers, form), form == scheme.link), reverse=True)
    places = links.find_places(numbers, forms[0], most, on_progress)
    if len(links.run_sizes(places)) == len(places) > 1:
        other = links.find_places(numbers, forms[1], most, on_progress)
        if len(links.run_sizes(other)) < len(other):
            return forms[1], other
    return forms[0], places


def _number_offset(hashed: Sequence[Game], on_main: Mapping[bytes, int], verdict: Verdict) -> int | None:
    """What turns a position on the chain into a game number, if the numbers follow the chain at all."""
    linked = [game for game in hashed if game.hash in on_main]
    offsets = [(game, game.number - on_main[game.hash]) for game in linked if game.number is not None and game.hash]
    if not offsets:
        return None
    votes = Counter(offset for _, offset in {(game.hash, offset) for game, offset in offsets})
    offset = max((each for _, each in offsets), key=votes.__getitem__)
    if 2 * votes[offset] <= votes.total():
        verdict.notes.append("the game numbers do not follow the links, so they were not used")
        return None
    if odd := [game for game, own in offsets if own != offset]:
        game = odd[0]
        verdict.notes.append(
            f"{name_of(game)} is game {on_main[game.hash or b''] + offset} by its hash"
            + (f", and {len(odd) - 1:,} more rows are also misnumbered" if len(odd) > 1 else "")
        )
    return offset


def _judge_other_runs(
    rows: Mapping[bytes, Game],
    places: Mapping[bytes, Place],
    on_main: Mapping[bytes, int],
    is_numbered: bool,
    scheme: Scheme,
    verdict: Verdict,
) -> None:
    sizes = links.run_sizes(places)
    lone = [oldest for oldest, size in sizes.items() if size == 1]
    if len(sizes) > 1 and 2 * len(lone) > len(places):
        verdict.doubts.append(
            "these hashes do not link to one another: the anchor may be wrong, or they may not be the games' own hashes"
        )
        return
    for oldest, size in sizes.items():
        if oldest in on_main:
            continue
        game = rows[oldest]
        if game.line == ANCHOR_LINE:
            verdict.doubts.append("the anchor does not lead to the file's hashes, so it is probably wrong")
        elif size == 1:
            verdict.false.append(Finding(game.line, f"the hash on {name_of(game)} is not on the chain of the others"))
        elif is_numbered and game.number is not None and scheme.result:
            cause = f"the chain breaks: {size:,} hashes, the oldest on {name_of(game)}, do not link to the others"
            verdict.false.append(Finding(game.line, cause))
        else:
            verdict.doubts.append(
                f"{size:,} hashes, the oldest on {name_of(game)}, could not be linked to the others: "
                "they are of another chain, or too many games lie between"
            )


def _order(positions: Sequence[int]) -> str | None:
    directions = {later > earlier for earlier, later in pairwise(positions) if later != earlier}
    names = {frozenset([True]): "oldest first", frozenset([False]): "newest first"}
    return names.get(frozenset(directions), "unsorted") if directions else None


def name_of(game: Game) -> str:
    place = "the anchor" if game.line == ANCHOR_LINE else f"line {game.line}"
    return place if game.number is None else f"{place} (game {game.number})"
