"""Checking a crash history: its links, each result against its hash, and the chain against its commitment."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from zbc_apps.chain.replies import Json
from zbc_apps.errors import InputError
from zbc_apps.fair import crash_schemes as schemes
from zbc_apps.fair.crash_file import CrashFile, Game
from zbc_apps.fair.crash_schemes import BCGAME_LATER_SALTS, BUSTABIT_MIDDLE_ERA, LINKS, REAL_NUMBERS, SCHEMES
from zbc_apps.fair.hash_chain import Chain, Walker
from zbc_apps.fair.verdict import Verdict
from zbc_apps.games.game import hundredths

_SHORTEST_DOUBTFUL_END = 20
_GAMES_TO_TRY = 40
_ALTERNATIVES: list[tuple[str, str | None]] = [(name, None) for name, scheme in SCHEMES.items() if scheme.point]
_ALTERNATIVES += [("bcgame", salt) for salt in ("", *BCGAME_LATER_SALTS)]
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
    def has_usual_salt(self) -> bool:
        return self.salt in (None, SCHEMES[self.scheme].salt)

    @property
    def must_walk(self) -> bool:
        if self.walk is not None or self.commitment:
            return self.walk is not False
        return self.has_usual_salt and bool(SCHEMES[self.scheme].commitment or not self.anchors)


class Checked(NamedTuple):
    game: Game
    salt: str | None
    """None if the user must give it."""
    point: int | None = None
    agrees: bool | None = None
    """None if it was not compared."""
    note: str | None = None
    """Why there is no point, where there is none."""

    def __str__(self) -> str:
        return f"{self.game} shows {self.game.shown}, and its hash gives {hundredths(self.point or 0)}"

    def to_json(self) -> Json:
        game, point = self.game, self.point
        found = {"hash": game.hash and game.hash.hex(), "multiplier": None if point is None else hundredths(point)}
        extras = {"game": game.number, "recorded": game.shown, "agrees": self.agrees, "note": self.note}
        return found | {"line": game.line} | {key: value for key, value in extras.items() if value is not None}


def check_crash(file: CrashFile, question: Question) -> Verdict:
    if not question.anchors and not any(game.hash for game in file.games):
        raise InputError(f"it has no game hash (64 hex digits) under a known heading. {_ASK_FOR_AN_ANCHOR}")
    if question.scheme == "thrill" and len(file.games) > 1:
        raise InputError("Thrill has no chain: check each round's seed with `zbc-apps fair seed`")
    check = _Check(file.games, question, by_era=question.salt is None)
    is_plain = [chain.name for chain in check.chains] == [question.scheme]
    if not is_plain and (check.verdict.failure() or not check.verdict.agreements[True]):
        plain = _Check(file.games, question, by_era=False)  # the numbers may not be the operator's
        check = max(plain, check, key=lambda each: (each.verdict.agreements[True], not each.verdict.doubts))
    verdict, rows = check.verdict, sorted(check.rows, key=lambda row: row.game.line)
    if not any(row.game.hash for row in rows) and not verdict.doubts:
        raise InputError(f"no game is before the anchor. {_ASK_FOR_AN_ANCHOR}")
    verdict.doubts += file.unreadable
    verdict.agreements[None] += len(file.unreadable)
    verdict.details |= {"columns": file.columns, "skipped_lines": file.titles, "games": [row.to_json() for row in rows]}
    for chain in check.chains:
        check.judge_commitment(chain)
        chain.state_links()
    _state_coverage(verdict, rows, file)
    return verdict


class _Check:
    """One reading of a history. Only Bustabit's can lie on two chains, which its game numbers tell apart."""

    def __init__(self, games: Sequence[Game], question: Question, by_era: bool) -> None:
        def era(game: Game) -> str:
            return schemes.chain_of(question.scheme, game.number) if by_era else question.scheme

        self.question, self.verdict = question, Verdict({"scheme": question.scheme, "fits": None})
        self.chains, self.rows = list[Chain](), list[Checked]()
        eras = {era(game) for game in games if game.number is not None} or {era((question.anchors or games)[0])}
        for name in sorted(eras):
            own = [game for game in games if name == (min(eras) if game.number is None else era(game))]
            anchors = [anchor for anchor in question.anchors if era(anchor) == name]
            self.chains.append(chain := Chain(name, own, anchors, question.walker, self.verdict))
            self._number_by_walking(chain)
            self.rows += (rows := [_compare(game, name, question.salt) for game in chain.games])
            if not self._doubt_the_question(chain, rows, own):
                self._judge_results(chain, [row for row in rows if row.agrees is not None])
        self.verdict.agreements.update(row.agrees for row in self.rows)

    def judge_commitment(self, chain: Chain) -> None:
        """Anybody can make up a chain whose results agree. Missing the commitment proves nothing, as chains end."""
        verdict, commitment = self.verdict, self._commitment(chain)
        # A lone game that differs is all that a new chain, with a new salt, would show.
        is_settled = verdict.doubts or (verdict.false and len(self.rows) > 1)
        if not self.question.must_walk or is_settled or chain.newest is None:
            verdict.not_checked.append("that the chain leads to a commitment published before play")
        elif commitment and (links := chain.walk_to(commitment)) is not None:
            verdict.details["links_to_commitment"] = links
            verdict.checked.append(f"the newest game is {links:,} links from the commitment {commitment.hex()}")
        else:
            cause = f"no commitment is on record for {chain.name}. Give --commitment, or an --anchor that you trust"
            if commitment:
                cause = f"the chain does not reach the commitment within {chain.links_tried:,} links. If the operator "
                cause += "has begun a new chain, give its --commitment; if it is longer, raise --max-links"
            doubt = f"nothing shows that these games are the operator's: {cause}. --no-walk checks only the file"
            verdict.doubts += [doubt, *(text for _, text in verdict.false)]
            verdict.false.clear()

    def _commitment(self, chain: Chain) -> bytes:
        return self.question.commitment or bytes.fromhex(chain.scheme.commitment or "")

    def _is_era_guessed(self, chain: Chain, game: Game) -> bool:
        """Whether the game may be from a time when the operator's results were worked out otherwise."""
        if (game.number or 0) in REAL_NUMBERS and schemes.chain_of(chain.name, game.number) == chain.name:
            return False
        if chain.name == "bustabit":
            return self.question.has_usual_salt and self._commitment(chain).hex() == chain.scheme.commitment
        if chain.name == "bcgame":
            return self.question.salt is None
        return chain.name != self.question.scheme and not chain.linked  # only a small number chose that chain

    def _number_by_walking(self, chain: Chain) -> None:
        """Bustabit's commitment stands just before a known game, so the walk counts the games."""
        if chain.name != "bustabit" or chain.link != "raw" or not self.question.must_walk or self.verdict.failure():
            return
        has_numbers = self.question.anchors or any((game.number or 0) in REAL_NUMBERS for game in chain.games)
        is_needed = not has_numbers and self._is_era_guessed(chain, chain.games[0])
        if is_needed and (links := chain.walk_to(self._commitment(chain))):
            chain.number_from_newest(BUSTABIT_MIDDLE_ERA.start - 1 + links)

    def _doubt_the_question(self, chain: Chain, rows: list[Checked], as_read: list[Game]) -> bool:
        """An operator that cheats changes a few results. When nearly all differ, the question is probably at fault."""
        compared = [row for row in rows if row.agrees is not None]
        wrong = [row for row in compared if not row.agrees]
        if chain.linked and chain.scheme.link not in (None, chain.link):
            doubt = f"these hashes link as {chain.link}, and {chain.name}'s link as {chain.scheme.link}: "
            doubt += "is the scheme the right one?"
        elif not compared and (needs := [row.note for row in rows if row.game.hash and row.salt is None]):
            doubt = f"{needs[0]}."
        elif wrong and len(wrong) >= sum(_doubtful_share(row.game) for row in compared):
            doubt = f"{len(wrong):,} of {len(compared):,} results differ, "
            doubt += "so the scheme, salt, anchor or column is probably wrong."
        else:
            return False
        fits = _what_fits(as_read, chain, self.question)
        if not fits and _can_accuse_alone(chain, compared):
            return False
        if not fits and chain.name == "bustabit" and chain.link == "raw":
            doubt += f" Games {BUSTABIT_MIDDLE_ERA[0]:,} to {BUSTABIT_MIDDLE_ERA[-1]:,} cannot be recomputed."
        self.verdict.details["fits"] = fits
        self.verdict.doubts.append(doubt + (f" The results fit {fits}" if fits else ""))
        return True

    def _judge_results(self, chain: Chain, compared: list[Checked]) -> None:
        """Results that differ at one end may be from before or after a change of salt."""
        excused, doubt = set[Checked](), self.verdict.doubts.append
        for rows, is_oldest in ((compared, True), (compared[::-1], False)):
            # Bustabit's present era has a start, and no end.
            is_guessed = any(self._is_era_guessed(chain, row.game) for row in rows[:1])
            is_guessed &= is_oldest or chain.name != "bustabit"
            end = _until_some_agree(rows, 2 if is_guessed else 3)
            wrong = [row for row in end if not row.agrees and row not in excused]
            if is_guessed and wrong and not wrong[0].game.unnamed_column:
                doubt(
                    f"{wrong[0]}. {len(wrong):,} of the {'oldest' if is_oldest else 'newest'} results differ, "
                    f"and with no game numbers they may be from another of the operator's eras. {_ASK_FOR_AN_ANCHOR}"
                )
            elif len({row.game.hash for row in wrong}) >= _SHORTEST_DOUBTFUL_END and 10 * len(wrong) >= 9 * len(end):
                doubt(
                    f"nearly all of the {len(end):,} results from {end[0].game} to {end[-1].game} differ, "
                    "so the salt or the numbering probably changes there"
                )
            else:
                continue
            excused.update(wrong)
        for row in (row for row in compared if not row.agrees and row not in excused):
            if column := row.game.unnamed_column:
                doubt(f"{row}. If that is meant as the result, give --column result={column}")
            else:
                self.verdict.false.append((row.game.line, str(row)))


