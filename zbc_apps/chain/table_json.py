"""A table in JSON: an array, lines, or a list nested in an object."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from zbc_apps.errors import InputError
from zbc_apps.wire import limits

_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
_LONGEST_NAME = 200


def json_rows(text: str, about: str, every_text: set[str] | None) -> Iterator[tuple[int, list[str]]]:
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
        yield 0, keys
    yield from ((line, [record.get(key, "") for key in keys]) for line, record in records)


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
