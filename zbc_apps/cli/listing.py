"""`bets`, `stats` and `fairness`: the commands that choose bets."""

import codecs
import csv
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, TextIO, cast

import click

from zbc_apps.analysis.queries import BetsQuery, FairnessQuery, PoolQuery, StatsQuery
from zbc_apps.chain.output import Output, writing
from zbc_apps.chain.replies import BET_COLUMNS, AnyJson
from zbc_apps.cli import options
from zbc_apps.cli.nodes import Node, ledger_or_api_options, query_options
from zbc_apps.cli.output import Report, labelled, printable, reporting, table, wants_json, warn
from zbc_apps.errors import AppsError, InputError, error_json
from zbc_apps.host.bets import Status
from zbc_apps.wire.accounts import format_address
from zbc_apps.wire.amounts import format_amount, format_token

_ROWS_PER_TABLE = 1000
_AMOUNTS = ("staked", "won", "profit", "expected_profit")
FORMS = ("table", "jsonl", "csv", "parquet")

_OTHER_FORMS = ("xlsx", "xls", "xlsm", "ods", "numbers", "json", "tsv", "gz", "zip", "html", "pdf")
_SPREADSHEET_DIGITS = 15
_SIGNED_AMOUNTS = ("profit", "expected_profit")
_ROWS_PER_GROUP = 20_000


@click.command()
@ledger_or_api_options()
@query_options(BetsQuery)
@click.option("--format", "form", type=click.Choice(FORMS), help="By default as --output ends, or else a table.")
@click.option("--output", "-o", metavar="FILE", default="-", help="Write to this file, and not to standard output.")
@options.force_option
@reporting
def bets(node: Node, query: BetsQuery, form: str | None, output: str, force: bool) -> Report:
    """List bets and paid no-ops in chain order. Except in the table, amounts are atomic units."""
    form = choose_form(output, form)
    if form == "parquet" and output == "-" and (sys.stdout.isatty() or wants_json()):
        raise InputError("Parquet is not text: give --output FILE")
    rows, status = started(node.bets(query)), node.ask(PoolQuery())
    coverage: AnyJson = {"first_height": status["first_height"], "pruned": status["pruned"]}
    if wants_json() and output == "-":
        write_json_list("bets", rows, coverage)
    if query.status not in (Status.PENDING, Status.OWED) and query.first < coverage["first_height"]:
        _note_any_pruning(coverage)
    write_bets(output, form, rows, _bets_table, force)
    return Report(coverage, [])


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
    _note_any_pruning(answer)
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
@query_options(FairnessQuery)
@reporting
def fairness(node: Node, query: FairnessQuery) -> Report:
    """Test each producer, each account and each pair of the two against the exact odds of their bets.

    It names those whose luck an honest chain would show, in anyone, at most one time in a hundred. It exits with 0
    either way. Choose any filters before you look at the results, as the p-values do not allow for trying several.
    """
    answer = node.ask(query)
    _note_any_pruning(answer)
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


def _note_any_pruning(coverage: AnyJson) -> None:
    if coverage["pruned"] and not wants_json():
        first = coverage["first_height"]
        warn(f"note: the ledger is pruned, so this covers only the bets placed from block {first} on")


def choose_form(path: str, chosen: str | None) -> str:
    """The form that `--format` chose, or else the one that the file's name promises."""
    suffix = Path(path).suffix.lower().removeprefix(".")
    if chosen is None and suffix in _OTHER_FORMS:
        raise InputError(f"a .{suffix} file cannot be written; use .csv, which spreadsheets open, .jsonl or .parquet")
    return chosen or (suffix if suffix in FORMS else "table")


def write_bets(
    path: str,
    form: str,
    rows: Iterable[AnyJson],
    as_table: Callable[[Iterable[AnyJson]], Iterable[str]],
    force: bool = False,
) -> None:
    """`-` is standard output."""

    def write_text(out: TextIO) -> None:
        if form == "csv":
            write_csv(BET_COLUMNS, rows, out)
        else:
            out.writelines(f"{line}\n" for line in (map(json.dumps, rows) if form == "jsonl" else as_table(rows)))

    with writing(path, Output.REPORT, force=force) as out:
        if form == "parquet":
            _write_parquet(rows, out)
        elif path == "-":
            write_text(sys.stdout)
        else:
            write_text(cast(TextIO, codecs.getwriter("utf-8")(out)))


def write_csv(columns: Sequence[str], rows: Iterable[AnyJson], out: Any) -> None:
    writer = csv.writer(out)
    writer.writerow(columns)
    writer.writerows([spreadsheet_cell(row[name], name) for name in columns] for row in rows)


def spreadsheet_cell(value: object, column: str = "") -> str:
    """An apostrophe marks as text whatever a spreadsheet would run as a formula, or round."""
    text = "" if value is None else str(value)
    digits = text.removeprefix("-") if column in _SIGNED_AMOUNTS and re.fullmatch(r"-[0-9]+", text) else text
    is_long_number = len(digits) > _SPREADSHEET_DIGITS and re.fullmatch(r"[0-9]+(e[0-9]+)?", digits)
    return f"'{text}" if column == "app_id" or is_long_number or digits.startswith(tuple("=+-@\t\r")) else text


def started(rows: Iterable[AnyJson]) -> Iterator[AnyJson]:
    """The first row is fetched now, so that a refusal comes before any output."""
    remaining = iter(rows)
    return chain(list(islice(remaining, 1)), remaining)


def write_json_list(key: str, rows: Iterable[AnyJson], rest: AnyJson) -> None:
    """One object, written as the rows come. `success` goes last, as only then is it known. It ends the command."""
    ending = {**rest, "success": True}
    sys.stdout.write(f"{{{json.dumps(key)}: [")
    try:
        for index, row in enumerate(rows):
            sys.stdout.write((", " if index else "") + json.dumps(row))
    except AppsError as error:
        ending |= error_json(error)
    sys.stdout.write(f"], {json.dumps(ending)[1:]}\n")
    click.get_current_context().exit(ending.get("exit_code", 0))


def _write_parquet(rows: Iterable[AnyJson], out: BinaryIO) -> None:
    try:
        import pyarrow
        from pyarrow import parquet
    except ModuleNotFoundError:
        raise InputError("Parquet needs the `parquet` extra: pip install '.[parquet]'") from None
    whole = "app_id", "height", "plays", "token", "stake", "drawn_at", "timestamp", "fee", "debt_age"
    types = dict.fromkeys(BET_COLUMNS, pyarrow.string()) | dict.fromkeys(whole, pyarrow.int64())
    types |= dict.fromkeys(("winnings", "paid", "owed"), pyarrow.int64()) | {"time": pyarrow.timestamp("s", "UTC")}
    schema, remaining = pyarrow.schema(types), iter(rows)

    def column(name: str, group: list[AnyJson]) -> list[Any]:
        cells = [row["timestamp" if name == "time" else name] for row in group]
        return cells if types[name] == pyarrow.string() else [None if cell is None else int(cell) for cell in cells]

    with parquet.ParquetWriter(out, schema) as writer:
        while group := list(islice(remaining, _ROWS_PER_GROUP)):
            try:
                writer.write_table(pyarrow.table({name: column(name, group) for name in BET_COLUMNS}, schema))
            except (OverflowError, pyarrow.ArrowInvalid):
                raise InputError("an amount or a block's time is too large for Parquet; use --format jsonl") from None
