"""A table in any form that people hold one: delimited or copied text, JSON, or a spreadsheet.

The form is told from the content. Every cell comes back as text, and what it means is left to the caller.
"""

import codecs
import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

from zbc_apps.errors import InputError, LimitExceeded
from zbc_apps.formats.source import Chunks, Source, as_utf8, peek
from zbc_apps.primitives import limits

_DELIMITERS = "\t;|,"
_LINES_TO_SNIFF = 100
_LARGEST_DOCUMENT = 256 * 2**20
"""JSON and spreadsheets are read whole."""
_INVISIBLE = re.compile("[\u200b-\u200f\u2060\ufeff]")
_ODD_SPACE = re.compile(r"[^\S\t\r\n]|[\x00-\x08\x1a]")
_NUMBER_WITH_COMMAS = re.compile(r"[#x\u00d7]?(\d{1,3}(,\d{3})+(\.\d+)?|[\d.]+,\d+)[x\u00d7]?", re.IGNORECASE)
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*([\[{"\]]|$)|\{\s*$)')


class Row(NamedTuple):
    line: int
    """In a JSON array or a spreadsheet, the row's number."""
    cells: list[str]


def read_rows(path: str) -> Iterator[Row]:
    """Every row that has something in it. A JSON table's keys come first, as row 0."""
    with Source(path) as source:
        start, chunks = peek(source.chunks())
        if start == b"\xd0\xcf\x11\xe0":
            raise InputError("it is an old or protected Excel file; save it as .xlsx or CSV")
        rows = _spreadsheet_rows(_whole(chunks)) if start == b"PK\x03\x04" else _text_rows(_lines(chunks))
        yield from (row for row in rows if any(row.cells))


def split_line(line: str) -> list[str]:
    """The cells of one line of copied text, which may be parted by any delimiter or only by spaces."""
    delimiter = _delimiter_in(line)
    return _trimmed(next(_csv([line], delimiter), []) if delimiter else line.split())


def _text_rows(lines: Iterator[str]) -> Iterator[Row]:
    sample = list(islice(lines, _LINES_TO_SNIFF))
    if _JSON_START.match("".join(sample)[:4096]):
        return _json_rows(_whole(line.encode() for line in chain(sample, lines)).decode())
    if delimiter := _sniff(sample):
        return _delimited_rows(chain(sample, lines), delimiter)
    return (Row(number, split_line(line)) for number, line in enumerate(chain(sample, lines), 1))


def _lines(chunks: Chunks) -> Iterator[str]:
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8")("replace"), translate=True)
    unfinished: list[str] = []
    for chunk in chain(as_utf8(chunks), [b"\n"]):
        *whole, rest = _ODD_SPACE.sub(" ", _INVISIBLE.sub("", decoder.decode(chunk))).split("\n")
        for line in whole:
            yield "".join([*unfinished, line, "\n"])
            unfinished.clear()
        unfinished.append(rest)
        if sum(map(len, unfinished)) > _LARGEST_DOCUMENT:
            raise _too_large()


def _sniff(sample: list[str]) -> str | None:
    """The delimiter that most lines have. `csv.Sniffer` would take a decimal comma for one."""
    if sample and (declared := re.fullmatch(r"sep=(.)\s*", sample[0])):
        sample[0] = "\n"
        return declared[1]
    votes = Counter(_delimiter_in(line) for line in sample if line.strip())
    return votes.most_common(1)[0][0] if votes else None


def _delimiter_in(line: str) -> str | None:
    unquoted = re.sub(r'"[^"]*"', '""', line.strip(" \r\n"))
    words = unquoted.split()
    if len(words) > 1 and all(_NUMBER_WITH_COMMAS.fullmatch(word) for word in words if "," in word):
        unquoted = unquoted.replace(",", "")
    return next((delimiter for delimiter in _DELIMITERS if delimiter in unquoted), None)


def _delimited_rows(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    reader, line = _csv(lines, delimiter), 1
    try:
        for cells in reader:
            yield Row(line, _trimmed(cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {line}: {error}; is a quotation mark left open?") from None


def _csv(lines: Iterable[str], delimiter: str) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), limits.RECORD_BYTES))
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _trimmed(cells: Iterable[str]) -> list[str]:
    return [cell.strip() for cell in cells]


def _json_rows(text: str) -> Iterator[Row]:
    try:
        documents = list(_json_documents(text))
        items = list(enumerate(_longest_list(documents[0][1]), 1)) if len(documents) == 1 else documents
        records = [(line, dict(_flattened(item, ""))) for line, item in items]
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno}: the JSON is cut short or damaged: {error.msg}") from None
    except RecursionError:
        raise limits.too_deep() from None
    keys = list({key: None for _, record in records for key in record})
    if len(keys) * len(records) > 50 * limits.RECORD_VALUES:
        raise _too_large()
    if not all(key.isdigit() or not key for key in keys):
        yield Row(0, keys)
    yield from (Row(line, [record.get(key, "") for key in keys]) for line, record in records)


def _json_documents(text: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its line. Numbers stay as they were written."""
    decoder, gap = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str), re.compile(r"[\s,]*")
    line, counted, end = 1, 0, 0
    while (start := end + len((gap.match(text, end) or [""])[0])) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        value, end = decoder.raw_decode(text, start)
        yield line, value


def _longest_list(document: Any) -> list[Any]:
    """The rows of a document: itself if it is a list, or else the longest list of records that it has anywhere."""

    def lists_in(value: Any) -> Iterator[list[Any]]:
        if isinstance(value, list):
            yield value
        elif isinstance(value, dict):
            if len(value) > 1 and all(key.isdigit() for key in value):  # records by their numbers
                yield [
                    {"id": key, **(each if isinstance(each, dict) else {"result": each})} for key, each in value.items()
                ]
            for each in value.values():
                yield from lists_in(each)

    def rank(items: list[Any]) -> tuple[bool, int]:
        return bool(items) and isinstance(items[0], dict | list), len(items)

    return max(lists_in(document), key=rank, default=[document])


def _flattened(value: Any, name: str) -> Iterator[tuple[str, str]]:
    """An object within a row gives columns such as `game.hash`. A list of plain values within a row is one cell."""
    if isinstance(value, dict) or (isinstance(value, list) and not name):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flattened(each, f"{name}.{key}".lstrip("."))
    elif isinstance(value, list):
        yield name, " ".join(str(each) for each in value if not isinstance(each, dict | list))
    else:
        yield name, "" if value is None else str(value).strip()


def _spreadsheet_rows(content: bytes) -> Iterator[Row]:
    """Of the sheet with the most rows."""
    import zipfile

    import openpyxl  # slow to load

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > 2 * _LARGEST_DOCUMENT:
                raise _too_large()
        workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        sheets = []
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()  # some programs write wrong ones
            sheets.append([Row(n, list(map(_cell_text, cells))) for n, cells in enumerate(sheet.values, 1) if cells])
    except InputError:
        raise
    except Exception as error:  # a damaged workbook raises whatever its zip and XML readers do
        raise InputError(f"it is a zip file, but not a readable .xlsx workbook ({error})") from None
    longest: list[Row] = max(sheets, key=len, default=[])
    return iter(longest)


def _cell_text(value: object) -> str:
    """A spreadsheet shows fifteen digits, and so hides that 2.86 is stored as 2.8599999999999999."""
    return (
        "" if value is None else f"{value:.15g}" if isinstance(value, float) else _INVISIBLE.sub("", str(value)).strip()
    )


def _whole(chunks: Iterable[bytes]) -> bytes:
    content = bytearray()
    for chunk in chunks:
        content += chunk
        if len(content) > _LARGEST_DOCUMENT:
            raise _too_large()
    return bytes(content)


def _too_large() -> LimitExceeded:
    return LimitExceeded("the table is over the limit of 256 MiB; save it as CSV, which is read a line at a time")
