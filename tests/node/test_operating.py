"""A running node's queries, metrics and connections; and a host's own."""

import re
import resource
import shutil
import socket
import socketserver
import subprocess
import threading
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.commands import code_block, finish, start
from tests.kit import ALICE, BOB, Chain, bet, genesis
from tests.node.devnet import Devnet, hosted, serving
from zbc_apps import HostDatabase, Module, read_blocks, read_genesis
from zbc_apps.node import devnet
from zbc_apps.node.host import Host
from zbc_apps.node.mempool import Mempool
from zbc_apps.server import explorer


@pytest.fixture
def ledger(indebted):
    return indebted.parent / "db"


@pytest.fixture(scope="module")
def replica(indebted, tmp_path_factory):
    directory = tmp_path_factory.mktemp("replica") / "db"
    shutil.copytree(indebted.parent / "db", directory)
    with serving(directory, "--read-only") as node:
        yield node


@pytest.mark.parametrize(
    "command",
    [
        "pool",
        "bets",
        "bets --game dice --token 0 --from 5 --to 30 --limit 7",
        "bets --status owed",
        "stats --by producer --since 2026-01-01 --until 2026-01-01",
        "fairness",
        "audit",
        "quote slots",
        "snapshot digest",
        "snapshot digest --state-only --height 35",
    ],
)
def test_a_command_answers_alike_from_a_directory_and_from_a_running_node(ask, cli, ledger, replica, command):
    assert ask(*command.split(), "--api", replica.url) == ask(*command.split(), "--db", ledger)
    assert cli(*command.split(), "--api", replica.url) == cli(*command.split(), "--db", ledger)


@pytest.mark.parametrize("command", ["export", "snapshot export", "snapshot export --state-only --height 36"])
def test_a_live_backup_has_the_same_bytes(ask, ledger, replica, tmp_path, command):
    replies = [
        ask(*command.split(), tmp_path / way, f"--{way}", at) for way, at in (("db", ledger), ("api", replica.url))
    ]
    assert replies[0] == replies[1]
    assert (tmp_path / "db").read_bytes() == (tmp_path / "api").read_bytes()


def test_refusals_have_the_same_codes_over_the_api(ask, generated, ledger, replica, tmp_path):
    block = next(read_blocks(generated))
    for source in (("--db", ledger), ("--api", replica.url)):
        refusal = ask("check", block.transactions[0].hex(), "--now", block.header.timestamp, *source, status=6)
        assert refusal["code"] == "duplicate_transaction"
        ask("snapshot", "export", tmp_path / "file", "--height", 41, *source, status=2)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("command", [["bets"], ["export", "out"], ["snapshot", "export", "out"]])
def test_an_answer_that_breaks_off_is_a_failure_and_leaves_no_file(ask, replica, tmp_path, monkeypatch, command):
    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", replica.port)) as node, node.makefile("rb") as reply:
                node.sendall(self.request.recv(10_000))
                self.request.sendall(reply.read(70_000))

    monkeypatch.chdir(tmp_path)
    with socketserver.TCPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever).start()
        try:
            ask(*command, "--api", f"http://127.0.0.1:{relay.server_address[1]}", status=9)
        finally:
            relay.shutdown()
    assert list(tmp_path.iterdir()) == []


def test_metrics_are_in_prometheuss_format(ask, ledger, replica):
    families = text_string_to_metric_families(replica.request("GET", "/metrics")[1])
    samples = {(each.name, each.labels.get("token")): each.value for family in families for each in family.samples}
    assert (samples["zbc_apps_height", None], samples["zbc_apps_blocks_committed_total", None]) == (40, 0)
    for token, pool in ask("pool", "--db", ledger)["pools"].items():
        assert samples["zbc_apps_pool_owed", token] == int(pool["owed"])


def test_logging_is_silent_unless_asked_for(generated):
    assert finish("replay", generated).err == ""
    assert "INFO committed block 40" in finish("--log-level", "info", "replay", generated).err


