"""Checking a crash history: its links, each result against its hash, and the chain against its commitment."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from zbc_apps.chain.replies import Json
from zbc_apps.errors import InputError
from zbc_apps.fair.columns import shows
from zbc_apps.fair.crash_file import ANCHOR_LINE, Bet, CrashFile, Game
from zbc_apps.fair.crash_schemes import (
    BCGAME_LATER_SALTS,
    BUSTABIT_MIDDLE_ERA,
    CHECKPOINTS,
    SCHEMES,
    Result,
    chain_of,
    result_of,
    salt_of,
)
from zbc_apps.fair.hash_chain import LINKS, Link, Place, Walker, run_sizes
from zbc_apps.fair.verdict import Finding, Verdict
from zbc_apps.games.game import hundredths

_SHORTEST_DOUBTFUL_END = 20
_GAMES_TO_TRY = 40
_ASK_FOR_AN_ANCHOR = (
    "A game's hash gives those of all the earlier games, so copy the number and the hash of any later game from the "
    "operator's history or fairness page, and give them as --anchor GAME:HASH"
)


@dataclass(frozen=True)
class Question:
    scheme: str
    salt: str | None = None
    """By default the scheme's own for each game."""
    anchors: Sequence[Game] = ()
    commitment: bytes | None = None
    """By default the scheme's."""
    walk: bool | None = None
    """Whether the chain must lead to the commitment. By default it must, unless the salt is another operator's."""
    walker: Walker = field(default_factory=Walker)

    @property
    def must_walk(self) -> bool:
        if self.walk is not None or self.commitment:
            return self.walk is not False
        scheme = SCHEMES[self.scheme]
        return self.salt in (None, scheme.salt) and bool(scheme.commitment or not self.anchors)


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


class Checked(NamedTuple):
    game: Game
    salt: str | None
    result: Result
    agrees: bool | None
    """None if it was not compared."""

    @property
    def recorded(self) -> str | None:
        if bet := self.game.bet:
            return f"a bet at {bet.target:.2f} as {'cashed out' if bet.is_won else 'busted'}"
        return f"{self.game.recorded[0]:.2f}" if self.game.recorded else None

    def to_json(self) -> Json:
        game, point = self.game, self.result.point
        found = {"hash": game.hash and game.hash.hex(), "multiplier": None if point is None else hundredths(point)}
        extras = {"game": game.number, "recorded": self.recorded, "agrees": self.agrees, "note": self.result.caveat}
        return found | {"line": game.line} | {key: value for key, value in extras.items() if value is not None}


@dataclass
class CrashCheck:
    rows: list[Checked] = field(default_factory=list)
    chains: dict[str, Chain] = field(default_factory=dict)
    """By the scheme that each follows. Only Bustabit's history can have two."""
    verdict: Verdict = field(default_factory=Verdict)
    fits: str | None = None
    """Other options, under which the results would agree."""
    links_to_commitment: int | None = None

    def to_json(self) -> Json:
        summary: Json = {"games": [row.to_json() for row in self.rows], "fits": self.fits}
        for chain in self.chains.values():
            summary |= {"link": chain.link, "order": chain.order} if chain.order else {}
        if self.links_to_commitment is not None:
            summary["links_to_commitment"] = self.links_to_commitment
        return summary | self.verdict.to_json()


def check_crash(file: CrashFile, question: Question) -> CrashCheck:
    if not question.anchors and not any(game.hash for game in file.games):
        raise InputError(f"it has no game hash (64 hex digits) under a known heading. {_ASK_FOR_AN_ANCHOR}")
    if question.scheme == "thrill" and len(file.games) > 1:
        raise InputError("Thrill has no chain: check each round's seed with `zbc-apps fair seed`")
    check = _check(file.games, question, by_era=True)
    if check.chains.keys() != {question.scheme} and (check.verdict.failure() or not check.verdict.agreements[True]):
        plain = _check(file.games, question, by_era=False)  # the numbers may not be the operator's
        check = max(plain, check, key=lambda each: (each.verdict.agreements[True], not each.verdict.doubts))
    if not any(row.game.hash for row in check.rows) and not check.verdict.doubts:
        raise InputError(f"no game is before the anchor. {_ASK_FOR_AN_ANCHOR}")
    check.verdict.doubts += file.unreadable
    check.verdict.agreements[None] += len(file.unreadable)
    check.verdict.columns = file.columns
    for name in check.chains:
        _check_commitment(check, name, question)
    links, chain = check.links_to_commitment, check.chains.get("bustabit")
    if links and chain and not question.commitment and all(game.number is None for game in chain.games):
        # The walk has counted the games, and so shows which of them cannot be recomputed.
        anchor = Game(ANCHOR_LINE, chain.newest, BUSTABIT_MIDDLE_ERA.start - 1 + links)
        numbered = _check(chain.games, replace(question, anchors=[anchor]), by_era=False)
        check.rows = numbered.rows
    _state_coverage(check, file)
    return check


