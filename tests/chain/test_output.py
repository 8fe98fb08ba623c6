"""What an output may replace, and what it leaves behind."""

import gzip
import os
import signal
import stat
import subprocess
import sys

import msgpack
import pytest

from tests.chain.test_kills import wait_for
from tests.commands import start
from zbc_apps import Genesis, InputError, Module
from zbc_apps.chain.output import Output, check_output, writing
from zbc_apps.ledger.snapshot import MAGIC

CHAIN = b'{"genesis_hash": "00", "pool": {}}\n'
HELD = {
    "chain": CHAIN,
    "gzipped chain": gzip.compress(CHAIN),
    "msgpack chain": msgpack.packb({"genesis_hash": b"0", "pool": {}}),
    "UTF-16 chain": CHAIN.decode().encode("utf-16"),
    "damaged chain": CHAIN[:-9],
    "chain with sorted keys": b'{"balances": {}, "genesis_hash": "00", "pool": {}}',
    "snapshot": MAGIC + b"\1\0\0\0",
    "gzipped snapshot": gzip.compress(MAGIC + b"\1\0\0\0"),
    "key": b"ab" * 32,
    "crash chain": (b"ab" * 32 + b"\n") * 3,
    "report": b"height,app_id\n1,2\n",
    "events": b'{"height": 0, "event": "deposit"}\n',
    "picture": b"\x89PNG\r\n\xff\xfe",
    "nothing": b"",
}
REPLACES = {
    Output.CHAIN: {"nothing"},
    Output.SECRET: {"nothing"},
    Output.SNAPSHOT: {"nothing", "snapshot", "gzipped snapshot"},
    Output.VECTORS: {"nothing"},
    Output.EVENTS: {"nothing", "report", "events", "picture"},
    Output.REPORT: {"nothing", "report", "events", "picture"},
}


def write(path, kind=Output.REPORT, content=b"new", **options):
    with writing(path, kind, **options) as out:
        out.write(content)


@pytest.mark.parametrize("kind", Output)
@pytest.mark.parametrize("held", HELD)
def test_what_each_kind_replaces(tmp_path, kind, held):
    path = tmp_path / "file"
    path.write_bytes(HELD[held])
    if held not in REPLACES[kind]:
        with pytest.raises(InputError, match="--force"):
            write(path, kind)
        assert path.read_bytes() == HELD[held]
    write(path, kind, force=held not in REPLACES[kind])
    assert path.read_bytes() == b"new"
    assert os.listdir(tmp_path) == ["file"]


def test_the_same_chain_may_be_written_again(tmp_path):
    for _ in range(2):
        write(tmp_path / "chain", Output.CHAIN, CHAIN)
    assert (tmp_path / "chain").read_bytes() == CHAIN


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_not_even_force_replaces_an_input(tmp_path, link):
    (tmp_path / "input").write_bytes(b"kept")
    link(tmp_path / "input", tmp_path / "alias")
    with pytest.raises(InputError, match="other files"):
        write(tmp_path / "alias", inputs=[None, tmp_path / "input"], force=True)
    assert (tmp_path / "input").read_bytes() == b"kept"


@pytest.mark.parametrize("name", ["CURRENT", "LOCK", "000099.log"])
def test_not_even_force_writes_a_ledgers_file(tmp_path, name):
    Module(tmp_path, Genesis(genesis_hash=bytes(32), timestamp=0, seed=bytes(64), pool={})).close()
    with pytest.raises(InputError, match="ledger's directory"):
        check_output(tmp_path / name, Output.REPORT, force=True)


@pytest.mark.parametrize(
    ("kind", "before", "after"),
    [(Output.REPORT, 0o600, 0o600), (Output.REPORT, 0o666, 0o666), (Output.SECRET, 0o644, 0o600)],
)
def test_the_mode_is_kept_and_a_secret_is_private(tmp_path, kind, before, after):
    path = tmp_path / "file"
    path.touch()
    path.chmod(before)
    write(path, kind)
    assert stat.S_IMODE(path.stat().st_mode) == after


