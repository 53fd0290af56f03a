"""The small interface behind which graphs run."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, Protocol

from relatum.arrays import Array

Device = Literal["cpu", "cuda"]
DeviceChoice = Literal["auto", "cpu", "cuda"]
Precision = Literal["int8", "fp16", "fp32"]
GPU_MEMORY = 6.0
"""GiB, by default."""

Tensor = Any
"""A NumPy array, or what `Session.keep` returned. Only sessions look inside the latter."""


class Session(Protocol):
    """One loaded graph. Any thread may call it."""

    def run(self, **inputs: Tensor) -> list[Array]:
        """Every output, in the host's memory."""

    def keep(self, **inputs: Tensor) -> Tensor:
        """The only output, left on the device for another session to read."""


class Runtime(Protocol):
    @property
    def device(self) -> Device: ...

    @property
    def healthy(self) -> bool:
        """False once the device has failed its self-test, and while a call hangs."""

    def open(
        self,
        graph: bytes,
        *,
        weights: Mapping[str, Array] | None = None,
        cpu_only: bool = False,
        heavy: bool = False,
    ) -> Session:
        """Load an ONNX graph.

        `weights` fills the initializers that it left out. A `heavy` graph gets every core;
        any other runs on the calling thread, which is quicker for small ones.
        """

    def open_prepared(
        self, graph: bytes, read_weights: Callable[[], Mapping[str, Array]], place: Path
    ) -> Session:
        """Load a heavy graph for the CPU, by way of a prepared copy that is kept under `place`."""
