"""`pool`, `quote`, `check`, `stats`, `fairness` and `risk`: one query each, and its answer in words."""

import json
import sys
import time
from collections.abc import Iterator
from typing import Any

import click
from click.core import ParameterSource

from zbc_apps.analysis.queries import FairnessQuery, PoolQuery, QuoteQuery, RiskQuery, StatsQuery
from zbc_apps.chain.payload import parse_payload, read_transaction
from zbc_apps.chain.replies import AnyJson, Json
from zbc_apps.chain.source import read_text
from zbc_apps.chain.values import located
from zbc_apps.cli import options
from zbc_apps.cli.listing import note_any_pruning, write_csv
from zbc_apps.cli.nodes import Node, ledger_or_api_options, query_options
from zbc_apps.cli.output import Report, labelled, money, pool_lines, pool_name, progress, reporting, table, wants_json
from zbc_apps.errors import ErrorCode, InputError
from zbc_apps.protocol.envelopes import ENVELOPES
from zbc_apps.protocol.parameters import Rules
from zbc_apps.wire.accounts import format_address
from zbc_apps.wire.primitives import ZBC
from zbc_apps.wire.text import format_amount, parse_amount

_AMOUNTS = ("staked", "won", "profit", "expected_profit")
_DEFAULTS = Rules()


@click.command()
@ledger_or_api_options()
@query_options(PoolQuery)
@reporting
def pool(node: Node, query: PoolQuery) -> Report:
    """Show the tip, and each token's balance, debts, open bets and envelope."""
    status = node.ask(query)
    return Report(status, pool_lines(status))


@click.command()
@options.bet_argument
@click.option("--stake", help=f"{options.STAKE_HELP} By default the largest allowed.")
@options.token_option
@options.plays_option
@ledger_or_api_options()
@reporting
def quote(words: tuple[str, ...], stake: str | None, token: int, plays: int, node: Node) -> Report:
    """Show the largest stake that a bet such as `roulette red` may have now, and what a win would pay."""
    name, amount = " ".join(words), None if stake is None else parse_amount(stake, token)
    answer = node.ask(QuoteQuery(bet=name, stake=amount, token=token, plays=plays))
    limited = ", under the loss limit" if answer["limited_by"] == ErrorCode.LOSS_LIMIT else ""
    rows = [("Bet", answer["name"]), ("Largest stake", money(answer, "max_stake") + limited)]
    rows.append(("Stake", money(answer, "stake") + ("" if answer["allowed"] else " (would be refused)")))
    if plays > 1:
        each = f"stakes {money(answer, 'play_stake')}, and wins at most {money(answer, 'play_winnings')}"
        rows.append((f"Each of {plays} plays", each))
    rows.append(("Top win", money(answer, "winnings")))
    if answer["allowed"]:
        proviso = "if nobody else bets or wins first; any rest stays owed"
        rows.append(("Paid at once", f"{money(answer, 'paid_at_once')}, {proviso}"))
    return Report(answer, labelled(*rows))


@click.command()
@click.argument("transaction", metavar="TX")
@ledger_or_api_options()
@click.option("--now", type=options.INTEGER, metavar="UNIX", help="The time to check at; by default the clock's.")
@reporting
def check(transaction: str, node: Node, now: int | None) -> Report:
    """Check a bet as the mempool would. TX is hex or the node API's JSON; `-` reads it from standard input.

    With --db, a host's balances are out of reach, so the sender is taken to be funded unless the ledger has a bank.
    """
    with located("TX"):
        text = read_text("-") if transaction == "-" else transaction
        is_json = text.lstrip().startswith("{")
        raw = parse_payload(text.encode(errors="replace")) if is_json else read_transaction(text)
    app_id = node.check(raw, int(time.time()) if now is None else now)
    return Report({"app_id": str(app_id)}, [f"Admitted, as app id {app_id}."])


@click.command()
@ledger_or_api_options()
@query_options(StatsQuery)
@click.option("--format", "form", type=click.Choice(["table", "jsonl", "csv"]), default="table", show_default=True)
@reporting
def stats(node: Node, query: StatsQuery, form: str) -> Report:
    """Show what the drawn bets staked and won, and the house's profit beside what the odds would give it."""
    answer, by = node.ask(query), query.by
    if wants_json():
        return Report(answer, [])
    note_any_pruning(answer)
    if form == "csv":
        columns = [*dict.fromkeys([by, "token"]), "bets", "plays", *_AMOUNTS, "realised_return", "exact_return"]
        write_csv(columns, answer["stats"], sys.stdout.buffer, signed=_AMOUNTS)
        return Report({}, [])
    return Report({}, map(json.dumps, answer["stats"]) if form == "jsonl" else _stats_table(answer, by))


