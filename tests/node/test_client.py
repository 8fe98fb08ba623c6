"""`sign --api` and the queries, against a mock of ZooBC's node that misbehaves on request."""

import json
import threading
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.commands import finish
from tests.kit import GENESIS_HASH, NOW, Chain, app_id, bet, genesis
from tests.node.devnet import in_process
from zbc_apps.node.view import Node
from zbc_apps.tools import parse_payload
from zbc_apps.wire.hashes import sha3
from zbc_apps.wire.primitives import COIN

DROP = object()
INFO = {"genesis_hash": GENESIS_HASH.hex().upper(), "signing_version": 2, "signing_tag": "ZBC-TX"}
BET = "sign", "coin", "heads", "--stake", 1
KITS_BET = *BET, "--timestamp", NOW, "--fee", "0.025"
"""It signs `kit.bet()`."""
STATUS, APP = f"transactions/{sha3(bet()).hex()}/status", f"apps/{app_id(bet())}"


def failure(status, text):
    return status, {"success": False, "error": text, "code": status}


class Mock(BaseHTTPRequestHandler):
    """`server.replies` gives each route's replies in turn, and then repeats the last. None is an honest acceptance."""

    def answer(self):
        url, server = urlsplit(self.path), self.server
        route = url.path.removeprefix("/gateway/api/v1/")
        server.asked.append((route, dict(parse_qsl(url.query))))
        if self.command == "POST":
            server.posted.append(parse_payload(self.rfile.read(int(self.headers["Content-Length"]))))
        replies = server.replies.get(route, [failure(404, "not found")])
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        if reply is DROP:
            return
        status, body = reply or (202, {"status": "success", "transaction_hash": sha3(server.posted[-1]).hex().upper()})
        self.send_response(status)
        self.send_header("Location", "/gateway/api/v1/node/info")
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    do_GET = do_POST = answer  # noqa: N815

    def log_message(self, *_arguments):
        pass


@contextmanager
def mock_node():
    with HTTPServer(("127.0.0.1", 0), Mock) as server:
        server.asked, server.posted, server.url = [], [], f"http://127.0.0.1:{server.server_port}/gateway"
        server.replies = {
            "node/info": [(200, INFO)],
            "blocks/latest": [(200, {"height": 5, "timestamp": NOW, "hash": "00" * 32})],
            "transactions/estimate-fee": [(200, {"fee": 3_000_000})],
            "transactions": [None],
        }
        threading.Thread(target=server.serve_forever, args=[0.005]).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def node(monkeypatch):
    monkeypatch.setenv("ZBC_KEY", sha3(b"alice").hex())
    monkeypatch.setattr("time.sleep", lambda _seconds: None)
    with mock_node() as server:
        yield server


@pytest.fixture(scope="module")
def receipts():
    """Of `kit.bet()`: before its draw, and after."""
    chain = Chain()
    chain.add(bet())
    pending = chain.module.read().receipt(app_id(bet()))
    chain.idle()
    return pending, chain.module.read().receipt(app_id(bet()))


def test_the_estimated_fee_is_paid_and_shown(ask, cli, node):
    assert ask(*BET, "--api", node.url)["fee"] == "3000000"
    sizes = {"type": "24", "body_length": "21", "message_length": "8"}
    assert ("transactions/estimate-fee", sizes) in node.asked
    assert "0.03 ZBC" in cli(*BET, "--api", node.url + "/api/v1/").err


def test_a_node_that_cannot_estimate_is_paid_zoobcs_default(ask, node):
    del node.replies["transactions/estimate-fee"]
    assert ask(*BET, "--api", node.url)["payload"]["fee"] == 5_000_000


def test_a_fee_above_one_zbc_is_paid_only_if_the_user_names_it(ask, node):
    node.replies["node/info"] = [(200, INFO | {"min_fee": str(5000 * COIN)})]
    node.replies["transactions/estimate-fee"] = [(200, {"fee": 5000 * COIN}), (200, {"fee": COIN})]
    assert "5,000.00 ZBC" in ask(*BET, "--api", node.url, status=2)["error"]
    assert node.posted == []
    assert ask(*BET, "--api", node.url)["fee"] == str(COIN)
    assert ask(*BET, "--api", node.url, "--fee", 5000)["fee"] == str(5000 * COIN)


@pytest.mark.parametrize("version", [1, None])
def test_a_node_that_signs_another_digest_is_refused(ask, node, version):
    node.replies["node/info"] = [(200, INFO | {"signing_version": version})]
    assert "signing_version" in ask(*BET, "--api", node.url, status=2)["error"]
    assert node.posted == []


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ((301, b""), 2),
        ((307, b""), 2),
        ((201, {"transaction_hash": sha3(bet()).hex()}), 6),
        ((200, b"<html>"), 2),
        ((202, {"status": "success", "transaction_hash": "ab" * 32}), 10),
        ((202, {"status": "success"}), 10),
        (failure(400, "Fee Too Low"), 5),
        (failure(400, "insufficient balance"), 4),
        (failure(400, "Insufficient spendable balance"), 4),
        (failure(404, "account does not exist"), 4),
        (failure(400, "Unknown or expired token"), 7),
        (failure(400, "unknown token"), 7),
        (failure(400, "unknown app"), 7),
        (failure(400, "pool not found"), 7),
        (failure(400, "no"), 6),
        ((429, b"slow down"), 6),
        (failure(500, "table not found"), 9),
        ((502, b"<html>"), 9),
        (DROP, 9),
    ],
)
def test_any_failure_after_signing_has_zoobcs_exit_code_and_gives_the_hash(ask, node, reply, status):
    node.replies["transactions"] = [reply]
    refusal = ask(*KITS_BET, "--api", node.url, status=status)
    assert refusal["transaction_hash"] == sha3(bet()).hex()
    assert f"{node.url}/api/v1/{STATUS}" in refusal["error"]
    assert set(node.posted) == {bet()}


