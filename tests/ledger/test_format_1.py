"""What users stored with format 1 must open, whole, in every later release. Never regenerate these fixtures."""

import json
import tarfile

import pytest

from tests.commands import PROJECT

FIXTURES = PROJECT / "tests" / "fixtures" / "format-1"


@pytest.fixture
def expected():
    return json.loads((FIXTURES / "expected.json").read_text())


@pytest.fixture
def old_ledger(tmp_path):
    with tarfile.open(FIXTURES / "ledger.tar.gz") as archive:
        for member in archive:
            (tmp_path / member.name).write_bytes(archive.extractfile(member).read())
    return tmp_path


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
    assert int(ask("verify", FIXTURES / "receipt.json")["winnings"]) > 0
