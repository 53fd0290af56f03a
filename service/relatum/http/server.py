"""Runs the app under uvicorn until it is told to stop."""

import gc
import logging
import signal
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import uvicorn

from relatum.http.app import create_app, warm_predictor
from relatum.http.board import Board
from relatum.http.connection import Connection
from relatum.http.logs import log_models
from relatum.predictor import Predictor
from relatum.settings import Settings


def serve(settings: Settings, load: Callable[[Settings], Predictor] = warm_predictor) -> None:
    """On SIGTERM or Ctrl+C, stop listening, finish what was accepted, and return."""
    predictor = load(settings)
    log_models(predictor.describe())
    logging.getLogger("uvicorn.error").setLevel(logging.INFO)
    with suppress(KeyboardInterrupt):
        uvicorn.Server(configure(predictor, Board.alone())).run()


def configure(predictor: Predictor, board: Board) -> uvicorn.Config:
    """Make this process ready to serve."""
    settings = predictor.settings
    app = create_app(settings, lambda _: predictor, board)
    gc.freeze()  # What is loaded by now stays, so the collector need not walk it again.
    signal.signal(signal.SIGTERM, lambda *_: None)  # uvicorn raises it again after draining.
    return uvicorn.Config(
        app,
        host=settings.host,
        port=settings.port,
        http=partial(Connection, settings),  # type: ignore[arg-type]
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        ws="none",
        workers=1,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=settings.seconds_to_drain,
    )
