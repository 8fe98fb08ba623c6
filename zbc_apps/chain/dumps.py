"""A database's table as `sqlite3`, `psql` or a browser dumps it. Its cells are left exactly as they are."""

import base64
import csv
import re
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from zbc_apps.chain import values
from zbc_apps.chain.source import Source, read_lines
from zbc_apps.errors import InputError, LimitExceeded, quoted
from zbc_apps.wire import limits
from zbc_apps.wire.accounts import EMPTY_ACCOUNT, AccountType, is_account

NULLS = frozenset(["", "NULL", "null", "[NULL]", r"\N"])

_TITLE_ROWS = 20
_ENCODED_COLUMN = re.compile(r"\s*(?:(?:hex|quote|lower|upper)\s*\(\s*)+\W?(?:\w+\.)?(\w+)[\W]+", re.IGNORECASE)
_HEX_LITERAL = re.compile(r"[xX]'([0-9a-fA-F]*)'|\\{1,2}x([0-9a-fA-F]*)")
_PSQL_TRIMMINGS = re.compile(r"[-+]+|\(\d+ rows?\)")
_COPY_ESCAPES = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}


def read_dump(path: str, columns: Set[str]) -> Iterator[tuple[int, list[str]]]:
    """The headings, then each row with its line. The headings are the early line that names most of `columns`."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.RECORD_BYTES))
    with Source(path) as source:
        lines = _few_blank(read_lines(source.text("surrogateescape"), limits.RECORD_BYTES))
        top = list(islice(lines, _TITLE_ROWS)) or [""]
        first = max(top, key=lambda line: sum(column in line.lower() for column in columns))
        delimiter, quote = max(",;|\t", key=first.count), "'" if first.startswith("'") else '"'
        line = (skipped := top.index(first)) + 1
        reader = csv.reader(chain(top[skipped:], lines), delimiter=delimiter, quotechar=quote, strict=True)
        try:
            limits.check_table(columns=len(headings := next(reader, [])))
            yield line, headings
            width = max(at for at, heading in enumerate(headings, 1) if heading.strip())
            line = skipped + reader.line_num + 1
            for cells in reader:
                # These two delimiters often come with no quoting, where a stray mark would swallow whole rows.
                spans_lines = skipped + reader.line_num > line
                if spans_lines and delimiter in "|\t" and any(cell.count(delimiter) >= width - 1 for cell in cells):
                    raise csv.Error("a quoted cell holds whole rows")
                if "".join(cells).strip() and cells != headings and not _PSQL_TRIMMINGS.fullmatch(",".join(cells)):
                    if len(cells) < width or any(cells[width:]):
                        raise csv.Error(f"it has {len(cells)} cells, and the header has {width}")
                    yield line, cells
                line = skipped + reader.line_num + 1
        except (csv.Error, UnicodeError) as error:
            raise InputError(f"line {line}: {error}; dump the table as CSV, with its blobs in hex") from None


def _few_blank(lines: Iterable[str]) -> Iterator[str]:
    """A dump may have any length, so this is what stops a small gzip of nothing."""
    spare = limits.TABLE_ROWS
    for line in lines:
        if (spare := spare + (1 if line.strip(' ,;|\t"\r\n') else -1)) < 0:
            raise LimitExceeded(f"the blank lines are over the limit of {limits.TABLE_ROWS:,}")
        yield line


def column_in(heading: str) -> str | None:
    """`block_hash`, of a heading such as `hex(block_hash)`."""
    return found[1].lower() if (found := _ENCODED_COLUMN.fullmatch(heading)) else None


def blob(cell: Any) -> bytes:
    """Raw, or text in any form that a database's tools dump."""
    if isinstance(cell, str) and (literal := _HEX_LITERAL.fullmatch(cell.strip())):
        return values.data(literal[1] or literal[2] or "")
    with suppress(InputError):
        return values.data(cell)
    with suppress(ValueError, TypeError):
        return base64.b64decode(re.sub(r"\s|\\n", "", cell), validate=True)
    raise InputError(f"{quoted(cell)} is not a blob, hex or base64; dump blobs with hex()")


def account(cell: Any) -> bytes:
    """Typed bytes, a bare ZBC key, or an address."""
    with suppress(InputError):
        if is_account(data := blob(cell) or EMPTY_ACCOUNT):
            return data
        if len(data) == 32:
            return AccountType.ZBC.account(data)
    return values.account(cell)


def readings(cell: Any) -> Iterator[bytes]:
    """All that a cell of text may stand for: `cafe` may be hex, `null` may be null, and `\\n` may be an escape."""
    if cell is None or isinstance(cell, bytes):
        yield cell or b""
        return
    text = str(cell)
    with suppress(InputError):
        yield blob(text)
    unescaped = re.sub(r"\\(.)", lambda escape: _COPY_ESCAPES.get(escape[1], escape[1]), text)
    unquoted = text[1:-1].replace("''", "'")
    for reading in (text, "", text.strip(), unescaped, unquoted, text.replace("\r\n", "\n")):
        yield reading.encode(errors="surrogateescape")
