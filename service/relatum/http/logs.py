"""Logs as JSON, a line to an event."""

import json
import logging
from datetime import UTC, datetime

from relatum.contract import ModelInfo

log = logging.getLogger(__name__)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def log_as_json() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("relatum").setLevel(logging.INFO)
    logging.captureWarnings(True)
    # No line shows these, so they need not be looked up.
    logging._srcfile = None
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False


def log_models(models: list[ModelInfo]) -> None:
    for model in models:
        log.info("Serving %s on %s in %s.", model.name, model.device, model.precision)
