"""The web application: routes, the guard, and how an error becomes a reply."""

import sqlite3
from collections.abc import Iterable

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from zbc_apps import __version__
from zbc_apps.errors import AppsError, ErrorCode, LedgerBusy, LimitExceeded, NotFound, StorageError
from zbc_apps.host.module import Module
from zbc_apps.node import betting_pages, node_routes, pages, query_routes
from zbc_apps.node.devnet import Devnet
from zbc_apps.node.guard import Guard, error_response
from zbc_apps.node.inputs import ReadOnly, TheNode
from zbc_apps.node.rendering import render
from zbc_apps.node.view import BalancesOf, Node

_STATUSES = {ReadOnly: 403, NotFound: 404, LimitExceeded: 413, LedgerBusy: 503, StorageError: 503}


def explorer(
    module: Module, *, hosts: Iterable[str] = (), origins: Iterable[str] = (), balances: BalancesOf | None = None
) -> ASGIApp:
    """The read-only API, the explorer and `/metrics` on a host's own module, as an ASGI application.

    It can be mounted under any path. It answers to the loopback names, and to those in `hosts`. Pages from the
    `origins` may call its API. Any thread may ask `balances` for an account's amounts, by token.
    """
    hosts, origins = ([given] if isinstance(given, str) else given for given in (hosts, origins))
    return create_app(Node(module, balances), hosts, origins)


def create_app(node: Node, hosts: Iterable[str], origins: Iterable[str] = ()) -> ASGIApp:
    # FastAPI's own documentation pages load scripts from elsewhere, so they are off.
    app = FastAPI(
        title="zbc-apps", version=__version__, openapi_url="/api/v1/openapi.json", docs_url=None, redoc_url=None
    )
    app.state.node = node
    app.include_router(node_routes.router)
    app.include_router(query_routes.router, dependencies=[Depends(_refuse_to_advise_if_halted)])
    for router in (node_routes.metrics_router, pages.router, betting_pages.router):
        app.include_router(router, include_in_schema=False)
    if isinstance(node, Devnet):
        app.include_router(betting_pages.devnet_router, include_in_schema=False)
    app.mount("/static", StaticFiles(packages=[("zbc_apps.node", "static")]))

    @app.exception_handler(AppsError)
    def on_module_error(request: Request, error: AppsError) -> Response:
        status = 409 if error.code == ErrorCode.ORPHANED else _STATUSES.get(type(error), 400)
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

    return Guard(app, hosts, origins)


async def _refuse_to_advise_if_halted(request: Request, node: TheNode) -> None:
    """A halted replica's history is still true. What it would say of the next block is not."""
    asks_advice = request.scope["path"].endswith(("/api/v1/check", "/api/v1/quote"))
    troubles = node.troubles() if asks_advice and node.is_replica else {}
    if cause := troubles.get("invalid_block") or troubles.get("stale_tip"):
        raise LedgerBusy(f"this replica is behind its chain, and answers only of the past: {cause}")


def _refuse(request: Request, status: int, text: str, reason: str | None = None) -> Response:
    if request.scope["path"].removeprefix(request.scope["explorer_root"]).startswith("/api/"):
        return error_response(status, text, reason)
    return render(request, "error", status, message=text, code=status)
