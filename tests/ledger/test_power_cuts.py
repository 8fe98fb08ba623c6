"""What a power cut leaves opens at a whole block. The same bytes after an acknowledged write are damage."""

import os
import shutil

import pytest

from tests.kit import Chain, bet, flip, genesis
from zbc_apps import Module, StorageError
from zbc_apps.ledger import directory

PAGE = 4096
TEARS = {
    "cut short": lambda data, start: data[: (start + len(data)) // 2],
    "cut in its header": lambda data, start: data[: start + 3],
    "zeros from a page on": lambda data, start: data[: start // PAGE * PAGE + PAGE].ljust(len(data), b"\0"),
    "all zeros": lambda data, start: data[:start].ljust(len(data), b"\0"),
    "a page of zeros in it": lambda data, start: data[: start + PAGE] + bytes(PAGE) + data[start + 2 * PAGE :],
}


@pytest.fixture(params=[30, 300], ids=["within a block of the log", "across several"])
def last_write(tmp_path, request):
    """A ledger of three blocks as `before`, and as `after` one more. It gives the log's name and its size before."""
    chain, template = Chain(location=tmp_path / "after"), bet(stake=10)
    chain.idle(3)
    shutil.copytree(tmp_path / "after", tmp_path / "before")
    bets = [template[:-8] + number.to_bytes(8) for number in range(request.param)]
    chain.module.apply_block(chain.next_block(*bets), trust=True)
    chain.module.close()
    (log,) = (tmp_path / "before").glob("*.log")
    return log.name, log.stat().st_size


@pytest.mark.parametrize("tear", TEARS)
def test_a_torn_write_opens_at_the_block_before_unless_it_was_acknowledged(tmp_path, last_write, tear):
    name, start = last_write
    torn = TEARS[tear]((tmp_path / "after" / name).read_bytes(), start)
    for each in ("before", "after"):
        (tmp_path / each / name).write_bytes(torn)
    chain = Chain(location=tmp_path / "before")
    assert (chain.module.tip.height, chain.add().height, chain.module.audit().mismatches) == (3, 4, [])
    for _ in range(2):
        with pytest.raises(StorageError, match="damaged"):
            Module(tmp_path / "after")
    assert (tmp_path / "after" / name).read_bytes() == torn


@pytest.mark.parametrize("note", ["old", "lost", "empty", "garbled"])
def test_a_note_that_did_not_reach_the_disk_costs_no_block(tmp_path, last_write, note):
    path = tmp_path / "after" / directory.NOTE
    old = (tmp_path / "before" / directory.NOTE).read_bytes()
    path.unlink() if note == "lost" else path.write_bytes({"old": old, "empty": b"", "garbled": flip(old, 30)}[note])
    with Module(tmp_path / "after") as module:
        assert module.tip.height == 4


@pytest.mark.parametrize(("has_a_note", "records_from_it"), [(True, 28), (False, 28), (True, 1)])
def test_no_flipped_bit_in_a_records_length_passes_for_a_torn_write(tmp_path, has_a_note, records_from_it):
    chain = Chain(location=tmp_path / "db")
    chain.idle(2)
    (log,) = (tmp_path / "db").glob("*.log")
    start = log.stat().st_size
    chain.idle(records_from_it)
    chain.module.close()
    if not has_a_note:  # as an earlier release left it
        (tmp_path / "db" / "ACKNOWLEDGED").unlink(missing_ok=True)
    whole = log.read_bytes()
    for bit in range(16):
        log.write_bytes(
            whole[: start + 4 + bit // 8]
            + bytes([whole[start + 4 + bit // 8] ^ 1 << bit % 8])
            + whole[start + 5 + bit // 8 :]
        )
        with pytest.raises(StorageError, match="damaged"):
            Module(tmp_path / "db")


@pytest.mark.parametrize(
    "tail", [b"\x12\x34\x56\x78\x40\x00\x01half", b"\x12\x34\x56\x78\x40\x00\x01" + bytes(64), bytes(71)]
)
def test_a_torn_append_to_the_manifest_loses_nothing(tmp_path, tail):
    chain = Chain(location=tmp_path)
    chain.idle(3)
    chain.module.close()
    with next(tmp_path.glob("MANIFEST-*")).open("ab") as manifest:
        manifest.write(tail)
    with Module(tmp_path) as module:
        assert module.tip.height == 3


@pytest.mark.parametrize("left", [{"CURRENT": b"MANIFEST-000001\n"}, {"MANIFEST-000002": b"", "000003.log": b""}])
def test_a_ledger_whose_making_was_cut_off_is_made_again(tmp_path, left):
    for name, content in {"MANIFEST-000001": b"", "LOCK": b"", **left}.items():
        (tmp_path / name).write_bytes(content)
    with Module(tmp_path, genesis()) as module:
        assert module.tip.height == 0


def test_a_new_ledgers_names_are_synced_before_its_first_block_is_acknowledged(tmp_path, monkeypatch):
    synced, fsync = set(), os.fsync
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino) or fsync(descriptor))
    Module(tmp_path / "new" / "db", genesis()).close()
    assert synced >= {path.stat().st_ino for path in (tmp_path, tmp_path / "new", tmp_path / "new" / "db")}
