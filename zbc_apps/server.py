"""Serving the HTTP API and the explorer, in a host's web server or in our own. It needs the `server` extra.

`explorer` is the one public name here.
"""

import asyncio
import resource
import socket
import struct
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple, cast

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from zbc_apps.errors import InputError
from zbc_apps.host.module import Module
from zbc_apps.node.app import create_app, read_origin
from zbc_apps.node.view import BalancesOf, Node

__all__ = ["explorer"]

_SECONDS_FOR_A_REQUEST = 10
_SECONDS_FOR_A_READER = 30
_SECONDS_TO_FINISH = 2
_ACCEPTED_AT_ONCE = 8
_QUEUED_BY_THE_KERNEL = 2048


def explorer(
    module: Module, *, hosts: Iterable[str] = (), origins: Iterable[str] = (), balances: BalancesOf | None = None
) -> ASGIApp:
    """The read-only API, the explorer and `/metrics` on a host's own module, as an ASGI application.

    It can be mounted under any path. It answers to the loopback names, and to those in `hosts`. Pages from the
    `origins` may call its API. Any thread may ask `balances` for an account's amounts, by token.
    """
    hosts, origins = ([given] if isinstance(given, str) else given for given in (hosts, origins))
    return create_app(Node(module, balances), hosts, origins)


class Listener(NamedTuple):
    socket: socket.socket
    host: str
    other_names: Sequence[str]
    origins: Sequence[str]

    @property
    def url(self) -> str:
        return "http://{}:{}".format(f"[{self.host}]" if ":" in self.host else self.host, self.socket.getsockname()[1])


@contextmanager
def listening(host: str, port: int, other_names: Sequence[str], origins: Sequence[str] = ()) -> Iterator[Listener]:
    origins = [read_origin(each) for each in origins]  # a bad one is refused before a ledger is made
    try:
        opened = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"cannot listen on {host} port {port}: {error.strerror}") from None
    with opened:
        opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply's body waits 40 ms for an ACK
        yield Listener(opened, host, other_names, origins)


@contextmanager
def serving(node: Node, listener: Listener, stop: threading.Event) -> Iterator[None]:
    """On another thread, for as long as the body runs. If the server fails, `stop` is set."""
    server = _Server(node, listener)
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(server.run, [listener.socket])
        running.add_done_callback(lambda _: stop.set())
        try:
            yield
        finally:
            server.should_exit = True
        running.result()


@contextmanager
def serving_replica(
    module: Module, host: str, port: int, names: Sequence[str], stop: threading.Event, origins: Sequence[str] = ()
) -> Iterator[str]:
    """Serve a module that follows a chain file. Gives the URL."""
    with listening(host, port, names, origins) as listener, serving(Node(module, is_replica=True), listener, stop):
        yield listener.url


class _Connection(H11Protocol):
    """It is closed if its client keeps it waiting. Uvicorn times a connection only between two requests, and its
    `limit_concurrency` closes none: it lets idle ones shut everybody else out.
    """

    waiting_since = 0.0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.waiting_since = time.monotonic()
        if len(self.connections) > _most_connections():
            waiting = (each for each in _still_open(self.connections) if each.patience)
            min(waiting, key=lambda each: each.waiting_since).transport.abort()

    def on_response_complete(self) -> None:
        self.waiting_since = time.monotonic()
        super().on_response_complete()

    def resume_writing(self) -> None:
        self.waiting_since = time.monotonic()
        super().resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        if self.is_replying and exc is None:  # a reset, since under HTTP/1.0 a close is how a whole reply ends
            no_lingering = struct.pack("ii", 1, 0)
            self.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, no_lingering)
        super().connection_lost(exc)

    @property
    def is_replying(self) -> bool:
        return self.cycle is not None and self.cycle.response_started and not self.cycle.response_complete

    @property
    def patience(self) -> float | None:
        """How many seconds it waits for its client, or None while the client is waiting for the node."""
        if self.transport.get_write_buffer_size():
            return _SECONDS_FOR_A_READER
        has_request = self.cycle is not None and not (self.cycle.more_body or self.cycle.response_complete)
        return None if has_request else _SECONDS_FOR_A_REQUEST


class _Server(uvicorn.Server):
    def __init__(self, node: Node, listener: Listener) -> None:
        self._node = node
        config = uvicorn.Config(
            create_app(node, (listener.host, *listener.other_names), listener.origins),
            http=_Connection,
            backlog=_ACCEPTED_AT_ONCE,
            log_level="error",  # a warning is a client's bad request, and no client may fill the log
            lifespan="off",
            ws="none",
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """asyncio takes one number both for the kernel's queue and for how many it accepts before any can be closed."""
        await super().startup(sockets)
        for listener in sockets or ():
            listener.listen(_QUEUED_BY_THE_KERNEL)

    async def on_tick(self, counter: int) -> bool:
        now = time.monotonic()
        for connection in _still_open(self.server_state.connections):
            if (patience := connection.patience) is None:
                connection.waiting_since = now
            elif now - connection.waiting_since > patience:
                connection.transport.abort()
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Streams are broken off, and other long queries are refused. Short ones have a moment to finish."""

        def break_off(everything: bool) -> None:
            for connection in _still_open(self.server_state.connections):
                if everything or connection.is_replying:
                    connection.transport.abort()

        break_off(everything=False)
        await asyncio.sleep(0.01)  # the streams hear of that first, and so end quietly
        self._node.is_stopping = True
        asyncio.get_running_loop().call_later(_SECONDS_TO_FINISH, break_off, True)
        await super().shutdown(sockets)


def _still_open(connections: Iterable[object]) -> Iterator[_Connection]:
    """A connection that is closing with bytes unsent stays open until they are read."""
    for each in cast("Iterable[_Connection]", connections):
        if each.transport.get_write_buffer_size() or not each.transport.is_closing():
            yield each


def _most_connections() -> int:
    """The ledger needs the other descriptors."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return 1000 if limit == resource.RLIM_INFINITY else min(1000, limit // 3)
