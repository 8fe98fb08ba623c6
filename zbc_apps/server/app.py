"""The web application: routes, the guard, and how an error becomes a reply."""

from collections.abc import Iterable

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from zbc_apps import AppsError, LedgerBusy, LimitExceeded, NotFound, StorageError
from zbc_apps.devnet.node import Node, ReadOnly
from zbc_apps.server import api, pages
from zbc_apps.server.guard import Guard, error_response

_STATUSES = {ReadOnly: 403, NotFound: 404, LimitExceeded: 413, LedgerBusy: 503, StorageError: 503}


def create_app(node: Node, listen_on: str, other_names: Iterable[str] = ()) -> ASGIApp:
    # FastAPI's own documentation pages load scripts from elsewhere, so they are off.
    app = FastAPI(
        title="zbc-apps devnet", version=api.VERSION, openapi_url="/api/v1/openapi.json", docs_url=None, redoc_url=None
    )
    app.state.node = node
    app.include_router(api.router)
    app.include_router(pages.router)
    app.mount("/static", StaticFiles(packages=[("zbc_apps.server", "static")]))

    @app.get("/openapi.json", include_in_schema=False)
    def openapi_where_tools_look() -> object:
        return app.openapi()

    def refuse(request: Request, status: int, text: str, reason: str | None = None) -> Response:
        if request.scope["path"].startswith("/api/"):
            return error_response(status, text, reason)
        return pages.render(node, "error", status, message=text, code=status)

    @app.exception_handler(AppsError)
    def on_module_error(request: Request, error: AppsError) -> Response:
        return refuse(request, _STATUSES.get(type(error), 400), str(error), error.code)

    @app.exception_handler(RequestValidationError)
    def on_bad_parameter(request: Request, error: RequestValidationError) -> Response:
        return refuse(request, 400, "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors()))

    @app.exception_handler(HTTPException)
    def on_bad_route(request: Request, error: HTTPException) -> Response:
        response = refuse(request, error.status_code, error.detail.lower())
        response.headers.update(error.headers or {})
        return response

    return Guard(app, listen_on, other_names)
