"""`bets` and `statement`: lists, as a table or as a file for spreadsheets and programs."""

import codecs
import csv
import json
import re
import sys
from collections.abc import Container, Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

import click

from zbc_apps.analysis.queries import BetsQuery, MovementsQuery, PoolQuery, StatementQuery
from zbc_apps.chain.output import Output, writing
from zbc_apps.chain.replies import BET_COLUMNS, AnyJson, MovementJson, StatementRowJson
from zbc_apps.cli import options
from zbc_apps.cli.nodes import Node, ledger_or_api_options, query_options
from zbc_apps.cli.output import Report, money, pool_name, printable, reporting, table, wants_json, warn
from zbc_apps.errors import AppsError, InputError, error_json
from zbc_apps.host.bets import Status
from zbc_apps.wire.primitives import DECIMALS, ZBC

_BET_FORMS, _STATEMENT_FORMS = ("csv", "jsonl", "parquet"), ("xlsx", "csv")
_OTHER_FORMS = ("xls", "xlsm", "ods", "numbers", "json", "tsv", "gz", "zip", "html", "pdf")
_AMOUNTS = ("opening", "deposits", "stakes", "payouts", "closing", "owed", "amount")
_ROWS_PER_TABLE = 1000
_ROWS_PER_GROUP = 20_000
_SPREADSHEET_DIGITS = 15
_SPREADSHEET_ROWS = 2**20

_output_option = click.option("--output", "-o", metavar="FILE", default="-", help="By default standard output.")


def _format_option(forms: Sequence[str]) -> options.Decorator:
    text = "By default as --output ends, or else a table."
    return click.option("--format", "form", type=click.Choice(["table", *forms]), help=text)


def _form_of(path: str, forms: Sequence[str]) -> str:
    """The one that the file's name promises."""
    suffix = Path(path).suffix.lower().removeprefix(".")
    if suffix not in forms and suffix in (*_BET_FORMS, *_STATEMENT_FORMS, *_OTHER_FORMS):
        raise InputError(f"a .{suffix} file cannot be written; use .{', .'.join(forms)} or .txt")
    return suffix if suffix in forms else "table"


@click.command()
@ledger_or_api_options()
@query_options(BetsQuery)
@_format_option(_BET_FORMS)
@_output_option
@options.force_option
@reporting
def bets(node: Node, query: BetsQuery, form: str | None, output: str, force: bool) -> Report:
    """List bets and paid no-ops in chain order. Except in the table, amounts are atomic units."""
    form = form or _form_of(output, _BET_FORMS)
    if form == "parquet" and output == "-" and (sys.stdout.isatty() or wants_json()):
        raise InputError("Parquet is not text: give --output FILE")
    rows, status = node.bets(query), node.ask(PoolQuery())
    rows = chain(list(islice(rows, 1)), rows)  # so that a refusal comes before any output
    coverage: AnyJson = {"first_height": status["first_height"], "pruned": status["pruned"]}
    if wants_json() and output == "-":
        _stream_json(rows, coverage)
    if query.status not in (Status.PENDING, Status.OWED) and query.first < coverage["first_height"]:
        note_any_pruning(coverage)
    with writing(output, Output.REPORT, force=force) as out:
        if form == "parquet":
            _write_parquet(rows, out)
        elif form == "csv":
            write_csv(BET_COLUMNS, rows, out)
        else:
            _write_lines(map(json.dumps, rows) if form == "jsonl" else _bets_table(rows), out)
    return Report(coverage, [])


def note_any_pruning(coverage: AnyJson) -> None:
    if coverage["pruned"] and not wants_json():
        first = coverage["first_height"]
        warn(f"note: the ledger is pruned, so this covers only the bets placed from block {first} on")


def _stream_json(rows: Iterable[AnyJson], rest: AnyJson) -> None:
    """One object, written as the rows come. `success` goes last, as only then is it known. It ends the command."""
    ending = {**rest, "success": True}
    sys.stdout.write('{"bets": [')
    try:
        for index, row in enumerate(rows):
            sys.stdout.write((", " if index else "") + json.dumps(row))
    except AppsError as error:
        ending |= error_json(error)
    sys.stdout.write(f"], {json.dumps(ending)[1:]}\n")
    click.get_current_context().exit(ending.get("exit_code", 0))


