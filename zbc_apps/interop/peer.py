"""Another implementation, run as a child process and spoken to by the pipe protocol."""

import json
import os
import select
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Self, cast

from zbc_apps.chain.output import on_fatal_signals
from zbc_apps.chain.replies import Json
from zbc_apps.chain.source import parse_json
from zbc_apps.chain.values import Fields
from zbc_apps.errors import InputError, VerificationFailed, quoted
from zbc_apps.wire import limits

Send = Callable[[Json], Json]

_LAST_OUTPUT_BYTES = 2000
_POLL_SECONDS = 0.005
"""A program's children can hold its streams open, so only polling shows that it has ended."""


class CannotStart(InputError):
    pass


class Broken(VerificationFailed):
    """The program died, or wrote something that is not a reply."""


class Stuck(Broken):
    """The program used up the time or the space that a reply may take."""


class Peer:
    """A context manager. At its end, however that comes, nothing in the program's process group is left running."""

    def __init__(self, command: str, timeout: float) -> None:
        """`command` is split as a shell would, and no shell runs it."""
        try:
            self.arguments = shlex.split(command)
        except ValueError as error:
            raise InputError(f"the command {quoted(command)} does not parse: {error}") from None
        if not self.arguments:
            raise InputError("the command is empty")
        self._timeout = timeout
        self._seconds_to_exit = 2.0
        self._shared = ExitStack()
        self._send: Send | None = None

    def __enter__(self) -> Self:
        self._resources = ExitStack()
        self._resources.enter_context(on_fatal_signals(lambda number, _frame: sys.exit(128 + number)))
        self._resources.callback(self._shared.close)
        return self

    def __exit__(self, *_exception: object) -> None:
        self._resources.close()

    @contextmanager
    def connect(self, fresh: bool) -> Iterator[Send]:
        """A chain gets a process of its own, so that it starts with no ledger. The other cases share one."""
        if fresh:
            with self._start() as send:
                yield send
            return
        self._send = self._send or self._shared.enter_context(self._start())
        try:
            yield self._send
        except BaseException:
            self._send = None
            with self._shared:  # it is given the error, and so kills the process without waiting
                raise

    @contextmanager
    def _start(self) -> Iterator[Send]:
        pipe = subprocess.PIPE
        try:
            process = subprocess.Popen(self.arguments, 0, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True)
        except OSError as error:
            raise CannotStart(f"cannot run {quoted(self.arguments[0])}: {error.strerror}") from None
        with process:
            try:
                conversation = _Conversation(process, self._timeout)
                yield conversation.send
                if not conversation.end(self._seconds_to_exit):
                    self._seconds_to_exit /= 2  # so one that never exits does not hold up every case
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)


class _Conversation:
    """One process's three streams, served together, as a stuck program can block any of them."""

    def __init__(self, process: subprocess.Popen[bytes], timeout: float) -> None:
        self._process, self._timeout = process, timeout
        streams = cast("list[IO[bytes]]", [process.stdin, process.stdout, process.stderr])
        self._requests, self._replies, self._errors = streams
        self._outputs = [self._replies, self._errors]
        self._unsent = self._last_errors = b""
        os.set_blocking(self._requests.fileno(), False)

    def send(self, request: Json) -> Json:
        self._unsent += json.dumps(request, default=str).encode() + b"\n"
        reply = bytearray()
        try:
            self._read_line(reply)
            if reply.strip().strip(b'"') == b"unsupported":
                return {"unsupported": True}
            return dict(Fields(parse_json(bytes(reply))).values)
        except InputError as error:
            raise Broken(f"its reply is not one JSON object: {error}{self._evidence(reply)}") from None

    def end(self, seconds: float) -> bool:
        """Whether the program exits when its input ends."""
        self._requests.close()
        self._unsent, deadline = b"", time.monotonic() + seconds
        while self._process.poll() is None and time.monotonic() < deadline:
            self._transfer()
        return self._process.returncode is not None

    def _read_line(self, reply: bytearray) -> None:
        deadline = time.monotonic() + self._timeout
        while True:
            status = self._process.poll()  # before reading, so that its last words are not missed
            reply += (data := self._transfer())
            if b"\n" in data:
                return
            if status is not None and not data:
                how = f"exit status {status}" if status >= 0 else f"signal {-status} ({signal.strsignal(-status)})"
                raise Broken(f"the program ended without replying, with {how}{self._evidence(reply)}")
            if len(reply) > limits.RECORD_BYTES:
                raise Stuck(f"its reply is over the limit of 32 MiB{self._evidence(reply)}")
            if time.monotonic() > deadline:
                raise Stuck(f"timeout: no whole reply within {self._timeout:g} seconds{self._evidence(reply)}")

    def _transfer(self) -> bytes:
        """Write and read what is ready. Returns what came on standard output."""
        ready, can_write, _ = select.select(self._outputs, [self._requests] if self._unsent else [], [], _POLL_SECONDS)
        try:
            self._unsent = self._unsent[self._requests.write(self._unsent) or 0 :] if can_write else self._unsent
        except BrokenPipeError:
            self._unsent = b""
        read = {stream: stream.read(2**20) for stream in ready}
        self._outputs = [stream for stream in self._outputs if read.get(stream) != b""]
        self._last_errors = (self._last_errors + read.get(self._errors, b""))[-_LAST_OUTPUT_BYTES:]
        return read.get(self._replies, b"")

    def _evidence(self, reply: bytearray) -> str:
        tails = {"standard output": bytes(reply[-_LAST_OUTPUT_BYTES:]), "standard error": self._last_errors}
        return "".join(
            f"\nThe end of its {name}:\n{tail.decode(errors='replace').rstrip()}"
            for name, tail in tails.items()
            if tail.strip()
        )
