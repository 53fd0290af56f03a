"""DETR's graphs, without their weights, for photos of any size.

They are written node by node, as SigLIP's are. Folding each batch norm into its convolution, and
quantising the result, are steps of the graph: ONNX Runtime takes them once, as it loads.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper
from PIL import Image
from sklearn.datasets import load_sample_images

from relatum.arrays import Array, Pixels
from relatum.bundle.hub import INT8_STEPS, Hub
from relatum.detector.detr import CLASSES, REPOSITORY, WEIGHTS, graph_path, read_weights
from relatum.example import EXAMPLE_PHOTO
from relatum.runtime.onnx import OnnxRuntime
from relatum_export.export.graphs import require_match
from relatum_export.export.siglip import Graph

BLOCKS, LAYERS, WIDTH, HEADS, QUERIES = (3, 4, 6, 3), 6, 256, 8, 100
MEAN, STD = 255 * np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
CLIPPED = 1e-5
"""The share of a map's values, at each end, that INT8's range may leave out."""
_RESNET, _QUERIES = "model.backbone.conv_encoder.model", "model.query_position_embeddings.weight"
_STEM = f"{_RESNET}.conv1", f"{_RESNET}.bn1"

Ranges = Mapping[str, tuple[float, float]]
Grid = tuple[Array, Array]
"""A map's step, and the byte that stands for 0."""


def _number(value: float) -> Array:
    return np.array(value, np.float32)


