"""What users stored with format 2 must open, whole, in every later release. Never regenerate these fixtures.

The chain has a loss limit, debts, and bets that are deferred for longer than the pruned ledger's history.
"""

import json
from collections import Counter
from types import SimpleNamespace

import pytest

from tests.commands import PROJECT, dump, unpack
from zbc_apps import Module, read_blocks
from zbc_apps.ledger import schema
from zbc_apps.node.directory import open_devnet

FIXTURES = PROJECT / "tests" / "fixtures" / "format-2"
CHAIN = FIXTURES / "chain.jsonl.gz"


@pytest.fixture
def expected():
    return json.loads((FIXTURES / "expected.json").read_text())


def stored(name, directory):
    return unpack(FIXTURES / f"{name}.tar.gz", directory)


def check_whole(ask, directory, expected):
    assert ask("audit", "--db", directory)["root"] == expected["root"]
    assert ask("snapshot", "digest", "--state-only", "--db", directory)["digest"] == expected["state_digest"]
    receipt = json.loads((FIXTURES / "receipt.json").read_text())
    assert ask("bet", receipt["app_id"], "--db", directory)["draw"] == receipt["draw"]
    ask("verify", FIXTURES / "receipt.json", "--db", directory)


@pytest.mark.parametrize("name", ["archive", "pruned"])
def test_a_ledger_opens_and_carries_on(ask, tmp_path, expected, name):
    check_whole(ask, stored(name, tmp_path), expected)
    ask("rollback", expected["height"] - 3, "--db", tmp_path)
    assert ask("replay", CHAIN, "--db", tmp_path)["root"] == expected["final_root"]


@pytest.mark.parametrize("kind", ["full", "state"])
def test_a_snapshot_imports_and_carries_on(ask, tmp_path, expected, kind):
    ask("snapshot", "import", FIXTURES / f"{kind}.bin", "--db", tmp_path, "--digest", expected[f"{kind}_digest"])
    check_whole(ask, tmp_path, expected)
    assert ask("replay", CHAIN, "--db", tmp_path)["root"] == expected["final_root"]


def test_a_hosts_bank_catches_up_from_the_stored_steps(tmp_path, expected):
    balances = Counter()
    bank = SimpleNamespace(sequence=0, balance=lambda *holding: 10**15 + balances[holding])

    def apply_step(step):
        balances.update(step.balance_changes)
        bank.sequence = step.sequence

    bank.apply_step = apply_step
    with Module(stored("hosted", tmp_path), bank=bank) as module:
        module.catch_up()
        assert (bank.sequence, sum(balances.values())) == (expected["sequence"], expected["net_balance_change"])
        for block in list(read_blocks(CHAIN))[expected["height"] :]:
            module.apply_block(block)
        assert module.tip.root.hex() == expected["final_root"]


def test_a_devnet_carries_on_with_its_balances_and_transfers(tmp_path, expected):
    with open_devnet(stored("devnet", tmp_path), None) as node:
        node.produce_block()
        assert node.find(bytes.fromhex(expected["transfer"])).height == 1
        assert node.balances(bytes.fromhex(expected["recipient"])) == {0: 1000 * 10**8}


def test_the_fixtures_hold_a_record_of_each_new_kind(tmp_path_factory):
    names = "archive", "pruned", "hosted"
    letters = {key[:1] for name in names for key in dump(stored(name, tmp_path_factory.mktemp(name)))}
    assert letters >= {each.letter for each in (schema.EXPOSURES, schema.BANK, schema.STEPS, schema.HORIZON)}
    assert letters >= {each.letter for each in (schema.KEPT, schema.KEPT_PROOFS, schema.REPEATABLE, schema.DEBTS)}
