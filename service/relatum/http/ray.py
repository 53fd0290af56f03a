"""The same app on Ray Serve: `serve run relatum.http.ray:build replicas=2`."""

import os
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel, ConfigDict, Field, SecretStr
from ray import serve

from relatum.errors import DeviceError
from relatum.http.app import create_app
from relatum.http.settings import Settings
from relatum.limits import Limits
from relatum.predictor import Predictor
from relatum.runtime.onnx import open_runtime
from relatum.runtime.session import Device


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid")

    replicas: int = Field(default=1, gt=0)
    device: Device = "cuda"
    """With `cuda`, each replica takes one GPU."""
    cores: int = Field(default=1, gt=0)
    """For each replica."""
    models: Path | None = None
    detector: bool = False
    memory: str | None = None
    limits: Limits = Limits()
    settings: Settings = Settings()


def build(arguments: Arguments) -> serve.Application:
    settings = arguments.settings
    if key := os.environ.get("RELATUM_API_KEY"):
        settings = settings.model_copy(update={"api_key": SecretStr(key)})

    def load() -> Predictor:
        runtime = open_runtime(arguments.device, arguments.cores)
        options = arguments.model_dump(include={"detector", "memory"})
        return Predictor(arguments.models, runtime, limits=arguments.limits, **options)

    def make_app() -> FastAPI:
        return create_app(load, settings)

    class Replica:
        def check_health(self: Any) -> None:
            if not self.app.state.service.predictor.healthy:
                raise DeviceError("The inference device has failed.")

    deployment = serve.deployment(
        name="relatum",
        num_replicas=arguments.replicas,
        max_ongoing_requests=settings.max_queue,
        max_queued_requests=settings.max_queue * arguments.replicas,
        graceful_shutdown_timeout_s=settings.deadline + 5,
        ray_actor_options={
            "num_cpus": arguments.cores,
            "num_gpus": int(arguments.device == "cuda"),
        },
    )
    return deployment(serve.ingress(make_app)(Replica)).bind()