class DetrGraph(Graph):
    """In float. `maps` gathers the feature maps that INT8 needs a range for."""

    def __init__(self, shapes: Mapping[str, Sequence[int]]) -> None:
        super().__init__(shapes, int8=False)
        self.maps: dict[str, str] = {}

    def weight(self, name: str, shape: Sequence[int] = (), kind: int = TensorProto.FLOAT) -> str:
        dims, elsewhere = shape or self._shapes[name], TensorProto.EXTERNAL
        tensor = TensorProto(name=name, data_type=kind, dims=dims, data_location=elsewhere)
        tensor.external_data.add(key="location", value="hub")
        self._constants.append(tensor)
        return name

    def norm(self, x: str, name: str) -> str:
        scale, shift = self.weight(f"{name}.weight"), self.weight(f"{name}.bias")
        return self("LayerNormalization", x, scale, shift)

    def folded(self, conv: str, norm: str) -> tuple[str, str]:
        """The kernel and the bias of a convolution and its frozen batch norm together."""
        parts = ("weight", "bias", "running_mean", "running_var")
        gain, shift, mean, variance = (self.weight(f"{norm}.{part}") for part in parts)
        gain = self("Div", gain, self("Sqrt", self("Add", variance, _number(1e-5))))
        kernel = self("Mul", self.weight(f"{conv}.weight"), self.reshape(gain, -1, 1, 1, 1))
        return kernel, self("Sub", shift, self("Mul", mean, gain))

    def window(self, conv: str, stride: int) -> dict[str, list[int]]:
        return {"strides": [stride] * 2, "pads": [self._shapes[f"{conv}.weight"][-1] // 2] * 4}

    def conv(self, x: str, conv: str, norm: str, stride: int = 1, relu: bool = True) -> str:
        x = self("Conv", x, *self.folded(conv, norm), **self.window(conv, stride))
        return self.maps.setdefault(conv, self("Relu", x) if relu else x)

    def pool(self, x: str) -> str:
        return self("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)

    def join(self, x: str, shortcut: str, block: str) -> str:
        return self.maps.setdefault(block, self("Relu", self("Add", x, shortcut)))

    def stem(self, image: str) -> str:
        """From bytes `[1, 3, h, w]`."""
        mean, std = MEAN.reshape(3, 1, 1), STD.reshape(3, 1, 1)
        x = self("Div", self("Sub", self("Cast", image, to=TensorProto.FLOAT), mean), std)
        return self.conv(x, *_STEM, stride=2)

    def resnet(self, image: str) -> str:
        x = self.pool(self.stem(image))
        for stage, count in enumerate(BLOCKS, start=1):
            for number in range(count):
                block, stride = f"{_RESNET}.layer{stage}.{number}", 1 + (stage > 1 and not number)
                y = self.conv(x, f"{block}.conv1", f"{block}.bn1")
                y = self.conv(y, f"{block}.conv2", f"{block}.bn2", stride)
                y = self.conv(y, f"{block}.conv3", f"{block}.bn3", relu=False)
                if not number:
                    x = self.conv(
                        x, f"{block}.downsample.0", f"{block}.downsample.1", stride, False
                    )
                x = self.join(y, x, block)
        return x

    def rows(self, maps: str) -> str:
        """`[1, WIDTH, h, w]` to `[h * w, WIDTH]`."""
        return self("Transpose", self.reshape(maps, WIDTH, -1))

    def positions(self, maps: str) -> str:
        """Each cell's sine embedding. Cells are counted, since CUDA does no sums on shapes."""
        one = self("Slice", maps, np.array([0]), np.array([1]), np.array([1]))
        ones = self("Add", self("Mul", one, _number(0)), _number(1))
        channel = np.arange(WIDTH // 2, dtype=np.float32).reshape(1, -1, 1, 1)
        rates = 2 * np.pi / 10_000 ** (4 * (channel // 2) / WIDTH)
        halves = []
        for axis in (2, 3):
            total = self("ReduceSum", ones, np.array([axis]))
            angles = self("Mul", self("Div", self("CumSum", ones, np.array(axis)), total), rates)
            halves.append(self("Sin", self("Add", angles, channel % 2 * np.pi / 2)))
        return self.rows(self("Concat", *halves, axis=1))

    def attend(self, x: str, query: str, key: str, value: str, name: str) -> str:
        parts = [
            self.reshape(self.linear(rows, f"{name}.{part}_proj")[0], 1, -1, WIDTH)
            for part, rows in zip("qkv", (query, key, value), strict=True)
        ]
        mixed = self.reshape(self("MultiHeadAttention", *parts, num_heads=HEADS), -1, WIDTH)
        x = self("Add", x, *self.linear(mixed, f"{name}.out_proj"))
        return self.norm(x, f"{name}_layer_norm")

    def attend_self(self, x: str, positions: str, layer: str) -> str:
        placed = self("Add", x, positions)
        return self.attend(x, placed, placed, x, f"{layer}.self_attn")

    def feed_forward(self, x: str, layer: str) -> str:
        hidden = self("Relu", *self.linear(x, f"{layer}.fc1"))
        x = self("Add", x, *self.linear(hidden, f"{layer}.fc2"))
        return self.norm(x, f"{layer}.final_layer_norm")

    def detr(self, classes: Sequence[int]) -> onnx.ModelProto:
        image = self("Transpose", self("Unsqueeze", "pixels", np.array([0])), perm=[0, 3, 1, 2])
        projection = (self.weight(f"model.input_projection.{p}") for p in ("weight", "bias"))
        maps = self("Conv", self.resnet(image), *projection)
        cells, positions = self.rows(maps), self.positions(maps)
        for layer in (f"model.encoder.layers.{number}" for number in range(LAYERS)):
            cells = self.feed_forward(self.attend_self(cells, positions, layer), layer)
        keys, queries = self("Add", cells, positions), self.weight(_QUERIES)
        x = self("Mul", queries, _number(0))
        for layer in (f"model.decoder.layers.{number}" for number in range(LAYERS)):
            x = self.attend_self(x, queries, layer)
            x = self.attend(x, self("Add", x, queries), keys, cells, f"{layer}.encoder_attn")
            x = self.feed_forward(x, layer)
        x = self.norm(x, "model.decoder.layernorm")
        chances = self("Softmax", *self.linear(x, "class_labels_classifier"))
        for number in range(3):
            (x,) = self.linear(x, f"bbox_predictor.layers.{number}")
            x = self("Relu" if number < 2 else "Sigmoid", x)
        model = self.model(
            f"(uint8[h, w, 3] pixels) => (float[{QUERIES}, {len(classes)}] chances)",
            self("Gather", chances, np.array(classes), axis=1),
        )
        model.graph.name = "detr"
        return _with_outputs(model, [x])


class Int8Graph(DetrGraph):
    """The ResNet's maps are bytes, in ranges measured beforehand. Clipping at 0 is its ReLU."""

    def __init__(self, shapes: Mapping[str, Sequence[int]], ranges: Ranges) -> None:
        super().__init__(shapes)
        self._ranges = ranges
        self._grids: dict[str, Grid] = {}

    def stem(self, image: str) -> str:
        """The photo's bytes go in as they are, and the kernel and the bias normalise them."""
        (kernel, bias), grey = self.folded(*_STEM), np.rint(MEAN.mean())
        kernel = self("Div", kernel, STD.reshape(3, 1, 1))
        tint = self("Mul", kernel, (grey - MEAN).reshape(3, 1, 1))
        bias = self("Add", bias, self("ReduceSum", tint, np.array([1, 2, 3]), keepdims=0))
        self.on((_number(1), np.array(grey, np.uint8)), image)
        return self.whole_conv(image, _STEM[0], kernel, bias, stride=2)

    def resnet(self, image: str) -> str:
        x = super().resnet(image)
        return self("DequantizeLinear", x, *self._grids[x])

    def on(self, grid: Grid, x: str) -> str:
        self._grids[x] = grid
        return x

    def conv(self, x: str, conv: str, norm: str, stride: int = 1, relu: bool = True) -> str:
        return self.whole_conv(x, conv, *self.folded(conv, norm), stride)

    def whole_conv(self, x: str, conv: str, kernel: str, bias: str, stride: int) -> str:
        grid = _grid(*self._ranges[conv])
        largest = self("ReduceMax", self("Abs", kernel), np.array([1, 2, 3]), keepdims=0)
        steps = self("Max", self("Div", largest, _number(INT8_STEPS)), _number(1e-6))
        kernel = self.whole(kernel, self.reshape(steps, -1, 1, 1, 1), TensorProto.INT8)
        bias = self.whole(bias, self("Mul", steps, self._grids[x][0]), TensorProto.INT32)
        inputs = x, *self._grids[x], kernel, steps, np.zeros((), np.int8), *grid, bias
        return self.on(grid, self("QLinearConv", *inputs, **self.window(conv, stride)))

    def whole(self, values: str, steps: str, kind: int) -> str:
        return self("Cast", self("Round", self("Div", values, steps)), to=kind)

    def pool(self, x: str) -> str:
        return self.on(self._grids[x], super().pool(x))

    def join(self, x: str, shortcut: str, block: str) -> str:
        grid = _grid(*self._ranges[block])
        total = self("QLinearAdd", x, *self._grids[x], shortcut, *self._grids[shortcut], *grid)
        self._nodes[-1].domain = "com.microsoft"
        return self.on(grid, total)

    def linear(self, x: str, *names: str) -> list[str]:
        (name,) = names
        if f"{name}.weight.scale" not in self._shapes:
            return super().linear(x, name)
        inputs = *self.int8_weight(name), "", self.weight(f"{name}.bias")
        return [self("DynamicQuantizeMatMul", x, *inputs)]


def _grid(low: float, high: float) -> Grid:
    step = (high - min(low, 0)) / 255
    return _number(step), np.array(round(-min(low, 0) / step), np.uint8)


def _with_outputs(model: onnx.ModelProto, names: Sequence[str]) -> onnx.ModelProto:
    model.graph.output.extend(
        helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names
    )
    return model


def _run(model: onnx.ModelProto, weights: Mapping[str, Array], pixels: Pixels) -> list[Array]:
    return OnnxRuntime("cpu").open(model.SerializeToString(), weights=weights).run(pixels=pixels)


def _ranges(weights: Mapping[str, Array], photos: Sequence[Pixels]) -> Ranges:
    """The widest range that each of the ResNet's maps has on these photos."""
    graph = DetrGraph({name: array.shape for name, array in weights.items()})
    model = _with_outputs(graph.detr([0]), [*graph.maps.values()])
    ends = np.array(
        [
            [np.quantile(maps, [CLIPPED, 1 - CLIPPED]) for maps in _run(model, weights, photo)[2:]]
            for photo in photos
        ]
    )
    spans = zip(ends.min(axis=0)[:, 0], ends.max(axis=0)[:, 1], strict=True)
    return dict(zip(graph.maps, spans, strict=True))


@torch.no_grad()
def export_detector(folder: Path, hub: Hub) -> None:
    """Write both graphs and the class names, if the graphs agree with transformers' own model."""
    from transformers import DetrForObjectDetection  # Slow to import.

    original = DetrForObjectDetection.from_pretrained(REPOSITORY, revision=WEIGHTS.revision)
    names = {int(key): name for key, name in (original.config.id2label or {}).items()}
    classes = sorted(number for number, name in names.items() if name != "N/A")
    with Image.open(EXAMPLE_PHOTO) as photo:
        pixels = np.asarray(photo.resize((576, 512)))
    found = original(pixel_values=torch.tensor((pixels - MEAN) / STD).permute(2, 0, 1)[None])
    chances, cxcywh = found.logits[0].softmax(-1)[:, classes].numpy(), found.pred_boxes[0].numpy()
    best = chances.max(axis=1).argmax()

    floats, mixed = read_weights(hub, int8=False), read_weights(hub, int8=True)
    shapes = {name: array.shape for name, array in (mixed | floats).items()}
    ranges = _ranges(floats, [pixels, *load_sample_images().images])
    fp32, int8 = DetrGraph(shapes).detr(classes), Int8Graph(shapes, ranges).detr(classes)
    actual = _run(fp32, floats, pixels)
    require_match("chances", actual[0], chances)
    require_match("boxes", actual[1], cxcywh)
    actual = _run(int8, mixed, pixels)
    require_match("the best chances in INT8", actual[0][best], chances[best], tolerance=0.03)
    require_match("the best box in INT8", actual[1][best], cxcywh[best], tolerance=0.03)

    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(fp32, folder / graph_path(int8=False).name)
    onnx.save(int8, folder / graph_path(int8=True).name)
    (folder / CLASSES.name).write_text("".join(f"{names[number]}\n" for number in classes))