def _check(games: Sequence[Game], question: Question, by_era: bool) -> CrashCheck:
    def era(game: Game) -> str:
        return chain_of(question.scheme, game.number) if by_era and question.salt is None else question.scheme

    check, eras = CrashCheck(), {era(game) for game in games if game.number is not None}
    eras = eras or {era((question.anchors or games)[0])}
    for name in sorted(eras):
        own = [game for game in games if name == (min(eras) if game.number is None else era(game))]
        anchors = [anchor for anchor in question.anchors if era(anchor) == name]
        chain = check.chains[name] = _check_links(own, anchors, name, question.walker, check.verdict)
        rows = [_compare(game, name, question.salt) for game in chain.games]
        check.rows += rows
        _judge_results(check, rows, own, name, question)
    check.rows.sort(key=lambda row: row.game.line)
    check.verdict.agreements.update(row.agrees for row in check.rows)
    return check


def _check_links(games: Sequence[Game], anchors: Sequence[Game], name: str, walker: Walker, verdict: Verdict) -> Chain:
    hashed = [game for game in (*anchors, *games) if game.hash is not None]
    first_rows = {game.hash: game for game in reversed(hashed) if game.hash is not None}
    link, places = walker.link_up({key: game.number for key, game in first_rows.items()}, SCHEMES[name].link)
    sizes = run_sizes(places)
    main = max(sizes, key=sizes.__getitem__, default=None)
    on_main = {key: place.position for key, place in places.items() if place.oldest == main}
    offset = _number_offset(hashed, on_main, verdict)
    if offset is None:
        games = [game._replace(number=None) if game.hash else game for game in games]
    else:
        games = [game._replace(number=on_main[game.hash] + offset) if game.hash in on_main else game for game in games]
        # Another run still gives the games before its own.
        known = {
            game.number: key
            for key, game in first_rows.items()
            if game.number is not None and key not in on_main and sizes[places[key].oldest] > 1
        }
        known |= {position + offset: key for key, position in on_main.items()}
        found = walker.derive(known, (game.number for game in games if game.number is not None and not game.hash), link)
        games = [game if game.hash else game._replace(hash=found.get(game.number or 0)) for game in games]
    if walker.fell_short and (len(sizes) > 1 or not all(game.hash for game in games)):
        verdict.doubts.append(
            f"the games could not all be linked within --max-links, {walker.most:,}: raise it, or check their numbers"
        )
    else:
        _judge_other_runs(first_rows, places, main, offset is not None and bool(SCHEMES[name].result), verdict)
    newest = max(on_main, key=on_main.__getitem__, default=None)
    positions = [on_main[game.hash] for game in hashed if game.hash in on_main and game.line != ANCHOR_LINE]
    missing = max(positions) - min(positions) + 1 - len(set(positions)) if positions else 0
    return Chain(games, link, len(places) - len(sizes), missing, newest, _order(positions))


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
            f"{game} is game {on_main[game.hash or b''] + offset} by its hash"
            + (f", and {len(odd) - 1:,} more rows are also misnumbered" if len(odd) > 1 else "")
        )
    return offset


def _judge_other_runs(
    rows: Mapping[bytes, Game], places: Mapping[bytes, Place], main: bytes | None, is_one_chain: bool, verdict: Verdict
) -> None:
    """`is_one_chain` says that the game numbers and the scheme leave no room for a second."""
    sizes = run_sizes(places)
    lone = [oldest for oldest, size in sizes.items() if size == 1]
    if len(sizes) > 1 and 2 * len(lone) > len(places):
        verdict.doubts.append(
            "these hashes do not link to one another: the anchor may be wrong, or they may not be the games' own hashes"
        )
        return
    for oldest, size in sizes.items():
        if oldest == main:
            continue
        game = rows[oldest]
        if game.line == ANCHOR_LINE:
            verdict.doubts.append("the anchor does not lead to the file's hashes, so it is probably wrong")
        elif size == 1:
            verdict.false.append(Finding(game.line, f"the hash on {game} is not on the chain of the others"))
        elif is_one_chain and game.number is not None:
            cause = f"the chain breaks: {size:,} hashes, the oldest on {game}, do not link to the others"
            verdict.false.append(Finding(game.line, cause))
        else:
            verdict.doubts.append(
                f"{size:,} hashes, the oldest on {game}, could not be linked to the others: "
                "they are of another chain, or too many games lie between"
            )


