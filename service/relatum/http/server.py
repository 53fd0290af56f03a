"""Runs the app under uvicorn until it is told to stop."""

import gc
import logging
import math
import signal
from functools import partial

import uvicorn

from relatum.http.app import create_app
from relatum.http.connection import Connection
from relatum.predictor import Predictor

log = logging.getLogger(__name__)


def serve(predictor: Predictor) -> None:
    """On SIGTERM or Ctrl+C, stop listening, finish what was accepted, and return."""
    settings = predictor.settings
    for model in predictor.describe():
        log.info("Serving %s on %s in %s.", model.name, model.device, model.precision)
    logging.getLogger("uvicorn.error").setLevel(logging.INFO)
    gc.freeze()  # What is loaded by now stays, so the collector need not walk it again.
    signal.signal(signal.SIGTERM, lambda *_: None)  # uvicorn raises it again after draining.
    uvicorn.run(
        create_app(settings, lambda _: predictor),
        host=settings.host,
        port=settings.port,
        http=partial(Connection, settings),  # type: ignore[arg-type]
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        ws="none",
        timeout_keep_alive=75,
        timeout_graceful_shutdown=math.ceil(settings.deadline) + 5,
    )
