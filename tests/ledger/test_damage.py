"""Damage is never read as a shorter history."""

import os
import shutil
import subprocess
import sys
import time

import pytest

from tests.commands import PROJECT, finish
from tests.kit import NOW, Chain, bet, flip
from zbc_apps import HostDatabase, Module, StorageError
from zbc_apps.ledger import database as databases
from zbc_apps.ledger import schema
from zbc_apps.ledger.binding import plyvel

SMALL_BUFFER = 2**16


def files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def cut(path, size=1):
    os.truncate(path, path.stat().st_size - size)


def fill_until_a_table_is_flushed(chain, directory, tables=0):
    """Then one more block, which is only in the new log."""

    def add_block():
        chain.add(*(bet(stake=1, nonce=chain.module.tip.height * 100 + each + 1) for each in range(10)))

    while len(list(directory.glob("*.ldb"))) == tables:
        add_block()
    add_block()
    while len(list(directory.glob("*.log"))) > 1:
        time.sleep(0.01)


@pytest.fixture
def flushed(tmp_path, monkeypatch):
    monkeypatch.setitem(databases._OPTIONS, "write_buffer_size", SMALL_BUFFER)
    chain = Chain(location=tmp_path / "db")
    fill_until_a_table_is_flushed(chain, tmp_path / "db")
    chain.module.close()
    return tmp_path / "db"


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [("MANIFEST-*", cut), ("*.log", os.remove), ("*.ldb", cut), ("*.ldb", os.remove), ("CURRENT", cut)],
)
def test_a_lost_file_or_record_is_damage_on_every_open_and_no_file_is_touched(ask, flushed, pattern, damage):
    damage(next(flushed.glob(pattern)))
    before = files(flushed)
    for command in ("pool", "bets", "pool"):
        error = ask(command, "--db", flushed, status=1)["error"]
        assert ("is damaged" in error, "zbc-apps replay" in error, "disk failed" in error) == (True, True, False)
    assert files(flushed) == before


def test_a_hole_is_found_in_a_hosts_database_too(tmp_path):
    """The host opens it, so LevelDB has already dropped the table by the time that the module looks."""
    with plyvel.DB(str(tmp_path), create_if_missing=True) as database:
        Chain(location=HostDatabase(database, b"apps/")).idle()
    with plyvel.DB(str(tmp_path), write_buffer_size=SMALL_BUFFER) as database:
        chain, tables = Chain(location=HostDatabase(database, b"apps/")), len(list(tmp_path.glob("*.ldb")))
        fill_until_a_table_is_flushed(chain, tmp_path, tables)
    cut(next(tmp_path.glob("MANIFEST-*")))
    for _ in range(2):
        with plyvel.DB(str(tmp_path)) as database, pytest.raises(StorageError, match=r"damaged.*hole"):
            Module(HostDatabase(database, b"apps/"))


def test_a_hole_that_an_earlier_release_left_in_format_1_is_found(ask, ledger, tmp_path):
    with plyvel.DB(str(shutil.copytree(ledger, tmp_path / "db"))) as database:
        database.put(schema.FORMAT.key(), schema.FORMAT.encode(1))
        database.delete(schema.BLOCKS.key(17))
    assert "hole" in ask("pool", "--db", tmp_path / "db", status=1)["error"]


@pytest.mark.parametrize("newest_first", [False, True])
def test_no_scan_ends_quietly_at_a_bad_block(tmp_path, newest_first):
    chain = Chain(location=tmp_path / "db")
    for nonce in range(1, 61):
        chain.add(last := bet(stake=1, nonce=nonce))
    chain.module.close()
    Module(tmp_path / "db").close()  # reopening turns the log into a table
    (table,) = (tmp_path / "db").glob("*.ldb")
    table.write_bytes(flip(table.read_bytes(), table.read_bytes().rindex(last[-64:])))
    with pytest.raises(StorageError, match="damaged"), Module(tmp_path / "db") as module:
        list(module.read().bets(newest_first=newest_first))


def test_a_range_has_the_same_bets_in_either_direction(ledger, tmp_path):
    with Module(shutil.copytree(ledger, tmp_path / "db")) as module:
        reader = module.read()
        for first, last in ((height, height + more) for height in range(42) for more in (0, 2)):
            forwards = list(reader.bets(first=first, last=last))
            assert list(reader.bets(first=first, last=last, newest_first=True)) == forwards[::-1]


CLOSE_UNDER_READERS = """
import sys, threading, time
from zbc_apps import AppsError, Module
def read(module, ended):
    try:
        while True:
            module.tip, module.read().pools(), list(module.read().bets(first=40))
    except AppsError as error:
        ended.append(error)
sys.setswitchinterval(1e-5)
for _ in range(30):
    module, ended = Module(sys.argv[1]), []
    readers = [threading.Thread(target=read, args=(module, ended)) for _ in range(4)]
    [each.start() for each in readers]
    time.sleep(0.01)
    module.close()
    [each.join() for each in readers]
    assert len(ended) == 4
"""


def test_closing_while_other_threads_read_gives_them_an_error(ledger, tmp_path):
    command = [sys.executable, "-c", CLOSE_UNDER_READERS, shutil.copytree(ledger, tmp_path / "db")]
    done = subprocess.run(command, cwd=PROJECT, capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_table_that_is_deleted_while_the_ledger_is_open_is_damage(tmp_path):
    chain = Chain(location=tmp_path)
    chain.add(bet())
    for _ in range(2):  # reopening turns the log into a table, which the next opening has no need to read
        chain.module.close()
        chain = Chain(location=tmp_path)
        chain.add()
    min(tmp_path.glob("*.ldb")).unlink()
    for action in (lambda: chain.module.check(bet(), NOW), chain.add, chain.module.read):
        with pytest.raises(StorageError, match=r"damaged.*deleted"):
            action()
    assert list(chain.module.troubles()) == ["damage"]


def test_tables_may_have_the_names_that_older_leveldb_gave_them(ask, flushed):
    root = ask("audit", "--db", flushed)["root"]
    for table in flushed.glob("*.ldb"):
        table.rename(table.with_suffix(".sst"))
    assert ask("audit", "--db", flushed)["root"] == root


def test_a_running_hosts_database_is_busy_whatever_state_its_files_are_in(host_database, tmp_path):
    Chain(location=HostDatabase(host_database, b"apps/")).add()
    next((tmp_path / "host").glob("*.log")).rename(tmp_path / "as if just replaced")
    assert finish("pool", "--db", tmp_path / "host", "--prefix", "apps/").status == 9


CLOSE_IN_A_HANDLER = """
import signal, sys
from tests.kit import Chain
from zbc_apps import InputError, Module
for attempt in range(60):
    chain = Chain(location=sys.argv[1])
    signal.signal(signal.SIGALRM, lambda *_: chain.module.close())
    signal.setitimer(signal.ITIMER_REAL, 0.001 + attempt * 0.00007)
    try:
        while True:
            chain.add() if attempt % 2 else list(chain.module.read().blocks())
    except InputError as error:
        assert "closed" in str(error), error
with Module(sys.argv[1]) as module:
    assert module.audit().mismatches == []
"""


def test_closing_in_a_signal_handler_never_hangs(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", CLOSE_IN_A_HANDLER, tmp_path], cwd=PROJECT, capture_output=True, timeout=60
    )
    assert (done.returncode, done.stderr) == (0, b"")
