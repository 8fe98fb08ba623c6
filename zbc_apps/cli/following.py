"""`replay --follow`: a ledger that keeps up with a host's chain file, and perhaps serves queries."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from zbc_apps.chain.chain_files import read_genesis
from zbc_apps.chain.follow import follow
from zbc_apps.chain.replay import Replay
from zbc_apps.cli.hosting import needing_the_server, until_signalled
from zbc_apps.cli.output import wants_json, warn
from zbc_apps.host.module import Module
from zbc_apps.wire.limits import choose


def keep_up(run: Replay, chain: str, limits: bool, stop: threading.Event) -> None:
    while not stop.is_set():
        run.adopt(genesis := read_genesis(chain, limits=limits))
        run.run(follow(chain, genesis, choose(limits), stop))


@contextmanager
def running(module: Module, host: str, port: int | None, other_names: Sequence[str]) -> Iterator[threading.Event]:
    """Gives the event that says when to stop. With a port, it serves meanwhile."""
    with ExitStack() as stack:
        stop = stack.enter_context(until_signalled())
        if port is not None:
            with needing_the_server():
                from zbc_apps.node.devnet import Node
                from zbc_apps.node.serving import listening, serving
            listener = stack.enter_context(listening(host, port, other_names))
            stack.enter_context(serving(Node(module), listener, stop))
            banner = f"Following the chain, and serving it read-only on {listener.url}"
            warn(banner) if wants_json() else print(banner, flush=True)
        yield stop
