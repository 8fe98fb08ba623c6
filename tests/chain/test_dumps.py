"""A node's tables as database tools write them, and as a node can leave them."""

import base64
import os
import re
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from tests.commands import read_lines
from tests.kit import ALICE, GENESIS_HASH, NOW, Chain
from tests.node_tables import change, dump_tables, write_tables
from zbc_apps import read_blocks
from zbc_apps.chain.chain_files import write_chain
from zbc_apps.tools import sign_bet

MESSAGES = [b"", b" pad ", b"a\r\nb", b"a\n\nb", b"null", b"NULL", b"\\N", b"cafe", b'it\'s "x", y', b"a\\n\tb|c"]
MESSAGES += ["a\N{NO-BREAK SPACE}b\u200b".encode(), b"caf\xe9"]
BLOBS = re.compile("hash|seed|key|vrf|address|bytes|signature")


@pytest.fixture
def true(tmp_path):
    chain = Chain()
    chain.add(*(sign_bet(ALICE, GENESIS_HASH, "slots", stake=9, timestamp=NOW, message=each) for each in MESSAGES))
    chain.idle(3)
    write_chain(tmp_path / "true", chain.genesis, chain.blocks)
    return list(read_blocks(tmp_path / "true"))


@pytest.fixture
def node(true, tmp_path):
    return write_tables(tmp_path / "true", tmp_path / "node")


@pytest.fixture
def run_import(ask, tmp_path):
    def run(source, *options, status=0, to=tmp_path / "chain"):
        known = "--pool", 1000, "--rules", '{"envelope": "gross"}', "--proof-column", "vrf"
        reply = ask("import", source, to, *known, *options, status=status)
        return reply["error"] if status else list(read_blocks(to))

    return run


def rewrite(node, folder, cell, end="\n", delimiter="\t", footer=lambda rows: []):
    """A dump with no quoting, whose messages are text."""
    folder.mkdir()
    with closing(sqlite3.connect(node)) as database:
        for (name,) in database.execute("SELECT name FROM sqlite_master").fetchall():
            found = database.execute(f"SELECT * FROM {name}")
            names = [column[0] for column in found.description]
            rows = [delimiter.join(map(cell, names, row)) for row in found]
            text = end.join([delimiter.join(names), *rows, *footer(rows), ""])
            (folder / f"{name}.txt").write_bytes(text.encode(errors="surrogateescape"))
    return folder


@pytest.mark.skipif(not shutil.which("sqlite3"), reason="the sqlite3 command is not installed")
@pytest.mark.parametrize(
    ("mode", "blob", "message"),
    [
        ("-csv", "hex({})", "CAST(message AS TEXT) AS message"),
        ("-csv", '{0}, lower(hex("{0}"))', "hex(message)"),
        ("-csv", "quote({})", "quote(message)"),
        ("-list", "hex({})", "hex(message)"),
        ("-quote", "{}", "message"),
        ("-quote", "{}", "CAST(message AS TEXT) AS message"),
    ],
)
def test_what_the_sqlite3_command_writes(run_import, true, node, tmp_path, mode, blob, message):
    (tmp_path / "dumps").mkdir()
    with closing(sqlite3.connect(node)) as database:
        for (table,) in database.execute("SELECT name FROM sqlite_master").fetchall():
            names = [column[1] for column in database.execute(f"PRAGMA table_info({table})")]
            columns = [message if n == "message" else blob.format(n) if BLOBS.search(n) else n for n in names]
            with open(tmp_path / "dumps" / f"{table}.csv", "wb") as out:
                query = f"SELECT {', '.join(columns)} FROM {table}"
                subprocess.run(["sqlite3", "-header", mode, node, query], stdout=out, check=True)
    assert run_import(tmp_path / "dumps") == true


@pytest.mark.parametrize(
    "blob", [lambda data: base64.encodebytes(data).decode().strip(), lambda data: f"\\x{data.hex()}"]
)
def test_postgresqls_csv_with_bare_accounts(run_import, true, node, tmp_path, blob):
    change(node, "UPDATE zbc_transaction SET sender_account_address = substr(sender_account_address, 5)")
    change(node, "UPDATE node_registry SET account_address = substr(account_address, 5)")
    assert run_import(dump_tables(node, tmp_path / "dumps", blob)) == true


def test_postgresqls_copy_as_text(run_import, true, node, tmp_path):
    def cell(name, value):
        if isinstance(value, bytes):
            value = value.decode(errors="surrogateescape") if name == "message" else f"\\x{value.hex()}"
        escapes = str.maketrans({"\\": r"\\", "\n": r"\n", "\r": r"\r", "\t": r"\t"})
        return r"\N" if value is None else str(value).translate(escapes)

    assert run_import(rewrite(node, tmp_path / "dumps", cell)) == true


def as_psql(_name, value):
    return "" if value is None else f"\\x{value.hex()}" if isinstance(value, bytes) else str(value)


def test_psqls_count_of_rows_is_no_row(run_import, true, node, tmp_path):
    dumps = rewrite(node, tmp_path / "dumps", as_psql, delimiter=" | ", footer=lambda rows: [f"({len(rows)} rows)", ""])
    assert run_import(dumps) == true


