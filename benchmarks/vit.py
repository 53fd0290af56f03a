"""The floor under the best rival: a bare ViT-S/16 at 448 pixels, with no head and no server.

It runs on ONNX Runtime with the same fused kernels as our own trunk. Its weights are random,
which doesn't change its time.
"""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import onnx
from onnxruntime.quantization import quantize_dynamic

from relatum.runtime.onnx import open_runtime
from relatum.runtime.session import Device, Precision
from relatum_export.export.graphs import to_fp16
from relatum_export.export.siglip import LAYERS, Graph

SIZE, PATCH, WIDTH = 448, 16, 384
TOKENS = (SIZE // PATCH) ** 2


class RandomGraph(Graph):
    def weight(self, name: str, *_: object) -> str:
        values = np.random.default_rng(0).normal(0, 0.02, self._shapes[name]) + ("norm" in name)
        return self._constant(values.astype(np.float32))


def _vit() -> onnx.ModelProto:
    layers = {f"self_attn.{part}_proj": (WIDTH, WIDTH) for part in ("q", "k", "v", "out")}
    layers |= {"mlp.fc1": (4 * WIDTH, WIDTH), "mlp.fc2": (WIDTH, 4 * WIDTH)}
    layers |= {"layer_norm1": (WIDTH,), "layer_norm2": (WIDTH,)}
    shapes = {
        f"vit.encoder.layers.{number}.{name}.{part}": shape if part == "weight" else shape[:1]
        for number in range(LAYERS)
        for name, shape in layers.items()
        for part in ("weight", "bias")
    }
    shapes["vit.embeddings.position_embedding.weight"] = TOKENS, WIDTH
    g = RandomGraph(shapes | {"patches": (WIDTH, 3, PATCH, PATCH)}, int8=False)
    x = g.reshape(g("Conv", "image", g.weight("patches"), strides=[PATCH] * 2), 1, WIDTH, TOKENS)
    return g.model(
        f"(float[1, 3, {SIZE}, {SIZE}] image) => (float[{TOKENS}, {WIDTH}] tokens)",
        g.transformer(g("Transpose", x, perm=[0, 2, 1]), "vit"),
    )


def _int8(model: onnx.ModelProto) -> onnx.ModelProto:
    with TemporaryDirectory() as folder:
        options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
        path = Path(folder, "int8.onnx")
        quantize_dynamic(model, path, ["MatMul"], reduce_range=True, extra_options=options)
        return onnx.load(path)


def vit_timer(device: Device, precision: Precision) -> Callable[[], float]:
    """Times one pass, in seconds."""
    model = {"fp32": lambda model: model, "fp16": to_fp16, "int8": _int8}[precision](_vit())
    session = open_runtime(device).open(model.SerializeToString(), heavy=True)
    image = np.random.default_rng(0).standard_normal((1, 3, SIZE, SIZE), np.float32)

    def seconds() -> float:
        start = perf_counter()
        session.keep(image=image)
        return perf_counter() - start

    seconds()
    return seconds
