"""`--allow-origin`: a named web wallet may call the API, and may not spend the test accounts' money."""

import json

import pytest

from tests.kit import BOB, Chain
from tests.node.devnet import hosted, serving
from zbc_apps.server import explorer

WALLET = "https://wallet.example"
FROM_THE_WALLET = {"Origin": WALLET, "Sec-Fetch-Site": "cross-site", "Content-Type": "application/json"}


def test_a_wallet_places_a_bet_and_cannot_use_the_faucet_or_the_forms(tmp_path):
    with serving(tmp_path, "--allow-origin", "HTTPS://Wallet.example:443/") as node:
        bet, faucet = json.dumps(node.payload()), json.dumps({"address": BOB.account.hex()})
        assert node.request("POST", "/api/v1/transactions", bet, **FROM_THE_WALLET)[0] == 202
        for path in ("/api/v1/faucet", "/api/v1/faucet/", "/api/v1/%66aucet", "/faucet", "/place", "/metrics"):
            for method in ("POST", "OPTIONS", "GET"):
                assert node.request(method, path, faucet, **FROM_THE_WALLET)[0] == 403
        for other in (f"{WALLET}.evil.example", "http://wallet.example", f"{WALLET}:8443", "null"):
            assert node.request("POST", "/api/v1/transactions", bet, **FROM_THE_WALLET | {"Origin": other})[0] == 403
        assert node.request("GET", "/api/v1/pool", Host="evil.example", **FROM_THE_WALLET)[0] == 403


def test_a_browser_is_told_that_only_the_wallet_may_read_replies_and_refusals():
    with hosted(explorer(Chain().module, origins=WALLET)) as client:
        asked = client.options("/api/v1/check", headers=FROM_THE_WALLET | {"Access-Control-Request-Method": "POST"})
        assert (asked.status_code, asked.headers["access-control-allow-headers"]) == (204, "Content-Type")
        for reply in (asked, *(client.get(f"/api/v1/{path}", headers=FROM_THE_WALLET) for path in ("pool", "apps/1"))):
            assert (reply.headers["access-control-allow-origin"], reply.headers["vary"]) == (WALLET, "Origin")
        assert "access-control-allow-origin" not in client.get("/api/v1/pool").headers


@pytest.mark.parametrize("origin", ["*", "null", "wallet.example", "https://*.example", f"{WALLET}/app", ""])
def test_what_is_not_one_origin_is_refused_before_anything_is_made(cli, tmp_path, origin):
    refusal = cli("serve", "--db", tmp_path / "new", "--port", 0, "--allow-origin", origin)
    assert (refusal.status, "origin" in refusal.err, list(tmp_path.iterdir())) == (2, True, [])
