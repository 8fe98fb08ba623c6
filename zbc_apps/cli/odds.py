"""`odds` and `risk`."""

import re
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from itertools import groupby
from typing import Any

import click

from zbc_apps.analysis.odds import Odds, plinko_table_odds
from zbc_apps.chain.replies import Json
from zbc_apps.chain.source import read_text
from zbc_apps.cli import options
from zbc_apps.cli.output import Report, bar, labelled, progress, reporting, table
from zbc_apps.errors import InputError, quoted
from zbc_apps.fair.crash_schemes import SCHEMES, find_scheme
from zbc_apps.games.catalogue import all_games
from zbc_apps.games.game import Chance, Game, Wager, hundredths
from zbc_apps.protocol.envelopes import ENVELOPES
from zbc_apps.protocol.parameters import Rules
from zbc_apps.protocol.words import find_game, is_a_games_name, parse_ticket
from zbc_apps.wire.amounts import COIN, format_amount, parse_amount

_MOST_ROWS = 40

_DEFAULTS = Rules()
_DEFAULT_MIX = ("dice under", "coin heads", "roulette red", "slots", "lottery 7", "crash 2")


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


def _percent(value: float) -> str:
    return f"{value:.2%}"


def _coins(value: float) -> str:
    return f"{value / COIN:,.2f} ZBC"


def _blocks(value: float) -> str:
    return f"{value:,.1f} blocks"


_FIGURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "drawdown": ("Largest drawdown of the pool less its debts", _percent),
    "ruin": ("Chance of ruin", _percent),
    "profit": ("Profit", _coins),
    "refused": ("Bets refused", _percent),
    "delayed": ("Wins not paid at once", _percent),
    "peak_owed": ("Most owed at one time", _coins),
    "final_owed": ("Owed at the end", _coins),
    "mean_wait": ("Mean wait of a delayed win", _blocks),
    "longest_wait": ("Longest wait", _blocks),
}


@click.command(context_settings={"show_default": True})
@click.option("--pool", default="100000", help="The opening pool, in ZBC.")
@click.option("--cap", type=int, default=_DEFAULTS.cap_basis_points, help="In basis points of the pool.")
@click.option("--envelope", type=click.Choice(list(ENVELOPES)), default=_DEFAULTS.envelope)
@click.option("--window", type=int, default=_DEFAULTS.envelope_window, help="The envelope's window, in blocks.")
@click.option(
    "--bet",
    "mix",
    metavar="BET[:STAKE[:WEIGHT]]",
    multiple=True,
    help="Repeat for a mix, such as 'coin heads:25:3'. By default one bet of each of the six games.",
)
@click.option("--stake", default="10", help="In ZBC, for bets that give none; `max` stakes all that the pool takes.")
@click.option("--traffic", type=float, default=1.0, help="The mean number of bets a block.")
@click.option("--blocks", type=int, default=11_520, help="The length of each trial; 5,760 is a day.")
@click.option("--trials", type=int, default=100)
@click.option(
    "--ruin-level", type=float, default=0.0, help="Ruin is the pool less its debts at this share of its start."
)
@options.loss_limit_option
@click.option("--seed", type=int, default=0)
@reporting
def risk(
    pool: str,
    cap: int,
    envelope: str,
    window: int,
    mix: tuple[str, ...],
    stake: str,
    traffic: float,
    blocks: int,
    trials: int,
    ruin_level: float,
    loss_limit: int,
    seed: int,
) -> Report:
    """Simulate a pool: its drawdown, its chance of ruin, and how much and how long winners are owed."""
    from zbc_apps.analysis.risk import CEILING, MixEntry, Scenario, assess_risk  # NumPy is slow to load

    scenario = Scenario(
        pool=parse_amount(pool),
        rules=Rules(
            cap_basis_points=cap, envelope=envelope, envelope_window=window, loss_limit_basis_points=loss_limit
        ),
        mix=[MixEntry(*_read_entry(entry, stake)) for entry in mix or _DEFAULT_MIX],
        bets_per_block=traffic,
        blocks=blocks,
        trials=trials,
        seed=seed,
        ruin_level=ruin_level,
    )
    with progress("Simulating", blocks) as advance:
        figures = assess_risk(scenario, lambda: advance(1))
    rows = [
        (label, show(figures[key]["mean"]), f"{show(figures[key]['low'])} to {show(figures[key]['high'])}")
        for key, (label, show) in _FIGURES.items()
    ]
    limit = f"a loss limit of {loss_limit / 100:g}%, " if loss_limit else ""
    lines = [
        f"{trials:,} trials of {blocks:,} blocks: a pool of {format_amount(scenario.pool)}, a cap of {cap / 100:g}%, "
        f"{limit}the {envelope} envelope, {traffic:g} bets a block.",
        "",
        *table([("", "Mean", "95% interval"), *rows], "<>>"),
        "",
        f"One trial in 20 draws down {_percent(figures['drawdown']['p95'])} or more. "
        "Wins still owed at the end count as waiting until then.",
    ]
    if near := figures["trials_near_the_ceiling"]:
        lines.append(
            f"In {near:,} trials the pool came near {format_amount(CEILING)}, past which no stake is simulated."
        )
    return Report({"trials": trials, "blocks": blocks, "seed": seed} | figures, lines)


def _read_entry(entry: str, default_stake: str) -> tuple[Wager, int | None, float]:
    words, _, rest = entry.partition(":")
    stake, _, weight = rest.partition(":")
    stake = (stake or default_stake).strip()
    try:
        return parse_ticket(words).wager, None if stake == "max" else parse_amount(stake), float(weight or 1)
    except ValueError:
        raise InputError(f"the weight in {quoted(entry)} is not a number") from None
