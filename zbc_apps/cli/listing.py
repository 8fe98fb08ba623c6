"""`bets`, and the options that choose bets."""

import functools
import io
import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, TextIO

import click

from zbc_apps.chain.atomic import replacing
from zbc_apps.chain.replies import BET_COLUMNS, AnyJson
from zbc_apps.cli import exports, options
from zbc_apps.cli.nodes import Command, Node, Selection, ledger_or_api_options
from zbc_apps.cli.output import Report, printable, reporting, table, wants_json, warn
from zbc_apps.errors import InputError
from zbc_apps.host.bets import Status
from zbc_apps.wire.amounts import format_amount, format_token
from zbc_apps.wire.dates import DAY
from zbc_apps.wire.integers import MAX

_ROWS_PER_TABLE = 1000
_FORMS = ("table", "jsonl", "csv", "parquet")


def selection_options(command: Command) -> Command:
    """They reach the command as one `selection`."""

    @click.option("--account", type=options.ACCOUNT, help="Only this bettor's.")
    @click.option("--game", type=options.GameName())
    @click.option("--token", type=options.INTEGER, help="Only this token's; 0 is ZBC.")
    @click.option("--from", "first", type=options.INTEGER, default=0, help="The lowest height of placing.")
    @click.option("--to", "last", type=options.INTEGER, default=MAX, help="The highest.")
    @click.option("--since", type=options.DAY, help="The first day of placing, in UTC, such as 2027-01-15.")
    @click.option("--until", type=options.DAY, help="The last day, which is included.")
    @functools.wraps(command)
    def run(since: int | None, until: int | None, **arguments: Any) -> Any:
        selection = {name: arguments.pop(name) for name in ("account", "game", "token", "first", "last")}
        selection |= {"since": since, "until": None if until is None else until + DAY - 1}
        return command(selection=selection, **arguments)

    return run


def pruning_note(coverage: AnyJson) -> str:
    return f"note: the ledger is pruned, so this covers only the bets placed from block {coverage['first_height']} on"


@click.command()
@ledger_or_api_options()
@selection_options
@click.option("--status", type=click.Choice([status.value for status in Status], case_sensitive=False))
@click.option("--height", type=options.INTEGER, help="Only those placed in this block.")
@click.option("--limit", type=click.IntRange(0, MAX), help="At most this many.")
@click.option("--format", "form", type=click.Choice(_FORMS), help="By default as --output ends, or else a table.")
@click.option("--output", "-o", metavar="FILE", default="-", help="Write to this file, and not to standard output.")
@reporting
def bets(
    node: Node,
    selection: Selection,
    status: str | None,
    height: int | None,
    limit: int | None,
    form: str | None,
    output: str,
) -> Report:
    """List bets and paid no-ops in chain order. Except in the table, amounts are atomic units."""
    form = form or next((each for each in _FORMS if output.endswith(f".{each}")), "table")
    if form == "parquet" and output == "-" and (sys.stdout.isatty() or wants_json()):
        raise InputError("Parquet is not text: give --output FILE")
    if height is not None:
        selection |= {"first": max(selection["first"], height), "last": min(selection["last"], height)}
    rows, coverage = exports.started(islice(node.bets(selection | {"status": status}), limit)), node.coverage()
    if wants_json() and output == "-":
        exports.write_json_list("bets", rows, coverage)
    if (
        coverage["pruned"]
        and status not in (Status.PENDING, Status.OWED)
        and selection["first"] < coverage["first_height"]
    ):
        warn(pruning_note(coverage))
    if form == "parquet":
        with replacing(output) as binary:
            exports.write_bets_as_parquet(rows, binary)
        return Report(coverage, [])
    with _text_file(output) as out:
        if form == "csv":
            exports.write_csv(BET_COLUMNS, rows, out)
        else:
            out.writelines(f"{line}\n" for line in (map(json.dumps, rows) if form == "jsonl" else _bets_table(rows)))
    return Report(coverage, [])


@contextmanager
def _text_file(path: str) -> Iterator[TextIO]:
    if path == "-":
        yield sys.stdout
        return
    with replacing(path) as binary:
        text = io.TextIOWrapper(binary, "utf-8", newline="")
        try:
            yield text
        finally:
            text.detach()


def _bets_table(rows: Iterable[AnyJson]) -> Iterator[str]:
    def cells(row: AnyJson) -> tuple[object, ...]:
        token = int(row["token"])
        stake, winnings = (format_amount(int(row[key]), token) for key in ("stake", "winnings"))
        debt = f" {format_amount(int(row['owed']), token)} for {row['debt_age']:,} blocks" if int(row["owed"]) else ""
        return (
            row["height"],
            row["time"][:-4].replace("T", " "),
            row["app_id"],
            row["bet"] or row["game"],
            row["plays"] or "",
            format_token(token),
            stake,
            row["status"] + debt,
            winnings,
            row["address"],
        )

    heading = ("Height", "Time (UTC)", "App id", "Bet", "Plays", "Pool", "Stake", "Status", "Winnings", "Bettor")
    remaining, shown = map(cells, rows), False
    while page := list(islice(remaining, _ROWS_PER_TABLE)):
        yield from map(printable, table([heading, *page], "><><><><><"))
        shown = True
    if not shown:
        yield "No bets match."
