"""The devnet as a host: its own bank, SendZBC and the faucet."""

import json
import time

import pytest

from tests.kit import ALICE, BOB, FEE, genesis
from tests.node.devnet import paused, serving
from zbc_apps import ZBC
from zbc_apps.node.devnet import PRODUCERS, TEST_ACCOUNTS
from zbc_apps.node.directory import open_devnet
from zbc_apps.tools import Signer, format_address, sign_transfer, transaction_payload
from zbc_apps.wire.primitives import COIN

RICH = TEST_ACCOUNTS[3]


def transfer(chain_hash, recipient, amount=10 * COIN, sender=RICH, **options):
    options = {"timestamp": int(time.time())} | options
    return sign_transfer(sender, chain_hash, recipient.account, amount=amount, **options)


def confirmed(node, reply):
    status = node.wait_until_not(f"transactions/{reply['transaction_hash']}/status", "mempool")
    assert status["status"] == "confirmed"
    return status


def test_a_new_key_is_funded_and_bets_and_the_export_replays(ask, tmp_path):
    with serving(tmp_path / "db") as node:
        payload = transaction_payload(transfer(node.genesis_hash, BOB))
        status = confirmed(node, reply := node.post(payload))
        assert node.post(payload)["duplicate"]
        found = node.get(f"transactions/{reply['transaction_hash']}")
        assert found.items() >= (payload | {"block_height": status["block_height"]}).items()
        assert node.get(f"accounts/{format_address(RICH.account)}")["balance"] == (10**6 - 10) * COIN - FEE
        receipt = node.settled(node.post(node.payload(signer=BOB))["transaction_hash"])
        left = 9 * COIN - FEE + int(receipt["paid"])
        assert node.get(f"accounts/{format_address(BOB.account)}")["total_balance"] == left
        ask("export", tmp_path / "chain", "--api", node.url)
    replayed = ask("replay", tmp_path / "chain")
    assert ask("rollback", replayed["height"], "--db", tmp_path / "db")["root"] == replayed["root"]
    ask("rollback", status["block_height"] - 1, "--db", tmp_path / "db")
    with serving(tmp_path / "db", "--read-only") as node:
        assert node.get(f"accounts/{format_address(RICH.account)}")["balance"] == 10**6 * COIN
        node.get(f"transactions/{reply['transaction_hash']}", 404)


def test_the_faucet_funds_any_address(devnet):
    address = format_address(Signer(b"faucet".ljust(32)).account)
    request = json.dumps({"address": address})
    status, text = devnet.request("POST", "/api/v1/faucet", request, **{"Content-Type": "application/json"})
    assert status == 202
    confirmed(devnet, json.loads(text))
    assert devnet.get(f"accounts/{address}")["balance"] == 1000 * COIN


def test_the_faucet_refuses_what_could_be_a_private_key(devnet):
    request = json.dumps({"address": "ab" * 32})
    status, text = devnet.request("POST", "/api/v1/faucet", request, **{"Content-Type": "application/json"})
    assert (status, "ab" * 32 in text) == (400, False)


def test_the_faucet_names_a_missing_content_type(devnet):
    request = json.dumps({"address": format_address(BOB.account)})
    for headers in ({}, {"Content-Type": "application/x-www-form-urlencoded"}):
        status, text = devnet.request("POST", "/api/v1/faucet", request, **headers)
        assert (status, "Content-Type: application/json" in text) == (400, True)


@pytest.mark.parametrize(("ahead", "scale"), [(7200, 1), (0, 1000)], ids=["two hours ahead", "milliseconds"])
def test_a_transfer_from_the_future_is_refused_as_a_bet_would_be(devnet, ahead, scale):
    early = transfer(devnet.genesis_hash, BOB, timestamp=(int(time.time()) + ahead) * scale)
    refusal = devnet.post(transaction_payload(early), 400)
    assert (refusal["reason"], "valid from" in refusal["error"]) == ("expired_transaction", True)