def test_the_manuals_host_mounts_the_explorer_under_a_path():
    chain, names = Chain(), {}
    chain.add(bet())
    exec(
        code_block("operating.md", "explorer("),
        {"apps": chain.module, "bank": SimpleNamespace(balances=lambda _: {})},
        names,
    )
    with chain.module, hosted(names["site"]) as client:
        chain.idle()
        assert client.get("/bets/api/v1/pool").json()["height"] == 3
        assert client.get("/bets/api/v1/apps/1").json()["code"] == 404
        assert "after 1 drawn bet" in client.get("/bets/house").text
        links = set(re.findall(r'(?:href|action)="(/[^"]*)"', client.get("/bets/").text)) - {"/bets/search"}
        assert {link.startswith("/bets/") and client.get(link).status_code for link in links} == {200}
        assert (client.get("/bets/metrics").status_code, client.get("/bets/place").status_code) == (200, 404)


def test_a_host_gives_its_explorer_its_own_balances():
    chain, held = Chain(), {ALICE.account: {0: 1234 * 10**8, -5: 77}}
    with hosted(explorer(chain.module)) as client:
        assert "its host's" in client.get(f"/api/v1/accounts/{ALICE.account.hex()}").json()["error"]
    with hosted(explorer(chain.module, balances=lambda account: held.get(account, {}))) as client:
        alices, bobs = (client.get(f"/api/v1/accounts/{each.account.hex()}").json() for each in (ALICE, BOB))
        assert (alices["spendable_balance"], alices["tokens"]["-5"]) == (1234 * 10**8, "77")
        assert "account does not exist" in bobs["error"]
        assert "1,234" in client.get(f"/accounts/{ALICE.account.hex()}").text
        assert "no bets and no balance" in client.get(f"/accounts/{BOB.account.hex()}").text


@pytest.mark.filterwarnings("ignore:Using `httpx` with")  # it would prefer httpx2, which nothing else here needs
def test_the_explorer_starts_under_starlettes_test_client():
    from starlette.testclient import TestClient

    with TestClient(explorer(Chain().module), "http://localhost") as client:
        assert client.get("/api/v1/pool").json()["height"] == 0


@pytest.mark.parametrize("prefix", ["apps/", "hex:617070732f"])
def test_the_commands_open_a_stopped_hosts_database(ask, indebted, host_database, root, tmp_path, prefix):
    host_database.put(b"host/own", b"record")
    with Module(HostDatabase(host_database, b"apps/"), read_genesis(indebted)) as module:
        for block in read_blocks(indebted):
            module.apply_block(block, trust=True)
    ask("pool", "--db", tmp_path / "host", "--prefix", prefix, status=9)
    host_database.close()
    assert "--prefix" in ask("pool", "--db", tmp_path / "host", status=2)["error"]
    ask("pool", "--db", tmp_path / "host", "--prefix", "other/", status=7)
    for command in (["pool"], ["audit"], ["snapshot", "digest"], ["replay", indebted], ["prune", "--keep", 1440]):
        assert ask(*command, "--db", tmp_path / "host", "--prefix", prefix)["root"] == root
    with serving(tmp_path / "host", "--prefix", prefix, "--read-only") as node:
        assert node.get("pool")["root"] == root
    with type(host_database)(str(tmp_path / "host")) as database:
        assert {key for key, _ in database if not key.startswith(b"apps/")} == {b"host/own"}


def test_idle_connections_neither_starve_a_client_nor_fill_the_log(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    arguments = "serve", "--db", tmp_path, "--port", 0, "--block-time", 0.05
    with ExitStack() as stack:
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "preexec_fn": limit}
        process = stack.enter_context(start(*arguments, **options))
        stack.callback(process.terminate)
        node = Devnet(process)
        idle = [stack.enter_context(socket.create_connection(("127.0.0.1", node.port), 60)) for _ in range(300)]
        idle[-1].sendall(b"GET / HTTP/1.1\r\nHost: local")
        assert node.settled(node.post(node.payload())["transaction_hash"])["status"] in ("paid", "lost")
        assert idle[0].recv(1) == b""
        process.terminate()
        assert process.stderr.read() == ""


def test_a_long_query_waits_while_a_block_is_made(monkeypatch, tmp_path):
    Module(tmp_path, genesis()).close()
    node, during = devnet.Devnet(Host(tmp_path), Mempool(None)), []
    items = node.giving_way(iter(time.monotonic, None))
    query = threading.Thread(target=lambda: during.append(next(items)))

    def mine(*_arguments):
        query.start()
        query.join(0.2)
        assert not during
        return []

    monkeypatch.setattr(node, "_mine", mine)
    node.produce_block()
    query.join()
    assert during
    node.host.close()
