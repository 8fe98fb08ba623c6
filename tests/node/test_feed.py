"""Following a node by its events."""

import threading

import pytest

from tests.kit import RIVAL, Chain, app_id, bet
from tests.node.devnet import hosted
from zbc_apps.server import explorer
from zbc_apps.tools import verify_receipt


@pytest.fixture
def chain():
    chain = Chain()
    chain.results = [chain.add(bet(nonce=nonce)) for nonce in range(4)]
    return chain


@pytest.fixture
def client(chain):
    with hosted(explorer(chain.module), "/api/v1") as client:
        yield client


def feed(client, block, **more):
    return client.get("feed", params={"height": block.header.height, "hash": block.header.hash.hex(), **more})


def test_a_block_is_the_latest_ones_reply_with_its_events(chain, client):
    events = [event.to_json(4) for event in chain.results[3].events]
    assert client.get("blocks/4").json() == client.get("blocks/latest").json() | {"events": events}
    assert client.get("blocks/5").status_code == 404


def test_a_client_follows_through_a_fork_by_stepping_back(chain, client):
    blocks, orphan = feed(client, chain.blocks[0], limit=2).json()["blocks"], chain.blocks[3]
    assert [(each["height"], each["root"]) for each in blocks] == [
        (each.height, each.root.hex()) for each in chain.results[1:3]
    ]
    assert blocks[1]["events"] == [event.to_json(3) for event in chain.results[2].events]
    assert feed(client, orphan).json() == {"blocks": []}
    chain.rollback(3)
    for _ in range(2):
        refusal = feed(client, orphan, wait=30)
        assert (refusal.status_code, refusal.json()["reason"]) == (409, "orphaned")
        chain.add(producer=RIVAL)
    assert [each["hash"] for each in feed(client, chain.blocks[2]).json()["blocks"]] == [
        each.header.hash.hex() for each in chain.blocks[3:]
    ]


def test_it_waits_for_a_block_if_asked(chain, client):
    threading.Timer(0.3, chain.add).start()
    assert [each["height"] for each in feed(client, chain.blocks[3], wait=30).json()["blocks"]] == [5]
    assert feed(client, chain.blocks[3], wait=61).status_code == 400


def test_a_receipts_confirmations_grow_and_are_no_verified_field(chain, client):
    first = client.get(f"apps/{app_id(bet())}").json()
    chain.idle(3)
    assert (first["confirmations"], client.get(f"apps/{app_id(bet())}").json()["confirmations"]) == (1, 4)
    assert verify_receipt(first, look_up=chain.module.read().receipt).confirmed


def test_the_rules_hash_is_in_the_info_and_the_metrics(chain, client):
    digits = chain.genesis.rules_hash.hex()
    assert client.get("node/info").json()["rules_hash"] == client.get("rules").json()["rules_hash"] == digits
    assert f'zbc_apps_rules_info{{rules_hash="{digits}"}} 1.0' in client.get(client.base_url.join("/metrics")).text
