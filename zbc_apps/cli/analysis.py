"""`stats` and `fairness`."""

import json
import sys
from collections.abc import Iterator

import click

from zbc_apps.analysis.stats import KEYS
from zbc_apps.chain.replies import AnyJson
from zbc_apps.cli.exports import write_csv
from zbc_apps.cli.listing import pruning_note, selection_options
from zbc_apps.cli.nodes import Node, Selection, ledger_or_api_options
from zbc_apps.cli.output import Report, labelled, reporting, table, wants_json, warn
from zbc_apps.wire.address import format_address
from zbc_apps.wire.amounts import format_amount, format_token

_AMOUNTS = ("staked", "won", "profit", "expected_profit")


@click.command()
@ledger_or_api_options()
@click.option("--by", type=click.Choice(list(KEYS), case_sensitive=False), default="game", show_default=True)
@selection_options
@click.option("--format", "form", type=click.Choice(["table", "jsonl", "csv"]), default="table", show_default=True)
@reporting
def stats(node: Node, by: str, selection: Selection, form: str) -> Report:
    """Show what the drawn bets staked and won, and the house's profit beside what the odds would give it."""
    answer = node.stats(selection, by)
    if wants_json():
        return Report(answer, [])
    if answer["pruned"]:
        warn(pruning_note(answer))
    if form == "csv":
        columns = [*dict.fromkeys([by, "token"]), "bets", "plays", *_AMOUNTS, "realised_return", "exact_return"]
        write_csv(columns, answer["stats"], sys.stdout)
        return Report({}, [])
    return Report({}, map(json.dumps, answer["stats"]) if form == "jsonl" else _stats_table(answer, by))


def _stats_table(answer: AnyJson, by: str) -> Iterator[str]:
    def cells(label: str, row: AnyJson) -> list[str]:
        return [
            *[label] * (by != "token"),
            format_token(int(row["token"])),
            f"{row['bets']:,}",
            *(format_amount(int(row[key]), int(row["token"])) for key in _AMOUNTS),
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
@selection_options
@reporting
def fairness(node: Node, selection: Selection) -> Report:
    """Test each producer, each account and each pair of the two against the exact odds of their bets.

    It names those whose luck an honest chain would show, in anyone, at most one time in a hundred. It exits with 0
    either way. Choose any filters before you look at the results, as the p-values do not allow for trying several.
    """
    answer = node.fairness(selection)
    if answer["pruned"] and not wants_json():
        warn(pruning_note(answer))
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
            won, expected = (format_amount(int(totals[key]), int(totals["token"])) for key in ("won", "expected"))
            rows.append(
                (
                    format_token(int(totals["token"])),
                    f"{totals['bets']:,} bet{'s' * (totals['bets'] > 1)} won {won}; the odds give {expected}",
                )
            )
        yield from ("", *labelled(*rows))


def _name(account: str) -> str:
    return format_address(bytes.fromhex(account))
