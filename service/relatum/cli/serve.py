"""`relatum serve` and `relatum fetch`."""

import os
from typing import Annotated, Any

from pydantic import BaseModel, SecretStr
from typer import Option

from relatum.cli.common import (
    DetectorOption,
    DeviceOption,
    MemoryOption,
    ModelsOption,
    PrecisionOption,
)
from relatum.errors import SetupError
from relatum.http.settings import Settings
from relatum.limits import Limits

_LIMITS, _SETTINGS = Limits(), Settings()


def _option(name: str, summary: str, **settings: Any) -> Any:
    return Option(envvar=f"RELATUM_{name.upper()}", help=summary, **settings)


def _limit(name: str, owner: type[BaseModel] = Limits, least: float = 1) -> Any:
    summary = owner.model_fields[name].description or ""
    return _option(name, summary, min=least, rich_help_panel="Limits")


def serve(
    host: Annotated[str, _option("host", "0.0.0.0 listens to other machines too.")] = "127.0.0.1",
    port: Annotated[int, _option("port", "The port.", min=0, max=65535)] = 8000,
    device: DeviceOption = "auto",
    models: ModelsOption = None,
    precision: PrecisionOption = None,
    detector: DetectorOption = False,
    memory: MemoryOption = None,
    threads: Annotated[
        int | None, _option("threads", "For the backbone: every usable core by default.", min=1)
    ] = None,
    api_key: Annotated[
        str | None, _option("api_key", "Callers must send it as a bearer token.")
    ] = None,
    max_body_bytes: Annotated[int, _limit("max_body_bytes")] = _LIMITS.max_body_bytes,
    max_pixels: Annotated[int, _limit("max_pixels")] = _LIMITS.max_pixels,
    max_objects: Annotated[int, _limit("max_objects")] = _LIMITS.max_objects,
    max_batch_items: Annotated[int, _limit("max_batch_items")] = _LIMITS.max_batch_items,
    max_crops: Annotated[int, _limit("max_crops")] = _LIMITS.max_crops,
    max_cameras: Annotated[int, _limit("max_cameras")] = _LIMITS.max_cameras,
    max_queue: Annotated[int, _limit("max_queue", Settings)] = _SETTINGS.max_queue,
    deadline: Annotated[float, _limit("deadline", Settings, 0.001)] = _SETTINGS.deadline,
) -> None:
    """Serve the models over HTTP."""
    from relatum.http import server
    from relatum.http.logs import log_as_json
    from relatum.predictor import Predictor
    from relatum.runtime.onnx import open_runtime

    log_as_json()
    limits = Limits(
        max_body_bytes=max_body_bytes,
        max_pixels=max_pixels,
        max_objects=max_objects,
        max_batch_items=max_batch_items,
        max_crops=max_crops,
        max_cameras=max_cameras,
    )
    key = SecretStr(api_key.strip()) if api_key and api_key.strip() else None
    if key is None and (api_key is not None or "RELATUM_API_KEY" in os.environ):
        raise SetupError(
            "The API key is empty. Give one, or unset RELATUM_API_KEY to serve without."
        )
    runtime = open_runtime(device, threads)
    predictor = Predictor(
        models, runtime, limits=limits, precision=precision, detector=detector, memory=memory
    )
    server.serve(
        predictor, Settings(api_key=key, max_queue=max_queue, deadline=deadline), host, port
    )


def fetch(models: ModelsOption = None, detector: DetectorOption = False) -> None:
    """Fill the cache, so that later starts need no network."""
    from relatum.bundle.bundle import find_bundles
    from relatum.runtime.weights import cache_weights
    from relatum.scene.detector import exported_detector
    from relatum.storage import cache_folder

    for bundle in find_bundles(models):
        if bundle.manifest.backbone and bundle.manifest.backbone.weights:
            cache_weights(bundle.manifest.backbone.weights)
    if detector:
        exported_detector()
    print(cache_folder())
