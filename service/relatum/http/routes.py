"""The routes. `openapi.py` describes their bodies, which they read themselves."""

from pathlib import Path

from fastapi import FastAPI
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.concurrency import run_in_threadpool
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from relatum.cameras.refiner import summarise
from relatum.contract.problem import Catalogue, Problem
from relatum.errors import DeviceError
from relatum.example import EXAMPLE_PHOTO, EXAMPLE_REQUEST
from relatum.http.openapi import OPERATIONS
from relatum.http.problems import problem_response
from relatum.http.replies import as_json
from relatum.http.service import Service

PLAYGROUND = Path(__file__).parent.parent / "playground"
DOCS = Path(__file__).with_name("docs")
_PAGE_POLICY = "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'"
_REVALIDATE = {"Cache-Control": "no-cache"}
"""Or after an upgrade a browser would mix the scripts of two versions."""
_NO_CAMERA = Problem.of_status(404, "There is no memory of this camera. Check its id.")


class _AnyText(PathConvertor):
    regex = "(?s:.*)"  # A camera's id may hold a slash or a line break.


register_url_convertor("text", _AnyText())


class _FreshFiles(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_REVALIDATE)
        return response


def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def relationships(request: Request) -> Response:
    """Rank the triplets of one scene."""
    service = _service(request)
    return await service.call(request, service.predict)


async def batch(request: Request) -> Response:
    """Answer several requests, with an error for each one that fails."""
    service = _service(request)
    return await service.call(request, service.batch)


async def render(request: Request) -> Response:
    """Draw the answer over the photo."""
    service = _service(request)
    return await service.call(request, service.render)


async def preview(request: Request) -> Response:
    """Give a photo as the models see it: an upright JPEG, small enough to show and to resend."""
    service = _service(request)
    return await service.call(request, service.preview)


async def models(request: Request) -> Response:
    """List the models, the device that each really runs on, and the limits."""
    predictor = _service(request).predictor
    return as_json(
        Catalogue(
            models=predictor.describe(),
            default=predictor.default,
            detector=predictor.detector is not None,
            limits=predictor.limits,
        )
    )


async def show_camera(request: Request, id: str) -> Response:
    """Show what is remembered of a camera."""
    store = _service(request).predictor.store
    summary = await run_in_threadpool(summarise, id, store) if store else None
    return as_json(summary) if summary else problem_response(_NO_CAMERA)


async def forget_camera(request: Request, id: str) -> Response:
    """Delete a camera's memory."""
    store = _service(request).predictor.store
    found = store is not None and await run_in_threadpool(store.delete, id)
    return Response(status_code=204) if found else problem_response(_NO_CAMERA)


async def health(request: Request) -> Response:
    """The port opens only after every model has run. This fails if the device does."""
    if not _service(request).healthy:
        raise DeviceError("The inference device has failed. Restart the server.")
    return JSONResponse({"status": "ok"})


async def metrics(request: Request) -> Response:
    """Prometheus metrics."""
    text = await run_in_threadpool(generate_latest, request.app.state.metrics.registry)
    return Response(text, media_type=CONTENT_TYPE_LATEST)


class Shortcut:
    """Takes the main route past FastAPI's routing, which costs a twelfth of a `spatial` call."""

    def __init__(self, app: ASGIApp) -> None:
        self._app, self._route = app, Route("/v1/relationships", relationships)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_main = scope.get("method") == "POST" and scope["path"] == self._route.path
        if not is_main or scope.get("root_path"):
            return await self._app(scope, receive, send)
        scope["route"] = self._route
        reply = await relationships(Request(scope, receive))
        return await reply(scope, receive, send)


def add_routes(app: FastAPI) -> None:
    for method, path, endpoint, name in (
        ("POST", "/v1/relationships", relationships, "relationships"),
        ("POST", "/v1/relationships/batch", batch, "batch"),
        ("POST", "/v1/relationships/render", render, "render"),
        ("POST", "/v1/preview", preview, "preview"),
        ("GET", "/v1/models", models, "models"),
        ("GET", "/v1/cameras/{id:text}", show_camera, "show_camera"),
        ("DELETE", "/v1/cameras/{id:text}", forget_camera, "forget_camera"),
        ("GET", "/health/live", health, "live"),
        ("GET", "/health/ready", health, "ready"),
        ("GET", "/metrics", metrics, "metrics"),
    ):
        app.add_api_route(
            path,
            endpoint,
            methods=[method],
            name=name,
            operation_id=name,
            openapi_extra=OPERATIONS[name],
        )
    for path, file in (
        ("/", PLAYGROUND / "index.html"),
        ("/docs", DOCS / "index.html"),
        ("/playground/example.jpg", EXAMPLE_PHOTO),
        ("/playground/example.json", EXAMPLE_REQUEST),
    ):
        _add_file(app, path, file)
    app.mount("/playground", _FreshFiles(directory=PLAYGROUND))
    app.mount("/docs", StaticFiles(directory=DOCS, packages=[("fastapi_offline", "static")]))


def _add_file(app: FastAPI, path: str, file: Path) -> None:
    async def send_file() -> Response:
        return FileResponse(file, headers={"Content-Security-Policy": _PAGE_POLICY} | _REVALIDATE)

    app.add_api_route(path, send_file, include_in_schema=False)
