"""No client stops a node: long queries are counted, and end with their client or with the server."""

import asyncio
import http.client
import itertools
import resource
import socket
import subprocess
import time
from contextlib import ExitStack, closing

import pytest

from tests.chain.test_kills import wait_for
from tests.commands import start
from tests.kit import ALICE, GENESIS_HASH, NOW, Chain, bet
from tests.node.devnet import Devnet, in_process, paused
from zbc_apps import Reader, StorageError
from zbc_apps.chain.chain_files import write_chain
from zbc_apps.host.history import History
from zbc_apps.node import query_routes
from zbc_apps.node.view import Node
from zbc_apps.server import explorer
from zbc_apps.tools import sign_bet

STREAMS = ["snapshot", "bets.jsonl", "chain"]
SUMS = ["stats", "fairness", "snapshot/digest"]


class Endless:
    """A ledger whose history has no end. It counts the queries that are reading it."""

    def __init__(self, monkeypatch):
        self.chain, self.readers, self.most = Chain(), set(), None
        self.chain.add(bet())
        self.node, found = Node(self.chain.module), self.chain.bet(bet())
        monkeypatch.setattr(History, "bets", lambda *_, **__: self.repeat(found))
        monkeypatch.setattr(Reader, "blocks", lambda *_: self.repeat(self.chain.blocks[0]))
        monkeypatch.setattr(Reader, "export_snapshot", self.export)

    def export(self, out, **_):
        for piece in self.repeat(bytes(1000)):
            out.write(piece)

    def repeat(self, item):
        self.readers.add(reader := object())
        try:
            yield from itertools.islice(itertools.repeat(item), self.most)
            raise StorageError("the disk failed")
        finally:
            self.readers.discard(reader)

    def wait_for(self, readers):
        deadline = time.monotonic() + 20
        while len(self.readers) != readers:
            assert time.monotonic() < deadline
            time.sleep(0.005)


@pytest.fixture
def endless(monkeypatch):
    ledger = Endless(monkeypatch)
    yield ledger
    ledger.most = 0
    ledger.chain.module.close()


def asking(server, path, version="1.1"):
    client = socket.socket()
    client.settimeout(20)
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.connect(("127.0.0.1", server.port))
    client.sendall(f"GET /api/v1/{path} HTTP/{version}\r\nHost: localhost\r\n\r\n".encode())
    return client


def reply_to(client):
    (response := http.client.HTTPResponse(client)).begin()
    return closing(response)


@pytest.mark.parametrize("path", STREAMS + SUMS)
def test_the_work_stops_when_its_client_leaves(endless, capfd, path):
    with in_process(endless.node) as server:
        for _ in range(query_routes.MOST_LONG_QUERIES + 1):
            with asking(server, path):
                endless.wait_for(1)
            endless.wait_for(0)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("stream", STREAMS)
def test_streams_count_among_the_long_queries(endless, stream):
    with in_process(endless.node) as server, ExitStack() as clients:
        for _ in range(query_routes.MOST_LONG_QUERIES):
            clients.enter_context(asking(server, stream))
        endless.wait_for(query_routes.MOST_LONG_QUERIES)
        for path in [*STREAMS, *SUMS, "audit"]:
            with asking(server, path) as client, reply_to(client) as reply:
                assert reply.status == 503  # first, as a stream that was let in has no end
                assert b"long queries" in reply.read()
        assert server.get("node/info")["height"] == 1


def test_a_stalled_stream_is_closed_and_a_slow_one_is_not(endless, monkeypatch, capfd):
    monkeypatch.setattr("zbc_apps.server._SECONDS_FOR_A_READER", 0.5)
    with in_process(endless.node) as server, asking(server, "snapshot") as stalled, asking(server, "snapshot") as slow:
        endless.wait_for(2)
        deadline = time.monotonic() + 1
        while len(endless.readers) == 2 or time.monotonic() < deadline:
            assert slow.recv(2**16)
            assert time.monotonic() < deadline + 20
        assert len(endless.readers) == 1
        with pytest.raises(ConnectionResetError), reply_to(stalled) as reply:
            reply.read()
    assert capfd.readouterr().err == ""


