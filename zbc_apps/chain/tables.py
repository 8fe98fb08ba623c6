"""A table in any form that people hold one: delimited or copied text, JSON, or a spreadsheet.

The form is told from the content. Every cell comes back as text, and what it means is left to the caller.
"""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from itertools import chain, islice, starmap, zip_longest
from typing import Any, NamedTuple

from zbc_apps.chain.source import Chunks, FilePath, Source, as_utf8, peek, read_lines
from zbc_apps.chain.values import located
from zbc_apps.errors import InputError, quoted
from zbc_apps.wire import limits
from zbc_apps.wire.text import INVISIBLE

_PARTING_COMMA = re.compile(r"(?<![0-9]),(?! )|,(?![0-9 ])")
_LINES_TO_SNIFF = 100
_BYTES_TO_SNIFF = 4096
# A terminal's colour codes and a chat's code fences count as space too.
_ODD_SPACE = re.compile(r"[^\S \t\r\n]|[\x00-\x08\x1a]|\x1b\[[0-9;]*m|^```\w*\r?$", re.MULTILINE)
_NUMBER_WITH_COMMAS = re.compile(r"[#x\u00d7]?(\d{1,3}(,\d{3})+(\.\d+)?|[\d.]+,\d{1,4}) ?[x\u00d7]?", re.IGNORECASE)
_SPLIT_NUMBER = re.compile(r"[1-9]\d{0,2},\d{3}(\.\d+)?[x\u00d7]?")
_LOOSE_TIMES_SIGN = re.compile(r"(?<=[0-9]) [xX\u00d7](?![^\s,:])")
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*([\[{"\]]|$)|\{\s*$)')
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
_LONGEST_NAME = 200


class Row(NamedTuple):
    line: int
    """In a JSON array or a spreadsheet, the row's number."""
    cells: list[str]
    is_spaced: bool = False
    """Whether only spaces part its cells. A cell's position then says little, as an empty one leaves no trace."""


def read_rows(path: FilePath, about: str = "", every_text: set[str] | None = None) -> Iterator[Row]:
    """Every row that has something in it. A JSON table's keys come first, as row 0.

    Of several lists or visible sheets it takes the longest, preferring those whose name matches `about`. `every_text`
    is given the cells of all of them.
    """
    with Source(path) as source:
        start, chunks = peek(source.chunks())
        if start == b"\xd0\xcf\x11\xe0":
            raise InputError("it is an old or protected Excel file; save it as .xlsx or CSV")
        if start == b"PK\x03\x04":
            from zbc_apps.chain.table_xlsx import workbook_rows  # slow to load

            rows: Iterator[Row] = starmap(Row, workbook_rows(_whole(chunks), about, every_text))
        elif _is_json(content := _whole(_counted(as_utf8(chunks)))):
            rows = _json_rows(_cleaned(content.decode(errors="replace")), about, every_text)
        else:
            text = io.TextIOWrapper(io.BytesIO(content), "utf-8", "replace")
            rows = _text_rows(map(_cleaned, read_lines(text, limits.TABLE_LINE)))
        for row in rows:
            if every_text is not None:
                every_text.update(row.cells)
            if any(row.cells):
                yield row


def read_named_rows(path: FilePath, needed: Set[str]) -> Iterator[tuple[str, dict[str, str | None]]]:
    """Each row's place, and its cells by heading. The headings are the row that has all of `needed`, in any case."""
    headings: list[str] = []
    with located(str(path)):
        for line, cells, _ in read_rows(path):
            if needed <= set(names := [re.sub(r"(?<=[a-z])(?=[A-Z])|[ -]", "_", cell).lower() for cell in cells]):
                if twice := [name for name, times in Counter(names).items() if name and times > 1]:
                    raise InputError(f"line {line}: two columns are headed {quoted(twice[0])}")
                headings = names
            elif headings:
                if any(cells[len(headings) :]):
                    raise InputError(f"line {line}: it has more cells than the header")
                # An apostrophe keeps a spreadsheet from rounding a long number.
                named = (
                    (name, cell.removeprefix("'") or None) for name, cell in zip_longest(headings, cells, fillvalue="")
                )
                yield f"{path}: line {line}", {name: cell for name, cell in named if name or cell}
        if not headings:
            raise InputError(f"no row has the headings that are needed: {', '.join(sorted(needed))}")


def _split_line(number: int, line: str) -> Row:
    """One line of copied text, whose cells may be parted by any delimiter or only by spaces."""
    if delimiter := _delimiter_in(line):
        return Row(number, _trimmed(next(_csv([line.replace("\n", " ").replace("\r", " ")], delimiter), [])))
    words = _LOOSE_TIMES_SIGN.sub("x", line).split()
    return Row(number, [word.rstrip(",:") for word in words], is_spaced=True)


def evened(rows: Iterable[Row]) -> list[Row]:
    """For a pasted table, whose lines may lack its delimiter or their last cells, or have a number's comma unquoted.

    A row that still has too many cells is left so.
    """
    split = [_split_line(row.line, row.cells[0]) if _is_one_text(row) else row for row in rows]
    delimited = [row for row in split if not row.is_spaced]
    headings = (row.cells for row in delimited[:_LINES_TO_SNIFF] if not any(cell[:1].isdigit() for cell in row.cells))
    usual = Counter(len(row.cells) for row in delimited).most_common(1)
    width = max([*map(len, headings), *(size for size, _ in usual)], default=0)
    limits.check_table(columns=max((len(row.cells) for row in split), default=0), cells=width * len(split))
    return [row if row.is_spaced else row._replace(cells=_fitted(row.cells, width)) for row in split]


def _is_one_text(row: Row) -> bool:
    return len(row.cells) == 1 and row.line > 0 and not row.is_spaced and not row.cells[0].isdigit()


def _fitted(cells: list[str], width: int) -> list[str]:
    if not any(cells[width:]):
        return cells[:width] + [""] * (width - len(cells))
    breaks = [at for at in range(len(cells) - 1) if _SPLIT_NUMBER.fullmatch(",".join(cells[at : at + 2]))]
    if len(breaks) == 1 == len(cells) - width:
        return [*cells[: breaks[0]], ",".join(cells[breaks[0] : breaks[0] + 2]), *cells[breaks[0] + 2 :]]
    return cells


def _whole(chunks: Chunks) -> bytes:
    content = io.BytesIO()
    for chunk in chunks:
        limits.check_table(size=content.tell() + content.write(chunk))
    return content.getvalue()


def _counted(chunks: Chunks) -> Chunks:
    """Counting marks is quick, so a table that is too large is refused before any of it is parsed."""
    start, rows, cells = b"", 0, 0
    for chunk in chunks:
        start = (start + chunk)[:_BYTES_TO_SNIFF]
        if _is_json(start):
            rows += chunk.count(b"{") + chunk.count(b"[")
            cells += chunk.count(b",")
        else:
            rows += chunk.count(b"\n") or chunk.count(b"\r")
            cells += sum(map(chunk.count, b",;|\t")) or len(chunk.split())
        limits.check_table(rows=rows, cells=cells)
        yield chunk


def _is_json(content: bytes) -> bool:
    return bool(_JSON_START.match(_cleaned(content[:_BYTES_TO_SNIFF].decode(errors="replace"))))


def _cleaned(text: str) -> str:
    return _ODD_SPACE.sub(" ", INVISIBLE.sub("", text))


def _text_rows(lines: Iterator[str]) -> Iterator[Row]:
    sample = list(islice(lines, _LINES_TO_SNIFF))
    delimiter, lines = _sniff(sample), chain(sample, lines)
    spaced = (_split_line(number, line) for number, line in enumerate(lines, 1) if not line.isspace())
    for row in _delimited_rows(lines, delimiter) if delimiter else spaced:
        if any(row.cells[limits.TABLE_COLUMNS :]):
            limits.check_table(columns=len(row.cells))
        del row.cells[limits.TABLE_COLUMNS :]
        yield row


def _sniff(sample: list[str]) -> str | None:
    """The delimiter that most lines have. `csv.Sniffer` would take a decimal comma for one."""
    if sample and (declared := re.fullmatch(r"sep=(.)\s*", sample[0])):
        sample[0] = "\n"
        return declared[1]
    votes = Counter[str | None]()
    for line in sample:
        votes[_delimiter_in(line)] += len(line.strip())  # so that a title cannot outvote a lone row
    return votes.most_common(1)[0][0] if votes else None


def _delimiter_in(line: str) -> str | None:
    unquoted = re.sub(r'"[^"]*"', '""', line.strip(" \r\n"))
    words = unquoted.split()
    with_commas = [word for word in words if "," in word and not _NUMBER_WITH_COMMAS.fullmatch(word.rstrip(":"))]
    if len(words) > 2 * len(with_commas) + 1 and all(word.index(",") == len(word) - 1 for word in with_commas):
        unquoted = unquoted.replace(",", "")
    if "\t" in unquoted:
        return "\t"
    # A comma inside a number or a sentence is no reason to prefer commas.
    counts = {";": unquoted.count(";"), "|": unquoted.count("|"), ",": len(_PARTING_COMMA.findall(unquoted))}
    return max((mark for mark in counts if mark in unquoted), key=counts.__getitem__, default=None)


def _delimited_rows(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    reader, line = _csv(lines, delimiter), 1
    try:
        for cells in reader:
            if cells:
                yield Row(line, _trimmed(cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {line}: {error}; is a quotation mark left open?") from None


def _csv(lines: Iterable[str], delimiter: str) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), limits.RECORD_BYTES))
    return csv.reader(
        map(_quote_numbers, lines) if delimiter == "," else lines, delimiter=delimiter, skipinitialspace=True
    )


def _quote_numbers(line: str) -> str:
    """Where a comma and a space part the cells, a comma with no space is inside a number."""
    if ", " not in line or '"' in line:
        return line
    cells = [cell.strip() for cell in line.split(", ")]
    if not all(_NUMBER_WITH_COMMAS.fullmatch(cell) for cell in cells if "," in cell):
        return line
    return ",".join(f'"{cell}"' for cell in cells) + "\n"


def _trimmed(cells: Iterable[str]) -> list[str]:
    return [cell.strip() for cell in cells]


def _json_rows(text: str, about: str, every_text: set[str] | None) -> Iterator[Row]:
    """Of an array, of lines, or of a list nested in an object."""
    try:
        documents = list(_json_documents(text))
        items = enumerate(_longest_list(documents[0][1], about), 1) if len(documents) == 1 else documents
        records = [(line, dict(islice(_flattened(item, ""), limits.TABLE_COLUMNS + 1))) for line, item in items if item]
        if every_text is not None:
            every_text.update(_texts([document for _, document in documents]))
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno}: the JSON is cut short or damaged: {error.msg}") from None
    except RecursionError:
        raise limits.too_deep() from None
    keys = list({key: None for _, record in records for key in record})
    limits.check_table(rows=len(records), columns=len(keys), cells=len(keys) * len(records))
    if not all(key.isdigit() or not key for key in keys):
        yield Row(0, keys)
    yield from (Row(line, [record.get(key, "") for key in keys]) for line, record in records)


def _json_documents(text: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its line. Numbers stay as they were written."""
    gap = re.compile(r"[\s,]*")
    line, counted, end = 1, 0, 0
    while (start := end + len((gap.match(text, end) or [""])[0])) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        value, end = _DECODER.raw_decode(text, start)
        limits.count_nested(value)
        yield line, value


def _longest_list(document: Any, about: str) -> list[Any]:
    """The rows of a document: itself if it is a list, or else the best list of records that it has anywhere."""

    def rank(found: tuple[str, list[Any]]) -> tuple[bool, bool, int]:
        name, items = found
        has_records = bool(items) and isinstance(items[0], dict | list)
        return has_records, has_records and bool(re.search(about, name, re.IGNORECASE)), len(items)

    return max(_lists_in(document, ""), key=rank, default=("", [document]))[1]


def _lists_in(value: Any, name: str) -> Iterator[tuple[str, list[Any]]]:
    if isinstance(value, list):
        yield name, value
    elif isinstance(value, dict):
        if _is_by_number(value):
            yield (
                name,
                [{"id": key, **(each if isinstance(each, dict) else {"result": each})} for key, each in value.items()],
            )
        elif records := _from_columns(value):
            yield name, records
        else:
            for key, each in value.items():
                yield from _lists_in(each, key)


def _is_by_number(value: Any) -> bool:
    return isinstance(value, dict) and len(value) > 1 and all(key.isdigit() for key in value)


def _from_columns(value: dict[str, Any]) -> list[Any]:
    """pandas, among others, writes a list or a numbered object for each column."""
    lists = {key: list(each.values()) if _is_by_number(each) else each for key, each in value.items()}
    columns = {key: each for key, each in lists.items() if isinstance(each, list) and each}
    if len(columns) < 2 or len(set(map(len, columns.values()))) > 1:
        return []
    if any(isinstance(each[0], dict | list) for each in columns.values()):
        return []
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
    elif isinstance(value, str):
        yield value


def _flattened(value: Any, name: str) -> Iterator[tuple[str, str]]:
    """An object within a row gives columns such as `game.hash`. A list of plain values within a row is one cell."""
    if isinstance(value, str) and value.startswith('{"'):  # some APIs wrap a record's details in a string
        with suppress(ValueError):
            value = _DECODER.decode(value)
    if isinstance(value, dict) or (isinstance(value, list) and not name):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flattened(each, f"{name[-_LONGEST_NAME:]}.{key}".lstrip("."))
    elif isinstance(value, list):
        yield name, " ".join(str(each) for each in value if not isinstance(each, dict | list))
    else:
        yield name, "" if value is None else str(value).strip()
