"""Starting and stopping: the socket, the web server and the block producer."""

import socket
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

from zbc_apps import InputError
from zbc_apps.analysis.bookkeeper import Bookkeeper
from zbc_apps.node.app import create_app
from zbc_apps.node.connections import Server
from zbc_apps.node.devnet import Node
from zbc_apps.node.keys import TEST_ACCOUNTS, TEST_KEYS
from zbc_apps.tools import format_address


class Listener(NamedTuple):
    socket: socket.socket
    host: str
    other_names: Sequence[str]

    @property
    def url(self) -> str:
        return "http://{}:{}".format(f"[{self.host}]" if ":" in self.host else self.host, self.socket.getsockname()[1])


@contextmanager
def listening(host: str, port: int, other_names: Sequence[str]) -> Iterator[Listener]:
    try:
        opened = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"cannot listen on {host} port {port}: {error.strerror}") from None
    with opened:
        opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply's body waits 40 ms for an ACK
        yield Listener(opened, host, other_names)


@contextmanager
def serving(node: Node, listener: Listener, stop: threading.Event) -> Iterator[None]:
    """On another thread, for as long as the body runs. If the server fails, `stop` is set."""
    bookkeeper = Bookkeeper(node.module, node.give_way)
    bookkeeper.start()
    server = Server(create_app(node, bookkeeper, (listener.host, *listener.other_names)))
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(server.run, [listener.socket])
        running.add_done_callback(lambda _: stop.set())
        try:
            yield
        finally:
            server.should_exit = True
        running.result()


def produce_blocks(node: Node, block_time: float, stop: threading.Event) -> None:
    """A long query gets a turn between two blocks, even if they take all of the block time."""
    due = time.monotonic() + block_time
    while not stop.wait(max(block_time / 10, due - time.monotonic())):
        due = time.monotonic() + block_time
        node.produce_block()


def banner(node: Node, url: str, block_time: float) -> str:
    if node.mempool is None:
        return f"Exploring a ledger, read-only, on {url}"
    genesis_hash, height = node.module.genesis.genesis_hash, node.module.tip.height
    lines = [
        f"A one-process devnet with play money is on {url}",
        f"Genesis {genesis_hash.hex()}, height {height}, a block every {block_time:g} s",
    ]
    funded = [
        f"{format_address(signer.account)}  ZBC_KEY={key.hex()}"
        for signer, key in zip(TEST_ACCOUNTS, TEST_KEYS, strict=True)
        if node.balances(signer.account) != {}
    ]
    heading = "Test accounts (their keys are public):" if funded else "This genesis funds none of the test accounts."
    return "\n".join([*lines, heading, *funded])
