"""Assembles the ASGI app."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

from fastapi import FastAPI
from starlette.exceptions import HTTPException

from relatum import __version__
from relatum.http.board import Board
from relatum.http.gate import Gate
from relatum.http.heap import share_one_heap, trim_when
from relatum.http.metrics import Metrics
from relatum.http.openapi import document
from relatum.http.problems import on_routing_error
from relatum.http.routes import Shortcut, add_routes
from relatum.http.service import Service
from relatum.predictor import Predictor
from relatum.settings import Settings


def warm_predictor(settings: Settings) -> Predictor:
    """One whose models have all answered a request."""
    share_one_heap()
    predictor = Predictor(settings)
    predictor.warm_up()
    return predictor


def create_app(
    settings: Settings | None = None,
    load: Callable[[Settings], Predictor] = warm_predictor,
    board: Board | None = None,
) -> FastAPI:
    """The app's factory. `load` is called as the app starts, in the process that will serve."""
    settings, board = settings or Settings.read(), board or Board.alone()
    key, metrics = settings.bearer_key(), Metrics(board)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with load(settings) as predictor:
            app.state.service = service = Service(predictor, board)
            for batcher in predictor.batchers:
                batcher.on_batch = metrics.batch_size.observe
            trimming = asyncio.create_task(trim_when(service.is_idle))
            yield
            trimming.cancel()
            for lane in service.lanes:
                lane.close()

    app = FastAPI(
        title="Relatum",
        summary="A photo and labelled boxes in, ranked triplets out.",
        version=__version__,
        lifespan=lifespan,
        docs_url=None,  # FastAPI's own pages load scripts from other sites.
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers={HTTPException: on_routing_error},
    )
    app.state.metrics = metrics
    app.add_middleware(Shortcut)
    app.add_middleware(Gate, key=key, deadline=settings.deadline, metrics=metrics)
    add_routes(app)
    app.openapi = partial(document, app)  # type: ignore[method-assign]
    return app
