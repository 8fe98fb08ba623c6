"""Checking a crash history: its links, and then each result against its hash."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from zbc_apps.errors import InputError
from zbc_apps.fair.cells import shows
from zbc_apps.fair.crash_chain import Chain, check_chain, name_of
from zbc_apps.fair.crash_eras import BCGAME_LATER_SALTS, BUSTABIT_MIDDLE_ERA, chain_of, result_of
from zbc_apps.fair.crash_schemes import SCHEMES, Result
from zbc_apps.fair.history import Game
from zbc_apps.fair.links import OnProgress
from zbc_apps.fair.verdict import Finding, Verdict
from zbc_apps.games.game import hundredths

_SHORTEST_DOUBTFUL_END = 20
_GAMES_TO_TRY = 40
_ASK_FOR_AN_ANCHOR = (
    "A game's hash gives those of all the earlier games, so copy the number and the hash of any later game from the "
    "operator's history or fairness page, and give them as --anchor GAME:HASH"
)


class Checked(NamedTuple):
    game: Game
    result: Result
    agrees: bool | None
    """None if it was not compared."""


@dataclass
class CrashCheck:
    rows: list[Checked] = field(default_factory=list)
    chains: dict[str, Chain] = field(default_factory=dict)
    """By the scheme that each follows. Only Bustabit's history can have two."""
    verdict: Verdict = field(default_factory=Verdict)
    fits: str | None = None
    """Other options, under which the results would agree."""

    def count(self, agrees: bool | None) -> int:
        return sum(row.agrees is agrees for row in self.rows)


@dataclass(frozen=True)
class Question:
    scheme: str
    salt: str | None
    anchors: Sequence[Game]
    most_links: int
    on_progress: OnProgress


def check_history(games: Sequence[Game], question: Question) -> CrashCheck:
    hashes = {game.hash for game in (*games, *question.anchors)} - {None}
    if not hashes:
        raise InputError(f"it has no game hash (64 hex digits). {_ASK_FOR_AN_ANCHOR}")
    if question.scheme == "thrill" and len(games) > 1:
        raise InputError("Thrill has no chain: check each round's seed with `zbc-apps fair seed`")
    check = _check(games, question, by_era=True)
    if check.chains.keys() != {question.scheme} and (check.verdict.failure() or not check.count(True)):
        plain = _check(games, question, by_era=False)  # the numbers may not be the operator's
        check = max(plain, check, key=lambda each: (each.count(True), not each.verdict.doubts))
    if all(row.game.hash is None for row in check.rows) and not check.verdict.doubts:
        raise InputError(f"no game is within {question.most_links:,} links before the anchor. {_ASK_FOR_AN_ANCHOR}")
    return check


def _check(games: Sequence[Game], question: Question, by_era: bool) -> CrashCheck:
    def era(game: Game) -> str:
        return chain_of(question.scheme, game.number) if by_era and question.salt is None else question.scheme

    check, eras = CrashCheck(), {era(game) for game in games if game.number is not None}
    eras = eras or {era((question.anchors or games)[0])}
    for name in sorted(eras):
        own = [game for game in games if name == (min(eras) if game.number is None else era(game))]
        anchors = [anchor for anchor in question.anchors if era(anchor) == name]
        chain = check_chain(own, anchors, SCHEMES[name], check.verdict, question.most_links, question.on_progress)
        rows = [_compare(game, name, question.salt) for game in chain.games]
        check.chains[name] = chain
        check.rows += rows
        _judge(check, rows, own, name, question)
    check.rows.sort(key=lambda row: row.game.line)
    return check


def _compare(game: Game, scheme: str, salt: str | None) -> Checked:
    if game.hash is None:
        return Checked(game, Result(None, "no later game's hash is known"), None)
    result = result_of(game.hash, game.number, scheme, salt)
    return Checked(
        game, result, shows(game.recorded, result.point) if game.recorded and result.point is not None else None
    )