def test_a_device_and_an_open_descriptor_are_written_as_they_stand(tmp_path):
    write(os.devnull, Output.CHAIN)
    assert stat.S_ISCHR(os.stat(os.devnull).st_mode)
    with open(tmp_path / "log", "ab", buffering=0) as log:
        log.write(b"old ")
        write(f"/dev/fd/{log.fileno()}")
    assert (tmp_path / "log").read_bytes() == b"old new"


def test_the_file_is_synced_and_then_its_directory(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file).st_ino, (tmp_path / "file").exists())))
    write(tmp_path / "file")
    assert synced == [((tmp_path / "file").stat().st_ino, False), (tmp_path.stat().st_ino, True)]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_signal_leaves_the_old_file_and_nothing_else(tmp_path, number):
    (tmp_path / "old").write_bytes(b"kept")
    program = f"""
import signal, sys
from zbc_apps.chain.output import Output, writing
signal.signal(signal.SIGHUP, signal.SIG_DFL)
signal.signal(signal.SIGINT, signal.default_int_handler)
with writing(sys.argv[1] + "/old", Output.REPORT), writing(sys.argv[1] + "/new", Output.CHAIN):
    signal.raise_signal({int(number)})
"""
    assert subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True).returncode == -number
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"old": b"kept"}


def test_generate_and_export_keep_an_archive_unless_forced(ask, generated, ledger, tmp_path):
    archive = tmp_path / "archive.jsonl"
    archive.write_bytes(generated.read_bytes())
    assert "--force" in ask("generate", archive, "--blocks", 1, status=2)["error"]
    assert archive.read_bytes() == generated.read_bytes()
    ask("generate", archive, "--blocks", 1, "--force")
    assert "--force" in ask("export", archive, "--db", ledger, status=2)["error"]
    assert ask("export", archive, "--db", ledger, "--force")["height"] == 40
    assert "ledger's directory" in ask("export", ledger / "CURRENT", "--db", ledger, "--force", status=2)["error"]


@pytest.mark.parametrize("command", ["snapshot export", "bets -o", "statement -o"])
def test_an_archive_is_replaced_only_by_force_and_keeps_its_mode(ask, generated, ledger, tmp_path, command):
    (archive := tmp_path / "archive").write_bytes(generated.read_bytes())
    archive.chmod(0o600)
    assert "a chain file" in ask(*command.split(), archive, "--db", ledger, status=2)["error"]
    assert archive.read_bytes() == generated.read_bytes()
    ask(*command.split(), archive, "--db", ledger, "--force")
    assert (archive.read_bytes() != generated.read_bytes(), stat.S_IMODE(archive.stat().st_mode)) == (True, 0o600)


def test_a_command_that_is_terminated_while_it_writes_leaves_nothing(tmp_path):
    with start("generate", tmp_path / "chain", "--blocks", 10**9) as process:
        try:
            wait_for(lambda: any(path.stat().st_size for path in tmp_path.iterdir()))
        finally:
            process.terminate()
    assert (process.returncode, list(tmp_path.iterdir())) == (-signal.SIGTERM, [])


KEY = "1f" * 32


@pytest.mark.parametrize("name", ["priv_validator_key.json", "node_key.json", "producer_key"])
def test_a_report_does_not_replace_a_validators_key(ask, ledger, tmp_path, name):
    ask("cometbft", "init", tmp_path, "--nodes", 1)
    kept = (path := tmp_path / "node0" / "config" / name).read_bytes()
    assert "a secret" in ask("bets", "--db", ledger, "--format", "jsonl", "-o", path, status=2)["error"]
    assert path.read_bytes() == kept


def test_a_report_does_not_replace_a_key_that_xxd_has_wrapped(ask, ledger, tmp_path):
    (path := tmp_path / "key").write_text(f"{KEY[:60]}\n{KEY[60:]}\n")
    ask("sign", "slots", "--stake", 1, "--db", ledger, "--key-file", path)
    assert "a secret" in ask("bets", "--db", ledger, "-o", path, status=2)["error"]
