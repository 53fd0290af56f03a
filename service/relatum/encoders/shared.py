"""Loads each distinct encoder once, however many bundles hold it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar, cast

from relatum.bundle.bundle import Bundle
from relatum.bundle.hub import Hub
from relatum.errors import SetupError
from relatum.runtime.session import Precision, Runtime, Session

E = TypeVar("E")


@dataclass
class Encoders:
    runtime: Runtime
    hub: Hub
    precision: Precision | None = None
    stand_ins: dict[object, Callable[..., object]] = field(default_factory=dict)
    """Classes to make in place of others. Training caches feature maps this way."""
    loaded: dict[tuple[object, ...], object] = field(default_factory=dict)

    def get(self, kind: Callable[[Bundle, str, "Encoders"], E], bundle: Bundle, key: str) -> E:
        identity = (kind, *bundle.encoder_identity(key))
        if identity not in self.loaded:
            self.loaded[identity] = self.stand_ins.get(kind, kind)(bundle, key, self)
        return cast(E, self.loaded[identity])

    def precision_of(self, bundle: Bundle, key: str) -> Precision:
        return self.precision or bundle.manifest.encoders[key].precisions[self.runtime.device]

    def session(self, bundle: Bundle, key: str, graph: str) -> Session:
        """One of an encoder's graphs, in the chosen precision and with its weights."""
        precision = self.precision_of(bundle, key)
        name = f"{key}/{graph}.{precision}.onnx"
        file, source = bundle.manifest.files[name], bundle.manifest.encoders[key].weights
        if self.runtime.device == "cuda" and file.cpu_only:
            raise SetupError(f"{precision} runs on the CPU only. On CUDA, use fp16 or fp32.")
        if precision != "int8" or source is None:
            return bundle.session(name, self.runtime, self.hub.weights(bundle, name))
        self.hub.path(source)  # A missing or wrong file is reported, prepared or not.
        place = self.hub.place_for(file.sha256, file.tensors, file.int8, source.sha256)
        read_weights = partial(self.hub.weights, bundle, name)
        return self.runtime.open_prepared(bundle.read(name), read_weights, place)
