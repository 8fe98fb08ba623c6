"""`statement`, as a table, CSV or a workbook."""

import codecs
import csv
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import BinaryIO

import click

from zbc_apps.analysis.queries import MovementsQuery, StatementQuery
from zbc_apps.chain.output import Output, writing
from zbc_apps.chain.replies import AnyJson, MovementJson, StatementRowJson
from zbc_apps.cli import options
from zbc_apps.cli.nodes import Node, ledger_or_api_options, query_options
from zbc_apps.cli.output import Report, reporting, table, wants_json, warn
from zbc_apps.errors import InputError
from zbc_apps.wire.amounts import DECIMALS, ZBC, format_amount, format_token

_FORMS = {"": "table", ".txt": "table", ".csv": "csv", ".xlsx": "xlsx"}
_AMOUNTS = ("opening", "deposits", "stakes", "payouts", "closing", "owed", "amount")
_SPREADSHEET_DIGITS = 15
_SPREADSHEET_ROWS = 2**20


@click.command()
@ledger_or_api_options()
@query_options(StatementQuery)
@click.option("--movements", "period", metavar="PERIOD", help="List this day's or month's deposits and payments.")
@click.option("--format", "form", type=click.Choice(["table", "csv", "xlsx"]), help="By default as --output ends.")
@click.option("--output", "-o", metavar="FILE", default="-", help="Write to this file, and not to standard output.")
@options.force_option
@reporting
def statement(
    node: Node, query: StatementQuery, period: str | None, form: str | None, output: str, force: bool
) -> Report:
    """Show what moved in each pool, by the UTC day or month of the block that moved it.

    In every row, opening + deposits + stakes - payouts = closing. Amounts are in ZBC, or another token's units.
    """
    if (form := form or _FORMS.get(Path(output).suffix.lower())) is None:
        raise InputError(f"a {Path(output).suffix} file cannot be written; use .xlsx, .csv or .txt")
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
        return Report(answer, _lines(columns, rows, notes))
    with writing(output, Output.REPORT, force=force) as out:
        if form == "xlsx":
            _write_workbook(columns, rows, notes, out)
        elif form == "csv":
            cells = ([_csv_cell(row, name) for name in columns] for row in rows)
            csv.writer(codecs.getwriter("utf-8")(out)).writerows([columns, *cells])
        else:
            out.writelines(f"{line}\n".encode() for line in _lines(columns, rows, notes))
    for note in [] if wants_json() else notes:
        warn(f"note: {note}")
    return Report(answer, [])


def _movements(node: Node, period: str, token: int | None) -> Iterator[MovementJson]:
    first: int | None = 0
    while first is not None:
        reply = node.ask(MovementsQuery(period=period, token=token, first=first))
        yield from reply["movements"]
        first = reply["next"]


def _lines(columns: Sequence[str], rows: Sequence[AnyJson], notes: Sequence[str]) -> Iterator[str]:
    def cell(row: AnyJson, name: str) -> object:
        if name in _AMOUNTS:
            return format_amount(int(row[name]), int(row["token"]))
        return format_token(int(row[name])) if name == "token" else "" if row[name] is None else row[name]

    heading = [name.replace("_", " ").capitalize() for name in columns]
    align = "".join(">" if name in _AMOUNTS or name.endswith("height") else "<" for name in columns)
    yield from (
        table([heading, *([cell(row, name) for name in columns] for row in rows)], align)
        if rows
        else ["Nothing to list."]
    )
    for note in notes:
        yield from ("", f"Note: {note}.")


def _value(row: AnyJson, name: str) -> Decimal | int | str | None:
    """An amount is a number wherever a spreadsheet can hold it exactly. Any other, and every id, stays text."""
    if name not in _AMOUNTS:
        value: int | str | None = row[name]
        return value
    amount = Decimal(f"{row[name]}e-{DECIMALS if int(row['token']) == ZBC else 0}")
    return amount if len(row[name].rstrip("0")) <= _SPREADSHEET_DIGITS else f"{amount:f}"


def _csv_cell(row: AnyJson, name: str) -> object:
    """An apostrophe marks as text what a spreadsheet would round."""
    if isinstance(value := _value(row, name), Decimal):
        return f"{value:f}"
    is_long = isinstance(value, str) and name in (*_AMOUNTS, "app_id", "token") and len(value) > _SPREADSHEET_DIGITS
    return f"'{value}" if is_long else value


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
