"""Checking a run of crash games: their links, their numbers and their results."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from zbc_apps.errors import InputError
from zbc_apps.fair.crash_schemes import (
    BCGAME_FIRST_SALTED,
    BCGAME_LAST_CONFIRMED,
    BCGAME_LATER_SALTS,
    SCHEMES,
    Result,
)
from zbc_apps.fair.hash_chain import LINKS, Link, links_to, previous_hash
from zbc_apps.fair.pasted_games import PastedGame
from zbc_apps.games.game import hundredths

_LONGEST_GAP = 100_000


class Order(NamedTuple):
    link: Link
    newest_first: bool

    @property
    def direction(self) -> str:
        return "newest first" if self.newest_first else "oldest first"

    def newer_and_older(self, first: PastedGame, second: PastedGame) -> tuple[PastedGame, PastedGame]:
        return (first, second) if self.newest_first else (second, first)

    def joins(self, first: PastedGame, second: PastedGame) -> bool:
        newer, older = self.newer_and_older(first, second)
        return previous_hash(newer.hash, self.link) == older.hash


class Failure(NamedTuple):
    line: int
    cause: str


class CrashCheck(NamedTuple):
    results: list[Result]
    order: Order | None
    """None if no two neighbours link."""
    failure: Failure | None
    """The one on the earliest line."""
    compared: int
    """How many pasted multipliers were compared with their results."""


def check_games(games: Sequence[PastedGame], scheme_name: str, salt: str | None) -> CrashCheck:
    if scheme_name == "thrill" and len(games) > 1:
        raise InputError("Thrill has no chain: check each round's seed with `zbc-apps fair seed`")
    results = [_result(game, scheme_name, salt) for game in games]
    orders = [Order(link, newest_first) for link in LINKS for newest_first in (True, False)]
    order = next((order for pair in pairwise(games) for order in orders if order.joins(*pair)), None)
    comparable = [
        (game, result.point)
        for game, result in zip(games, results, strict=True)
        if game.multiplier is not None and result.point is not None and result.caveat is None
    ]
    wrong = (
        Failure(
            game.line,
            f"line {game.line} shows {hundredths(game.multiplier or 0)}, and its hash gives {hundredths(point)}",
        )
        for game, point in comparable
        if game.multiplier != point
    )
    failures = [_first_broken_link(games, order, SCHEMES[scheme_name].link), next(wrong, None)]
    return CrashCheck(
        results, order, min(filter(None, failures), key=lambda each: each.line, default=None), len(comparable)
    )


def _result(game: PastedGame, scheme_name: str, salt: str | None) -> Result:
    scheme = SCHEMES[scheme_name]
    if scheme.result is None:
        return Result(None)
    if salt is None and scheme_name == "bcgame" and game.number is not None:
        if game.number > BCGAME_LAST_CONFIRMED:
            raise InputError(
                f"line {game.line}: BC.Game changed its salt after game {BCGAME_LAST_CONFIRMED:,}, so give --salt. Its "
                f"verifier shows {BCGAME_LATER_SALTS[0]}, "
                f"and from May 2023 {BCGAME_LATER_SALTS[1]}; both are unconfirmed"
            )
        if game.number < BCGAME_FIRST_SALTED:
            salt = ""
    return scheme.result(game.hash, scheme.salt if salt is None else salt)


def _first_broken_link(games: Sequence[PastedGame], order: Order | None, scheme_link: Link | None) -> Failure | None:
    if order and scheme_link not in (None, order.link):
        return Failure(
            0, f"these hashes link as {order.link}, and this scheme's link as {scheme_link}: is it the right one?"
        )
    for first, second in pairwise(games):
        lines = f"line {first.line} and line {second.line}"
        if order is None or not order.joins(first, second):
            return Failure(first.line, f"{lines} do not link: {_explain_gap(first, second, order)}")
        newer, older = order.newer_and_older(first, second)
        if newer.number is not None and older.number is not None and newer.number != older.number + 1:
            return Failure(first.line, f"{lines} link, but game {newer.number} does not follow game {older.number}")
    return None


def _explain_gap(first: PastedGame, second: PastedGame, order: Order | None) -> str:
    if first.hash == second.hash:
        return "the same hash is there twice"
    for link in [order.link] if order else LINKS:
        for start, target in ((first, second), (second, first)):
            if links := links_to(start.hash, target.hash, link, _LONGEST_GAP):
                return f"there is a gap of {links - 1} between them" if links > 1 else "they are in the wrong order"
    return f"one hash is wrong, or over {_LONGEST_GAP:,} games are missing"
