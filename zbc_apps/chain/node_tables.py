"""A node's tables in order of height, from its SQLite file or from what `sqlite3`, `psql` or a browser dumps.

A dump's cells are left exactly as they are.
"""

import base64
import csv
import heapq
import os
import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager, suppress
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

from zbc_apps.chain import values
from zbc_apps.chain.source import Source, read_lines
from zbc_apps.chain.values import Convert, Fields, Value, located
from zbc_apps.errors import InputError, LimitExceeded, quoted
from zbc_apps.wire import limits
from zbc_apps.wire.accounts import EMPTY_ACCOUNT, AccountType, is_account

_NULLS = frozenset(["", "NULL", "null", "[NULL]", r"\N"])

_TITLE_ROWS = 20
_ENCODED_COLUMN = re.compile(r"\s*(?:(?:hex|quote|lower|upper)\s*\(\s*)+\W?(?:\w+\.)?(\w+)[\W]+", re.IGNORECASE)
_HEX_LITERAL = re.compile(r"[xX]'([0-9a-fA-F]*)'|\\{1,2}x([0-9a-fA-F]*)")
_PSQL_TRIMMINGS = re.compile(r"[-+]+|\(\d+ rows?\)")
_COPY_ESCAPES = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}


class Layout(NamedTuple):
    names: Sequence[str]
    """What the table may be called."""
    needed: Sequence[str]
    """The first is the height that its rows are ordered by."""
    optional: Sequence[str] = ()

    @property
    def columns(self) -> list[str]:
        return [*self.needed, *self.optional]


LAYOUTS = {
    "blocks": Layout(
        ["main_block"],
        ["height", "block_hash", "previous_block_hash", "timestamp", "block_seed", "blocksmith_public_key"],
        ["proof", "total_fee", "payload_length"],
    ),
    "nodes": Layout(["node_registry"], ["height", "node_public_key", "account_address"]),
    "transactions": Layout(
        ["zbc_transaction", "transaction"],
        [
            *("height", "transaction_index", "transaction_hash", "transaction_type", "version", "timestamp"),
            *("sender_account_address", "fee", "transaction_body_bytes", "signature"),
        ],
        ["recipient_account_address", "message", "survival", "expiry", "multisig_child"],
    ),
    "apps": Layout(
        ["app"],
        ["created_height", "id", "app_type", "status"],
        ["resolve_height", "paid_payout", "owed_payout", "block_height", "latest"],
    ),
}
_OLDER_NAMES = {("transactions", "height"): "block_height"}
_DUMP_SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz")


class Row(Fields):
    """By this project's name for each column. Null, and a column that the table lacks, are absent."""

    def __init__(self, role: str, table: str, line: int | None, cells: Sequence[Any]) -> None:
        columns = LAYOUTS[role].columns
        # Only its hash can tell whether a message of `null` is one.
        named = zip(columns, cells, strict=True)
        super().__init__({name: cell for name, cell in named if name == "message" or not _is_null(cell)})
        self.role = role
        self.place = f"{table}: line {line}" if line else f"{table}: a row with {columns[0]} {quoted(cells[0])}"
        self.height = self.get(columns[0], values.int64)

    def get(self, key: str, convert: Convert[Value]) -> Value:
        try:
            return super().get(key, convert)
        except InputError as error:
            raise InputError(f"{self.place}: {error}") from None

    def number(self, column: str) -> int:
        return self.optional(column, values.int64) or 0

    def is_set(self, column: str) -> bool:
        return str(self.values.get(column)).strip().lower() in ("1", "t", "true")


class Level(NamedTuple):
    """The rows of one height, by role."""

    height: int
    blocks: list[Row]
    nodes: list[Row]
    transactions: list[Row]
    apps: list[Row]