@pytest.mark.parametrize("second", [None, failure(400, "insufficient balance")])
def test_when_the_line_drops_the_same_bytes_are_sent_again(ask, node, second):
    node.replies |= {"transactions": [DROP, second], STATUS: [(200, {"status": "staging"})]}
    assert ask(*KITS_BET, "--api", node.url)["duplicate"] is False
    assert node.posted == [bet(), bet()]


def test_a_bet_with_a_random_message_is_not_signed_afresh(ask, node):
    node.replies["transactions"] = [DROP, None]
    assert node.posted == [bytes.fromhex(ask(*BET, "--api", node.url)["transaction_bytes"])] * 2


def test_waiting_asks_by_app_id_through_staging_a_missing_status_and_a_wrapper(ask, node, receipts):
    node.replies[STATUS] = [(200, {"status": "staging"}), (200, {"status": "mempool"}), (404, {"status": "not_found"})]
    node.replies[APP] = [failure(404, "unknown app"), *((200, {"app": each}) for each in receipts)]
    assert ask(*KITS_BET, "--api", node.url, "--wait") == {"success": True, **receipts[1]}


def test_it_waits_for_as_many_confirmations_as_were_asked(ask, node, receipts):
    node.replies[APP] = [(200, receipts[1] | {"confirmations": count}) for count in (0, 1, 2, 3)]
    assert ask(*KITS_BET, "--api", node.url, "--wait", "--confirmations", 2)["confirmations"] == 2
    node.replies[APP] = [(200, {"status": 2})]
    assert "does not say" in ask(*KITS_BET, "--api", node.url, "--wait", "--confirmations", 2, status=2)["error"]


def test_waiting_on_zoobcs_own_node_gives_its_record_of_the_app(ask, cli, node):
    node.replies[APP] = [(200, {"status": 1}), (200, {"status": 2, "paid_payout": 7})]
    assert ask(*KITS_BET, "--api", node.url, "--wait")["app"]["paid_payout"] == 7
    assert "paid_payout: 7" in cli(*KITS_BET, "--api", node.url, "--wait").out


def test_waiting_never_shows_another_bet_that_has_the_same_app_id(ask, node, receipts):
    node.replies[APP] = [(200, receipts[1] | {"transaction_hash": "ab" * 32})]
    node.replies[f"apps/{sha3(bet()).hex()}"] = [(200, receipts[1])]
    assert ask(*KITS_BET, "--api", node.url, "--wait")["transaction_hash"] == sha3(bet()).hex()


@pytest.mark.parametrize(
    ("reply", "status"), [((200, {"status": "mempool"}), 9), (DROP, 9), ((200, {"status": "dropped"}), 6)]
)
def test_a_wait_that_fails_gives_the_hash(ask, node, reply, status):
    node.replies[STATUS] = [reply]
    refusal = ask(*KITS_BET, "--api", node.url, "--wait", "--timeout", 0, status=status)
    assert refusal["transaction_hash"] == sha3(bet()).hex()


def test_an_interrupted_wait_gives_the_hash(cli, node, monkeypatch):
    def interrupt(_seconds):
        raise KeyboardInterrupt

    monkeypatch.setattr("time.sleep", interrupt)
    output = cli(*KITS_BET, "--api", node.url, "--wait")
    assert (output.status, sha3(bet()).hex() in output.err) == (130, True)


def test_a_timeout_that_is_not_a_number_is_refused_before_anything_is_sent(ask, node):
    ask(*BET, "--api", node.url, "--wait", "--timeout", "nan", status=2)
    assert node.asked == []


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST", "127.0.0.1", "127.1"])
def test_loopback_is_never_proxied(ask, node, monkeypatch, host):
    with mock_node() as proxy:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        for name in ("http_proxy", "all_proxy"):
            monkeypatch.setenv(name, proxy.url.removesuffix("/gateway"))
        ask(*BET, "--api", node.url.replace("127.0.0.1", host))
    assert (len(node.posted), proxy.asked) == (1, [])


@pytest.mark.parametrize("url", ["localhost:8080", "http://", "http://[::1", "http://127.0.0.1:99999", "ftp://127.1"])
def test_a_bad_url_is_named(ask, url):
    assert "URL" in ask("pool", "--api", url, status=2)["error"]


def test_a_password_in_the_url_is_not_repeated(ask, node):
    node.replies["pool"] = [DROP]
    assert "hunter2" not in ask("pool", "--api", node.url.replace("//", "//me:hunter2@"), status=9)["error"]


def test_a_url_that_is_refused_is_shown_without_its_password(ask):
    for url in ("http://me:hunter2@localhost:99999", "me:hunter2@localhost:8080", "http://me:hunter2@localhost/?a"):
        assert "hunter2" not in ask("pool", "--api", url, status=2)["error"]


def test_the_log_does_not_show_a_urls_password():
    with in_process(Node(Chain(genesis()).module)) as server:
        output = finish("--log-level", "info", "pool", "--api", server.url.replace("//", "//me:hunter2@"))
    assert (output.status, "api/v1/pool" in output.err, "hunter2" in output.out + output.err) == (0, True, False)


def test_the_node_gets_a_urls_password(ask, monkeypatch):
    logins, answer = [], Mock.answer
    monkeypatch.setattr(
        Mock, "do_GET", lambda request: logins.append(request.headers["Authorization"]) or answer(request)
    )
    with mock_node() as node:
        ask("pool", "--api", node.url.replace("//", "//me:hunter%402@"), status=7)
    assert logins == ["Basic " + b64encode(b"me:hunter@2").decode()]
