"""The web application: its routes, what every request must pass, and how an error becomes a reply."""

import asyncio
import ipaddress
import re
import sqlite3
from collections.abc import Iterable
from contextlib import suppress

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from zbc_apps import __version__
from zbc_apps.errors import AppsError, ErrorCode, InputError, LedgerBusy, LimitExceeded, NotFound, StorageError, quoted
from zbc_apps.node import betting_pages, node_routes, pages, query_routes
from zbc_apps.node.devnet import Devnet
from zbc_apps.node.inputs import error_response
from zbc_apps.node.rendering import render
from zbc_apps.node.view import Node, client_has_left

_STATUS_BY_CODE: dict[object, int] = {ErrorCode.READ_ONLY: 403, ErrorCode.ORPHANED: 409}
_STATUS_BY_CLASS = {NotFound: 404, LimitExceeded: 413, LedgerBusy: 503, StorageError: 503}
_LARGEST_BODY = 2**20
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; "
    "frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Vary": "Origin",
}
_PREFLIGHT_HEADERS = {"Access-Control-Allow-Methods": "GET, POST", "Access-Control-Allow-Headers": "Content-Type"}


def create_app(node: Node, hosts: Iterable[str], origins: Iterable[str]) -> ASGIApp:
    # FastAPI's own documentation pages load scripts from elsewhere, so they are off.
    app = FastAPI(
        title="zbc-apps", version=__version__, openapi_url="/api/v1/openapi.json", docs_url=None, redoc_url=None
    )
    app.state.node = node
    app.include_router(node_routes.router)
    app.include_router(query_routes.router)
    for router in (node_routes.metrics_router, pages.router, betting_pages.router):
        app.include_router(router, include_in_schema=False)
    if isinstance(node, Devnet):
        app.include_router(betting_pages.devnet_router, include_in_schema=False)
    app.mount("/static", StaticFiles(packages=[("zbc_apps.node", "static")]))

    @app.exception_handler(AppsError)
    def on_module_error(request: Request, error: AppsError) -> Response:
        status = _STATUS_BY_CODE.get(error.code) or _STATUS_BY_CLASS.get(type(error), 400)
        return _refuse(request, status, str(error), error.code)

    @app.exception_handler(sqlite3.Error)
    def on_devnet_store_error(request: Request, error: sqlite3.Error) -> Response:
        return _refuse(request, 503, f"the devnet cannot use its mempool: {error}")

    @app.exception_handler(RequestValidationError)
    def on_bad_parameter(request: Request, error: RequestValidationError) -> Response:
        if isinstance(error.body, bytes):
            return _refuse(request, 400, "the body is read as JSON only with the header Content-Type: application/json")
        return _refuse(request, 400, "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors()))

    @app.exception_handler(HTTPException)
    def on_bad_route(request: Request, error: HTTPException) -> Response:
        response = _refuse(request, error.status_code, error.detail.lower())
        response.headers.update(error.headers or {})
        return response

    return _Guard(app, hosts, origins)


def _refuse(request: Request, status: int, text: str, reason: str | None = None) -> Response:
    if request.scope["path"].removeprefix(request.scope["explorer_root"]).startswith("/api/"):
        return error_response(status, text, reason)
    return render(request, "error", status, message=text, code=status)


def read_origin(text: str) -> str:
    """As a browser sends it: in lower case, with no default port and no path."""
    origin = text.strip().lower().removesuffix("/")
    if not re.fullmatch(r"[a-z][a-z0-9+.-]*://(\[[0-9a-f:.]+\]|[a-z0-9._-]+)(:[0-9]+)?", origin):
        raise InputError(f"{quoted(text)} is not one site's origin, such as https://wallet.example")
    return origin.removesuffix({"http": ":80", "https": ":443"}.get(origin.partition(":")[0], ""))


class _Guard:
    """It asks for a known Host, no foreign Origin, and a body that is small and whole."""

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
        elif wallet and request.method == "OPTIONS":
            await Response(None, 204, _PREFLIGHT_HEADERS)(scope, receive, send_with_headers)
        else:
            with suppress(ClientDisconnect):  # half a form is another form
                await self._answer(scope, await _read_body(request), receive, send_with_headers)

    async def _answer(self, scope: Scope, body: bytes | None, receive: Receive, send: Send) -> None:
        """Once the body has been read, all there is left to receive is the client's leaving."""
        if body is None:
            too_large = error_response(413, "the request's body is over the limit of 1 MiB", ErrorCode.LIMIT_EXCEEDED)
            return await too_large(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": body}]
        leaving = asyncio.ensure_future(receive())
        client_has_left.set(leaving.done)

        async def receive_again() -> Message:
            return unread.pop() if unread else await asyncio.shield(leaving)

        # The web server leaves out the body of its reply to a HEAD.
        method = "GET" if scope["method"] == "HEAD" else scope["method"]
        inner = {**scope, "method": method, "explorer_root": scope.get("root_path", "")}
        try:
            await self._app(inner, receive_again, send)
        finally:
            leaving.cancel()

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
    if int(request.headers.get("content-length", 0)) > 64 * _LARGEST_BODY:
        return None
    body, size = bytearray(), 0
    async for piece in request.stream():
        if (size := size + len(piece)) <= _LARGEST_BODY:
            body += piece
        elif size > 64 * _LARGEST_BODY:
            break
    return bytes(body) if size <= _LARGEST_BODY else None