def _stats_table(answer: AnyJson, by: str) -> Iterator[str]:
    def cells(label: str, row: AnyJson) -> list[str]:
        return [
            *[label] * (by != "token"),
            pool_name(row),
            f"{row['bets']:,}",
            *(money(row, key) for key in _AMOUNTS),
            f"{row['realised_return']:.2%}",
            "{:.1%} to {:.1%}".format(*row["interval_95"]),
            f"{row['exact_return']:.2%}",
        ]

    if not answer["stats"]:
        yield "No bet has been drawn."
        return
    rows = [cells(_name(row[by]) if by in ("account", "producer") else row[by], row) for row in answer["stats"]]
    totals = [cells("Total", row) for row in answer["totals"] if by != "token"]
    heading = [by.capitalize()] * (by != "token") + ["Pool", "Bets", "Staked", "Won", "Profit", "Expected profit"]
    heading += ["Return", "95% interval", "Exact"]
    lines = table([heading, *rows, *totals], "<" * (len(heading) - 8) + ">" * 8)
    yield from lines[: len(rows) + 1] + [""] * bool(totals) + lines[len(rows) + 1 :]
    yield ""
    yield "Profit is the house's: what was staked less what was won, paid or not."
    yield "The interval is a normal approximation. To judge anyone's luck, use `zbc-apps fairness`."


@click.command()
@ledger_or_api_options()
@query_options(FairnessQuery)
@reporting
def fairness(node: Node, query: FairnessQuery) -> Report:
    """Test each producer, each account and each pair of the two against the exact odds of their bets.

    It names those whose luck an honest chain would show, in anyone, at most one time in a hundred. It exits with 0
    either way. Choose any filters before you look at the results, as the p-values do not allow for trying several.
    """
    answer = node.ask(query)
    note_any_pruning(answer)
    return Report(answer, _fairness_lines(answer))


def _fairness_lines(answer: AnyJson) -> Iterator[str]:
    yield f"Tested {answer['comparisons']:,} producers, accounts and pairs on {answer['bets']:,} drawn bets."
    if not answer["flagged"]:
        yield "Nobody did better than chance allows. Rare or slight cheating would not show."
        return
    yield f"{len(answer['flagged']):,} did better than chance allows:"
    for each in answer["flagged"]:
        rows = [(role.capitalize(), _name(each[role]) if each[role] else "any") for role in ("producer", "account")]
        rows.append(("p-value", f"{each['p_value']:.2g}, corrected for the number of tests"))
        where = f" in {each['strongest_game']}" if each["strongest_game"] else ""
        rows.append(("Single plays won", f"{each['wins']:,}{where}; the odds give {each['expected_wins']:,.1f}"))
        for totals in each["tokens"]:
            bets, won = f"{totals['bets']:,} bet{'s' * (totals['bets'] > 1)}", money(totals, "won")
            rows.append((pool_name(totals), f"{bets} won {won}; the odds give {money(totals, 'expected')}"))
        yield from ("", *labelled(*rows))


def _name(account: str) -> str:
    return format_address(bytes.fromhex(account))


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
    type=options.TEXT,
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
    from zbc_apps.analysis.risk import DEFAULT_BLOCKS, assess_new_pool, read_stake  # NumPy is slow to load

    pool, cap, envelope, window, limit = map(run.pop, _OF_THE_LEDGER)
    amount = None if stake is None else read_stake(stake, token)
    top_up = 0 if deposit is None else parse_amount(deposit, token)
    query = RiskQuery(token=token, deposit=top_up, bets=";".join(mix), stake=amount, **run)
    if node is not None:
        if ParameterSource.COMMANDLINE in map(click.get_current_context().get_parameter_source, _OF_THE_LEDGER):
            raise InputError("a ledger gives its own pool and rules; to try a larger pool, give --deposit")
        answer = node.ask(query)
    elif deposit is not None or token != ZBC:
        raise InputError("--deposit and --token go with --db or --api")
    else:
        rules = Rules(cap_basis_points=cap, envelope=envelope, envelope_window=window, loss_limit_basis_points=limit)
        with progress("Simulating", query.blocks or DEFAULT_BLOCKS) as advance:
            answer = assess_new_pool(query, parse_amount(pool), rules, lambda: advance(1))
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
