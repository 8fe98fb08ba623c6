"""Another implementation, run as a child process and spoken to by the pipe protocol."""

import json
import os
import select
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, cast

from zbc_apps.chain.replies import Json
from zbc_apps.chain.source import parse_json
from zbc_apps.chain.values import Fields, located
from zbc_apps.errors import InputError, VerificationFailed, quoted
from zbc_apps.wire import limits

Send = Callable[[Json], Json]


class CannotStart(InputError):
    pass


class Peer:
    def __init__(self, command: str, timeout: float) -> None:
        """`command` is split as a shell would, and no shell runs it."""
        try:
            self._arguments = shlex.split(command)
        except ValueError as error:
            raise InputError(f"the command {quoted(command)} does not parse: {error}") from None
        if not self._arguments:
            raise InputError("the command is empty")
        self._timeout = timeout
        self._has_replied = False
        self._gave_up = False
        self._shared = ExitStack()
        self._send: Send | None = None

    @contextmanager
    def connect(self, fresh: bool) -> Iterator[Send]:
        """A chain case gets a process of its own, so that it starts with no ledger. The other cases share one."""
        if fresh:
            with self._start() as send:
                yield send
            return
        self._send = self._send or self._shared.enter_context(self._start())
        try:
            yield self._send
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._send = None
        self._shared.close()

    @contextmanager
    def _start(self) -> Iterator[Send]:
        if self._gave_up:
            raise VerificationFailed("not run: the command timed out before its first reply")
        try:
            process = subprocess.Popen(
                self._arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, start_new_session=True
            )
        except OSError as error:
            raise CannotStart(f"cannot run {quoted(self._arguments[0])}: {error.strerror}") from None
        requests, replies = cast("tuple[IO[bytes], IO[bytes]]", (process.stdin, process.stdout))
        os.set_blocking(requests.fileno(), False)
        with process:
            try:
                yield lambda request: self._exchange(requests, replies, request)
                requests.close()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(1)
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)

    def _exchange(self, requests: IO[bytes], replies: IO[bytes], request: Json) -> Json:
        """Writes and reads under one deadline, as a stuck peer can block either."""
        unsent, reply = json.dumps(request, default=str).encode() + b"\n", b""
        deadline = time.monotonic() + self._timeout
        while b"\n" not in reply:
            if (remaining := deadline - time.monotonic()) <= 0 or len(reply) > limits.RECORD_BYTES:
                self._gave_up = not self._has_replied
                raise VerificationFailed(f"timeout: no whole reply within {self._timeout:g} seconds")
            can_read, can_write, _ = select.select([replies], [requests] if unsent else [], [], remaining)
            try:
                unsent = unsent[requests.write(unsent) :] if can_write else unsent
            except BrokenPipeError:
                unsent = b""
            if can_read:
                reply += (data := replies.read(2**20))
                if not data:
                    raise VerificationFailed("the command ended without replying")
        self._has_replied = True
        if reply.strip().strip(b'"') == b"unsupported":
            return {"unsupported": True}
        with located("its reply"):
            return dict(Fields(parse_json(reply)).values)
