"""Against the real CometBFT. `make test-engine` installs it and runs these; `make test` leaves them out."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time
from base64 import b64decode, b64encode
from itertools import cycle

import pytest

from tests.commands import code_block
from tests.kit import BOB, FEE, RIVAL, flip
from tests.node.network import Network, in_this_process, rpc, until
from zbc_apps import ZBC, AppsError
from zbc_apps.node.application import SEED_TAG, Application
from zbc_apps.node.homes import Home
from zbc_apps.tools import sign_bet, sign_transfer, transaction_payload
from zbc_apps.wire.primitives import COIN

pytestmark = [
    pytest.mark.engine,
    pytest.mark.skipif(not shutil.which("cometbft"), reason="cometbft is not on the PATH; installing it needs Go"),
]
CRASH_POINTS = 11
"""In each block: after each of two votes, five in committing it, and four in applying it."""


@pytest.mark.parametrize("height", [1, 4])
def test_a_node_that_missed_an_upgrade_halts_says_why_and_recovers(tmp_path, height):
    with Network(tmp_path / "net", 4) as network:
        upgrades = {"upgrades": [{"height": height, "rules": {"cap_basis_points": 100}}]}
        (tmp_path / "upgrade.json").write_text(json.dumps(network.homes[0].app_state | upgrades, indent=2))
        network.start(0, 1, 2, flags=["--genesis", tmp_path / "upgrade.json"])
        network.start(3, stderr=subprocess.PIPE, text=True)
        late = network.api(3)
        until(lambda: "halted" in late.request("GET", "/api/v1/health")[1])
        assert "missed an upgrade" in late.get("health", 503)["causes"]["halted"]
        assert f"halted after block {height}" in network.processes[3].stderr.readline()
        network.processes[3].terminate()
        assert network.processes[3].wait() == 0
        network.kill(3)
        network.start(3, flags=["--genesis", tmp_path / "upgrade.json"])
        assert len(network.roots(network.height(0) + 2, 0, 3)) == 1
        network.kill(0, 3)
        network.start(3)  # its ledger remembers the upgrade, and the others now need its vote
        network.reach(network.height(1) + 3, 1, 3)


@pytest.mark.parametrize("point", range(2 * CRASH_POINTS))
def test_a_node_recovers_from_each_of_the_engines_crash_points(monkeypatch, tmp_path, point):
    """In the first block and in the second. The block that the crash is in has a bet and a transfer."""
    network, honest, now = Network(tmp_path, 1, block_time=0.01), Application.prepare_proposal, int(time.time())
    (home,), signer, height = network.homes, network.signers[0], 1 + point // CRASH_POINTS
    bet = sign_bet(signer, home.genesis.genesis_hash, "slots", stake=COIN, timestamp=now)
    sent = sign_transfer(signer, home.genesis.genesis_hash, BOB.account, amount=COIN, timestamp=now)

    def propose(application, request):
        request.txs.extend([bet, sent] if application.host.tip.height + 1 >= height else [])
        return honest(application, request)

    monkeypatch.setattr(Application, "prepare_proposal", propose)
    monkeypatch.setenv("FAIL_TEST_INDEX", str(point))
    with in_this_process(home) as node:
        with pytest.raises(AppsError, match="the engine stopped with status 1"):
            node.engine.result(60)
        assert node.module.tip.height == (point + 4) // CRASH_POINTS  # the last four points follow the commit
    monkeypatch.delenv("FAIL_TEST_INDEX")
    with in_this_process(home) as node:
        until(lambda: node.engine.done() or node.module.tip.height >= height + 3)
        (placed,) = node.module.read().bets()
        assert (placed.height, placed.drawn_at, node.balances(BOB.account)) == (height, height + 2, {ZBC: COIN})
        assert node.balances(signer.account) == {ZBC: (10**6 - 2) * COIN - 2 * FEE + placed.paid}
        assert node.module.audit().mismatches == []


def is_free(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def test_the_engine_and_the_application_stop_together(tmp_path):
    with Network(tmp_path, 1) as network:
        network.start(0)
        network.reach(2, 0)
        network.processes[0].kill()
        until(lambda: is_free(network.port + 1))
        network.kill(0)
        shutil.rmtree(tmp_path / "node0" / "ledger")  # the engine's blocks make it again
        network.start(0)
        network.reach(3, 0)
        network.signal(signal.SIGINT, 0)
        assert network.processes[0].wait() == 0
        with socket.create_server(("127.0.0.1", network.port)):
            network.start(0, stderr=subprocess.PIPE, text=True)
            assert "address already in use" in network.processes[0].stderr.read()
            assert network.processes[0].wait() == 1


# The rest share one network. They come last, so that it is not running beside the tests above.


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    """Four validators. Each test leaves them running."""
    with Network(tmp_path_factory.mktemp("network"), 4) as network:
        network.start(0, 1, 2, 3, env=os.environ | {"CMTHOME": "/nowhere", "CMT_PROXY_APP": "kvstore"})
        network.reach(2, 0, 1, 2, 3)
        yield network


def place(network, number, words="coin heads"):
    node = network.api(number)
    return node.post(node.payload(words, signer=network.signers[0], message=os.urandom(4)))["transaction_hash"]


def drawn(network, number, key):
    node = network.api(number)
    until(lambda: node.request("GET", f"/api/v1/apps/{key}")[0] == 200)
    return node.wait_until_not(f"apps/{key}", "pending")


def test_four_nodes_agree_on_every_root_and_their_chain_replays_to_it(ask, monkeypatch, network, tmp_path):
    nodes = [network.api(number) for number in range(4)]
    sent = sign_transfer(
        network.signers[1], nodes[0].genesis_hash, BOB.account, amount=COIN, timestamp=int(time.time())
    )
    assert [nodes[2].post(transaction_payload(sent))["duplicate"] for _ in range(2)] == [False, True]
    keys = [place(network, number % 4, words) for number, words in enumerate(["slots", "crash 2", "dice under"] * 4)]
    monkeypatch.setenv("ZBC_KEY", network.keys[0])
    receipt = ask("sign", "roulette", "red", "--stake", "1.5", "--api", nodes[0].url, "--wait")
    assert drawn(network, 3, receipt["app_id"])["draw"] == receipt["draw"]
    assert {drawn(network, 1, key)["status"] for key in keys} <= {"paid", "lost"}

    ask("export", tmp_path / "chain", "--api", nodes[1].url)
    replayed = ask("replay", tmp_path / "chain")
    assert all(len(network.roots(height, 0, 1, 2, 3)) == 1 for height in range(1, replayed["height"]))
    assert network.roots(replayed["height"], 0, 1, 2, 3) == {replayed["root"]}
    for node in nodes:
        assert node.get(f"accounts/{BOB.account.hex()}")["balance"] == COIN
        assert set(ask("audit", "--api", node.url)["invariants"].values()) == {True}
    assert "zbc_apps_mempool_size 0" in nodes[3].request("GET", "/metrics")[1]
    assert "roulette red" in nodes[3].request("GET", f"/bets/{receipt['app_id']}")[1]
    assert (nodes[3].request("GET", "/faucet")[0], len(nodes[3].get("nodes")["nodes"])) == (404, 4)

    home, app_id = network.homes[2], receipt["app_id"]
    assert (
        json.loads(b64decode(rpc(home, "abci_query", path=f"/bet/{app_id}")["response"]["value"]))["app_id"] == app_id
    )
    assert until(lambda: rpc(home, "tx_search", query=f"stake.app_id='{app_id}'")["txs"])[0]["tx_result"]["code"] == 0
    assert until(lambda: rpc(home, "block_search", query=f"drawn.app_id='{app_id}'")["total_count"] == "1")


def test_garbage_is_refused_and_stops_no_node(network):
    node, home = network.api(0), network.homes[0]
    bet = sign_bet(network.signers[0], node.genesis_hash, "slots", stake=COIN, timestamp=int(time.time()))
    for junk in (b"", b"a=b", SEED_TAG + bytes(80), bet[:-70], flip(bet), b"\x01\0\0\0" + bytes(99), bytes(2**18)):
        assert rpc(home, "broadcast_tx_sync", tx=b64encode(junk).decode())["code"] > 1
    assert node.post(transaction_payload(flip(bet)), 400)["reason"] == "bad_signature"
    assert node.post(node.payload(message=bytes(2**18)), 400)["reason"] == "limit_exceeded"
    assert "account does not exist" in node.post(node.payload(), 400)["error"]
    for junk in (b"\xff" * 20, b"\x03abc", b"\x02\x5a\x00", b"\x03\xa2\x01\x00"):  # the last two are Commit and a block
        with socket.create_connection(("127.0.0.1", home.abci_port)) as connection:
            connection.sendall(junk)
            assert connection.recv(1000)
    drawn(network, 0, place(network, 0))


def test_three_carry_on_while_one_is_killed_and_it_catches_up(network):
    network.kill(3)
    key = drawn(network, 1, place(network, 0))["transaction_hash"]
    network.start(3)
    assert drawn(network, 3, key)["draw"] == drawn(network, 0, key)["draw"]
    assert len(network.roots(network.height(0) + 2, 0, 3)) == 1


def test_with_two_paused_nothing_commits_and_nothing_is_lost(network):
    node = network.api(0)
    network.signal(signal.SIGSTOP, 2, 3)
    try:
        key, height = place(network, 0), network.height(0)
        until(lambda: "stale_tip" in node.request("GET", "/api/v1/health")[1])
        assert network.height(0) <= height + 1  # one may have had their votes already
        assert node.get(f"transactions/{key}/status")["status"] == "mempool"
    finally:
        network.signal(signal.SIGCONT, 2, 3)
    drawn(network, 3, key)
    until(lambda: node.request("GET", "/api/v1/health")[0] == 200)


def test_a_follower_joins_late(network, tmp_path):
    key = place(network, 1)
    (tmp_path / "node0").symlink_to(network.homes[0].path)
    subprocess.run(["sh", "-ec", code_block("nodes.md", "follower/config")], cwd=tmp_path, check=True)
    config = tmp_path / "follower" / "config" / "config.toml"
    for offset in range(4):  # it shares this machine with node 0
        old, new = network.port + offset, network.port + 40 + offset
        config.write_text(config.read_text().replace(f':{old}"', f':{new}"').replace(f"= {old}", f"= {new}"))
    network.homes.append(Home(tmp_path / "follower"))
    network.start(4)
    assert drawn(network, 4, key)["draw"] == drawn(network, 1, key)["draw"]
    drawn(network, 0, place(network, 4))
    network.kill(4)


def test_a_proposal_with_a_forged_missing_or_doubled_seed_is_rejected(monkeypatch, network):
    honest, faults, offered = Application.prepare_proposal, cycle(["forged", "missing", "doubled"]), []

    def propose(application, request):
        seed = honest(application, request)["txs"][0]
        forged = SEED_TAG + RIVAL.produce(application.host.tip, 0).header.proof
        offered.append(next(faults))
        return {"txs": {"forged": [forged], "missing": [], "doubled": [seed, seed]}[offered[-1]]}

    monkeypatch.setattr(Application, "prepare_proposal", propose)
    network.kill(3)
    network.reach(first := network.height(0) + 3, 0)
    with in_this_process(network.homes[3]) as cheat:
        until(lambda: len(offered) > 3)
        producers = {block.header.producer_key for block in cheat.module.read().blocks(first)}
    assert producers == cheat.registry.keys() - {network.homes[3].producer().public_key}
    network.start(3)
    network.reach(network.height(0), 3)
