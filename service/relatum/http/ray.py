"""The same app on Ray Serve: `serve run relatum.http.ray:build replicas=2`."""

from pathlib import Path
from typing import Any

import ray
from fastapi import FastAPI
from pydantic import BaseModel, ConfigDict, Field
from ray import serve

from relatum.errors import DeviceError, SetupError
from relatum.http.app import create_app
from relatum.runtime.session import Device
from relatum.settings import Settings


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid")

    replicas: int = Field(default=1, gt=0)
    device: Device = "cuda"
    """With `cuda`, each replica takes one GPU."""
    cores: int = Field(default=1, gt=0)
    """For each replica."""
    models: Path | list[Path] | None = None
    only: str | list[str] | None = None
    detector: bool | None = None
    memory: str | None = None
    no_api_key: bool = False
    """A config file must say so to serve without a key."""
    limits: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    """Any other setting, by name."""


def build(arguments: Arguments) -> serve.Application:
    given = arguments.model_dump(include={"device", "models", "only", "detector", "memory"})
    given |= {"threads": arguments.cores} | arguments.limits | arguments.settings
    settings = Settings.read(**given | {"api_key": Settings.read().api_key or given.get("api_key")})
    if not (settings.bearer_key() or arguments.no_api_key) and _is_on_the_cluster():
        raise SetupError(
            "There is no API key: a Serve config is built on the cluster, which cannot see your "
            "shell. Set RELATUM_API_KEY under the application's runtime_env.env_vars, "
            "or put `no_api_key: true` in its args to serve without one."
        )

    def make_app() -> FastAPI:
        return create_app(settings)

    class Replica:
        def check_health(self: Any) -> None:
            if not self.app.state.service.predictor.healthy:
                raise DeviceError("The inference device has failed.")

    deployment = serve.deployment(
        name="relatum",
        num_replicas=arguments.replicas,
        max_ongoing_requests=settings.max_queue,
        max_queued_requests=settings.max_queue * arguments.replicas,
        graceful_shutdown_timeout_s=settings.seconds_to_drain,
        ray_actor_options={
            "num_cpus": arguments.cores,
            "num_gpus": int(arguments.device == "cuda"),
        },
    )
    return deployment(serve.ingress(make_app)(Replica)).bind()


def _is_on_the_cluster() -> bool:
    return ray.is_initialized() and ray.get_runtime_context().worker.mode == ray.WORKER_MODE