def test_a_waiting_transfer_is_dropped_if_the_clock_steps_back(monkeypatch, tmp_path):
    with open_devnet(tmp_path, genesis(balances={RICH.account: {ZBC: 20 * COIN}})) as node:
        key, _ = node.submit(transfer(node.module.genesis.genesis_hash, BOB))
        monkeypatch.setattr(time, "time", lambda earlier=time.time() - 7200: earlier)  # noqa: B008
        node.produce_block()
        assert node.find(key).reason == "expired_transaction"


def test_a_bad_transfer_is_refused_in_zoobcs_words(devnet):
    chain = devnet.genesis_hash
    for transaction, text in (
        (transfer(chain, BOB, 10**18), "insufficient balance"),
        (transfer(chain, BOB, sender=ALICE), "account does not exist"),
        (transfer(chain, BOB, fee=1), "fee too low"),
        (transfer(bytes(32), BOB), "another chain"),
        (transfer(chain, BOB, timestamp=1), "valid from 1969"),
        (transfer(chain, BOB, 1).replace(b"\x08\0\0\0\x01" + bytes(7), b"\x08\0\0\0" + b"\xff" * 8), "above 0"),
    ):
        assert text in devnet.post(transaction_payload(transaction), 400)["error"]
    assert "unknown token" in devnet.post(devnet.payload(token=77), 400)["error"]


def test_zoobcs_other_routes_and_fields_are_answered(tmp_path):
    with paused(tmp_path) as node:
        keys = [node.post(node.payload(stake=COIN + number))["transaction_hash"] for number in range(2)]
        status = node.get(f"transactions/{keys[1]}/status")
        assert (status["mempool_position"], status["mempool_size"], bool(status["description"])) == (2, 2, True)
        account = node.get(f"accounts/{TEST_ACCOUNTS[0].account.hex()}")
        assert (
            account["locked_balance"] == account["total_balance"] - account["spendable_balance"] == 2 * (COIN + FEE) + 1
        )
        assert node.get("transactions/estimate-fee?type=24&body_length=21&message_length=0") == {"fee": FEE}
        assert [each["account_address"] for each in node.get("nodes")["nodes"]] == [
            each.owner.hex() for each in PRODUCERS
        ]


def test_two_transfers_that_overdraw_together_leave_one_dropped(tmp_path):
    with open_devnet(tmp_path, genesis(balances={ALICE.account: {ZBC: 3 * COIN}})) as node:
        chain = node.module.genesis.genesis_hash
        keys = [node.submit(transfer(chain, BOB, 2 * COIN + number, ALICE))[0] for number in range(2)]
        node.produce_block()
        assert (node.find(keys[0]).height, node.find(keys[1]).reason) == (1, "insufficient_balance")
        assert (node.balances(ALICE.account), node.balances(BOB.account)) == ({ZBC: COIN - FEE}, {ZBC: 2 * COIN})


@pytest.mark.parametrize(
    "step",
    [
        "zbc_apps.node.bank.LedgerBank.advance",
        "zbc_apps.host.draft.Draft.commit",
        "zbc_apps.node.bank.LedgerBank.apply",
        "zbc_apps.ledger.batches.Batch.write",
        "zbc_apps.node.mempool.Mempool.settle",
    ],
)
def test_a_crash_at_any_step_of_a_block_pays_a_transfer_once(monkeypatch, tmp_path, step):
    with open_devnet(tmp_path, None) as node, monkeypatch.context() as patch:
        key, _ = node.submit(transfer(node.module.genesis.genesis_hash, BOB))
        patch.setattr(step, lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            node.produce_block()
    with open_devnet(tmp_path, None) as node:
        for _ in range(2):
            node.produce_block()
        assert (node.find(key).height, node.balances(BOB.account)) == (1, {ZBC: 10 * COIN})
