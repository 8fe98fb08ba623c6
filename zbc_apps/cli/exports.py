"""Rows for other programs: CSV that a spreadsheet cannot misread, Parquet, and a JSON list of any length."""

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

from zbc_apps.chain.output import Output, writing
from zbc_apps.chain.replies import BET_COLUMNS, AnyJson
from zbc_apps.errors import AppsError, InputError, error_json

FORMS = ("table", "jsonl", "csv", "parquet")

_OTHER_FORMS = ("xlsx", "xls", "xlsm", "ods", "numbers", "json", "tsv", "gz", "zip", "html", "pdf")
_SPREADSHEET_DIGITS = 15
_SIGNED_AMOUNTS = ("profit", "expected_profit")
_ROWS_PER_GROUP = 20_000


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
