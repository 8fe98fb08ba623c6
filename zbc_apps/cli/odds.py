"""`odds` and `risk`."""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import groupby
from typing import TYPE_CHECKING, Any

import click

from zbc_apps.analysis.odds import Odds, odds_by_game, plinko_table_odds
from zbc_apps.chain.replies import Json
from zbc_apps.chain.source import read_text
from zbc_apps.cli import options
from zbc_apps.cli.output import Report, bar, labelled, progress, reporting, table
from zbc_apps.errors import InputError
from zbc_apps.fair.crash_schemes import scheme_odds
from zbc_apps.protocol.envelopes import ENVELOPES
from zbc_apps.protocol.parameters import Rules
from zbc_apps.wire.amounts import COIN, format_amount, parse_amount

if TYPE_CHECKING:
    from zbc_apps.analysis.risk import Scenario

_MOST_ROWS = 40
_DEFAULTS = Rules()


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
        return _bet_report(scheme_odds(name, scheme), plays)
    prices = odds_by_game(name)
    first, *others = (price for game in prices.values() for price in game)
    if not others:
        return _bet_report(first, plays)
    if plays is not None:
        raise InputError("--plays needs one bet, such as `odds coin heads --plays 100`")
    return _table_report(prices)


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


def _table_report(by_game: Mapping[str, Sequence[Odds]]) -> Report:
    rows: list[tuple[str, ...]] = [("Bet", "Return", "", "Edge", "Deviation", "Top prize", "Once in")]
    bets, notes = [], []
    for game, prices in by_game.items():
        bets += [{key: value for key, value in price.to_json().items() if key != "outcomes"} for price in prices]
        alike = [list(group) for _, group in groupby(prices, lambda price: price.chances)]
        if len(by_game) > 1 and len(alike) > _MOST_ROWS:
            notes += ["", f"`odds {game}` lists all {len(prices)} of that game's bets."]
            alike = [alike[0], *alike[99::100]]
        rows += map(_table_row, alike)
    returns = {bet["rtp"] for bet in bets}
    common = {"rtp": returns.pop()} if len(returns) == 1 else {}
    return Report({"bets": bets} | common, table(rows, "<>>>>>>") + notes)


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


_PERCENT, _COINS, _BLOCKS = ("{:.2%}", 1), ("{:,.2f} ZBC", COIN), ("{:,.1f} blocks", 1)
_FIGURES = {
    "drawdown": ("Largest drawdown of the pool less its debts", *_PERCENT),
    "ruin": ("Chance of ruin", *_PERCENT),
    "profit": ("Profit", *_COINS),
    "refused": ("Bets refused", *_PERCENT),
    "delayed": ("Wins not paid at once", *_PERCENT),
    "peak_owed": ("Most owed at one time", *_COINS),
    "final_owed": ("Owed at the end", *_COINS),
    "mean_wait": ("Mean wait of a delayed win", *_BLOCKS),
    "longest_wait": ("Longest wait", *_BLOCKS),
}
"""A label, a format and a unit."""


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
@click.option("--traffic", "bets_per_block", type=float, default=1.0, help="The mean number of bets a block.")
@click.option("--blocks", type=int, default=11_520, help="The length of each trial; 5,760 is a day.")
@click.option("--trials", type=int, default=100)
@click.option(
    "--ruin-level", type=float, default=0.0, help="Ruin is the pool less its debts at this share of its start."
)
@options.loss_limit_option
@click.option("--seed", type=int, default=0)
@reporting
def risk(
    pool: str, cap: int, envelope: str, window: int, loss_limit: int, mix: tuple[str, ...], stake: str, **run: Any
) -> Report:
    """Simulate a pool: its drawdown, its chance of ruin, and how much and how long winners are owed."""
    from zbc_apps.analysis.risk import Scenario, read_mix  # NumPy is slow to load

    rules = Rules(cap_basis_points=cap, envelope=envelope, envelope_window=window, loss_limit_basis_points=loss_limit)
    return _risk_report(Scenario(pool=parse_amount(pool), rules=rules, mix=read_mix(mix, stake), **run))


def _risk_report(scenario: "Scenario") -> Report:
    from zbc_apps.analysis.risk import CEILING, assess_risk

    with progress("Simulating", scenario.blocks) as advance:
        figures = assess_risk(scenario, lambda: advance(1))
    rows = [("", "Mean", "95% interval")]
    for key, (label, form, unit) in _FIGURES.items():
        mean, low, high = (form.format(figures[key][part] / unit) for part in ("mean", "low", "high"))
        rows.append((label, mean, f"{low} to {high}"))
    rules = scenario.rules
    limit = f"a loss limit of {rules.loss_limit_basis_points / 100:g}%, " if rules.loss_limit_basis_points else ""
    lines = [
        f"{scenario.trials:,} trials of {scenario.blocks:,} blocks: a pool of {format_amount(scenario.pool)}, "
        f"a cap of {rules.cap_basis_points / 100:g}%, {limit}the {rules.envelope} envelope, "
        f"{scenario.bets_per_block:g} bets a block.",
        "",
        *table(rows, "<>>"),
        "",
        f"One trial in 20 draws down {figures['drawdown']['p95']:.2%} or more. "
        "Wins still owed at the end count as waiting until then.",
    ]
    if near := figures["trials_near_the_ceiling"]:
        lines.append(
            f"In {near:,} trials the pool came near {format_amount(CEILING)}, past which no stake is simulated."
        )
    return Report({"trials": scenario.trials, "blocks": scenario.blocks, "seed": scenario.seed} | figures, lines)
