"""ABCI 2.0 over a socket: the messages that CometBFT 0.38 sends, and a thread for each of its connections."""

import socketserver
from collections.abc import Iterator
from io import BytesIO
from typing import Any, Protocol, cast

from google.protobuf import descriptor_pb2, message_factory, proto

from zbc_apps.errors import InputError, LimitExceeded, log

_LARGEST_REQUEST = 2**27  # the engine allows no block above 100 MiB
_LONGEST_SIZE = 5  # in bytes, as a varint

# The fields that we use, each as "number name type". A star marks a repeated one.
_BLOCK = "1 txs *bytes, 4 hash bytes, 5 height int64, 6 time Time, 8 proposer_address bytes"
_RESULT = "1 code uint32, 2 data bytes, 3 log string, 7 events *Event, 8 codespace string"
_MESSAGES = {
    "Time": "1 seconds int64",
    "Attribute": "1 key string, 2 value string, 3 index bool",
    "Event": "1 type string, 2 attributes *Attribute",
    "Result": _RESULT,
    "exception_reply": "1 error string",
}
_CALLS = {  # its number in a request, the request's fields, and the reply's, whose number is the next
    "echo": (1, "1 message string", "1 message string"),
    "flush": (2, "", ""),
    "info": (3, "", "1 data string, 2 version string, 4 last_block_height int64, 5 last_block_app_hash bytes"),
    "init_chain": (5, "5 app_state_bytes bytes, 6 initial_height int64", "3 app_hash bytes"),
    "query": (6, "2 path string, 3 height int64", "1 code uint32, 3 log string, 7 value bytes, 9 height int64"),
    "check_tx": (8, "1 tx bytes, 2 is_recheck bool", _RESULT),
    "commit": (11, "", ""),
    "list_snapshots": (12, "", ""),
    "load_snapshot_chunk": (14, "", ""),
    "prepare_proposal": (16, "1 max_tx_bytes int64, 2 txs *bytes, 6 time Time", "1 txs *bytes"),
    "process_proposal": (17, _BLOCK, "1 status int32"),
    "finalize_block": (20, _BLOCK, "1 events *Event, 2 tx_results *Result, 5 app_hash bytes"),
}


def _declare() -> tuple[Any, Any]:
    messages, requests, replies = dict(_MESSAGES), [], ["1 exception exception_reply"]
    for call, (number, request, reply) in _CALLS.items():
        messages |= {f"{call}_request": request, f"{call}_reply": reply}
        requests.append(f"{number} {call} {call}_request")
        replies.append(f"{number + 1} {call} {call}_reply")
    file = descriptor_pb2.FileDescriptorProto(name="abci.proto", syntax="proto3")
    for name, fields in (messages | {"Request": ", ".join(requests), "Response": ", ".join(replies)}).items():
        message = file.message_type.add(name=name)
        for tag, field, kind in (each.split() for each in fields.split(",") if each):
            label, kind = "LABEL_REPEATED" if kind[0] == "*" else "LABEL_OPTIONAL", kind.lstrip("*")
            typed = {"type_name": kind} if kind in messages else {"type": f"TYPE_{kind.upper()}"}
            message.field.add(name=field, number=int(tag), label=label, **typed)
    classes = message_factory.GetMessages([file])
    return classes["Request"], classes["Response"]


Request, Response = _declare()


class Application(Protocol):
    def expect(self, transactions: list[bytes]) -> None:
        """They are about to be checked."""

    def answer(self, call: str, request: Any) -> dict[str, Any]:
        """Gives the reply's fields."""


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, port: int, application: Application) -> None:
        self.application = application
        try:
            super().__init__(("127.0.0.1", port), _Connection)
        except OSError as error:
            raise InputError(f"cannot listen on 127.0.0.1 port {port}: {error.strerror}") from None


class _Connection(socketserver.StreamRequestHandler):
    server: Server
    disable_nagle_algorithm = True
    rbufsize = wbufsize = 2**16

    def handle(self) -> None:
        """An error ends only this connection. If it was the engine's, the engine stops, and the node with it."""
        received = bytearray()
        try:
            while data := self.rfile.read1():
                received += data
                self._answer([Request.FromString(each) for each in _take_messages(received)])
        except ConnectionError:
            pass
        except Exception as error:
            log.error("an ABCI request was refused: %s", error)
            self._send(Response(exception={"error": str(error) or repr(error)}))

    def _answer(self, requests: list[Any]) -> None:
        """Under load many checks arrive together."""
        application = self.server.application
        if transactions := [each.check_tx.tx for each in requests if each.check_tx.tx and not each.check_tx.is_recheck]:
            application.expect(transactions)
        for request in requests:
            if len(calls := request.ListFields()) != 1:
                raise InputError("this is not one of the ABCI calls that the application takes")
            ((call, arguments),) = calls
            self._send(Response(**{call.name: application.answer(call.name, arguments)}))
        self.wfile.flush()

    def _send(self, response: Any) -> None:
        proto.serialize_length_prefixed(response, cast("BytesIO", self.wfile))


def _take_messages(received: bytearray) -> Iterator[bytes]:
    """The whole ones. Protobuf's own reader would wait for the rest, and set aside any length that it was told."""
    while True:
        size = 0
        for start, byte in enumerate(received[:_LONGEST_SIZE], 1):
            size |= (byte & 0x7F) << 7 * (start - 1)
            if size > _LARGEST_REQUEST or (start == _LONGEST_SIZE and byte >= 0x80):
                raise LimitExceeded("the message is over the limit of 128 MiB")
            if byte < 0x80:
                break
        else:
            return
        if len(received) < start + size:
            return
        yield bytes(received[start : start + size])
        del received[: start + size]
