"""`odds` and `risk`."""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import groupby
from typing import Any

import click
from click.core import ParameterSource

from zbc_apps.analysis.odds import Odds, odds_by_game, plinko_table_odds
from zbc_apps.analysis.queries import RiskQuery
from zbc_apps.chain.replies import Json
from zbc_apps.chain.source import read_text
from zbc_apps.cli import options
from zbc_apps.cli.nodes import Node, ledger_or_api_options
from zbc_apps.cli.output import Report, bar, labelled, progress, reporting, table
from zbc_apps.errors import InputError
from zbc_apps.fair.crash_schemes import scheme_odds
from zbc_apps.protocol.envelopes import ENVELOPES
from zbc_apps.protocol.parameters import Rules
from zbc_apps.wire.amounts import COIN, ZBC, format_amount, parse_amount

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


_PERCENT, _COINS, _BLOCKS = "{:.2%}", "", "{:,.1f} blocks"
_FIGURES = {
    "drawdown": ("Largest drawdown of the pool less its debts", _PERCENT),
    "ruin": ("Chance of ruin", _PERCENT),
    "profit": ("Profit", _COINS),
    "refused": ("Bets refused", _PERCENT),
    "delayed": ("Wins not paid at once", _PERCENT),
    "peak_owed": ("Most owed at one time", _COINS),
    "final_owed": ("Owed at the end", _COINS),
    "mean_wait": ("Mean wait of a delayed win", _BLOCKS),
    "longest_wait": ("Longest wait", _BLOCKS),
}
"""A label, and a format unless it is an amount."""
_OF_THE_LEDGER = ("pool", "cap", "envelope", "window", "loss_limit")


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
@click.option("--stake", help="In ZBC, for bets that give none; `max` stakes all that the pool takes. By default 10.")
@click.option("--traffic", type=options.FiniteFloat(0), help="The mean number of bets a block; by default 1.")
@click.option("--blocks", type=int, help="The length of each trial; by default 11,520, which is two days.")
@click.option("--trials", type=int, default=100)
@click.option(
    "--ruin-level", type=float, default=0.0, help="Ruin is the pool less its debts at this share of its start."
)
@options.loss_limit_option
@click.option("--seed", type=int, default=0)
@ledger_or_api_options(required=False)
@options.token_option
@click.option("--deposit", help="With --db or --api: a top-up to try, in ZBC. Nothing is moved.")
@reporting
def risk(
    node: Node | None, token: int, deposit: str | None, mix: tuple[str, ...], stake: str | None, **run: Any
) -> Report:
    """Simulate a pool: its drawdown, its chance of ruin, and how much and how long winners are owed.

    With --db or --api it starts from the real pool, with its debts and rules. The bets and their pace are then the
    latest ones by default.
    """
    from zbc_apps.analysis.risk import DEFAULT_BLOCKS, Scenario, assess_risk, read_mix, read_stake  # NumPy loads slowly

    pool, cap, envelope, window, limit = map(run.pop, _OF_THE_LEDGER)
    amount = None if stake is None else read_stake(stake, token)
    if node is not None:
        if ParameterSource.COMMANDLINE in map(click.get_current_context().get_parameter_source, _OF_THE_LEDGER):
            raise InputError("a ledger gives its own pool and rules; to try a larger pool, give --deposit")
        top_up = parse_amount("0" if deposit is None else deposit, token)
        answer = node.ask(RiskQuery(token=token, deposit=top_up, bets=";".join(mix), stake=amount, **run))
        return Report(answer, _risk_lines(answer, token))
    if deposit is not None or token != ZBC:
        raise InputError("--deposit and --token go with --db or --api")
    traffic, blocks = run.pop("traffic"), run.pop("blocks")
    scenario = Scenario(
        pool=parse_amount(pool),
        rules=Rules(cap_basis_points=cap, envelope=envelope, envelope_window=window, loss_limit_basis_points=limit),
        mix=read_mix(mix, 10 * COIN if amount is None else amount),
        bets_per_block=1 if traffic is None else traffic,
        blocks=DEFAULT_BLOCKS if blocks is None else blocks,
        **run,
    )
    with progress("Simulating", scenario.blocks) as advance:
        answer = assess_risk(scenario, lambda: advance(1))
    return Report(answer, _risk_lines(answer, token))


def _risk_lines(answer: Json, token: int) -> Iterator[str]:
    def money(amount: int | str) -> str:
        return format_amount(int(amount), token)

    def cells(figure: Json, form: str) -> list[str]:
        mean, low, high = (
            form.format(figure[part]) if form else money(round(round(figure[part]), -6 if token == ZBC else 0))
            for part in ("mean", "low", "high")
        )
        return [mean, f"{low} to {high}"]

    limit = f"a loss limit of {points / 100:g}%, " if (points := answer["loss_limit_basis_points"]) else ""
    yield (
        f"{answer['trials']:,} trials of {answer['blocks']:,} blocks: a pool of {money(answer['pool'])}, "
        f"a cap of {answer['cap_basis_points'] / 100:g}%, {limit}the {answer['envelope']} envelope, "
        f"{round(answer['bets_per_block'], 4):g} bets a block."
    )
    runs = {"Mean": answer}
    if "height" in answer:
        owing = f"owing {money(answer['owed'])}"
        yield f"They start after block {answer['height']}, {owing}, with the {answer['mix']} mix of bets."
        if before := answer["without_deposit"]:
            runs = {"With no deposit": before, f"With {money(answer['deposit'])}": answer}
    rows = [["", *(text for name in runs for text in (name, "95% interval"))]]
    for key, (label, form) in _FIGURES.items():
        rows.append([label, *(text for figures in runs.values() for text in cells(figures[key], form))])
    yield from ("", *table(rows, "<" + ">>" * len(runs)), "")
    yield (
        f"One trial in 20 draws down {answer['drawdown']['p95']:.2%} or more. "
        "Wins still owed at the end count as waiting until then."
    )
    if note := answer.get("note"):
        yield note
    if near := answer["trials_near_the_ceiling"]:
        yield f"In {near:,} trials the pool came near the ceiling, past which no stake is simulated."
    if needs := [(each["bet"], money(each["stake"]), money(each["pool"])) for each in answer["pool_needed"]]:
        yield from ("", *table([("Bet", "Stake", "Needs a pool of"), *needs], "<>>"))