def test_a_connection_that_sends_no_whole_request_is_closed(endless, monkeypatch):
    monkeypatch.setattr("zbc_apps.server._SECONDS_FOR_A_REQUEST", 0.2)
    starts = b"", b"GET / HTTP/1.1\r\nHost: local", b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n1"
    with in_process(endless.node) as server, ExitStack() as stack:
        clients = [stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 20)) for _ in starts]
        for client, sent in zip(clients, starts, strict=True):
            client.sendall(sent)
        assert [client.recv(1) for client in clients] == [b""] * 3


def test_a_server_that_stops_answers_503_and_breaks_its_streams_quietly(endless, capfd):
    with ExitStack() as clients:
        with in_process(endless.node) as server:
            paths = "stats", "snapshot/digest", "snapshot", "bets.jsonl"
            asked = [clients.enter_context(asking(server, path)) for path in paths]
            streams = [clients.enter_context(reply_to(client)) for client in asked[2:]]
            endless.wait_for(4)
        for client in asked[:2]:
            with reply_to(client) as reply:
                assert (reply.status, b"stopping" in reply.read()) == (503, True)
        for reply in streams:
            with pytest.raises(ConnectionResetError):
                reply.read()
    assert (endless.readers, capfd.readouterr().err) == (set(), "")


@pytest.mark.parametrize("version", ["1.0", "1.1"])
@pytest.mark.parametrize("path", STREAMS)
def test_a_stream_that_fails_halfway_does_not_look_complete(endless, path, version):
    endless.most = 300
    with in_process(endless.node) as server, asking(server, path, version) as client:  # noqa: SIM117
        with pytest.raises(ConnectionResetError), reply_to(client) as reply:
            reply.read()


def mounted_stream(endless, send):
    """As a host's own web server would ask for it, which closes nothing by itself."""
    unread = [{"type": "http.request"}]
    request = {"method": "GET", "path": "/api/v1/snapshot", "query_string": b"", "headers": [(b"host", b"localhost")]}

    async def receive():
        return unread.pop() if unread else await asyncio.Future()

    asyncio.run(explorer(endless.chain.module)({"type": "http", "http_version": "1.0", **request}, receive, send))


def test_a_mounted_explorer_gives_up_on_a_stalled_stream(endless, monkeypatch):
    async def send(message):
        if message["type"] == "http.response.body":
            await asyncio.Future()

    monkeypatch.setattr(query_routes, "_SECONDS_FOR_A_CHUNK", 0.05)
    with pytest.raises(TimeoutError):
        mounted_stream(endless, send)
    assert endless.readers == set()


def test_a_mounted_explorer_says_where_a_stream_broke_off(endless):
    endless.most, sent = 300, asyncio.LifoQueue()
    with pytest.raises(RuntimeError, match="response already started"):
        mounted_stream(endless, sent.put)
    assert b"broke off" in sent.get_nowait()["body"]


def test_a_mempool_that_cannot_be_written_is_a_503(tmp_path):
    with paused(tmp_path) as server:
        server.node.mempool._database.execute("PRAGMA query_only = ON")
        assert "mempool" in server.post(server.payload(), 503)["error"]


@pytest.fixture
def bulky(tmp_path):
    """The options for a ledger whose streams are too long for a socket's buffers."""
    chain = Chain(location=tmp_path / "db")
    for stake in range(1, 41):
        chain.add(sign_bet(ALICE, GENESIS_HASH, "slots", stake=stake, timestamp=NOW, message=bytes(250_000)))
    chain.module.close()
    write_chain(tmp_path / "genesis", chain.genesis, [])
    return "--db", tmp_path / "db", "--genesis", tmp_path / "genesis"


def test_clients_that_stop_reading_stop_no_block_and_no_shutdown(bulky):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "preexec_fn": limit}
    with ExitStack() as stack:
        process = stack.enter_context(start("serve", *bulky, "--port", 0, "--block-time", 0.05, **options))
        stack.callback(process.kill)
        node = Devnet(process)
        clients = [stack.enter_context(asking(node, "snapshot")) for _ in range(82)]
        assert sorted(client.recv(12)[-3:] for client in clients) == [b"200"] * 4 + [b"503"] * 78
        height = node.get("node/info")["height"]
        wait_for(lambda: node.get("node/info")["height"] > height + 2)
        process.terminate()
        assert (process.wait(20), process.stderr.read()) == (0, "")
