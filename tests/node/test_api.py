import json
import subprocess
import sys
import time
from itertools import product
from pathlib import Path
from unittest.mock import ANY
from urllib.parse import quote

import httpx
import pytest
from hypothesis import settings

from benchmarks.load import run_load
from tests.commands import dump, write_lines
from tests.kit import ALICE, bet, genesis
from tests.node.devnet import paused, serving
from zbc_apps import ZBC, LedgerBusy
from zbc_apps.chain.chain_files import genesis_record
from zbc_apps.node import mempool
from zbc_apps.node.devnet import TEST_ACCOUNTS, TEST_KEYS
from zbc_apps.tools import format_address, verify_receipt
from zbc_apps.wire.primitives import COIN


def test_a_bet_goes_through_zoobcs_routes(devnet):
    info, payload = devnet.get("node/info"), devnet.payload("dice under", plays=5, message=b"routes")
    assert info.items() >= {"signing_version": 2, "signing_tag": "ZBC-TX", "synced": True}.items()
    assert info["genesis_hash"] == info["genesis_hash"].upper()
    accepted = devnet.post(payload | {"sender_account_address": payload["sender_account_address"][8:]})
    key = accepted["transaction_hash"]
    assert (accepted["status"], accepted["duplicate"], devnet.post(payload)["duplicate"]) == ("success", False, True)
    receipt = devnet.settled(key)
    assert devnet.post(payload)["duplicate"]
    by_id = devnet.get(f"apps/{receipt['app_id']}")
    assert verify_receipt(by_id, trust=True).receipt["winnings"] == receipt["winnings"]
    placed = {"block_height": receipt["placed"]["height"], "transaction_hash": key}
    assert devnet.get(f"transactions/{key}/status").items() >= (placed | {"status": "confirmed"}).items()
    assert devnet.get(f"transactions/{key}").items() >= (payload | placed).items()
    assert devnet.get("blocks/latest")["height"] >= receipt["draw"]["height"]
    account = devnet.get(f"accounts/{receipt['address']}")
    assert account["balance"] == account["spendable_balance"] > 0


def test_errors_have_zoobcs_shape_and_texts(devnet):
    for payload, text in (
        (devnet.payload(fee=1), "fee too low"),
        (devnet.payload(fee=10**15), "insufficient balance"),
        (devnet.payload(signer=ALICE), "account does not exist"),
        (devnet.payload(stake=10**15), "bet too large for the apps pool"),
        (devnet.payload() | {"fee": 1.5}, "fraction"),
        ([], "empty"),
    ):
        refusal = devnet.post(payload, 400)
        assert (refusal["success"], refusal["code"], text in refusal["error"]) == (False, 400, True)
    assert devnet.get(f"transactions/{'0' * 64}/status", 404)["status"] == "not_found"
    for path in (f"transactions/{'0' * 64}", "apps/-5", f"accounts/{format_address(ALICE.account)}", "nothing"):
        assert "not found" in devnet.get(path, 404)["error"]
    for path in ("apps/x", "bets?limit=201", "bets?cursor=x", "quote?bet=poker", "odds?bet=crash+0", "accounts/x"):
        assert devnet.get(path, 400)["success"] is False


def test_zoobcs_own_payloads_are_rebuilt_and_a_solo_one_is_mined(shared_json, tmp_path):
    vectors = shared_json("zoobc/create_app.json")["vectors"]
    chain = genesis_record(genesis()) | {"genesis_hash": vectors[0]["genesis"]}
    with serving(tmp_path / "db", "--genesis", write_lines(tmp_path / "chain", [chain])) as node:
        for vector in vectors + shared_json("zoobc/transactions.json")["vectors"]:
            expected = vector["expected"]
            stated = expected["payload"] | {"transaction_hash": expected["transaction_hash"]}
            assert node.post(stated, 400)["reason"] == "not_a_solo_bet"
        solo = node.payload("slots", stake=5)
        shaped = {key: solo[key] for key in vectors[0]["expected"]["payload"]}
        assert node.settled(node.post(shaped)["transaction_hash"])["bet"] == "slots"


def test_the_command_line_talks_to_a_running_node(ask, devnet, monkeypatch):
    monkeypatch.setenv("ZBC_KEY", TEST_KEYS[1].hex())
    receipt = ask("sign", "plinko", 12, "high", "--stake", "1.5", "--api", devnet.url, "--wait")
    assert (receipt["status"], receipt["stake"]) == ("paid", "150000000")
    assert ask("bet", receipt["app_id"], "--api", devnet.url) == receipt | {"confirmations": ANY}
    assert int(ask("pool", "--api", devnet.url)["pools"]["0"]["balance"]) > 0
    assert ask("quote", "coin", "heads", "--stake", 1, "--api", devnet.url)["winnings"] == "198000000"
    ask("bet", 1, "--api", devnet.url, status=7)
    ask("sign", "slots", "--stake", 1, "--fee", 0, "--api", devnet.url, status=5)
    ask("pool", "--api", "file:///etc", status=2)