def _bets_table(rows: Iterator[AnyJson]) -> Iterator[str]:
    def cells(row: AnyJson) -> list[object]:
        when, bet = row["time"][:-4].replace("T", " "), row["bet"] or row["game"]
        debt = f" {money(row, 'owed')} for {row['debt_age']:,} blocks" if int(row["owed"]) else ""
        placed = [row["height"], when, row["app_id"], bet, row["plays"] or "", pool_name(row), money(row, "stake")]
        return [*placed, row["status"] + debt, money(row, "winnings"), row["address"]]

    heading = ("Height", "Time (UTC)", "App id", "Bet", "Plays", "Pool", "Stake", "Status", "Winnings", "Bettor")
    shown = False
    while page := list(islice(rows, _ROWS_PER_TABLE)):
        yield from map(printable, table([heading, *map(cells, page)], "><><><><><"))
        shown = True
    if not shown:
        yield "No bets match."


@click.command()
@ledger_or_api_options()
@query_options(StatementQuery)
@click.option("--movements", "period", metavar="PERIOD", help="List this day's or month's deposits and payments.")
@_format_option(_STATEMENT_FORMS)
@_output_option
@options.force_option
@reporting
def statement(
    node: Node, query: StatementQuery, period: str | None, form: str | None, output: str, force: bool
) -> Report:
    """Show what moved in each pool, by the UTC day or month of the block that moved it.

    In every row, opening + deposits + stakes - payouts = closing. Amounts are in ZBC, or another token's units.
    """
    form = form or _form_of(output, _STATEMENT_FORMS)
    if form == "xlsx" and output == "-":
        raise InputError("a workbook is not text: give --output FILE")
    answer: AnyJson
    rows: Sequence[AnyJson]
    if period is None:
        answer = node.ask(query)
        columns, rows, notes = list(StatementRowJson.__annotations__), answer["rows"], answer["warnings"]
    elif query.written().keys() - {"token"}:
        raise InputError("--movements names its own period, so --by, --since and --until do not go with it")
    else:
        columns, rows, notes = list(MovementJson.__annotations__), list(_movements(node, period, query.token)), []
        answer = {"movements": rows}
    if output == "-" and (wants_json() or form == "table"):
        return Report(answer, _statement_table(columns, rows, notes))
    with writing(output, Output.REPORT, force=force) as out:
        if form == "xlsx":
            _write_workbook(columns, rows, notes, out)
        elif form == "csv":
            write_csv(columns, ({name: _value(row, name) for name in columns} for row in rows), out, signed=["token"])
        else:
            _write_lines(_statement_table(columns, rows, notes), out)
    for note in [] if wants_json() else notes:
        warn(f"note: {note}")
    return Report(answer, [])


def _movements(node: Node, period: str, token: int | None) -> Iterator[MovementJson]:
    first: int | None = 0
    while first is not None:
        reply = node.ask(MovementsQuery(period=period, token=token, first=first))
        yield from reply["movements"]
        first = reply["next"]


def _statement_table(columns: Sequence[str], rows: Sequence[AnyJson], notes: Sequence[str]) -> Iterator[str]:
    def cell(row: AnyJson, name: str) -> object:
        if name in _AMOUNTS:
            return money(row, name)
        return pool_name(row) if name == "token" else "" if row[name] is None else row[name]

    heading = [name.replace("_", " ").capitalize() for name in columns]
    align = "".join(">" if name in _AMOUNTS or name.endswith("height") else "<" for name in columns)
    cells = ([cell(row, name) for name in columns] for row in rows)
    yield from table([heading, *cells], align) if rows else ["Nothing to list."]
    for note in notes:
        yield from ("", f"Note: {note}.")


def _value(row: AnyJson, name: str) -> object:
    """An amount is a number wherever a spreadsheet can hold it exactly. Any other, and every id, stays text."""
    if name not in _AMOUNTS:
        return row[name]
    amount = Decimal(f"{row[name]}e-{DECIMALS if int(row['token']) == ZBC else 0}")
    return amount if len(row[name].rstrip("0")) <= _SPREADSHEET_DIGITS else f"{amount:f}"


