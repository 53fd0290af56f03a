"""Every setting. Options, `RELATUM_` variables, Ray and `Predictor` all fill this one object."""

import math
import os
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from relatum.contract.limits import Limits
from relatum.errors import SetupError
from relatum.runtime.session import GPU_MEMORY, DeviceChoice, Precision


def _default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "relatum")


class Settings(BaseSettings, Limits):
    model_config = SettingsConfigDict(env_prefix="RELATUM_", env_ignore_empty=True, frozen=True)

    models: Annotated[list[Path], NoDecode] = Field(
        default=[],
        description="A bundle, a folder of bundles or a shipped model's name, in place of "
        "all the shipped ones. Repeatable.",
    )
    only: Annotated[list[str], NoDecode] = Field(
        default=[], description="Load, and so download, only these models: NAME,NAME."
    )
    default_model: str | None = Field(
        default=None, description="The model of a request that names none."
    )
    device: DeviceChoice = Field(default="auto", description="`cuda` fails if no GPU is usable.")
    precision: Precision | None = Field(
        default=None, description="Of the encoders: int8 on the CPU and fp16 on CUDA by default."
    )
    threads: int | None = Field(
        default=None, gt=0, description="For the encoders, in all: every usable core by default."
    )
    gpu_memory: float = Field(
        default=GPU_MEMORY, gt=0, description="GiB that all weights and tensors on a GPU may take."
    )
    detector: bool = Field(default=False, description="Detect objects where none are given.")
    memory: str | None = Field(
        default=None, description="Where camera memory lives: an SQLite file, or a redis:// URL."
    )
    cache: Path = Field(default_factory=_default_cache, description="Where downloads are kept.")
    weights: Path | None = Field(
        default=None, description="A folder with the hub's files, for a machine with no network."
    )

    host: str = Field(default="127.0.0.1", description="0.0.0.0 listens to other machines too.")
    port: int = Field(default=8000, ge=0, le=65535, description="The port.")
    workers: int | None = Field(
        default=None,
        gt=0,
        le=256,
        description="Processes that answer. By default one for every four cores, or for every "
        "core if no model reads photos, up to 8; one on CUDA.",
    )
    api_key: SecretStr | None = Field(
        default=None, description="Callers must send it as a bearer token."
    )
    max_queue: int = Field(
        default=32, gt=0, description="Requests with photos, running or waiting."
    )
    deadline: float = Field(default=120.0, gt=0, description="Seconds from arrival to answer.")
    max_stall: float = Field(
        default=20.0, gt=0, description="Seconds that a caller may stop sending or reading for."
    )

    @classmethod
    def read(cls, **given: Any) -> Self:
        """These values, over the variables, over the defaults. None stands for not given."""
        try:
            return cls(**{name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            fault = error.errors()[0]
            name = str(fault["loc"][0])
            raise SetupError(f"{name} (RELATUM_{name.upper()}): {fault['msg']}.") from None

    @property
    def limits(self) -> Limits:
        return Limits(**self.model_dump(include=set(Limits.model_fields)))

    @property
    def seconds_to_drain(self) -> int:
        """A server that is told to stop has this long to answer what it has accepted."""
        return math.ceil(self.deadline) + 5

    def bearer_key(self) -> str | None:
        """A key that is set but empty is a mistake, and must not open the server."""
        key = self.api_key.get_secret_value().strip() if self.api_key else ""
        if not key and (self.api_key is not None or "RELATUM_API_KEY" in os.environ):
            raise SetupError(
                "The API key is empty. Give one, or unset RELATUM_API_KEY to serve without."
            )
        return key or None

    @field_validator("models", mode="before")
    @classmethod
    def _split_paths(cls, value: object) -> object:
        if isinstance(value, str):
            return value.split(os.pathsep)
        return [value] if isinstance(value, Path) else value

    @field_validator("only", mode="before")
    @classmethod
    def _split_names(cls, value: str | list[str]) -> list[str]:
        text = value if isinstance(value, str) else ",".join(value)
        return text.replace(",", " ").split()

    @field_validator("cache")
    @classmethod
    def _expand_home(cls, path: Path) -> Path:
        return path.expanduser()

    @field_validator("port", mode="before")
    @classmethod
    def _skip_service_link(cls, value: object) -> object:
        """Kubernetes sets `RELATUM_PORT=tcp://...` in every pod beside a service of that name."""
        return 8000 if str(value).startswith("tcp://") else value


def cache_folder() -> Path:
    return Settings.read().cache