def _compare(game: Game, name: str, salt: str | None) -> Checked:
    salt = schemes.salt_of(name, game.number) if salt is None else salt
    if game.hash is None:
        return Checked(game, salt, note="no later game's hash is known")
    if game.bet and game.bet.salt not in ("", salt):
        cause = f"the file has the salt {game.bet.salt}; if the operator announced that one, give it as --salt"
        return Checked(game, None, note=cause)
    try:
        point = schemes.point_of(game.hash, game.number, name, salt)
    except schemes.NoPoint as cause:
        return Checked(game, salt, note=str(cause))
    return Checked(game, salt, point, game.agrees_with(point))


def _doubtful_share(game: Game) -> Fraction:
    """A wrong anchor changes nearly every point, but often leaves a bet's ending right: half of the rest is enough."""
    if game.bet is None:
        return Fraction(4, 5)
    reach = Fraction(99, int(100 * game.bet.target))
    return (1 - reach if game.bet.is_won else reach) / 2


def _can_accuse_alone(chain: Chain, compared: list[Checked]) -> bool:
    """Whether there is just one game, with a result of its own and a salt that is confirmed."""
    is_lone = len({row.game.hash for row in compared}) == 1 and (not chain.linked or chain.link == chain.scheme.link)
    return is_lone and compared[0].game.bet is None and compared[0].salt not in BCGAME_LATER_SALTS


