"""What every request must pass: a known Host, no foreign Origin, and a body that is small and whole."""

import ipaddress
import re
from collections.abc import Iterable

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from zbc_apps.node.streaming import answer

LARGEST_BODY = 2**20

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; "
    "frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


def error_response(status: int, text: str, reason: str | None = None, **more: object) -> JSONResponse:
    """ZooBC's error shape, plus the broken rule's name where there is one."""
    body = {"success": False, "error": text.encode(errors="replace").decode(), "code": status, **more}
    return JSONResponse(body | ({"reason": reason} if reason else {}), status)


class Guard:
    def __init__(self, app: ASGIApp, hosts: Iterable[str]) -> None:
        """If `hosts` has the address that stands for all of them, any IP address is taken as this server's."""
        self._app = app
        self._names = {name.lower() for name in (*_LOOPBACK_NAMES, *hosts)}
        self._listens_everywhere = bool(self._names & {"0.0.0.0", "::"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        if scope["type"] != "http":
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
            await send(message)

        request = Request(scope, receive)
        if refusal := self._refusal(request.headers, request.method):
            await error_response(403, refusal)(scope, receive, send_with_headers)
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

    def _refusal(self, headers: Headers, method: str) -> str | None:
        host = headers.get("host", "").lower()
        parts = re.fullmatch(r"(?:\[([0-9a-f:.]+)\]|([^:]+))(?::[0-9]+)?", host)
        # Another site can point its own name at this address, but cannot make a browser send ours.
        if parts is None or not self._is_our_name(parts[1] or parts[2]):
            return "unknown Host; add the name with --allow-host, or in `hosts`"
        origin = headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return "requests from another Origin are refused"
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
