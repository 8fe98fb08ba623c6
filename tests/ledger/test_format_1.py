"""What users stored with format 1 must open, whole, in every later release. Never regenerate these fixtures."""

import json
import os
import shutil
from dataclasses import fields

import pytest

from tests.commands import PROJECT, dump, unpack
from zbc_apps import Module, Rules, Upgrade
from zbc_apps.ledger import schema
from zbc_apps.ledger.stored_genesis import RULE_FIELDS, UPGRADE_FIELDS

FIXTURES = PROJECT / "tests" / "fixtures" / "format-1"


@pytest.fixture
def expected():
    return json.loads((FIXTURES / "expected.json").read_text())


@pytest.fixture
def old_ledger(tmp_path):
    return unpack(FIXTURES / "ledger.tar.gz", tmp_path)


def check_whole(ask, directory, expected):
    assert ask("audit", "--db", directory)["root"] == expected["root"]
    assert ask("snapshot", "digest", "--db", directory)["digest"] == expected["digest"]
    assert ask("pool", "--db", directory)["trusted"] == expected["trusted"]
    receipt = json.loads((FIXTURES / "receipt.json").read_text())
    assert ask("bet", receipt["app_id"], "--db", directory)["draw"] == receipt["draw"]
    assert ask("replay", FIXTURES / "chain.jsonl.gz", "--db", directory)["root"] == expected["final_root"]


def test_the_ledger_opens_and_carries_on(ask, old_ledger, expected):
    check_whole(ask, old_ledger, expected)
    assert ask("rollback", 3, "--db", old_ledger)["root"] == expected["root_at_3"]


def test_the_snapshot_imports_and_carries_on(ask, tmp_path, expected):
    ask("snapshot", "import", FIXTURES / "snapshot.bin", "--db", tmp_path, "--digest", expected["digest"])
    check_whole(ask, tmp_path, expected)


def test_the_receipt_verifies(ask):
    assert int(ask("verify", FIXTURES / "receipt.json", "--trust")["winnings"]) > 0


def stored_format(directory):
    return schema.FORMAT.decode(dump(directory)[schema.FORMAT.key()])


def test_reading_leaves_it_in_format_1(ask, old_ledger):
    before = dump(old_ledger)
    for command in (["pool"], ["bets"], ["stats"], ["audit"], ["quote", "slots"], ["snapshot", "digest"]):
        ask(*command, "--db", old_ledger)
    ask("rollback", 10**6, "--db", old_ledger, status=2)
    assert (dump(old_ledger), stored_format(old_ledger)) == (before, 1)


def test_the_first_write_migrates_it_whole_or_not_at_all(ask, old_ledger, expected, tmp_path_factory):
    """A kill can only cut the log short, so every cut of that one batch is tried."""
    with Module(old_ledger) as module:
        height = module.tip.height
        module.rollback(height - 1)
    (log,) = old_ledger.glob("*.log")
    size, outcomes = log.stat().st_size, set()
    for kept in (*range(0, size, size // 10), size):
        copy = shutil.copytree(old_ledger, tmp_path_factory.mktemp("cut") / "db")
        os.truncate(copy / log.name, kept)
        (copy / "ACKNOWLEDGED").unlink()
        outcomes.add((stored_format(copy), ask("audit", "--db", copy)["height"]))
        assert ask("rollback", 3, "--db", copy)["root"] == expected["root_at_3"]
        assert ask("replay", FIXTURES / "chain.jsonl.gz", "--db", copy)["root"] == expected["final_root"]
    assert outcomes == {(1, height), (3, height - 1)}


def test_a_full_snapshot_has_the_bytes_that_it_always_had(ask, old_ledger, tmp_path_factory):
    path = tmp_path_factory.mktemp("out") / "snapshot"
    ask("snapshot", "export", path, "--db", old_ledger)
    assert path.read_bytes() == (FIXTURES / "snapshot.bin").read_bytes()


def test_every_parameter_has_a_place_in_the_newest_format():
    newest = max(RULE_FIELDS)
    assert set(RULE_FIELDS[newest]) == {field.name for field in fields(Rules)}
    assert set(UPGRADE_FIELDS[newest]) == {field.name for field in fields(Upgrade)}
