"""A table in an .xlsx workbook."""

import io
from collections.abc import Iterator

from zbc_apps.chain.table_rows import INVISIBLE, LARGEST_DOCUMENT, Row, is_about, table_too_large
from zbc_apps.errors import InputError


def spreadsheet_rows(content: bytes, about: str, every_text: set[str] | None) -> Iterator[Row]:
    import zipfile

    import openpyxl  # slow to load

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > 2 * LARGEST_DOCUMENT:
                raise table_too_large()
        workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        sheets: dict[str, list[Row]] = {}
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()  # some programs write wrong ones
            rows = enumerate(sheet.values, 1)
            sheets[sheet.title] = [Row(number, list(map(_cell_text, cells))) for number, cells in rows if cells]
    except InputError:
        raise
    except Exception as error:  # a damaged workbook raises whatever its zip and XML readers do
        raise InputError(f"it is a zip file, but not a readable .xlsx workbook ({error})") from None
    if every_text is not None:
        every_text.update(cell for sheet in sheets.values() for row in sheet for cell in row.cells)
    best = max(
        sheets, key=lambda name: (len(sheets[name]) > 1 and is_about(name, about), len(sheets[name])), default=""
    )
    return iter(sheets.get(best, []))


def _cell_text(value: object) -> str:
    """A spreadsheet shows fifteen digits, and so hides that 2.86 is stored as 2.8599999999999999."""
    return (
        "" if value is None else f"{value:.15g}" if isinstance(value, float) else INVISIBLE.sub("", str(value)).strip()
    )
