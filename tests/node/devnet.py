"""A real `zbc-apps serve` on a free loopback port."""

import http.client
import json
import re
import socket
import subprocess
import threading
import time
from contextlib import closing, contextmanager

import httpx
import uvicorn

from tests.commands import start
from zbc_apps.node.devnet import TEST_ACCOUNTS
from zbc_apps.node.directory import open_devnet
from zbc_apps.server import listening
from zbc_apps.server import serving as serve_node
from zbc_apps.tools import sign_bet, transaction_payload


class Client:
    def __init__(self, url):
        self.url, self.port = url, int(url.rpartition(":")[2])
        self.genesis_hash = bytes.fromhex(self.get("node/info")["genesis_hash"])

    def request(self, method, path, body=None, **headers):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def get(self, path, status=200):
        found, text = self.request("GET", f"/api/v1/{path}")
        assert found == status, text
        return json.loads(text)

    def post(self, payload, status=202):
        found, text = self.request("POST", "/api/v1/transactions", json.dumps(payload))
        assert found == status, text
        return json.loads(text)

    def now(self):
        return max(int(time.time()), self.get("blocks/latest")["timestamp"])

    def payload(self, words="coin heads", stake=10**8, signer=TEST_ACCOUNTS[0], **options):
        options = {"timestamp": int(time.time())} | options
        return transaction_payload(sign_bet(signer, self.genesis_hash, words, stake=stake, **options))

    def wait_until_not(self, path, *statuses):
        deadline = time.monotonic() + 60
        while (reply := self.get(path))["status"] in statuses:
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return reply

    def settled(self, transaction_hash):
        self.wait_until_not(f"transactions/{transaction_hash}/status", "mempool")
        return self.wait_until_not(f"apps/{transaction_hash}", "pending")


class Devnet(Client):
    def __init__(self, process):
        self.process = process
        super().__init__(re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0])


@contextmanager
def serving(db, *flags, block_time=0.05):
    arguments = "serve", "--db", db, "--port", 0, "--block-time", block_time, *flags
    with start(*arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Devnet(process)
        finally:
            process.terminate()
    assert process.returncode in (0, -9)


@contextmanager
def in_process(node):
    """The same web server, on a node that the test holds."""
    with listening("127.0.0.1", 0, ()) as listener, serve_node(node, listener, threading.Event()):
        yield Client(listener.url)


@contextmanager
def hosted(app, path=""):
    """A client of an application that runs in a host's own web server."""
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="on"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}{path}"
        try:
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def paused(db, genesis=None, loss_limit=None):
    """A devnet in this process, which makes a block only when it is told to."""
    with open_devnet(db, genesis, loss_limit) as node, in_process(node) as client:
        client.node = node
        yield client
