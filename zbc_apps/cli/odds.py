"""`odds`."""

import re
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import groupby
from typing import Any

import click

from zbc_apps.analysis.odds import Odds, plinko_table_odds
from zbc_apps.chain.replies import Json
from zbc_apps.chain.source import read_text
from zbc_apps.cli.output import Report, bar, labelled, reporting, table
from zbc_apps.errors import InputError
from zbc_apps.fair.crash_schemes import SCHEMES, find_scheme
from zbc_apps.games.catalogue import all_games
from zbc_apps.games.game import Chance, Game, hundredths
from zbc_apps.protocol.words import find_game, is_a_games_name, parse_ticket

_MOST_ROWS = 40


@click.command()
@click.argument("words", metavar="[GAME [SELECTION]...]", nargs=-1)
@click.option("--plays", type=int, help="Also price a session of this many equal plays.")
@click.option("--table", "pasted", metavar="TEXT", help="Price these Plinko multipliers; `-` reads standard input.")
@click.option("--scheme", metavar="NAME", help="With `crash TARGET`: price another casino's formula.")
@reporting
def odds(words: tuple[str, ...], plays: int | None, pasted: str | None, scheme: str | None) -> Report:
    """Show the exact odds of a bet, of every bet of a game, or of every game."""
    name = " ".join(words)
    if pasted is not None:
        if name.lower() not in ("", "plinko") or scheme is not None:
            raise InputError("--table goes with `plinko` alone")
        return _bet_report(plinko_table_odds(read_text("-", limit=2**16) if pasted == "-" else pasted), plays)
    if scheme is not None:
        return _bet_report(_scheme_odds(name, find_scheme(scheme)), plays)
    games = [find_game(name)] if words else list(all_games().values())
    if words and not is_a_games_name(name):
        return _bet_report(Odds.of(parse_ticket(name).wager, games[0].name), plays)
    if words and len(wagers := list(games[0].wagers.values())) == 1:
        return _bet_report(Odds.of(wagers[0], games[0].name), plays)
    if plays is not None:
        raise InputError("--plays needs one bet, such as `odds coin heads --plays 100`")
    return _table_report(games)


def _scheme_odds(name: str, scheme: str) -> Odds:
    reach = SCHEMES[scheme].reach
    if reach is None:
        priced = ", ".join(known for known, each in SCHEMES.items() if each.reach)
        raise InputError(f"{scheme} publishes too little to be priced; these can be: {priced}")
    parts = re.fullmatch(r"crash ([0-9]{1,7}(?:\.[0-9]{1,2})?)x?", name.lower())
    if parts is None or (payout := Fraction(parts[1])) <= 1:
        raise InputError("--scheme goes with a crash target above 1.00, such as `odds crash 2.00 --scheme stake`")
    target = int(payout * 100)
    chances = [Chance("win", reach(target), payout), Chance("lose", 1 - reach(target), Fraction(0))]
    return Odds(f"crash {hundredths(target)} under {scheme}", chances)


def _bet_report(price: Odds, plays: int | None) -> Report:
    summary: dict[str, Any] = dict(price.to_json())
    lines = labelled(
        ("Bet", price.name),
        ("Return", f"{summary['rtp']} = {float(price.rtp):.4%}"),
        ("House edge", f"{summary['edge']} = {float(1 - price.rtp):.4%}"),
        ("Deviation", f"{price.deviation:.3f} stakes"),
        ("Losing plays", f"{float(price.loss_probability):.2%}"),
        ("Top prize", f"{_times(price.top_payout)}, once in {float(1 / price.top_probability):,.1f} plays"),
        ("Wait for it", f"median {summary['median_wait']:,} plays; 95% within {summary['wait_95']:,}"),
    )
    likeliest = float(max(chance.probability for chance in price.chances))
    rows = [
        (label, _times(payout), odds, f"{float(odds):.4%}", f"{float(odds * payout):.2%}", bar(float(odds), likeliest))
        for label, odds, payout in price.chances
    ]
    lines += ["", *table([("Outcome", "Pays", "Probability", "", "Return", ""), *rows], "<>>>><")]
    if plays is not None:
        from zbc_apps.analysis.session import session_odds  # NumPy is slow to load

        summary["session"] = session_odds(price, plays)
        lines += ["", *_session_lines(summary["session"])]
    return Report(summary, lines)


def _session_lines(session: Json) -> Iterator[str]:
    yield f"After {session['plays']:,} plays, {session['ahead']:.2%} of sessions are ahead."
    yield "Return: 10th percentile {p10:.1%}, median {p50:.1%}, 90th {p90:.1%}.".format(**session)
    if session["grid"]:
        yield f"These are approximate: payouts were placed on a grid of {session['grid']:.2g} stakes."
    likeliest = max(each["probability"] for each in session["histogram"])
    rows = [
        (
            f"{each['from']:.1%}",
            "and up" if each["to"] is None else f"to under {each['to']:.1%}",
            f"{each['probability']:.1%}",
            bar(each["probability"], likeliest),
        )
        for each in session["histogram"]
    ]
    yield ""
    yield from table(rows, "><><")


def _table_report(games: Sequence[Game]) -> Report:
    summary: dict[str, Any] = {"bets": []}
    rows: list[tuple[str, ...]] = [("Bet", "Return", "", "Edge", "Deviation", "Top prize", "Once in")]
    notes = []
    for game in games:
        prices = [Odds.of(wager, game.name) for wager in game.wagers.values()]
        summary["bets"] += [
            {key: value for key, value in price.to_json().items() if key != "outcomes"} for price in prices
        ]
        alike = [list(group) for _, group in groupby(prices, lambda price: price.chances)]
        if len(games) > 1 and len(alike) > _MOST_ROWS:
            notes += ["", f"`odds {game.name}` lists all {len(prices)} of that game's bets."]
            alike = [alike[0], *alike[99::100]]
        rows += map(_table_row, alike)
    if len(returns := {bet["rtp"] for bet in summary["bets"]}) == 1:
        summary["rtp"] = returns.pop()
    return Report(summary, table(rows, "<>>>>>>") + notes)


def _table_row(alike: list[Odds]) -> tuple[str, ...]:
    price = alike[0]
    last = alike[-1].name.partition(" ")[2]
    return (
        price.name + ("" if len(alike) == 1 else f", {last}" if len(alike) == 2 else f" to {last}"),
        str(price.rtp),
        f"{float(price.rtp):.2%}",
        f"{float(1 - price.rtp):.2%}",
        f"{price.deviation:.3f}",
        _times(price.top_payout),
        f"{float(1 / price.top_probability):,.1f}",
    )


def _times(payout: Fraction) -> str:
    return f"{float(payout):,.6f}".rstrip("0").rstrip(".") + "x"