def test_a_quotation_mark_in_an_unquoted_dump_cannot_hide_rows(run_import, node, tmp_path):
    change(node, "DROP TABLE app")
    change(node, """UPDATE zbc_transaction SET transaction_type = 1, message = '"a' WHERE transaction_index = 9""")
    change(node, """UPDATE zbc_transaction SET transaction_type = 1, message = 'b"' WHERE transaction_index = 3""")
    assert "line 4: " in run_import(rewrite(node, tmp_path / "dumps", as_psql), status=2)


def test_a_row_given_twice_counts_once(run_import, true, node, tmp_path):
    for table in ("main_block", "node_registry", "zbc_transaction", "app"):
        change(node, f"INSERT INTO {table} SELECT * FROM {table}")
    assert run_import(node) == run_import(dump_tables(node, tmp_path / "dumps")) == true


@pytest.mark.parametrize(
    ("script", "named"),
    [
        ("UPDATE main_block SET timestamp = timestamp * 1000", "main_block.csv: line 6: timestamp: .* milliseconds"),
        ("UPDATE zbc_transaction SET timestamp = timestamp * 1000", r"zbc_transaction.csv: line \d+: .* milliseconds"),
        ("UPDATE main_block SET height = 'two' WHERE height = 2", "main_block.csv: line 4: height: .*'two'"),
        ("UPDATE node_registry SET account_address = x''", "node_registry.csv: line 2: account_address"),
        ("UPDATE app SET paid_payout = -1", r"app.csv: line \d+: paid_payout"),
        ("UPDATE app SET created_height = 9", "block 9 is missing"),
    ],
)
def test_a_row_that_cannot_be_used_is_named(run_import, node, tmp_path, script, named):
    change(node, script)
    recorded = "--recorded", tmp_path / "payouts"
    assert re.search(named, run_import(dump_tables(node, tmp_path / "dumps"), *recorded, status=2))
    assert re.search(named.split(": ")[-1], run_import(node, *recorded, status=2))


@pytest.mark.parametrize("column", ["total_fee", "payload_length"])
def test_a_node_that_synced_from_a_snapshot_is_refused(run_import, true, node, column):
    change(node, f"ALTER TABLE main_block ADD {column}; UPDATE main_block SET {column} = height < 2; DROP TABLE app")
    assert run_import(node) == true
    change(node, "DELETE FROM zbc_transaction")
    assert "block 1 had transactions" in run_import(node, "--force", status=2)
    assert "cannot start from block 2" in run_import(node, "--force", "--from", 2, status=2)


@pytest.mark.parametrize("heading", ["token", "token_id", "Token ID", "tokenId"])
def test_a_deposits_token_is_read(run_import, node, tmp_path, heading):
    (tmp_path / "deposits").write_text(f"Deposits\nheight,{heading},amount,note\n2,7,5,x\n")
    assert [
        (each.token, each.amount) for each in run_import(node, "--deposits", tmp_path / "deposits")[1].deposits
    ] == [(7, 5)]


def test_deposits_go_to_zbc_only_if_no_column_could_be_the_token(run_import, node, tmp_path):
    (tmp_path / "deposits").write_text("height,asset,amount\n2,7,5\n")
    assert "'asset'" in run_import(node, "--deposits", tmp_path / "deposits", status=2)
    (tmp_path / "deposits").write_text("height,amount,\n2,5,\n")
    assert run_import(node, "--deposits", tmp_path / "deposits")[1].deposits[0].token == 0


@contextmanager
def read_only(folder):
    """No mode keeps root out, so root reads as another user."""
    user = os.geteuid()
    folder.chmod(0o555)
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)
        folder.chmod(0o755)


@pytest.mark.parametrize("endings", [[""], ["", "-shm"], ["", "-wal"], ["", "-wal", "-shm"]])
def test_a_database_in_wal_mode_is_read_in_a_read_only_folder(run_import, true, node, endings):
    run_import(node)  # loads the modules, which the other user may not be able to
    with tempfile.TemporaryDirectory() as top, closing(sqlite3.connect(node)) as running:
        Path(top).chmod(0o777)
        (folder := Path(top, "copy")).mkdir()
        running.executescript("PRAGMA journal_mode = WAL; DELETE FROM main_block WHERE height = 4")
        for ending in endings:
            shutil.copy(f"{node}{ending}", folder)
        with read_only(folder):
            blocks = run_import(folder / node.name, to=Path(top, "chain"))
    assert blocks == true[: 3 if "-wal" in endings else 4]


def test_unfinished_bets_are_counted(ask, node, tmp_path):
    change(node, "DELETE FROM app WHERE status = 2 AND id = (SELECT min(id) FROM app)")
    options = "--pool", 1000, "--rules", '{"envelope": "gross"}', "--recorded", tmp_path / "payouts"
    assert "1 bets are not finished" in ask("import", node, tmp_path / "chain", *options)["warnings"][-1]
    assert len(read_lines(tmp_path / "payouts")) == len(MESSAGES) - 1
