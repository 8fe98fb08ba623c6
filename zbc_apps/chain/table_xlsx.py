"""A table in an .xlsx workbook."""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import Any

import openpyxl
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from zbc_apps.errors import InputError, quoted
from zbc_apps.wire.limits import check_table
from zbc_apps.wire.text import tidy

_Sheet = dict[int, dict[int, str | None]]
"""The cells that hold something, by row and column. None is a formula that was never worked out."""
_LAST_COLUMN_IN_PLACE = 26


class _Parser(WorkSheetParser):  # type: ignore[misc]  # openpyxl has no types
    """openpyxl's public readers pad each row out to its last cell, however far that is."""

    def parse_cell(self, element: Any) -> tuple[int, str | None]:
        cell = super().parse_cell(element)
        is_unknown = cell["value"] is None and element.get("t") != "str" and element.find(FORMULA_TAG) is not None
        return cell["column"], None if is_unknown else _cell_text(cell["value"])


def workbook_rows(content: bytes, about: str, every_text: set[str] | None) -> Iterator[tuple[int, list[str]]]:
    try:
        sheets = _visible_sheets(content)
    except InputError:
        raise
    except Exception as error:  # a damaged workbook raises whatever its zip and XML readers do
        raise InputError(f"it is a zip file, but not a readable .xlsx workbook ({error})") from None
    if every_text is not None:
        every_text.update(cell for sheet in sheets.values() for row in sheet.values() for cell in row.values() if cell)

    def rank(name: str) -> tuple[bool, int]:
        return len(sheets[name]) > 1 and bool(re.search(about, name, re.IGNORECASE)), len(sheets[name])

    sheet = sheets[best := max(sheets, key=rank)] if sheets else {}
    for name, other in sheets.items():
        if other is not sheet and (headings := _headings(other)) and headings == _headings(sheet):
            raise InputError(f"sheets {quoted(best)} and {quoted(name)} have the same headings; join them, or hide one")
    # Empty columns keep their places, which `--column` may give, except on the way to a far cell.
    used = {column for row in sheet.values() for column in row}
    columns = sorted({*used, *range(1, max(used & set(range(_LAST_COLUMN_IN_PLACE + 1)), default=0))})
    check_table(rows=len(sheet), columns=len(columns), cells=len(sheet) * len(columns))
    for number, row in sheet.items():
        if None in row.values():
            raise InputError(f"row {number} has a formula with no stored value; open it in a spreadsheet, and save it")
        yield number, [row.get(column) or "" for column in columns]


def _headings(sheet: _Sheet) -> set[str | None]:
    """The first of its widest rows, as a title may stand above them."""
    return set(max(sheet.values(), key=len, default={}).values())


def _visible_sheets(content: bytes) -> dict[str, _Sheet]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_table(size=sum(member.file_size for member in archive.infolist()))
    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, keep_links=False)
    sheets: dict[str, _Sheet] = {}
    for sheet in (each for each in book.worksheets if each.sheet_state == "visible"):
        with sheet._get_source() as xml:
            parser = _Parser(xml, sheet._shared_strings, True, book.epoch, book._date_formats, book._timedelta_formats)
            rows = ((number, {at: text for at, text in cells if text != ""}) for number, cells in parser.parse())
            sheets[sheet.title] = {number: cells for number, cells in rows if cells}
    return sheets


def _cell_text(value: object) -> str:
    """A spreadsheet shows fifteen digits, and so hides that 2.86 is stored as 2.8599999999999999."""
    return "" if value is None else f"{value:.15g}" if isinstance(value, float) else tidy(str(value))
