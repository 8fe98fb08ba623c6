"""What users stored with these formats must open, whole, in every later release. Never regenerate these fixtures.

Each chain has a loss limit, debts, and bets that are deferred for longer than the pruned ledger's history.
"""

import json
from collections import Counter
from types import SimpleNamespace

import pytest

from tests.banks import NumberedBank, refusal
from tests.commands import PROJECT, dump, unpack
from tests.kit import ALICE, POOL, Chain, bet
from tests.node.devnet import paused
from zbc_apps import Module, StorageError, read_blocks, read_genesis
from zbc_apps.ledger import schema
from zbc_apps.ledger.binding import plyvel

SECOND, THIRD = (PROJECT / "tests" / "fixtures" / f"format-{number}" for number in (2, 3))


@pytest.fixture(params=[SECOND, THIRD], ids=["format 2", "format 3"])
def fixtures(request):
    return request.param


@pytest.fixture
def expected(fixtures):
    return json.loads((fixtures / "expected.json").read_text())


def stored(name, directory, fixtures=SECOND):
    return unpack(fixtures / f"{name}.tar.gz", directory)


def check_whole(ask, directory, fixtures, expected):
    assert ask("audit", "--db", directory)["root"] == expected["root"]
    assert ask("snapshot", "digest", "--state-only", "--db", directory)["digest"] == expected["state_digest"]
    receipt = json.loads((fixtures / "receipt.json").read_text())
    assert ask("bet", receipt["app_id"], "--db", directory)["draw"] == receipt["draw"]
    ask("verify", fixtures / "receipt.json", "--db", directory)


@pytest.mark.parametrize("name", ["archive", "pruned"])
def test_a_ledger_opens_and_carries_on(ask, tmp_path, fixtures, expected, name):
    check_whole(ask, stored(name, tmp_path, fixtures), fixtures, expected)
    ask("rollback", expected["height"] - 3, "--db", tmp_path)
    assert ask("replay", fixtures / "chain.jsonl.gz", "--db", tmp_path)["root"] == expected["final_root"]


@pytest.mark.parametrize("kind", ["full", "state"])
def test_a_snapshot_imports_and_carries_on(ask, tmp_path, fixtures, expected, kind):
    ask("snapshot", "import", fixtures / f"{kind}.bin", "--db", tmp_path, "--digest", expected[f"{kind}_digest"])
    check_whole(ask, tmp_path, fixtures, expected)
    assert ask("replay", fixtures / "chain.jsonl.gz", "--db", tmp_path)["root"] == expected["final_root"]


def test_a_new_ledger_has_the_stored_digests_at_that_height(ask, tmp_path, fixtures, expected):
    with Module(tmp_path, read_genesis(chain := fixtures / "chain.jsonl.gz")) as module:
        for block in list(read_blocks(chain))[: expected["height"]]:
            module.apply_block(block)
    for kind, flags in (("full", []), ("state", ["--state-only"])):
        assert ask("snapshot", "digest", *flags, "--db", tmp_path)["digest"] == expected[f"{kind}_digest"]


def test_a_hosts_bank_catches_up_from_the_stored_steps(tmp_path, fixtures, expected):
    balances = Counter()
    bank = SimpleNamespace(sequence=0, balance=lambda *holding: 10**15 + balances[holding])

    def apply_step(step):
        balances.update(step.balance_changes)
        bank.sequence = step.sequence

    bank.apply_step = apply_step
    with Module(stored("hosted", tmp_path, fixtures), bank=bank) as module:
        module.catch_up()
        assert (bank.sequence, sum(balances.values())) == (expected["sequence"], expected["net_balance_change"])
        for block in list(read_blocks(fixtures / "chain.jsonl.gz"))[expected["height"] :]:
            module.apply_block(block)
        assert module.tip.root.hex() == expected["final_root"]


def test_format_2s_fixtures_hold_a_record_of_each_new_kind(tmp_path_factory):
    names = "archive", "pruned", "hosted"
    letters = {key[:1] for name in names for key in dump(stored(name, tmp_path_factory.mktemp(name)))}
    assert letters >= {each.letter for each in (schema.EXPOSURES, schema.STEPS, schema.HORIZON)}
    assert b"B" in letters  # the link to a bank, which format 3 replaces
    assert letters >= {each.letter for each in (schema.KEPT, schema.KEPT_PROOFS, schema.REPEATABLE, schema.DEBTS)}


def test_format_3s_fixtures_hold_a_record_of_each_new_kind(tmp_path_factory):
    ledgers = [dump(stored(name, tmp_path_factory.mktemp(name), THIRD)) for name in ("pruned", "hosted")]
    records = [record for ledger in ledgers for record in ledger.items()]
    records += [old for key, undo in records if key[:1] == b"U" for old in schema.UNDO.decode(undo).old_values]
    assert {key[:1] for key, _ in records} >= {bytes([letter]) for letter in b"JMOZVDYE"}


def test_a_devnet_of_format_3_carries_on_with_its_balances_and_its_mempool(tmp_path):
    expected = json.loads((THIRD / "expected.json").read_text())["devnet"]
    with paused(stored("devnet", tmp_path, THIRD)) as node:
        assert node.get("blocks/latest")["root"] == expected["root"]
        assert {each: node.get(f"accounts/{each}")["balance"] for each in expected["balances"]} == expected["balances"]
        assert node.get(f"transactions/{expected['waiting']}/status")["status"] == "mempool"


@pytest.mark.parametrize("state", ["as stored", "in format 1", "after a power cut lost a confirmation"])
def test_the_host_of_a_bank_with_no_sequence_joins_as_a_numbered_one(tmp_path, state):
    """That bank had taken three bets of Alice's, one a block."""
    chain = Chain(bank=(bank := NumberedBank(alice=POOL)))
    for nonce in range(3):
        chain.add(bet(nonce=nonce))
    at, bank.steps = bank.at, []
    with plyvel.DB(str(stored("plain-bank", tmp_path))) as database:
        if state == "in format 1":
            for key in [key for key, _ in database if key[:1] in b"NWBSA"]:
                database.delete(key)
            database.put(schema.FORMAT.key(), schema.FORMAT.encode(1))
        elif state != "as stored":
            database.put(schema.MARKERS.key(3), schema.MARKERS.encode(True))
    with Module(tmp_path) as module:
        assert refusal(module.rollback, 0) == "bank_required"
    assert refusal(Module, tmp_path, bank=bank) == "bank_required"
    Module(tmp_path, bank=bank, at=at).close()
    with Module(tmp_path, bank=bank) as module:
        module.rollback(0)
        assert (bank.sequence, bank.balance(ALICE.account, 0), module.audit().mismatches) == (1, POOL, [])


def test_a_hole_that_took_a_step_with_it_is_still_damage(tmp_path):
    with plyvel.DB(str(stored("plain-bank", tmp_path))) as database:
        database.put(schema.MARKERS.key(3), schema.MARKERS.encode(True))
        database.delete(schema.STEPS.key(2))
    with pytest.raises(StorageError, match="hole"):
        Module(tmp_path)


def test_a_snapshot_of_a_hosts_ledger_that_is_not_yet_migrated_awaits_its_bank(ask, tmp_path, tmp_path_factory):
    file, copy = tmp_path_factory.mktemp("out") / "snapshot", tmp_path_factory.mktemp("copy")
    digest = ask("snapshot", "export", file, "--db", stored("plain-bank", tmp_path))["digest"]
    ask("snapshot", "import", file, "--db", copy, "--digest", digest)
    with Module(copy) as module:
        assert refusal(module.rollback, 3) == "bank_required"