def _order(positions: Sequence[int]) -> str | None:
    directions = {later > earlier for earlier, later in pairwise(positions) if later != earlier}
    names = {frozenset([True]): "oldest first", frozenset([False]): "newest first"}
    return names.get(frozenset(directions), "unsorted") if directions else None


def _compare(game: Game, name: str, salt: str | None) -> Checked:
    salt = salt_of(name, game.number) if salt is None else salt
    if game.hash is None:
        return Checked(game, salt, Result(None, "no later game's hash is known"), None)
    if game.bet and game.bet.salt not in ("", salt):
        cause = f"the file has the salt {game.bet.salt}; if the operator announced that one, give it as --salt"
        return Checked(game, salt, Result(None, cause, needs_salt=True), None)
    result = result_of(game.hash, game.number, name, salt)
    if result.point is None or not (game.bet or game.recorded):
        return Checked(game, salt, result, None)
    agrees = _ended_rightly(game.bet, result.point) if game.bet else shows(game.recorded, result.point)
    return Checked(game, salt, result, agrees)


def _ended_rightly(bet: Bet, point: int) -> bool:
    """The point is truncated, so a target within its last hundredth may go either way."""
    return point >= int(100 * bet.target) if bet.is_won else point < 100 * bet.target


def _judge_results(check: CrashCheck, rows: list[Checked], as_read: list[Game], name: str, question: Question) -> None:
    """An operator that cheats changes a few results. When nearly all differ, the question is probably at fault."""
    verdict, chain, link = check.verdict, check.chains[name], SCHEMES[name].link
    compared = sorted((row for row in rows if row.agrees is not None), key=lambda row: row.game.number or 0)
    wrong, doubt = [row for row in compared if not row.agrees], None
    mostly_differ = bool(wrong) and len(wrong) >= sum(_doubtful_share(row.game) for row in compared)
    without_salt = next((row for row in rows if row.result.needs_salt), None)
    is_other_link = chain.linked > 0 and link not in (None, chain.link)
    fits = _what_fits(as_read, chain, question) if mostly_differ or without_salt or is_other_link else None
    if is_other_link:
        doubt = f"these hashes link as {chain.link}, and {name}'s link as {link}: is the scheme the right one?"
    elif without_salt and not compared:
        doubt = f"{without_salt.result.caveat}."
    elif mostly_differ and (fits or len({row.game.hash for row in compared}) > 1 or not _can_accuse_alone(wrong[0])):
        doubt = f"{len(wrong):,} of {len(compared):,} results differ, "
        doubt += "so the scheme, salt, anchor or column is probably wrong."
        if name == "bustabit" and not fits:
            doubt += f" Games {BUSTABIT_MIDDLE_ERA[0]:,} to {BUSTABIT_MIDDLE_ERA[-1]:,} cannot be recomputed."
    if doubt:
        check.fits = fits
        verdict.doubts.append(doubt + (f" The results fit {fits}" if fits else ""))
        return
    doubtful = set()
    for end in (compared, compared[::-1]):
        if stretch := _stretch_that_differs(end):
            doubtful |= {row.game.line for row in stretch}
            verdict.doubts.append(
                f"nearly all of the {len(stretch):,} results from {stretch[0].game} to {stretch[-1].game} differ, "
                "so the salt or the numbering probably changes there"
            )
    for row in (row for row in wrong if row.game.line not in doubtful):
        text = f"{row.game} shows {row.recorded}, and its hash gives {hundredths(row.result.point or 0)}"
        if column := row.game.unnamed_column:
            verdict.doubts.append(f"{text}. If that is meant as the result, give --column result={column}")
        else:
            verdict.false.append(Finding(row.game.line, text))


def _doubtful_share(game: Game) -> Fraction:
    """A wrong anchor changes nearly every point, but often leaves a bet's ending right: half of the rest is enough."""
    if game.bet is None:
        return Fraction(4, 5)
    reach = Fraction(99, int(100 * game.bet.target))
    return (1 - reach if game.bet.is_won else reach) / 2


def _can_accuse_alone(row: Checked) -> bool:
    return row.game.bet is None and row.salt not in BCGAME_LATER_SALTS


def _stretch_that_differs(rows: list[Checked]) -> list[Checked]:
    """From the first row, until three in a row agree."""
    end = next((at for at in range(len(rows)) if all(row.agrees for row in rows[at : at + 3])), len(rows))
    wrong = {row.game.hash for row in rows[:end] if not row.agrees}
    is_doubtful = len(wrong) >= _SHORTEST_DOUBTFUL_END and 10 * sum(bool(row.agrees) for row in rows[:end]) <= end
    return rows[:end] if is_doubtful else []


