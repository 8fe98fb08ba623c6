"""Whatever a node accepted can be replayed, and a hostile file is refused before the memory is spent."""

import gzip
import io
import resource
import signal
import struct
import subprocess
import sys

import pytest

from tests.commands import ZBC_APPS
from tests.kit import ALICE, GENESIS_HASH, NOW, Chain, bet
from zbc_apps import ChainWriter, Module, read_blocks, tools
from zbc_apps.chain.source import open_input
from zbc_apps.ledger.snapshot import MAGIC

OVERSIZED = {
    "bet": [tools.sign_bet(ALICE, GENESIS_HASH, "slots", stake=1, timestamp=NOW, message=bytes(300_000))],
    "list": [b"\x01\0\0\0"] * 10_001,
    "record": [b"\x01\0\0\0" * 2**22],
}


@pytest.mark.parametrize("transactions", OVERSIZED.values(), ids=OVERSIZED)
def test_an_oversized_block_replays_with_the_option_that_the_refusal_names(ask, tmp_path, transactions):
    chain, path = Chain(), tmp_path / "chain"
    for block_transactions in (transactions, []):
        chain.add(*block_transactions)
        with ChainWriter(path, chain.genesis) as writer:
            writer.append(chain.blocks[-1])
    assert "--no-limits" in ask("replay", path, status=2)["error"]
    assert ask("replay", path, "--no-limits")["root"] == chain.module.tip.root.hex()
    assert len(list(read_blocks(path, limits=False))) == 2


def test_a_chain_writer_stays_whole_when_the_disk_fills(ask, tmp_path):
    chain, path = Chain(), tmp_path / "chain"
    chain.add(bet())
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    with ChainWriter(path, chain.genesis) as writer:
        before = path.read_bytes()
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 100, limits[1]))
        try:
            with pytest.raises(OSError, match="too large"):
                writer.append(chain.blocks[0])
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            signal.signal(signal.SIGXFSZ, handler)
        assert path.read_bytes() == before
        writer.append(chain.blocks[0])
    assert ask("replay", path)["root"] == chain.module.tip.root.hex()


def peak_megabytes_of_refusal(*arguments):
    """A fresh parent runs the command, as a child's peak starts from its parent's size."""
    measure = (
        "import resource, subprocess, sys; status = subprocess.run(sys.argv[1:]).returncode; "
        "print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    done = subprocess.run([sys.executable, "-c", measure, *ZBC_APPS, *arguments], capture_output=True, text=True)
    status, peak = map(int, done.stdout.split())
    assert (status, "limit" in done.stderr) == (2, True)
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def test_lists_nested_in_their_last_items_are_refused_in_little_memory(tmp_path):
    level = b"\xdc\xff\xff" + b"\xe0" * 65_534
    (tmp_path / "bomb").write_bytes(gzip.compress(b"\x81\xa1a" + level * 400 + b"\x90"))
    assert peak_megabytes_of_refusal("replay", tmp_path / "bomb") < 200


def test_a_snapshot_of_millions_of_empty_lists_is_refused_in_little_memory(tmp_path):
    value = b"\xdd" + (30_000_000).to_bytes(4) + b"\x90" * 30_000_000
    (tmp_path / "bomb").write_bytes(MAGIC + struct.pack("<IBI", 1, 1, len(value)) + b"x" + value)
    command = "snapshot", "import", tmp_path / "bomb", "--db", tmp_path / "db", "--digest", "00" * 32
    assert peak_megabytes_of_refusal(*command) < 200


def test_a_gzipped_snapshot_is_read(tmp_path):
    chain = Chain()
    chain.add(bet())
    exported = chain.module.read().export_snapshot(plain := io.BytesIO())
    (tmp_path / "snapshot").write_bytes(gzip.compress(plain.getvalue()))
    with open_input(tmp_path / "snapshot") as source:
        assert Module.import_snapshot(None, source, exported.digest) == exported
