"""What a node says of its own state, and what a halted replica still answers."""

import json
import time
from dataclasses import replace

import pytest

from tests.kit import NOW, Chain, bet, genesis
from tests.node.devnet import hosted, in_process, paused
from zbc_apps import InvalidBlock
from zbc_apps.node.view import Node
from zbc_apps.server import explorer
from zbc_apps.tools import transaction_payload


@pytest.fixture
def chain():
    chain = Chain()
    with chain.module:
        yield chain


def advice(server):
    payload = json.dumps(transaction_payload(bet(nonce=1, timestamp=int(time.time()))))
    return server.request("GET", "/api/v1/quote?bet=slots")[0], server.request("POST", "/api/v1/check", payload)[0]


def test_an_old_tip_is_reported_until_a_block_comes(chain):
    with hosted(explorer(chain.module)) as client:
        for block_time, causes in ((NOW, ["stale_tip"]), (int(time.time()), [])):
            chain.add(time=block_time)
            health = client.get("/api/v1/health")
            assert (health.status_code, list(health.json()["causes"])) == (503 if causes else 200, causes)
            assert health.json()["success"] == client.get("/api/v1/node/info").json()["synced"] == (not causes)
            assert client.get("/api/v1/quote?bet=slots").status_code == 200


def test_a_devnet_is_healthy_between_its_blocks(tmp_path):
    with paused(tmp_path, replace(genesis(), timestamp=int(time.time()) - 3000)) as server:
        assert (list(server.get("health", 503)["causes"]), server.get("node/info")["synced"]) == (["stale_tip"], True)
        server.node.block_time = 3600
        assert server.get("health") == {"success": True, "causes": {}}


@pytest.mark.parametrize("is_replica", [False, True])
def test_an_invalid_block_halts_only_a_replica_and_only_until_a_valid_one(chain, is_replica):
    chain.add(time=int(time.time()))
    with in_process(Node(chain.module, is_replica=is_replica)) as server:
        with pytest.raises(InvalidBlock):
            chain.add(seed=bytes(64))
        assert "block 2" in server.get("health", 503)["causes"]["invalid_block"]
        assert advice(server) == ((503, 503) if is_replica else (200, 200))
        assert (server.get("node/info")["synced"], server.get("pool")["height"]) == (not is_replica, 1)
        chain.add()
        assert (server.get("health")["causes"], advice(server)) == ({}, (200, 200))


def test_a_replica_gives_no_advice_while_its_tip_is_stale(chain):
    with in_process(Node(chain.module, is_replica=True)) as server:
        assert advice(server) == (503, 503)
        chain.add(time=int(time.time()))
        assert advice(server) == (200, 200)
