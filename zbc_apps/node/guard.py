"""What every request must pass: a known Host, no foreign Origin, and a body that is small and whole."""

import ipaddress
import re
from collections.abc import Iterable

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from zbc_apps.errors import InputError, quoted
from zbc_apps.node.streaming import answer

LARGEST_BODY = 2**20

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; "
    "frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Vary": "Origin",
}
_PREFLIGHT_HEADERS = {"Access-Control-Allow-Methods": "GET, POST", "Access-Control-Allow-Headers": "Content-Type"}


def error_response(status: int, text: str, reason: str | None = None, **more: object) -> JSONResponse:
    """ZooBC's error shape, plus the broken rule's name where there is one."""
    body = {"success": False, "error": text.encode(errors="replace").decode(), "code": status, **more}
    return JSONResponse(body | ({"reason": reason} if reason else {}), status)


def read_origin(text: str) -> str:
    """As a browser sends it: in lower case, with no default port and no path."""
    origin = text.strip().lower().removesuffix("/")
    if not re.fullmatch(r"[a-z][a-z0-9+.-]*://(\[[0-9a-f:.]+\]|[a-z0-9._-]+)(:[0-9]+)?", origin):
        raise InputError(f"{quoted(text)} is not one site's origin, such as https://wallet.example")
    return origin.removesuffix({"http": ":80", "https": ":443"}.get(origin.partition(":")[0], ""))


class Guard:
    def __init__(self, app: ASGIApp, hosts: Iterable[str], origins: Iterable[str]) -> None:
        """If `hosts` has the address that stands for all of them, any IP address is taken as this server's."""
        self._app = app
        self._origins = set(map(read_origin, origins))
        self._names = {name.lower() for name in (*_LOOPBACK_NAMES, *hosts)}
        self._listens_everywhere = bool(self._names & {"0.0.0.0", "::"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        if scope["type"] != "http":
            return
        request = Request(scope, receive)
        wallet = self._wallet(request.headers, scope["path"].removeprefix(scope.get("root_path", "")))
        added = _RESPONSE_HEADERS | ({"Access-Control-Allow-Origin": wallet} if wallet else {})

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(added)
            await send(message)

        if refusal := self._refusal(request.headers, request.method, bool(wallet)):
            await error_response(403, refusal)(scope, receive, send_with_headers)
            return
        if wallet and request.method == "OPTIONS":
            await Response(None, 204, _PREFLIGHT_HEADERS)(scope, receive, send_with_headers)
            return
        try:
            body = await _read_body(request)
        except ClientDisconnect:  # half a form is another form
            return
        if body is None:
            too_large = error_response(413, "the request's body is over the limit of 1 MiB", "limit_exceeded")
            await too_large(scope, receive, send_with_headers)
            return
        # The web server leaves out the body of its reply to a HEAD.
        method = "GET" if scope["method"] == "HEAD" else scope["method"]
        inner = {**scope, "method": method, "explorer_root": scope.get("root_path", "")}
        await answer(self._app, inner, body, receive, send_with_headers)

    def _wallet(self, headers: Headers, path: str) -> str | None:
        """The request's origin, if that may call this path. None may spend the test accounts' money."""
        is_for_wallets = path.startswith("/api/v1/") and not path.startswith("/api/v1/faucet")
        return headers["origin"] if is_for_wallets and headers.get("origin") in self._origins else None

    def _refusal(self, headers: Headers, method: str, is_a_wallets: bool) -> str | None:
        host = headers.get("host", "").lower()
        parts = re.fullmatch(r"(?:\[([0-9a-f:.]+)\]|([^:]+))(?::[0-9]+)?", host)
        # Another site can point its own name at this address, but cannot make a browser send ours.
        if parts is None or not self._is_our_name(parts[1] or parts[2]):
            return "unknown Host; add the name with --allow-host, or in `hosts`"
        if is_a_wallets:
            return None
        origin = headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return "requests from another Origin are refused; --allow-origin opens the API to one, but never the faucet"
        if method not in ("GET", "HEAD") and headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            return "requests from another site are refused"
        return None

    def _is_our_name(self, name: str) -> bool:
        try:
            return name in self._names or (self._listens_everywhere and ipaddress.ip_address(name) is not None)
        except ValueError:
            return False


async def _read_body(request: Request) -> bytes | None:
    """None if it is too large. A body that is only a little so is read out, so that the client hears the refusal."""
    if int(request.headers.get("content-length", 0)) > 64 * LARGEST_BODY:
        return None
    body, size = bytearray(), 0
    async for piece in request.stream():
        if (size := size + len(piece)) <= LARGEST_BODY:
            body += piece
        elif size > 64 * LARGEST_BODY:
            break
    return bytes(body) if size <= LARGEST_BODY else None
