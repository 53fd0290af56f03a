"""The real service with its encoders on PyTorch, for a GPU machine without onnxruntime-gpu.

    python -m benchmarks.torch_session save FOLDER               # about 35 MB; needs the hub
    python -m benchmarks.torch_session serve --saved FOLDER      # needs no network

The bundles' own graphs are run node by node. The small heads stay on ONNX Runtime's CPU build.
A saved folder holds VGG-16 in fp16. Larger encoders get random weights, and are only for timing.
"""

import json
import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch
import typer
from safetensors.numpy import load_file, save_file
from torch.nn import functional

from relatum.arrays import Array
from relatum.bundle.bundle import Bundle, find_bundles
from relatum.bundle.hub import Hub
from relatum.bundle.manifest import HubFile
from relatum.cli.common import with_settings
from relatum.encoders.shared import Encoders
from relatum.http import server
from relatum.predictor import Predictor
from relatum.runtime.onnx import OnnxRuntime
from relatum.runtime.session import Device, Session, Tensor
from relatum.settings import Settings

MOST_BYTES_SAVED = 64 << 20
TYPES = {onnx.TensorProto.FLOAT: torch.float32, onnx.TensorProto.FLOAT16: torch.float16}
app = typer.Typer()


def _slice(x: Tensor, starts: Array, ends: Array, axes: Array | None = None) -> Tensor:
    for axis, start, end in zip([0] if axes is None else axes, starts, ends, strict=True):
        x = x.narrow(int(axis), int(start), int(end - start))
    return x


def _conv(x: Tensor, weight: Tensor, bias: Tensor, strides: list[int], **rest: Tensor) -> Tensor:
    x = x.contiguous(memory_format=torch.channels_last)
    return functional.conv2d(x, weight, bias, strides, rest.get("pads", [0, 0])[:2])


def _attention(*parts: Tensor, num_heads: int) -> Tensor:
    heads = [part.unflatten(2, (num_heads, -1)).transpose(1, 2) for part in parts]
    return functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)


# onnx2torch and onnx2pytorch both lack SigLIP's fused nodes.
OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Add": torch.add,
    "Cast": lambda x, to: x.to(TYPES[to]),
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Conv": _conv,
    "Div": torch.div,
    "FastGelu": lambda x: functional.gelu(x, approximate="tanh"),
    "Gather": lambda x, rows, axis=0: x[(slice(None),) * axis + (rows.tolist(),)],
    "Gemm": lambda x, w, c=None, *, transB, alpha=1.0: functional.linear(
        x if alpha == 1 else alpha * x, w if transB else w.T, c
    ),
    "Identity": lambda x: x,
    "LayerNormalization": lambda x, w, b, epsilon: functional.layer_norm(x, w.shape, w, b, epsilon),
    "MatMul": torch.matmul,
    "MaxPool": lambda x, kernel_shape, strides, **_: torch.max_pool2d(x, kernel_shape, strides),
    "MultiHeadAttention": _attention,
    "Relu": torch.relu,
    "Reshape": lambda x, shape: x.reshape(shape.tolist()),
    "Resize": lambda x, _, __, size, **___: functional.interpolate(
        x, size[2:].tolist(), mode="bilinear", antialias=True
    ),
    "Slice": _slice,
    "Softmax": lambda x: x.softmax(-1),
    "Sub": torch.sub,
    "Transpose": lambda x, perm: x.permute(perm),
    "Unsqueeze": lambda x, axes: x.unsqueeze(int(axes[0])),
}


class TorchSession:
    def __init__(self, graph: onnx.GraphProto, weights: Mapping[str, Array], device: Device):
        self._device, self._output = device, graph.output[0].name
        self._constants, self._nodes = {"": None}, []
        for item in graph.initializer:
            array = weights[item.name] if item.name in weights else onnx.numpy_helper.to_array(item)
            kind = onnx.helper.tensor_dtype_to_np_dtype(item.data_type)
            self._constants[item.name] = self._placed(array.astype(kind, copy=False))
        for node in graph.node:
            settings = {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute}
            step = OPERATORS[node.op_type], list(node.input), settings, node.output[0]
            if self._constants.keys() >= set(node.input):  # Such as a weight's cast.
                self._apply(self._constants, *step)
            else:
                self._nodes.append(step)
        self._last_use = {name: step for step in self._nodes for name in step[1]}

    def _placed(self, value: Tensor) -> Tensor:
        """Shapes and indices stay on the host."""
        if isinstance(value, np.ndarray) and value.dtype != np.int64:
            return torch.tensor(value, device=self._device)
        return value

    @staticmethod
    def _apply(values: dict, operator: Callable, inputs: list, settings: dict, output: str) -> None:
        values[output] = operator(*(values[name] for name in inputs), **settings)

    def keep(self, **inputs: Tensor) -> Tensor:
        values = self._constants | {name: self._placed(value) for name, value in inputs.items()}
        for step in self._nodes:
            self._apply(values, *step)
            for name in {name for name in step[1] if self._last_use[name] is step}:
                del values[name]
        return values[self._output]

    def run(self, **inputs: Tensor) -> list[Array]:
        return [_on_host(self.keep(**inputs))]


