"""Hash chains, where the SHA-256 of a game's hash is the previous game's, and how a history's games lie on one."""

import secrets
from binascii import hexlify
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from hashlib import sha256
from itertools import islice, pairwise
from typing import BinaryIO

from zbc_apps.fair.crash_file import ANCHOR_LINE, Game
from zbc_apps.fair.crash_schemes import LINKS, SCHEMES, Link
from zbc_apps.fair.verdict import Verdict

OnProgress = Callable[[int], None]
Older = dict[bytes, tuple[bytes, int]]
"""For each hash that leads to another: that one, and how many links away it is."""
Run = dict[bytes, int]
"""Linked hashes, oldest first, each with how many links lead from it to the oldest."""

MOST_LINKS = 20_000_000
_LINKS_PER_REPORT = 100_000
_LONGEST_BLIND_GAP = 500_000
_MOST_BLIND_LINKS = 3_000_000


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

    def link_up(self, numbers: Mapping[bytes, int | None], usual: Link | None) -> tuple[Link, list[Run]]:
        """Which hashes lie on one chain, in any order and with any gaps. Game numbers only say how far to look."""
        neighbours = {link: _neighbours(numbers, link) for link in LINKS}
        forms = sorted(LINKS, key=lambda link: (len(neighbours[link]), link == usual), reverse=True)
        for link in forms:
            if older := self._bridge_gaps(numbers, neighbours[link], link):
                return link, _runs(numbers, older)
        return forms[0], _runs(numbers, {})

    def derive(self, known: Mapping[int, bytes], wanted: Iterable[int], link: Link) -> dict[int, bytes]:
        """The hashes of the wanted games, each from the nearest later game that is known, if that is within reach."""
        found, latest = dict(known), None
        for number in sorted({*known, *wanted}, reverse=True):
            if number not in found and latest is not None and self._can_afford(latest - number):
                found[number], _ = self.walk(found[latest], link, latest - number)
            latest = number if number in found else latest
        return found

    def _bridge_gaps(self, numbers: Mapping[bytes, int | None], older: Older, link: Link) -> Older:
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


def _neighbours(hashes: Mapping[bytes, object], link: Link) -> Older:
    return {each: (before, 1) for each in hashes if (before := next(earlier_hashes(each, link))) in hashes}


def _runs(hashes: Iterable[bytes], older: Older) -> list[Run]:
    newer = {before: (each, links) for each, (before, links) in older.items()}
    runs = [{each: 0} for each in hashes if each not in older]
    for run in runs:
        [(each, position)] = run.items()
        while each in newer:
            each, links = newer[each]
            run[each] = position = position + links
    return runs


