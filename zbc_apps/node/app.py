"""The web application: routes, the guard, and how an error becomes a reply."""

from collections.abc import Iterable

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from zbc_apps import AppsError, LedgerBusy, LimitExceeded, Module, NotFound, StorageError
from zbc_apps.analysis.bookkeeper import Bookkeeper
from zbc_apps.node import betting_pages, metrics, node_routes, pages, query_routes, report_pages
from zbc_apps.node.devnet import Node, ReadOnly
from zbc_apps.node.guard import Guard, error_response
from zbc_apps.node.rendering import render

ROUTERS = [part.router for part in (node_routes, query_routes, metrics, pages, betting_pages, report_pages)]
_STATUSES = {ReadOnly: 403, NotFound: 404, LimitExceeded: 413, LedgerBusy: 503, StorageError: 503}


def explorer(module: Module, *, hosts: Iterable[str] = ()) -> ASGIApp:
    """The read-only API, the explorer and `/metrics` on a host's own module, as an ASGI application.

    It can be mounted under any path. It answers to the loopback names, and to those in `hosts`.
    """
    node = Node(module)
    return create_app(node, Bookkeeper(module, node.give_way), [hosts] if isinstance(hosts, str) else hosts)


def create_app(node: Node, bookkeeper: Bookkeeper, hosts: Iterable[str]) -> ASGIApp:
    # FastAPI's own documentation pages load scripts from elsewhere, so they are off.
    app = FastAPI(
        title="zbc-apps", version=node_routes.VERSION, openapi_url="/api/v1/openapi.json", docs_url=None, redoc_url=None
    )
    app.state.node, app.state.bookkeeper = node, bookkeeper
    for router in ROUTERS:
        app.include_router(router)
    app.mount("/static", StaticFiles(packages=[("zbc_apps.node", "static")]))

    @app.get("/openapi.json", include_in_schema=False)
    def openapi_where_tools_look() -> object:
        return app.openapi()

    @app.exception_handler(AppsError)
    def on_module_error(request: Request, error: AppsError) -> Response:
        return _refuse(request, _STATUSES.get(type(error), 400), str(error), error.code)

    @app.exception_handler(RequestValidationError)
    def on_bad_parameter(request: Request, error: RequestValidationError) -> Response:
        return _refuse(request, 400, "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors()))

    @app.exception_handler(HTTPException)
    def on_bad_route(request: Request, error: HTTPException) -> Response:
        response = _refuse(request, error.status_code, error.detail.lower())
        response.headers.update(error.headers or {})
        return response

    return Guard(app, hosts)


def _refuse(request: Request, status: int, text: str, reason: str | None = None) -> Response:
    if request.scope["path"].removeprefix(request.scope["explorer_root"]).startswith("/api/"):
        return error_response(status, text, reason)
    return render(request, "error", status, message=text, code=status)
