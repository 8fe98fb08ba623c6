"""`risk`."""

from collections.abc import Callable

import click

from zbc_apps.analysis.risk import CEILING, MixEntry, Scenario, assess_risk
from zbc_apps.cli import options
from zbc_apps.cli.output import Report, progress, reporting, table
from zbc_apps.errors import InputError, quoted
from zbc_apps.protocol.envelopes import ENVELOPES
from zbc_apps.protocol.parameters import Rules
from zbc_apps.protocol.words import parse_ticket
from zbc_apps.wire.amounts import COIN, format_amount, parse_amount

_DEFAULTS = Rules()
_DEFAULT_MIX = ("dice under", "coin heads", "roulette red", "slots", "lottery 7", "crash 2")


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
    scenario = Scenario(
        pool=parse_amount(pool),
        rules=Rules(
            cap_basis_points=cap, envelope=envelope, envelope_window=window, loss_limit_basis_points=loss_limit
        ),
        mix=[_read_entry(entry, stake) for entry in mix or _DEFAULT_MIX],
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


def _read_entry(entry: str, default_stake: str) -> MixEntry:
    words, _, rest = entry.partition(":")
    stake, _, weight = rest.partition(":")
    stake = (stake or default_stake).strip()
    try:
        return MixEntry(parse_ticket(words).wager, None if stake == "max" else parse_amount(stake), float(weight or 1))
    except ValueError:
        raise InputError(f"the weight in {quoted(entry)} is not a number") from None
