"""The transport: one JSON message a line, in each direction."""

import json
from typing import Any, BinaryIO

from zbc_apps.chain import values
from zbc_apps.chain.replies import Json
from zbc_apps.chain.source import parse_json
from zbc_apps.chain.values import Fields, located
from zbc_apps.errors import InputError, LimitExceeded, error_json
from zbc_apps.host.location import Location
from zbc_apps.interop.session import Session
from zbc_apps.wire import limits
from zbc_apps.wire.primitives import check_integer


class Pipe:
    """A session over two byte streams. It asks the host for its balances down the same streams."""

    def __init__(self, requests: BinaryIO, replies: BinaryIO) -> None:
        self._requests = requests
        self._replies = replies

    def serve(self, directory: Location | None) -> None:
        session = Session(directory, self.balance)
        try:
            while True:
                try:
                    if (request := self._receive()) is None:
                        return
                except InputError as error:
                    self._send(error_json(error))
                else:
                    self._send(session.handle(request))
        finally:
            session.close()

    def balance(self, account: bytes, token: int) -> int:
        self._send({"ask": "balance", "account": account.hex(), "token": str(token)})
        with located("the bank's answer"):
            return check_integer("balance", Fields(self._receive()).get("balance", values.integer), 0)

    def _receive(self) -> Any:
        while line := self._requests.readline(limits.RECORD_BYTES + 2):
            if len(line) > limits.RECORD_BYTES + 1:
                while line and not line.endswith(b"\n"):
                    line = self._requests.readline(2**20)
                raise LimitExceeded("the request is over the limit of 32 MiB")
            if line.strip():
                return parse_json(line)
        return None

    def _send(self, message: Json) -> None:
        self._replies.write(json.dumps(message).encode() + b"\n")
        self._replies.flush()