def _what_fits(games: list[Game], chain: Chain, question: Question) -> str | None:
    """Each other scheme is tried on a few games: those with hashes of their own, or else the nearest to an anchor."""
    few = [game for game in games if game.recorded and game.hash][:_GAMES_TO_TRY]
    samples = dict.fromkeys(LINKS, few)
    start = next((game for game in (*question.anchors, *games) if game.hash and game.number is not None), None)
    if len(few) < 3 and start and start.hash and start.number is not None:
        earlier = {game.number: game for game in games if game.recorded and 0 < (game.number or 0) <= start.number}
        nearest = sorted(filter(None, earlier), reverse=True)[:_GAMES_TO_TRY]
        for link in LINKS:
            found = question.walker.derive({start.number: start.hash}, nearest, link)
            samples[link] = [earlier[number]._replace(hash=found[number]) for number in nearest if number in found]
    for options, name, salt in _alternatives():
        sample = samples[SCHEMES[name].link or chain.link]
        agree = sum(bool(_compare(game._replace(number=None), name, salt).agrees) for game in sample)
        if 10 * agree >= 9 * len(sample) > 0:
            return options
    return None


def _alternatives() -> Iterator[tuple[str, str, str | None]]:
    yield from ((f"--scheme {name}", name, None) for name, scheme in SCHEMES.items() if scheme.result)
    yield from ((f"--scheme bcgame --salt '{salt}'", "bcgame", salt) for salt in ("", *BCGAME_LATER_SALTS))


def _check_commitment(check: CrashCheck, name: str, question: Question) -> None:
    """Anybody can make up a chain whose results agree. Missing the commitment proves nothing, as chains end."""
    verdict, chain, scheme, walker = check.verdict, check.chains[name], SCHEMES[name], question.walker
    # A lone game that differs is all that a new chain, with a new salt, would show.
    is_settled = verdict.doubts or (verdict.false and len(check.rows) > 1)
    commitment = question.commitment or bytes.fromhex(scheme.commitment or "")
    if not question.must_walk or is_settled or chain.newest is None:
        verdict.not_checked.append("that the chain leads to a commitment published before play")
        return
    targets = {commitment: 0}
    if commitment.hex() == scheme.commitment:
        targets[bytes.fromhex(CHECKPOINTS[name][1])] = CHECKPOINTS[name][0]
    forms = [chain.link] if chain.linked or scheme.link else LINKS
    most = walker.left // len(forms) if commitment else 0
    for link in forms:
        end, links = walker.walk(chain.newest, link, 0 if chain.newest in targets else most, targets)
        if end in targets:
            check.links_to_commitment = links = links + targets[end]
            verdict.checked.append(f"the newest game is {links:,} links from the commitment {commitment.hex()}")
            return
    cause = f"no commitment is on record for {name}. Give --commitment, or an --anchor that you trust"
    if commitment:
        cause = (
            f"the chain does not reach the commitment within {most:,} links. "
            "If the operator has begun a new chain, give its --commitment; if it is longer, raise --max-links"
        )
    verdict.doubts += [f"nothing shows that these games are the operator's: {cause}. --no-walk checks only the file"]
    verdict.doubts += [each.text for each in verdict.false]
    verdict.false.clear()


def _state_coverage(check: CrashCheck, file: CrashFile) -> None:
    verdict = check.verdict
    for chain in check.chains.values():
        if chain.linked:
            gaps = f", across {chain.missing:,} games that have no hash here" if chain.missing else ""
            order = chain.order or "from the anchor"
            verdict.checked.append(f"{chain.linked:,} links, hashed as {chain.link}, {order}{gaps}")
        elif len({game.hash for game in chain.games}) == 1:
            verdict.not_checked.append("links, as there is one hash")
    if compared := verdict.agreements[True]:
        is_archive = any(game.bet for game in file.games)
        verdict.checked.append(f"the ending of {compared:,} bets" if is_archive else f"{compared:,} pasted multipliers")
    computed = [row for row in check.rows if row.result.point is not None]
    unshown = "the file does not say what the casino showed. Compare by eye, or give --column result=NAME"
    verdict.leave_out("result", (row.result.caveat or unshown for row in check.rows if row.agrees is None))
    verdict.leave_out("row", ["of other games"] * file.other_games)
    for salt in dict.fromkeys(row.salt for row in computed):
        verdict.not_checked.append(f"that the salt for these games is {salt or 'none'}, and was announced in advance")
    if file.titles:
        listed = ", ".join(map(str, file.titles[:10])) + (" and others" if len(file.titles) > 10 else "")
        verdict.not_checked.append(f"lines taken as titles or headings: {listed}")
    verdict.not_checked.append("that winners were paid")