def _write_lines(lines: Iterable[str], out: BinaryIO) -> None:
    out.writelines(f"{line}\n".encode() for line in lines)


def write_csv(columns: Sequence[str], rows: Iterable[AnyJson], out: BinaryIO, signed: Container[str] = ()) -> None:
    """In the `signed` columns, a negative number stays a number."""
    writer = csv.writer(codecs.getwriter("utf-8")(out))
    writer.writerow(columns)
    for row in rows:
        writer.writerow(spreadsheet_cell(row[name], name == "app_id", name in signed) for name in columns)


def spreadsheet_cell(value: object, is_id: bool = False, is_signed: bool = False) -> str:
    """An apostrophe marks as text whatever a spreadsheet would run as a formula, or round."""
    text = "" if value is None else f"{value:f}" if isinstance(value, Decimal) else str(value)
    if not text or isinstance(value, Decimal | float):
        return text
    digits = text[1:] if is_signed and re.fullmatch(r"-[0-9]+", text) else text
    is_long_number = len(digits) > _SPREADSHEET_DIGITS and re.fullmatch(r"[0-9.]+(e[0-9]+)?", digits)
    return f"'{text}" if is_id or is_long_number or digits.startswith(tuple("=+-@\t\r")) else text


def _write_workbook(columns: Sequence[str], rows: Sequence[AnyJson], notes: Sequence[str], out: BinaryIO) -> None:
    from openpyxl import Workbook  # it is slow to load
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.utils import get_column_letter

    if len(rows) >= _SPREADSHEET_ROWS:
        raise InputError(f"a sheet cannot hold {len(rows):,} rows; choose a shorter period, or CSV")
    book = Workbook(write_only=True)
    sheet = book.create_sheet("Statement")
    sheet.freeze_panes = "A2"
    for number, name in enumerate(columns, 1):
        sheet.column_dimensions[get_column_letter(number)].width = 24 if name in (*_AMOUNTS, "time", "app_id") else 12
    sheet.append(list(columns))
    for row in rows:
        cells = [WriteOnlyCell(sheet, _value(row, name)) for name in columns]
        for cell in cells:
            if isinstance(cell.value, Decimal):
                cell.number_format = "#,##0.00000000" if int(row["token"]) == ZBC else "#,##0"
            elif isinstance(cell.value, str):
                cell.data_type = "s"  # a node's text must not become a formula
        sheet.append(cells)
    about = book.create_sheet("Notes")
    about.append(["Token 0 is ZBC, and its amounts are in ZBC. Those of any other token are in its atomic units."])
    about.append([f"An amount of more than {_SPREADSHEET_DIGITS} digits is text, which a sum leaves out."])
    for note in notes:
        about.append([f"Note: {note}."])
    book.save(out)


def _write_parquet(rows: Iterator[AnyJson], out: BinaryIO) -> None:
    try:
        import pyarrow
        from pyarrow import parquet
    except ModuleNotFoundError:
        raise InputError("Parquet needs the `parquet` extra: pip install '.[parquet]'") from None
    whole = "app_id", "height", "plays", "token", "stake", "drawn_at", "timestamp", "fee", "debt_age"
    types = dict.fromkeys(BET_COLUMNS, pyarrow.string()) | dict.fromkeys(whole, pyarrow.int64())
    types |= dict.fromkeys(("winnings", "paid", "owed"), pyarrow.int64()) | {"time": pyarrow.timestamp("s", "UTC")}
    schema = pyarrow.schema(types)

    def column(name: str, group: list[AnyJson]) -> list[Any]:
        cells = [row["timestamp" if name == "time" else name] for row in group]
        return cells if types[name] == pyarrow.string() else [None if cell is None else int(cell) for cell in cells]

    with parquet.ParquetWriter(out, schema) as writer:
        while group := list(islice(rows, _ROWS_PER_GROUP)):
            try:
                writer.write_table(pyarrow.table({name: column(name, group) for name in BET_COLUMNS}, schema))
            except (OverflowError, pyarrow.ArrowInvalid):
                raise InputError("an amount or a block's time is too large for Parquet; use --format jsonl") from None