def _judge(check: CrashCheck, rows: list[Checked], as_read: list[Game], name: str, question: Question) -> None:
    """An operator that cheats changes a few results. When nearly all differ, the question is probably at fault."""
    verdict, chain, link = check.verdict, check.chains[name], SCHEMES[name].link
    compared = sorted((row for row in rows if row.agrees is not None), key=lambda row: row.game.number or 0)
    wrong, doubt = [row for row in compared if not row.agrees], None
    games_compared = len({row.game.hash for row in compared})
    mostly_differ = 5 * len(wrong) >= 4 * len(compared) > 0
    needs_a_salt = all(row.result.needs_salt for row in rows)
    is_other_link = chain.linked > 0 and link not in (None, chain.link)
    fits = _what_fits(as_read, chain, question) if mostly_differ or needs_a_salt or is_other_link else None
    if is_other_link:
        doubt = f"these hashes link as {chain.link}, and {name}'s link as {link}: is the scheme the right one?"
    elif needs_a_salt:
        doubt = f"{rows[0].result.caveat}. Its verifier shows {' and, from May 2023, '.join(BCGAME_LATER_SALTS)}."
    elif mostly_differ and (games_compared > 1 or fits):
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
                f"nearly all of the {len(stretch):,} results from {name_of(stretch[0].game)} to "
                f"{name_of(stretch[-1].game)} differ, so the salt or the numbering probably changes there"
            )
    verdict.false += [_finding(row) for row in wrong if row.game.line not in doubtful]


def _stretch_that_differs(rows: list[Checked]) -> list[Checked]:
    """From the first row, until three in a row agree."""
    end = next((at for at in range(len(rows)) if all(row.agrees for row in rows[at : at + 3])), len(rows))
    wrong = {row.game.hash for row in rows[:end] if not row.agrees}
    is_doubtful = len(wrong) >= _SHORTEST_DOUBTFUL_END and 10 * sum(bool(row.agrees) for row in rows[:end]) <= end
    return rows[:end] if is_doubtful else []


def _finding(row: Checked) -> Finding:
    text = (
        f"{name_of(row.game)} shows {row.game.recorded[0]:.2f}, and its hash gives {hundredths(row.result.point or 0)}"
    )
    return Finding(row.game.line, text)


def _what_fits(games: list[Game], chain: Chain, question: Question) -> str | None:
    """Each other scheme is tried on a few games: those with hashes of their own, or else the nearest to an anchor."""
    recorded = [game for game in games if game.recorded]
    few = [game for game in recorded if game.hash][:_GAMES_TO_TRY]
    hashed = {chain.link: few or [game for game in chain.games if game.recorded and game.hash][:_GAMES_TO_TRY]}
    if len(few) < 3:
        reached = {game.line for game in chain.games if game.hash}
        newest = sorted((game for game in recorded if game.line in reached), key=lambda game: -(game.number or 0))
        for link in ("text", "raw"):
            anchors = [*question.anchors, *(game for game in games if game.hash)][:1]
            scheme = SCHEMES["bustabit" if link == "raw" else "stake"]
            found = check_chain(
                newest[:_GAMES_TO_TRY], anchors, scheme, Verdict(), question.most_links, question.on_progress
            )
            hashed[link] = [game for game in found.games if game.hash]
    for options, name, salt in _alternatives():
        scheme = SCHEMES[name]
        sample = hashed.get(scheme.link or chain.link, few)
        agree = sum(shows(game.recorded, result_of(game.hash or b"", None, name, salt).point or 0) for game in sample)
        if 10 * agree >= 9 * len(sample) > 0:
            return options
    return None


def _alternatives() -> Iterator[tuple[str, str, str | None]]:
    yield from ((f"--scheme {name}", name, None) for name, scheme in SCHEMES.items() if scheme.result)
    yield from ((f"--scheme bcgame --salt '{salt}'", "bcgame", salt) for salt in ("", *BCGAME_LATER_SALTS))
