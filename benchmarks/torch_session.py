"""The real service with its backbone on PyTorch, for a GPU machine without onnxruntime-gpu.

    python -m benchmarks.torch_session save vgg16.fp16.safetensors    # 29 MB; needs the hub
    python -m benchmarks.torch_session serve vgg16.fp16.safetensors

Cropping, batching and VGG-16 run on the GPU. The small heads stay on ONNX Runtime's CPU build.
"""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import torch
import typer
from safetensors.numpy import load_file, save_file
from torch.nn import functional

from relatum.arrays import Array
from relatum.bundle.bundle import SHIPPED, open_bundle
from relatum.bundle.hub import load_weights
from relatum.encoders.image import Backbone
from relatum.http import server
from relatum.predictor import Predictor
from relatum.runtime.onnx import OnnxRuntime
from relatum.runtime.session import Device, Precision, Session, Tensor
from relatum.settings import Settings

POOLED_AFTER = (2, 7, 14, 21)
"""The VGG-16 layers that a max pool follows."""
app = typer.Typer()


class TorchSession:
    def __init__(self, function: Callable[..., torch.Tensor]) -> None:
        self._function = torch.no_grad()(function)

    def keep(self, **inputs: Tensor) -> Tensor:
        return self._function(**inputs)

    def run(self, **inputs: Tensor) -> list[Array]:
        return [_on_host(self.keep(**inputs))]


class HostSession:
    def __init__(self, session: Session) -> None:
        self._session = session

    def keep(self, **inputs: Tensor) -> Tensor:
        return self.run(**inputs)[0]

    def run(self, **inputs: Tensor) -> list[Array]:
        return self._session.run(**{name: _on_host(value) for name, value in inputs.items()})


def _on_host(value: Tensor) -> Array:
    is_torch = isinstance(value, torch.Tensor)
    return np.asarray(value.float().contiguous().cpu() if is_torch else value)


class TorchRuntime:
    """Knows the shipped backbone's graphs by their bytes, and runs PyTorch in their place."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._bundle, self._host = open_bundle(SHIPPED / "cat"), OnnxRuntime("cpu")
        self._mean, self._std = 255 * torch.tensor(
            [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], device=device
        ).reshape(2, 3, 1, 1)

    def open(
        self,
        graph: bytes,
        *,
        weights: Mapping[str, Array] | None = None,
        cpu_only: bool = False,
        heavy: bool = False,
    ) -> Session:
        if weights:
            is_half = graph == self._bundle.read("backbone/trunk.fp16.onnx")
            return TorchSession(self._trunk(weights, torch.float16 if is_half else torch.float32))
        functions: dict[str, Callable[..., torch.Tensor]] = {
            "upload": lambda pixels: torch.tensor(pixels, device=self.device).permute(2, 0, 1),
            "crop": self._crop,
            "join": lambda a, b: torch.cat([a, b]),
            "take": lambda batch, rows: batch[torch.as_tensor(rows, device=self.device)],
        }
        for name, function in functions.items():
            if graph == self._bundle.read(f"backbone/{name}.onnx"):
                return TorchSession(function)
        return HostSession(self._host.open(graph, heavy=heavy))

    def _crop(self, image: torch.Tensor, start: Array, end: Array) -> torch.Tensor:
        window = image[None, :, start[1] : end[1], start[0] : end[0]].float()
        resized = functional.interpolate(window, (224, 224), mode="bilinear", antialias=True)
        return (resized - self._mean) / self._std

    def _trunk(
        self, weights: Mapping[str, Array], dtype: torch.dtype
    ) -> Callable[..., torch.Tensor]:
        tensors = {
            name: torch.tensor(array, device=self.device, dtype=dtype)
            for name, array in weights.items()
        }
        layers = sorted({int(name.split(".")[1]) for name in weights})

        def trunk(crops: Tensor) -> torch.Tensor:
            maps = torch.as_tensor(crops, device=self.device).to(
                dtype, memory_format=torch.channels_last
            )
            for layer in layers:
                weight, bias = (tensors[f"features.{layer}.{part}"] for part in ("weight", "bias"))
                maps = functional.conv2d(maps, weight, bias, padding=1).relu_()
                maps = functional.max_pool2d(maps, 2) if layer in POOLED_AFTER else maps
            return maps

        return trunk


def torch_predictor(weights: Path, device: Device, precision: Precision) -> Predictor:
    backbone = partial(Backbone, weights_of=lambda _: load_file(weights))
    return Predictor(runtime=TorchRuntime(device), precision=precision, open_backbone=backbone)


@app.command()
def save(weights: Path) -> None:
    spec = open_bundle(SHIPPED / "cat").manifest.backbone
    assert spec and spec.weights
    save_file(
        {name: array.astype(np.float16) for name, array in load_weights(spec.weights).items()},
        weights,
    )


@app.command()
def serve(
    weights: Path, device: Device = "cuda", precision: Precision = "fp16", port: int = 8000
) -> None:
    server.serve(torch_predictor(weights, device, precision), Settings(), "127.0.0.1", port)


if __name__ == "__main__":
    app()
