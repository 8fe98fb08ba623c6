"""The host's bank: it lies in the ledger's database, and the devnets of earlier releases move into it whole."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.commands import PROJECT, unpack
from tests.kit import ALICE, BOB, FEE, genesis
from tests.node.devnet import paused
from tests.node.test_transfers import RICH, confirmed, transfer
from zbc_apps import ZBC, InputError, StorageError, open_database
from zbc_apps.node.directory import open_devnet
from zbc_apps.tools import transaction_payload
from zbc_apps.wire.primitives import COIN

FIXTURES = PROJECT / "tests" / "fixtures"
SECOND = json.loads((FIXTURES / "format-2" / "expected.json").read_text())
TRANSFER, RECIPIENT = bytes.fromhex(SECOND["transfer"]), bytes.fromhex(SECOND["recipient"])


@pytest.fixture
def stored(tmp_path):
    """A devnet of the second release, whose bank is in SQLite."""
    return unpack(FIXTURES / "format-2" / "devnet.tar.gz", tmp_path)


def in_the_old_bank(directory, statement, *values):
    with closing(sqlite3.connect(directory / "bank.sqlite")) as bank, bank:
        return bank.execute(statement, values).fetchall()


def interrupted(monkeypatch, step, directory):
    with monkeypatch.context() as patch:
        patch.setattr(step, lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError), open_devnet(directory, None):
            pass


@pytest.mark.parametrize("step", [None, "zbc_apps.Module.hand_over_balances"])
def test_a_devnet_of_the_first_release_carries_on_with_its_balances(ask, monkeypatch, tmp_path, step):
    expected = json.loads((FIXTURES / "format-1" / "devnet.json").read_text())
    unpack(FIXTURES / "format-1" / "devnet.tar.gz", tmp_path)
    if step:
        interrupted(monkeypatch, step, tmp_path)
    with paused(tmp_path) as node:
        assert node.get("blocks/latest")["root"] == expected["root"]
        balances = {address: node.get(f"accounts/{address}")["balance"] for address in expected["balances"]}
        assert balances == expected["balances"]
        assert node.get(f"transactions/{expected['waiting']}/status")["status"] == "mempool"
        assert "insufficient balance" in node.request("GET", f"/bets/{expected['dropped']}")[1]
    with paused(tmp_path) as node:
        reply = node.post(transaction_payload(transfer(node.genesis_hash, BOB, timestamp=node.now())))
        node.node.produce_block()
        confirmed(node, reply)
        assert set(ask("audit", "--api", node.url)["invariants"].values()) == {True}


@pytest.mark.parametrize("step", [None, "zbc_apps.node.bank.LedgerBank.advance", "pathlib.Path.unlink"])
def test_a_devnet_of_the_second_release_carries_on_with_its_balances_and_transfers(ask, monkeypatch, stored, step):
    held = {(account, token): amount for account, token, amount in in_the_old_bank(stored, "SELECT * FROM balances")}
    root = ask("audit", "--db", stored)["root"]
    assert (stored / "bank.sqlite").exists()  # a question moves nothing
    if step:
        interrupted(monkeypatch, step, stored)
    with open_devnet(stored, None) as node:
        assert (dict(node.bank.holdings()), node.module.tip.root.hex()) == (held, root)
        node.produce_block()
        assert (node.find(TRANSFER).height, node.balances(RECIPIENT)) == (1, {ZBC: 1000 * COIN})
    assert (list(stored.glob("bank*")), ask("audit", "--db", stored)["invariants"]["supply"]) == ([], True)


def test_its_blocks_can_still_be_rolled_back(ask, stored):
    ask("rollback", 0, "--db", stored)
    with open_devnet(stored, None) as node:
        node.produce_block()
        assert (node.find(TRANSFER), node.balances(RECIPIENT)) == (None, {ZBC: 0})
    assert ask("audit", "--db", stored)["invariants"]["supply"] is True


def test_an_old_bank_that_a_kill_left_behind_its_ledger_catches_up(stored):
    ((sender,),) = in_the_old_bank(stored, "SELECT account FROM balances WHERE amount BETWEEN 1e13 AND 1e14 - 1e10")
    in_the_old_bank(stored, "UPDATE balances SET amount = amount + ? WHERE account = ?", 1000 * COIN + FEE, sender)
    in_the_old_bank(stored, "DELETE FROM balances WHERE account = ?", RECIPIENT)
    in_the_old_bank(stored, "UPDATE progress SET sequence = 0, height = 0")
    in_the_old_bank(stored, "INSERT INTO transfers VALUES (?, ?, 99, 0)", bytes(32), b"of a block that was never made")
    with open_devnet(stored, None) as node:
        assert (node.find(TRANSFER).height, node.balances(RECIPIENT)) == (1, {ZBC: 1000 * COIN})


@pytest.mark.parametrize(
    "harm",
    [
        "UPDATE balances SET amount = amount | 1 << 46 WHERE amount = 100000000000",
        "DELETE FROM transfers",
        "UPDATE progress SET sequence = 99",
        "DELETE FROM progress",
        "DROP TABLE balances",
    ],
)
def test_a_damaged_old_bank_is_refused_and_kept(ask, stored, harm):
    in_the_old_bank(stored, harm)
    with pytest.raises(StorageError, match=r"damaged \(bank.sqlite"), open_devnet(stored, None):
        pass
    assert (stored / "bank.sqlite").exists()
    ask("pool", "--db", stored)


def test_a_missing_old_bank_is_named(stored):
    (stored / "bank.sqlite").unlink()
    with pytest.raises(InputError, match=r"bank\.sqlite is not there"), open_devnet(stored, None):
        pass


def test_an_old_bank_that_is_put_back_pays_nothing_twice(stored, tmp_path_factory):
    older = shutil.copy(stored / "bank.sqlite", tmp_path_factory.mktemp("older"))
    with open_devnet(stored, None) as node:
        node.submit(sent := transfer(node.module.genesis.genesis_hash, ALICE, timestamp=node.now()))
        node.produce_block()
    shutil.copy(older, stored)
    with open_devnet(stored, None) as node:
        assert node.submit(sent)[1] is False
        node.produce_block()
        assert node.balances(ALICE.account) == {ZBC: 10 * COIN}


def paid_once(directory):
    with open_devnet(directory, None) as node:
        node.submit(transfer(node.module.genesis.genesis_hash, BOB))
        node.produce_block()


def test_the_audit_finds_money_that_came_from_nowhere(ask, tmp_path):
    paid_once(tmp_path)
    with open_database(tmp_path, in_a_ledger=True) as database, database.batch() as batch:
        batch.put(b"balance/%b/0" % BOB.account, b"%d" % (11 * COIN))
    (mismatch,) = ask("audit", "--db", tmp_path, status=10)["mismatches"]
    supply = 6_000_000 * COIN - FEE
    assert list(mismatch.values()) == ["supply", "the supply of token 0", str(supply + COIN), str(supply)]


@pytest.mark.parametrize("harm", ["a flipped bit", "a cut log", "a torn write"])
def test_damage_is_reported_unless_only_an_unacknowledged_block_is_lost(tmp_path, harm):
    paid_once(tmp_path)
    data = bytearray((log := max(tmp_path.glob("*.log"))).read_bytes())
    if harm == "a flipped bit":
        data[data.rindex(b"%d" % (10 * COIN))] ^= 2
    log.write_bytes(data if harm == "a flipped bit" else data[:-20])
    if harm != "a torn write":
        with pytest.raises(StorageError, match="damaged"), open_devnet(tmp_path, None):
            pass
        return
    (tmp_path / "ACKNOWLEDGED").unlink()
    with open_devnet(tmp_path, None) as node:
        assert (node.module.tip.height, node.balances(BOB.account)) == (0, {})
        assert node.balances(RICH.account) == {ZBC: 10**6 * COIN}


def test_a_devnet_resumes_under_its_own_genesis_only(tmp_path):
    start = genesis(balances={ALICE.account: {ZBC: COIN}})
    for _ in range(2):
        with open_devnet(tmp_path, start) as node:
            node.produce_block()
    with pytest.raises(InputError, match="differs in balances"):
        open_devnet(tmp_path, genesis(balances={ALICE.account: {ZBC: 2 * COIN}})).__enter__()