def test_another_site_cannot_use_the_node(devnet):
    body = json.dumps(devnet.payload(message=b"forged"))
    for headers in (
        {"Host": "evil.example"},
        {"Host": f"localhost.evil.example:{devnet.port}"},
        {"Origin": "http://evil.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        for path, sent in (("/api/v1/transactions", body), ("/place", "account=0&bet=slots&stake=1")):
            assert devnet.request("POST", path, sent, **headers)[0] == 403
    assert devnet.request("POST", "/api/v1/transactions", body, Origin=devnet.url)[0] == 202


def test_a_large_body_is_refused_however_it_is_sent(devnet):
    for body in (b" " * (2**20 + 1), iter([b" " * 2**19] * 3)):
        status, text = devnet.request("POST", "/api/v1/transactions", body)
        assert (status, "1 MiB" in text) == (413, True)


def test_the_mempool_is_bounded(monkeypatch, tmp_path):
    monkeypatch.setattr(mempool, "MOST_BETS", 1)
    pool = mempool.Mempool(tmp_path)
    assert [pool.add(mempool.Waiting(bet(), ALICE.account, 1)) for _ in range(2)] == [True, False]
    with pytest.raises(LedgerBusy, match="mempool is full"):
        pool.add(mempool.Waiting(bet(nonce=1), ALICE.account, 1))
    pool.close()


def test_after_a_kill_each_accepted_bet_is_mined_or_dropped_with_its_reason(ask, tmp_path):
    chain = write_lines(tmp_path / "chain", [genesis_record(genesis(balances={ALICE.account: {ZBC: 3 * COIN}}))])
    with serving(tmp_path / "db", "--genesis", chain, block_time=3600) as node:
        first, second = (
            node.post(node.payload(stake=2 * COIN + n, signer=ALICE))["transaction_hash"] for n in range(2)
        )
        assert node.get(f"accounts/{ALICE.account.hex()}")["spendable_balance"] == 0
        assert ask("pool", "--db", tmp_path / "db", status=9)["error_class"] == "node_busy"
        node.process.kill()
    with serving(tmp_path / "db") as node:
        receipt, tip = node.settled(first), node.get("blocks/latest")
        node.process.kill()
    with serving(tmp_path / "db", block_time=3600) as node:
        assert node.get("blocks/latest")["height"] >= tip["height"]
        assert node.get(f"apps/{first}")["draw"] == receipt["draw"]
        dropped = node.get(f"transactions/{second}/status")
        assert (dropped["status"], dropped["reason"]) == ("dropped", "insufficient_balance")


def test_a_replayed_ledger_is_explored_and_never_built_on_by_accident(ask, cli, ledger):
    before, listed = dump(ledger), ask("bets", "--db", ledger, "--game", "dice")["bets"]
    assert "--read-only" in cli("serve", "--db", ledger, "--port", 0).err
    with serving(ledger, "--read-only") as node:
        assert node.post(node.payload(), 403)["reason"] == "read_only"
        page = node.get("bets?game=dice&limit=7")
        paged = page["bets"]
        while page["next"]:
            page = node.get(f"bets?game=dice&limit=7&cursor={page['next']}")
            paged += page["bets"]
        for row in node.get("bets?limit=60")["bets"]:
            assert (
                node.request("GET", f"/bets/{row['app_id']}")[0]
                == node.request("GET", f"/accounts/{row['address']}")[0]
                == 200
            )
        assert "/place" not in node.request("GET", "/")[1]
        time.sleep(0.2)
    assert paged == listed[::-1]
    assert dump(ledger) == before


def test_concurrent_clients_bets_are_each_drawn_once_and_paid(tmp_path):
    """`make load` does the same with 50 clients and 10,000 bets."""
    assert run_load(tmp_path, clients=10, bets=200, block_time=0.1).drawn == 200


def test_no_odd_value_in_an_otherwise_good_request_gives_a_500(tmp_path):
    """Random requests mostly fail at their first field, so each field is tried alone."""
    texts = "", "\x00", "é" * 70, "-1", str(2**63 - 1), str(-(2**63)), str(2**63), "1e9", "0" * 64, "9999-12-31"
    with paused(tmp_path) as server, httpx.Client(base_url=server.url, trust_env=False) as client:
        server.post(payload := server.payload())
        for _ in range(3):
            server.node.produce_block()
        replies = []
        for path, operations in server.get("openapi.json")["paths"].items():
            for field, text in product(operations.get("get", {}).get("parameters", []), texts):
                name, good = (
                    field["name"],
                    {"quote": {"bet": "slots"}, "risk": {"blocks": 3}}.get(path.split("/")[-1], {}),
                )
                given = good | {name: text} if field["in"] == "query" else None
                replies.append(client.get(path.replace(f"{{{name}}}", quote(text)), params=given))
        for key in [*payload, "escrow", "expiry", "survival", "message_hex", "transaction_bytes"]:
            for value in [*texts, None, [], {}, True, 1.5, 1, 3, "\ud800"]:
                replies.append(client.post("/api/v1/transactions", content=json.dumps(payload | {key: value})))
        replies += [client.post("/api/v1/check", params={"now": text}, json=payload) for text in texts]
        replies += [client.post("/api/v1/faucet", json={"address": text}) for text in texts]
    assert [reply.request for reply in replies if reply.status_code >= 500] == []
    assert {reply.status_code for reply in replies} >= {200, 202, 400, 404}


def test_replies_to_random_requests_fit_the_openapi_document(devnet, tmp_path):
    devnet.settled(devnet.post(devnet.payload(signer=TEST_ACCOUNTS[2]))["transaction_hash"])
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{devnet.url}/api/v1/openapi.json"]
    examples = settings().max_examples // 20
    command += ["--checks", checks, "--phases", "fuzzing", "--max-examples", str(examples), "--seed", "1"]
    command += ["--exclude-path", "/api/v1/risk"]  # a simulation takes seconds, and the test above covers its fields
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_a_simulation_that_would_hold_a_node_for_long_is_refused(devnet):
    for request in ("blocks=50001&trials=2", "trials=1001", "blocks=50000&traffic=30"):
        assert "use --db" in devnet.request("GET", f"/api/v1/risk?{request}")[1]