class NodeTables:
    def __init__(self, source: Path, tables: Mapping[str, str], columns: Mapping[str, str]) -> None:
        """`tables` and `columns` give other names: by role, and by role and column, such as `blocks.proof`."""
        for role, dot, column in (name.partition(".") for name in [*tables, *columns]):
            if role not in LAYOUTS:
                raise InputError(f"{quoted(role)} is not one of the tables, which are {', '.join(LAYOUTS)}")
            if (dot or role in columns) and column not in (known := LAYOUTS[role].columns):
                raise InputError(f"{quoted(column)} is not one of the columns of {role}, which are {', '.join(known)}")
        if not source.exists():
            raise InputError(f"there is no file or folder at {source}")
        self.source = source
        self._tables = tables
        self._columns = columns
        self._queries: dict[str, tuple[str, str]] = {}
        with self._reading():
            # CSV dumps need not be in order, so they go into a temporary database, which sorts them on disk.
            self._database = sqlite3.connect("") if source.is_dir() else _open_read_only(source.resolve())
            self._database.text_factory = lambda text: text.decode(errors="surrogateescape")
            self._database.execute("BEGIN")  # one view of all the tables, even while the node runs

    def files(self) -> list[Path]:
        """Those that no output may replace."""
        if self.source.is_dir():
            return [path for path in self.source.iterdir() if path.name.lower().endswith(_DUMP_SUFFIXES)]
        return [Path(f"{self.source}{ending}") for ending in ("", "-wal", "-shm", "-journal")]

    def has(self, role: str) -> bool:
        return role in self._tables or self._find(role) is not None

    def levels(self) -> Iterator[Level]:
        """Every height that has a row, in order. A row that is given twice counts once."""
        tables = [self._rows(role) for role in LAYOUTS if role != "apps" or self.has(role)]
        for height, rows in groupby(heapq.merge(*tables, key=lambda row: row.height), lambda row: row.height):
            by_role: dict[str, dict[object, Row]] = {role: {} for role in LAYOUTS}
            for row in rows:
                by_role[row.role].setdefault(tuple(row.values.items()), row)
            yield Level(height, *(list(distinct.values()) for distinct in by_role.values()))

    def close(self) -> None:
        self._database.close()

    def _rows(self, role: str) -> Iterator[Row]:
        with self._reading():
            if role not in self._queries:
                self._queries[role] = self._query(role)
            table, query = self._queries[role]
            for line, *cells in self._database.execute(query):
                yield Row(role, table, line, cells)

    def _find(self, role: str) -> str | None:
        """The table's name, or its file's."""
        with self._reading():
            if self.source.is_dir():
                files = {path.name.lower(): path.name for path in self.source.iterdir()}
                found = {name.removesuffix(end): file for name, file in files.items() for end in _DUMP_SUFFIXES}
            else:
                found = {name.lower(): name for (name,) in self._database.execute("SELECT name FROM sqlite_master")}
        names = [self._tables[role]] if role in self._tables else LAYOUTS[role].names
        return next((found[name.lower()] for name in names if name.lower() in found), None)

    def _query(self, role: str) -> tuple[str, str]:
        """What messages call the table, and SQL for each row's line and cells."""
        if (name := self._find(role)) is None:
            wanted = self._tables.get(role) or " or ".join(LAYOUTS[role].names)
            raise InputError(f"{self.source} has no table {wanted}; name it with --table {role}=NAME")
        if self.source.is_dir():
            with located(path := str(self.source / name)):
                self._load_dump(role, path)
            return path, f"SELECT * FROM {role} ORDER BY CAST({LAYOUTS[role].needed[0]} AS INTEGER), line"
        described = self._database.execute(f"SELECT * FROM {_identifier(name)} LIMIT 0").description
        with located(name):
            places = self._places(role, [column[0] for column in described])
        columns = ["NULL" if at is None else _identifier(described[at][0]) for at in places]
        return (
            name,
            f"SELECT NULL, {', '.join(columns)} FROM {_identifier(name)} ORDER BY CAST({columns[0]} AS INTEGER)",
        )

    def _places(self, role: str, headings: Sequence[str]) -> list[int | None]:
        """Where each of the layout's columns is. Of `seed` and `hex(seed)`, the second is the one that a dump keeps."""
        known = {heading.strip().lower(): at for at, heading in enumerate(headings)}
        known |= {found[1].lower(): at for at, found in enumerate(map(_ENCODED_COLUMN.fullmatch, headings)) if found}
        places = []
        for column in LAYOUTS[role].columns:
            chosen = self._columns.get(f"{role}.{column}")
            names = [chosen.lower()] if chosen else [column, _OLDER_NAMES.get((role, column))]
            places.append(next((known[name] for name in names if name in known), None))
            if places[-1] is None and (chosen or column in LAYOUTS[role].needed):
                raise InputError(f"it has no column {chosen or column}; name it with --column {role}.{column}=NAME")
        return places

    def _load_dump(self, role: str, path: str) -> None:
        rows = _read_dump(path, {*LAYOUTS[role].needed, *(name.lower() for name in self._columns.values())})
        places, columns = self._places(role, next(rows)[1]), LAYOUTS[role].columns
        # Text that is not UTF-8 can only be bound as bytes.
        picked = (
            [line, *(None if at is None else cells[at].encode(errors="surrogateescape") for at in places)]
            for line, cells in rows
        )
        self._database.execute(f"CREATE TABLE {role} (line, {', '.join(columns)})")
        self._database.executemany(f"INSERT INTO {role} VALUES (?{', CAST(? AS TEXT)' * len(columns)})", picked)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise InputError(f"{self.source} cannot be read as an SQLite file or a folder of dumps: {error}") from None


def _open_read_only(path: Path) -> sqlite3.Connection:
    """In WAL mode even a reader needs a log and its index, which it cannot make in a read-only folder."""
    has_log, has_index = (os.path.exists(f"{path}-{ending}") for ending in ("wal", "shm"))
    with path.open("rb") as file:
        is_wal = file.read(20)[19:] == b"\x02"
    if not is_wal or (has_log and has_index) or os.access(path.parent, os.W_OK, effective_ids=True):
        return sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)
    # A running node would have both files, so no lock is needed. `immutable` alone would ignore the log.
    database = sqlite3.connect(f"{path.as_uri()}?mode=ro&{'vfs=unix-none' if has_log else 'immutable=1'}", uri=True)
    database.execute("PRAGMA locking_mode = EXCLUSIVE")  # keeps the index in memory
    return database


def _is_null(cell: Any) -> bool:
    return isinstance(cell, str) and cell.strip() in _NULLS


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _read_dump(path: str, columns: Set[str]) -> Iterator[tuple[int, list[str]]]:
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