@dataclass
class HostSession:
    session: Session

    def keep(self, **inputs: Tensor) -> Tensor:
        return self.run(**inputs)[0]

    def run(self, **inputs: Tensor) -> list[Array]:
        return self.session.run(**{name: _on_host(value) for name, value in inputs.items()})


def _on_host(value: Tensor) -> Array:
    return value.contiguous().cpu().numpy() if isinstance(value, torch.Tensor) else value


class TorchRuntime:
    healthy = True

    def __init__(self, device: Device) -> None:
        self.device, self._host = device, OnnxRuntime("cpu")

    def open(
        self,
        graph: bytes,
        *,
        weights: Mapping[str, Array] | None = None,
        cpu_only: bool = False,
        heavy: bool = False,
    ) -> Session:
        parsed = onnx.load_from_string(graph).graph
        is_known = all(node.op_type in OPERATORS for node in parsed.node)
        if not cpu_only and (is_known or weights):
            return TorchSession(parsed, weights or {}, self.device)
        return HostSession(self._host.open(graph, weights=weights, heavy=heavy))

    def open_prepared(self, graph: bytes, read_weights: Callable, place: Path) -> Session:
        return HostSession(self._host.open_prepared(graph, read_weights, place))


class SavedHub(Hub):
    """Reads what `save` wrote. Of a large file that is the header alone."""

    def path(self, file: HubFile) -> Path:
        saved = self.folder / file.sha256
        if saved.exists():
            return saved
        blank = Path(shutil.copy(saved.with_suffix(".header"), self.cache))
        with blank.open("r+b") as stream:  # The tensors are a hole in the file, and read as zeros.
            header = stream.read()
            ends = [item.get("data_offsets", [0, 0])[1] for item in json.loads(header[8:]).values()]
            stream.truncate(len(header) + max(ends))
        return blank

    def weights(self, bundle: Bundle, graph: str) -> dict[str, Array]:
        rng = np.random.default_rng(0)
        return {
            name: array if array.any() else rng.standard_normal(array.shape, np.float32) / 50
            for name, array in super().weights(bundle, graph).items()
        }


@app.command()
@with_settings("models", "only")
def save(settings: Settings, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    hub, bundles = (
        Hub(settings.cache, settings.weights),
        find_bundles(settings.models, settings.only),
    )
    specs = [spec for bundle in bundles for spec in bundle.manifest.encoders.values()]
    for file in {file for spec in specs for file in (spec.weights, spec.tokenizer) if file}:
        source, target = hub.path(file), folder / file.sha256
        if not file.name.endswith(".safetensors"):
            shutil.copy(source, target)
        elif source.stat().st_size < MOST_BYTES_SAVED:
            save_file({name: w.astype(np.float16) for name, w in load_file(source).items()}, target)
        else:
            with source.open("rb") as stream:
                size = stream.read(8)
                header = size + stream.read(int.from_bytes(size, "little"))
            target.with_suffix(".header").write_bytes(header)


@app.command()
@with_settings("models", "only", "device", "precision", "port")
def serve(settings: Settings, saved: Path | None = None) -> None:
    runtime = TorchRuntime("cpu" if settings.device == "cpu" else "cuda")
    with tempfile.TemporaryDirectory() as scratch:
        hub = SavedHub(Path(scratch), saved) if saved else Hub(settings.cache, settings.weights)
        encoders = Encoders(runtime, hub, settings.precision or "fp16")
        server.serve(settings, lambda settings: Predictor(settings, encoders))


if __name__ == "__main__":
    app()
