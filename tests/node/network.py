"""A real CometBFT network on loopback, each node a `zbc-apps cometbft run`."""

import itertools
import os
import random
import re
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import httpx

from tests.commands import start
from tests.node.devnet import Client
from zbc_apps.node.engine import open_node
from zbc_apps.node.homes import make_homes
from zbc_apps.tools import Signer

QUICK_ROUNDS = 'timeout_propose = "500ms"\ntimeout_prevote = "100ms"\ntimeout_precommit = "100ms"\n'


def until(condition, seconds=90):
    """Gives the first true value. A node that is not listening yet counts as false."""
    deadline = time.monotonic() + seconds
    while True:
        with suppress(ConnectionError, httpx.TransportError):
            if value := condition():
                return value
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.03)


def free_ports(nodes):
    """Below the range that the system hands out, so that no outgoing connection takes one meanwhile."""
    while True:
        first = random.SystemRandom().randrange(10_000, 26_000, 100)
        with suppress(OSError), ExitStack() as stack:
            for node, offset in itertools.product(range(nodes), range(4)):
                stack.enter_context(socket.create_server(("127.0.0.1", first + 10 * node + offset)))
            return first


def configure(home, section, lines):
    path = home.path / "config" / "config.toml"
    path.write_text(re.sub(rf"^\[{section}\]\n", lambda heading: heading[0] + lines, path.read_text(), flags=re.M))


def rpc(home, method, **parameters):
    call = {"jsonrpc": "2.0", "id": 0, "method": method, "params": parameters}
    reply = httpx.post(home.rpc, json=call, trust_env=False, timeout=60, verify=False).json()
    return reply.get("result") or reply["error"]


class Network:
    def __init__(self, directory, nodes, genesis=None, block_time=0.1, consensus=QUICK_ROUNDS):
        self.port = free_ports(nodes + 1)
        self.homes = make_homes(directory, nodes, self.port, genesis, block_time, [])
        self.keys = [] if genesis else (directory / "keys").read_text().split()
        self.signers = [Signer(bytes.fromhex(key)) for key in self.keys]
        self.processes = {}
        for home in self.homes:
            configure(home, "consensus", consensus)

    def start(self, *numbers, flags=(), **options):
        for number in numbers:
            arguments = "cometbft", "run", self.homes[number].path, *flags
            self.processes[number] = start(*arguments, stdout=subprocess.DEVNULL, start_new_session=True, **options)

    def api(self, number):
        return until(lambda: Client(f"http://127.0.0.1:{self.homes[number].api_port}"))

    def height(self, number):
        assert self.processes[number].poll() is None
        return self.api(number).get("blocks/latest")["height"]

    def reach(self, height, *numbers):
        for number in numbers:
            until(lambda: self.height(number) >= height)  # noqa: B023

    def roots(self, height, *numbers):
        self.reach(height, *numbers)
        return {self.api(number).get(f"blocks/{height}")["root"] for number in numbers}

    def signal(self, kind, *numbers):
        """To each node and its engine."""
        for number in numbers:
            with suppress(ProcessLookupError):
                os.killpg(self.processes[number].pid, kind)

    def kill(self, *numbers):
        self.signal(signal.SIGKILL, *numbers)
        for number in numbers:
            self.processes.pop(number).communicate()

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        self.kill(*self.processes)


@contextmanager
def in_this_process(home):
    """A node whose application a test can reach into. `engine` is the future of its engine's run."""
    stop = threading.Event()
    with open_node(home, None) as node, ThreadPoolExecutor(1) as thread:
        node.engine = thread.submit(node.run_engine, stop, print)
        try:
            yield node
        finally:
            stop.set()