def _until_some_agree(rows: list[Checked], enough: int) -> list[Checked]:
    """From the first row, until that many games running agree. One alone could do so by luck."""
    agreeing: dict[bytes | None, int] = {}
    for at, row in enumerate(rows):
        agreeing = {row.game.hash: at} | agreeing if row.agrees else {}
        if len(agreeing) == enough:
            return rows[: min(agreeing.values())]
    return rows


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
    for name, salt in _ALTERNATIVES:
        sample = samples[SCHEMES[name].link or chain.link]
        agree = sum(bool(_compare(game._replace(number=None), name, salt).agrees) for game in sample)
        if 10 * agree >= 9 * len(sample) > 0:
            return f"--scheme {name}" + ("" if salt is None else f" --salt '{salt}'")
    return None


def _state_coverage(verdict: Verdict, rows: list[Checked], file: CrashFile) -> None:
    if compared := verdict.agreements[True]:
        is_archive = any(game.bet for game in file.games)
        verdict.checked.append(f"the ending of {compared:,} bets" if is_archive else f"{compared:,} pasted multipliers")
    unshown = "the file does not say what the casino showed. Compare by eye, or give --column result=NAME"
    verdict.leave_out("result", (row.note or unshown for row in rows if row.agrees is None))
    verdict.leave_out("row", ["of other games"] * file.other_games)
    for salt in dict.fromkeys(row.salt for row in rows if row.point is not None):
        verdict.not_checked.append(f"that the salt for these games is {salt or 'none'}, and was announced in advance")
    if file.titles:
        listed = ", ".join(map(str, file.titles[:10])) + (" and others" if len(file.titles) > 10 else "")
        verdict.not_checked.append(f"lines taken as titles or headings: {listed}")
    verdict.not_checked.append("that winners were paid")
