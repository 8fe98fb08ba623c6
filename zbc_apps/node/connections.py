"""Connections that send nothing are closed, so that they cannot use up the process's file descriptors."""

import asyncio
import resource
import socket
from typing import ClassVar

import h11
import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

_SECONDS_FOR_A_REQUEST = 10
_SECONDS_FOR_A_STALLED_READER = 600
_ACCEPTED_AT_ONCE = 8
_QUEUED_BY_THE_KERNEL = 2048


def _most_connections() -> int:
    """The ledger needs the other descriptors."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return 1000 if limit == resource.RLIM_INFINITY else min(1000, limit // 3)


class _ImpatientProtocol(H11Protocol):
    _waiting: ClassVar[dict["_ImpatientProtocol", asyncio.TimerHandle]] = {}
    """The connections that wait for their client, the longest first."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._wait(_SECONDS_FOR_A_REQUEST)
        if len(self.connections) > _most_connections():
            next(iter(self._waiting))._give_up()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._stop_waiting_if_asked()

    def on_response_complete(self) -> None:
        self._wait(_SECONDS_FOR_A_REQUEST)
        super().on_response_complete()
        self._stop_waiting_if_asked()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._wait(_SECONDS_FOR_A_STALLED_READER)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._stop_waiting_if_asked()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def _wait(self, seconds: float) -> None:
        self._stop_waiting()
        seconds = _SECONDS_FOR_A_STALLED_READER if self.transport.get_write_buffer_size() else seconds
        self._waiting[self] = self.loop.call_later(seconds, self._give_up)

    def _stop_waiting_if_asked(self) -> None:
        if self.conn.their_state in (h11.DONE, h11.MUST_CLOSE) and not self.cycle.response_complete:
            self._stop_waiting()

    def _stop_waiting(self) -> None:
        if timer := self._waiting.pop(self, None):
            timer.cancel()

    def _give_up(self) -> None:
        self._stop_waiting()
        self.transport.abort()


class Server(uvicorn.Server):
    def __init__(self, app: object) -> None:
        config = uvicorn.Config(
            app,  # type: ignore[arg-type]
            http=_ImpatientProtocol,
            backlog=_ACCEPTED_AT_ONCE,
            log_level="warning",
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=5,
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """asyncio takes one number both for the kernel's queue and for how many it accepts before any can be closed."""
        await super().startup(sockets)
        for listener in sockets or ():
            listener.listen(_QUEUED_BY_THE_KERNEL)
