"""The one client for a node's HTTP API: ZooBC's own node, a gateway before it, or this project's."""

import io
import ipaddress
import json
import socket
import ssl
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Self, cast

import httpx

from zbc_apps.analysis.asking import Query, Reply
from zbc_apps.chain.replies import AnyJson, Json
from zbc_apps.chain.source import as_file
from zbc_apps.errors import AppsError, ErrorCode, ForeignCode, InputError, LedgerBusy, NotFound, Refused, quoted

_USUAL_WAIT = httpx.Timeout(30)
_LONG_WAIT = httpx.Timeout(30, read=None)
"""For a query that reads the whole ledger before it answers."""
_HEADERS = {"Connection": "close"}
"""A kept connection may be closed by the node just as the next request goes out on it."""
_ACCEPTED = (200, 202)
_LARGEST_REPLY = 2**29
# ZooBC's nodes give no codes: their clients match these texts.
_CODES_BY_TEXT = {
    "fee too low": ErrorCode.FEE_TOO_LOW,
    "insufficient balance": ErrorCode.INSUFFICIENT_BALANCE,
    "insufficient spendable": ErrorCode.INSUFFICIENT_BALANCE,
    "account does not exist": ErrorCode.INSUFFICIENT_BALANCE,
}
_NOT_FOUND_TEXTS = ("not found", "unknown token", "unknown or expired token", "unknown app")


class Client:
    def __init__(self, url: str) -> None:
        base = _parse_url(url.strip().rstrip("/").removesuffix("/api/v1"))
        self.url = str(base.copy_with(userinfo=b"")).rstrip("/")
        """For messages, so it has no password."""
        authorities = ssl.create_default_context()  # the system's; httpx would trust only its own list
        # Given a transport, httpx takes no proxy from the environment.
        direct = httpx.HTTPTransport(verify=authorities) if _is_this_machine(base.host) else None
        login = (base.username, base.password) if base.userinfo else None  # httpx logs the URL of each request
        try:
            self._http = httpx.Client(
                base_url=f"{self.url}/api/v1", auth=login, headers=_HEADERS, verify=authorities, transport=direct
            )
        except (ImportError, ValueError, httpx.InvalidURL) as error:
            raise InputError(f"the proxy that the environment names cannot be used: {error}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self._http.close()

    def call(self, route: str, parameters: Json | None = None, body: AnyJson | None = None) -> Json:
        """One of ZooBC's routes. With a body, it is a POST."""
        with self._open(route, parameters, body) as response:
            return self._read(response, refusal=None)

    def find(self, route: str, parameters: Json | None = None, absent: Collection[int] = (404,)) -> Json | None:
        """The same, where some statuses only mean that the node does not have it."""
        with self._open(route, parameters) as response:
            return None if response.status_code in absent else self._read(response, refusal=None)

    def ask(self, query: Query[Reply]) -> Reply:
        """One of this project's queries, with the reply or the error that the node's ledger would give."""
        if query.route is None:
            raise InputError(f"{type(query).__name__} has no route")
        written = query.written()
        parameters = {key: value for key, value in written.items() if f"{{{key}}}" not in query.route}
        with self._open(query.route.format(**written), parameters, is_long=query.is_long) as response:
            return cast("Reply", self._read(response, InputError))

    def check(self, transaction: bytes, now: int) -> int:
        with self._open("check", {"now": now}, {"transaction_bytes": transaction.hex()}) as response:
            return int(self._read(response, Refused)["app_id"])

    def chunks(self, route: str, parameters: Json | None = None) -> Iterator[bytes]:
        """One of this project's streams."""
        with self._open(route, parameters, is_long=True) as response:
            self._check_status(response, InputError)
            yield from response.iter_bytes()

    def stream(self, route: str, parameters: Json) -> io.BufferedReader:
        """The same, as a file."""
        return as_file(self.chunks(route, parameters))

    @contextmanager
    def _open(
        self, route: str, parameters: Json | None, body: AnyJson | None = None, is_long: bool = False
    ) -> Iterator[httpx.Response]:
        method, wait = "GET" if body is None else "POST", _LONG_WAIT if is_long else _USUAL_WAIT
        try:
            with self._http.stream(method, route, params=parameters, json=body, timeout=wait) as response:
                yield response
        except httpx.HTTPError as error:
            raise LedgerBusy(f"{self.url} gave no answer, or broke it off ({str(error).rstrip('.')})") from None
        except (UnicodeError, httpx.InvalidURL) as error:
            raise InputError(f"the request cannot be written as a URL: {error}") from None

    def _read(self, response: httpx.Response, refusal: type[AppsError] | None) -> Json:
        self._check_status(response, refusal)
        if (reply := _as_object(self._content(response))) is None:
            raise InputError(f"{self.url} answered {response.status_code}, and not with the node API's JSON")
        return reply

    def _content(self, response: httpx.Response) -> bytes:
        content = bytearray()
        for chunk in response.iter_bytes():
            content += chunk
            if len(content) > _LARGEST_REPLY:
                raise InputError(f"the answer from {self.url} is over the limit of {_LARGEST_REPLY // 2**20} MiB")
        return bytes(content)

    def _check_status(self, response: httpx.Response, refusal: type[AppsError] | None) -> None:
        """`refusal` is what a 4xx means on one of this project's routes. On ZooBC's, the text says."""
        status = response.status_code
        if status in _ACCEPTED:
            return
        if response.is_redirect:  # it is not followed: a POST would turn into a GET, and nothing would be placed
            target = quoted(response.headers.get("location", ""))
            raise InputError(f"{self.url} redirects ({status}) to {target}; give the node's own URL")
        content = self._content(response)
        reply = _as_object(content) or {}
        said = quoted(content.decode(errors="replace").strip()) if content else response.reason_phrase
        text = str(reply.get("error") or f"{self.url} answered {status}: {said}")
        code = ForeignCode(str(reply["reason"])) if reply.get("reason") else None
        if status >= 500:
            raise LedgerBusy(text, code=code)
        if refusal is None:
            raise _refusal_by_text(text, code)
        raise (NotFound if status == 404 else refusal)(text, code=code)


def _refusal_by_text(text: str, code: ForeignCode | None) -> AppsError:
    for phrase, known in _CODES_BY_TEXT.items():
        if phrase in text.lower():
            return Refused(text, code=known)
    if any(phrase in text.lower() for phrase in _NOT_FOUND_TEXTS):
        return NotFound(text, code=code)
    return Refused(text, code=code or ErrorCode.REJECTED)


def _as_object(content: bytes) -> Json | None:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(content), dict):
            return value
    return None


def _parse_url(text: str) -> httpx.URL:
    with suppress(httpx.InvalidURL, UnicodeError):
        url = httpx.URL(text)
        is_whole = url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 2**16
        if is_whole and not (url.query or url.fragment):
            return url
    raise InputError(f"a node's URL is like http://localhost:8080, and not {quoted(text.rpartition('@')[2])}")


def _is_this_machine(host: str) -> bool:
    if f".{host}".rstrip(".").endswith(".localhost"):
        return True
    try:
        address = ipaddress.ip_address(host if ":" in host else socket.inet_aton(host))  # which reads 127.1 too
    except (OSError, ValueError):
        return False
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified
