"""A node's tables, from its SQLite file or from a folder of CSV dumps, in order of height."""

import base64
import re
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from zbc_apps.chain import values
from zbc_apps.chain.tables import Row, read_dump
from zbc_apps.chain.values import Fields, located
from zbc_apps.errors import InputError, quoted
from zbc_apps.wire.accounts import EMPTY_ACCOUNT, AccountType, is_account

Record = dict[str, Any]
"""By this project's name for each column. A column that the table lacks is None."""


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
        ["proof"],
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
_TITLE_ROWS = 20
_HEX_LITERAL = re.compile(r"[xX]'([0-9a-fA-F]*)'|\\x([0-9a-fA-F]*)")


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
        self._queries: dict[str, str] = {}
        with self._reading():
            # CSV dumps need not be in order, so they go into a temporary database, which sorts them on disk.
            self._database = sqlite3.connect(
                "" if source.is_dir() else f"{source.resolve().as_uri()}?mode=ro", uri=True
            )
            self._database.text_factory = lambda text: text.decode(errors="surrogateescape")
            self._database.execute("BEGIN")  # one view of all the tables, even while the node runs

    def files(self) -> list[Path]:
        """Those that no output may replace."""
        if self.source.is_dir():
            return [path for path in self.source.iterdir() if path.name.lower().endswith(_DUMP_SUFFIXES)]
        return [Path(f"{self.source}{ending}") for ending in ("", "-wal", "-shm", "-journal")]

    def has(self, role: str) -> bool:
        return role in self._tables or self._find(role) is not None

    def rows(self, role: str) -> Iterator[Record]:
        layout = LAYOUTS[role]
        with self._reading():
            if role not in self._queries:
                self._queries[role] = self._query(role)
            for row in self._database.execute(self._queries[role]):
                record = dict(zip(layout.columns, row, strict=True))
                with located(f"the {layout.needed[0]} of a row of {role}"):
                    record[layout.needed[0]] = values.int64(row[0])
                yield record

    def close(self) -> None:
        self._database.close()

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

    def _query(self, role: str) -> str:
        if (name := self._find(role)) is None:
            wanted = self._tables.get(role) or " or ".join(LAYOUTS[role].names)
            raise InputError(f"{self.source} has no table {wanted}; name it with --table {role}=NAME")
        if self.source.is_dir():
            with located(str(self.source / name)):
                table, columns = role, self._load_dump(role, self.source / name)
        else:
            described = self._database.execute(f"SELECT * FROM {_identifier(name)} LIMIT 0").description
            table, headings = name, [column[0] for column in described]
            with located(name):
                columns = ["NULL" if at is None else _identifier(headings[at]) for at in self._places(role, headings)]
        return f"SELECT {', '.join(columns)} FROM {_identifier(table)} ORDER BY CAST({columns[0]} AS INTEGER)"

    def _places(self, role: str, headings: Sequence[str]) -> list[int | None]:
        """Where each of the layout's columns is."""
        layout, known = LAYOUTS[role], [heading.lower() for heading in headings]
        places = []
        for column in layout.columns:
            chosen = self._columns.get(f"{role}.{column}")
            names = [chosen.lower()] if chosen else [column, _OLDER_NAMES.get((role, column))]
            places.append(next((known.index(name) for name in names if name in known), None))
            if places[-1] is None and (chosen or column in layout.needed):
                raise InputError(f"it has no column {chosen or column}; name it with --column {role}.{column}=NAME")
        return places

    def _load_dump(self, role: str, path: Path) -> list[str]:
        rows = read_dump(path)
        top = list(islice(rows, _TITLE_ROWS))
        wanted = {*LAYOUTS[role].needed, *(name.lower() for name in self._columns.values())}
        header = max(top, key=lambda row: len(wanted.intersection(map(str.lower, row.cells))), default=Row(0, []))
        places, columns = self._places(role, header.cells), LAYOUTS[role].columns
        width = max(at for at, cell in enumerate(header.cells, 1) if cell)

        def picked(row: Row) -> list[str | None]:
            if len(row.cells) < width or any(row.cells[width:]):
                raise InputError(f"line {row.line} has {len(row.cells)} cells, and the header has {width}")
            return [None if at is None or row.cells[at] in ("NULL", "null", "\\N") else row.cells[at] for at in places]

        body = (row for row in chain(top, rows) if row.line > header.line and row.cells != header.cells)
        self._database.execute(f"CREATE TABLE {role} ({', '.join(columns)})")
        self._database.executemany(f"INSERT INTO {role} VALUES ({', '.join('?' * len(columns))})", map(picked, body))
        return columns

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise InputError(f"{self.source} cannot be read as an SQLite file or a folder of dumps: {error}") from None


def blob(value: Any) -> bytes:
    """Raw, or text in any form that a database's tools dump."""
    if isinstance(value, str) and (literal := _HEX_LITERAL.fullmatch(value.strip())):
        return bytes.fromhex(literal[1] or literal[2] or "")
    with suppress(InputError):
        return values.data(value)
    with suppress(ValueError, TypeError):
        return base64.b64decode(value, validate=True)
    raise InputError(f"{quoted(value)} is not a blob, hex or base64; dump blobs with hex()")


def account(value: Any) -> bytes:
    with suppress(InputError):
        if is_account(data := blob(value) or EMPTY_ACCOUNT):
            return data
        if isinstance(value, bytes) and len(data) == 32:
            return AccountType.ZBC.account(data)
    return values.account(value)


def number(row: Fields, column: str) -> int | None:
    """A dump writes null as an empty cell."""
    return None if row.values[column] == "" else row.optional(column, values.int64)


def is_set(row: Fields, column: str) -> bool:
    return str(row.values[column]).strip().lower() in ("1", "t", "true")


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
