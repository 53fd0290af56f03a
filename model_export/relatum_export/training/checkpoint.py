"""What `train` hands to `export`."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from relatum.bundle.bundle import Bundle
from relatum.errors import FileError
from relatum.storage import replacing

Inputs = dict[str, Tensor]


def as_inputs(arrays: dict[str, Any]) -> Inputs:
    return {name: torch.as_tensor(array).cpu().clone() for name, array in arrays.items()}


@dataclass
class Checkpoint:
    manifest: dict[str, Any]
    files: dict[str, bytes] = field(default_factory=dict)
    """Files that go into the bundle as they are."""
    networks: dict[str, nn.Module] = field(default_factory=dict)
    """By the name of the graph that each becomes."""
    samples: dict[str, list[Inputs]] = field(default_factory=dict)
    """Real inputs for each network, to trace it with and to check its graph on."""
    trunk: dict[str, Tensor] | None = None
    """A fine-tuned backbone's weights."""

    def add(self, name: str, network: nn.Module, samples: list[Inputs]) -> None:
        self.networks[name], self.samples[name] = network.cpu().eval(), samples

    def add_encoders(self, bundle: Bundle) -> None:
        self.files |= bundle.read_all()
        self.manifest |= bundle.manifest.model_dump(include={"encoders", "files"})

    def save(self, path: Path) -> None:
        save(path, {item.name: getattr(self, item.name) for item in fields(self)})

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        return cls(**load(path))


def save(path: Path, value: object) -> None:
    with replacing(path) as scratch:
        torch.save(value, scratch, pickle_protocol=2)


def load(path: Path, device: torch.device | str = "cpu") -> Any:
    """Load tensors, plain values and network classes. A file that asks for more is refused."""
    try:
        with torch.serialization.safe_globals([bytes, *_network_classes(nn.Module)]):
            return torch.load(path, map_location=device, weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError):
        raise FileError(f"{path} is not a checkpoint of this release. Train again.") from None


def _network_classes(base: type[nn.Module]) -> Iterator[type]:
    for subclass in base.__subclasses__():
        if subclass.__module__.startswith(("relatum_export.", "torch.nn.modules.")):
            yield subclass
        yield from _network_classes(subclass)
