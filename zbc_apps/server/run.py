"""Starting and stopping: the socket, the ledger, the block producer and the web server."""

import signal
import socket
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import uvicorn

from zbc_apps import Genesis, InputError, Module, NotFound
from zbc_apps.devnet import mempool
from zbc_apps.devnet.keys import TEST_ACCOUNTS, TEST_KEYS, new_genesis
from zbc_apps.devnet.node import Node
from zbc_apps.server.app import create_app
from zbc_apps.tools import format_address


def run_server(
    directory: str,
    genesis: Genesis | None,
    host: str,
    port: int,
    other_names: Sequence[str],
    block_time: float | None,
    loss_limit: int = 0,
) -> None:
    """With no block time, it only reads."""
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))
        if block_time is None:
            node = Node(stack.enter_context(Module(directory)), None)
        else:
            module = stack.enter_context(_open_devnet(Path(directory), genesis, loss_limit))
            node = Node(module, stack.enter_context(closing(mempool.Mempool(Path(directory)))))
        config = uvicorn.Config(
            create_app(node, host, other_names),
            log_level="warning",
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=5,
        )
        server = uvicorn.Server(config)
        # Uvicorn raises the signal again once it has stopped; the ledger must still be closed in order.
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, server.handle_exit))
        print(_banner(node, host, listener.getsockname()[1], block_time), flush=True)
        if block_time is None:
            server.run([listener])
        else:
            _serve_and_produce(server, listener, node, block_time)


def _serve_and_produce(server: uvicorn.Server, listener: socket.socket, node: Node, block_time: float) -> None:
    stopping = threading.Event()

    def produce() -> None:
        due = time.monotonic() + block_time
        while not stopping.wait(max(0, due - time.monotonic())):
            due = time.monotonic() + block_time
            node.produce_block()

    with ThreadPoolExecutor(1) as thread:
        producer = thread.submit(produce)
        # A node that cannot make blocks must not go on accepting bets.
        producer.add_done_callback(lambda _: setattr(server, "should_exit", True))
        try:
            server.run([listener])
        finally:
            stopping.set()
        producer.result()


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"cannot listen on {host} port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply's body waits 40 ms for an ACK
    return listener


def _open_devnet(directory: Path, genesis: Genesis | None, loss_limit: int) -> Module:
    if genesis is not None:
        return Module(directory, genesis)
    with suppress(NotFound):
        module = Module(directory)
        if loss_limit not in (0, module.genesis.rules.loss_limit_basis_points):
            module.close()
            raise InputError(f"the devnet in {directory} was started with another loss limit; give a new directory")
        if (directory / mempool.FILE_NAME).exists() or module.tip.height == module.genesis.height:
            return module
        module.close()
        raise InputError(
            f"the ledger in {directory} is not a devnet's, and new blocks would fork it from its chain. "
            "Explore it with --read-only, or give its --genesis to build on it anyway"
        )
    return Module(directory, new_genesis(loss_limit))


def _banner(node: Node, host: str, port: int, block_time: float | None) -> str:
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    if block_time is None:
        return f"Exploring a ledger, read-only, on {url}"
    genesis = node.module.genesis
    lines = [
        f"A one-process devnet with play money is on {url}",
        f"Genesis {genesis.genesis_hash.hex()}, height {node.module.tip.height}, a block every {block_time:g} s",
    ]
    funded = [
        f"{format_address(signer.account)}  ZBC_KEY={key.hex()}"
        for signer, key in zip(TEST_ACCOUNTS, TEST_KEYS, strict=True)
        if genesis.balances is None or signer.account in genesis.balances
    ]
    heading = "Test accounts (their keys are public):" if funded else "This genesis funds none of the test accounts."
    return "\n".join([*lines, heading, *funded])