class Chain:
    """Games that should lie on one scheme's chain. What is wrong with their links goes into the verdict."""

    def __init__(self, name: str, games: list[Game], anchors: list[Game], walker: Walker, verdict: Verdict) -> None:
        self.name, self.scheme, self._walker, self._verdict = name, SCHEMES[name], walker, verdict
        self._hashed = [(game.hash, game) for game in (*anchors, *games) if game.hash]
        self._first_rows = dict(reversed(self._hashed))
        numbers = {key: game.number for key, game in self._first_rows.items()}
        self.link, self._runs = walker.link_up(numbers, self.scheme.link)
        self.linked = len(numbers) - len(self._runs)
        """How many hashes lead to another."""
        self._main = max(self._runs, key=len, default={})
        self.newest = next(reversed(self._main), None)
        self._offset = self._find_offset()
        self.games = self._placed(games)
        """Oldest first, with the numbers that the links give and the hashes that could be derived."""
        self.links_to_commitment: int | None = None
        self.links_tried: int | None = None
        self._judge_runs()

    def walk_to(self, commitment: bytes) -> int | None:
        """How many links lead there from the newest game; None if they do not. It is walked only once."""
        if self.links_tried is not None or self.newest is None:
            return self.links_to_commitment
        targets = {commitment: 0}
        if commitment.hex() == self.scheme.commitment:
            checkpoint, links = self.scheme.checkpoint
            targets[bytes.fromhex(checkpoint)] = links
        forms = [self.link] if self.linked or self.scheme.link else LINKS
        self.links_tried = self._walker.left // len(forms)
        for link in forms:
            most = 0 if self.newest in targets else self.links_tried
            end, links = self._walker.walk(self.newest, link, most, targets)
            if end in targets:
                self.links_to_commitment = links + targets[end]
                break
        return self.links_to_commitment

    def number_from_newest(self, number: int) -> None:
        self.games = self._numbered(self.games, number - max(self._main.values()))

    def state_links(self) -> None:
        positions = [self._main[key] for key, game in self._hashed if key in self._main and game.line != ANCHOR_LINE]
        steps = [later - each for each, later in pairwise(positions) if later != each]
        directions = {"oldest first" if step > 0 else "newest first" for step in steps}
        order = "unsorted" if len(directions) > 1 else next(iter(directions), None)
        if order:
            self._verdict.details |= {"link": self.link, "order": order}
        if self.linked:
            missing = max(positions) - min(positions) + 1 - len(set(positions)) if positions else 0
            gaps = f", across {missing:,} games that have no hash here" if missing else ""
            self._verdict.checked.append(
                f"{self.linked:,} links, hashed as {self.link}, {order or 'from the anchor'}{gaps}"
            )
        elif len({game.hash for game in self.games}) == 1:
            self._verdict.not_checked.append("links, as there is one hash")

    def _find_offset(self) -> int | None:
        """What turns a position on the main run into a game number, if the numbers follow the links at all."""
        linked = [(game, self._main[key]) for key, game in self._hashed if key in self._main]
        numbered = [(game, position, game.number - position) for game, position in linked if game.number is not None]
        if not numbered:
            return None
        votes = Counter(offset for _, offset in {(position, offset) for _, position, offset in numbered})
        [(offset, count)] = votes.most_common(1)
        if 2 * count <= votes.total():
            self._verdict.notes.append("the game numbers do not follow the links, so they were not used")
            return None
        if odd := [f"{game} is game {at + offset} by its hash" for game, at, own in numbered if own != offset]:
            more = f", and {len(odd) - 1:,} more rows are also misnumbered" if len(odd) > 1 else ""
            self._verdict.notes.append(odd[0] + more)
        return offset

    def _placed(self, games: list[Game]) -> list[Game]:
        if self._offset is None:
            games = [game._replace(number=None) if game.hash else game for game in games]
            return sorted(games, key=lambda game: self._main.get(game.hash or b"", 0))
        # Another run still gives the games before its own.
        others = (key for run in self._runs if run is not self._main and len(run) > 1 for key in run)
        known = {number: key for key in others if (number := self._first_rows[key].number) is not None}
        known |= {position + self._offset: key for key, position in self._main.items()}
        wanted = (game.number for game in games if game.number is not None and not game.hash)
        found = self._walker.derive(known, wanted, self.link)
        games = [game if game.hash else game._replace(hash=found.get(game.number or 0)) for game in games]
        return sorted(self._numbered(games, self._offset), key=lambda game: game.number or 0)

    def _numbered(self, games: list[Game], offset: int) -> list[Game]:
        main = self._main
        return [game._replace(number=main[game.hash] + offset) if game.hash in main else game for game in games]

    def _judge_runs(self) -> None:
        runs, doubts = self._runs, self._verdict.doubts
        if self._walker.fell_short and (len(runs) > 1 or not all(game.hash for game in self.games)):
            limit = f"--max-links, {self._walker.most:,}"
            doubts.append(f"the games could not all be linked within {limit}: raise it, or check their numbers")
        elif len(runs) > 1 and 2 * sum(len(run) == 1 for run in runs) > len(self._first_rows):
            cause = "the anchor may be wrong, or they may not be the games' own hashes"
            doubts.append(f"these hashes do not link to one another: {cause}")
        else:
            for run in (run for run in runs if run is not self._main):
                self._judge_stray(self._first_rows[next(iter(run))], len(run))

    def _judge_stray(self, oldest: Game, size: int) -> None:
        verdict, these = self._verdict, f"{size:,} hashes, the oldest on {oldest},"
        if oldest.line == ANCHOR_LINE:
            verdict.doubts.append("the anchor does not lead to the file's hashes, so it is probably wrong")
        elif size == 1:
            verdict.false.append((oldest.line, f"the hash on {oldest} is not on the chain of the others"))
        elif oldest.number is not None and self._offset is not None and self.scheme.point:
            # The numbers and the scheme leave no room for a second chain.
            verdict.false.append((oldest.line, f"the chain breaks: {these} do not link to the others"))
        else:
            cause = "they are of another chain, or too many games lie between"
            verdict.doubts.append(f"{these} could not be linked to the others: {cause}")
