"""SigLIP's graphs, without their weights: the image trunk, its region pooling and the text tower.

They are written node by node, because an export would fold the weights in, and because ONNX
Runtime's quantiser gives all tokens one scale. A few tokens reach 1,500, so that leaves region
vectors at a cosine of 0.77 to fp32, where a scale for each token gives 0.997.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from filelock import FileLock
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from safetensors import safe_open

from relatum.arrays import Array
from relatum.bundle.bundle import Bundle, open_bundle
from relatum.bundle.hub import Hub
from relatum.bundle.manifest import BACKBONE, EncoderSpec, File, Manifest
from relatum.encoders.regions import CELLS
from relatum.encoders.shared import Encoders
from relatum.encoders.text import TEXT, TextEncoder, unit
from relatum.example import EXAMPLE_PHOTO
from relatum.runtime.onnx import OnnxRuntime
from relatum.runtime.session import Precision
from relatum.settings import Settings
from relatum.storage import digest
from relatum_export.export.backbone import cropping_graphs, hub_file
from relatum_export.export.folder import write_bundle
from relatum_export.export.graphs import ExportError, to_fp16
from relatum_export.export.parsing import IR_VERSION, OPSET
from relatum_export.progress import progress

REPOSITORY = "google/siglip2-base-patch16-224"
LEAST_COSINES: dict[Precision, float] = {"fp32": 0.9999, "fp16": 0.999, "int8": 0.99}
"""With the vectors of the original, below which export fails."""
SIZE, WIDTH, HEADS, LAYERS, TOKENS = 224, 768, 12, 12, 64
CHANNELS = WIDTH + HEADS
"""A cell of the map holds the pooling head's value, and then each of its heads' logits."""
_FUSED = {"DynamicQuantizeMatMul", "FastGelu", "MatMulIntegerToFloat", "MultiHeadAttention"}
_POOLING = "vision_model.head"


class Graph:
    """Gathers nodes. The hub's tensors are inputs, until `_leave_out` makes them initializers."""

    def __init__(self, shapes: Mapping[str, Sequence[int]], int8: bool) -> None:
        self._shapes, self._int8 = shapes, int8
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._weights: dict[str, onnx.ValueInfoProto] = {}

    def __call__(self, op: str, *inputs: str | Array, **attributes: Any) -> str:
        names = [item if isinstance(item, str) else self._constant(item) for item in inputs]
        output, domain = f"n{len(self._nodes)}", "com.microsoft" if op in _FUSED else None
        self._nodes.append(
            helper.make_node(op, names, [output], output, None, domain, **attributes)
        )
        return output

    def _constant(self, array: Array) -> str:
        self._constants.append(numpy_helper.from_array(array, f"c{len(self._constants)}"))
        return self._constants[-1].name

    def weight(self, name: str, shape: Sequence[int] = (), kind: int = TensorProto.FLOAT) -> str:
        self._weights[name] = helper.make_tensor_value_info(name, kind, shape or self._shapes[name])
        return name

    def int8_weight(self, name: str) -> tuple[str, str]:
        """A linear layer's `[inputs, outputs]` as the service quantises it, and its steps."""
        rows, columns = self._shapes[f"{name}.weight"]
        weight = self.weight(f"{name}.weight", (columns, rows), TensorProto.INT8)
        return weight, self.weight(f"{name}.weight.scale", (rows,))

    def reshape(self, x: str, *shape: int) -> str:
        return self("Reshape", x, np.array(shape))

    def norm(self, x: str, name: str) -> str:
        scale, shift = self.weight(f"{name}.weight"), self.weight(f"{name}.bias")
        return self("LayerNormalization", x, scale, shift, epsilon=1e-6)

    def linear(self, x: str, *names: str) -> list[str]:
        """Rows `[n, inputs]` through each of these layers."""
        if not self._int8:
            return [
                self(
                    "Gemm", x, self.weight(f"{name}.weight"), self.weight(f"{name}.bias"), transB=1
                )
                for name in names
            ]
        step = self("ReduceMax", self("Abs", x), np.array([1]))
        step = self("Mul", step, np.array(1 / 127, np.float32))
        one, middle = np.ones((), np.float32), np.array(128, np.uint8)
        whole, outputs = self("QuantizeLinear", self("Div", x, step), one, middle), []
        for name in names:
            weight, scale = self.int8_weight(name)
            product = self("MatMulIntegerToFloat", whole, weight, one, scale, middle)
            outputs.append(self("Add", self("Mul", product, step), self.weight(f"{name}.bias")))
        return outputs

    def with_mlp(self, x: str, norm: str, mlp: str) -> str:
        hidden = self("FastGelu", *self.linear(self.norm(x, norm), f"{mlp}.fc1"))
        return self("Add", x, *self.linear(hidden, f"{mlp}.fc2"))

    def transformer(self, x: str, tower: str) -> str:
        """Embeddings `[n, length, width]` to rows of tokens `[n * length, width]`."""
        positions = f"{tower}.embeddings.position_embedding.weight"
        length, width = self._shapes[positions]
        x = self.reshape(self("Add", x, self.weight(positions)), -1, width)
        for layer in (f"{tower}.encoder.layers.{number}" for number in range(LAYERS)):
            names = [f"{layer}.self_attn.{part}_proj" for part in ("q", "k", "v", "out")]
            parts = self.linear(self.norm(x, f"{layer}.layer_norm1"), *names[:3])
            batched = [self.reshape(part, -1, length, width) for part in parts]
            mixed = self("MultiHeadAttention", *batched, num_heads=width * HEADS // WIDTH)
            x = self("Add", x, *self.linear(self.reshape(mixed, -1, width), names[3]))
            x = self.with_mlp(x, f"{layer}.layer_norm2", f"{layer}.mlp")
        return x

    def model(self, signature: str, result: str) -> onnx.ModelProto:
        """`signature` gives the inputs and the one output, in ONNX's text syntax."""
        graph = onnx.parser.parse_graph(f"siglip {signature} {{}}")
        graph.node.extend(
            [*self._nodes, helper.make_node("Identity", [result], [graph.output[0].name])]
        )
        graph.initializer.extend(self._constants)
        graph.input.extend(self._weights.values())
        versions = [helper.make_opsetid("", OPSET), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, ir_version=IR_VERSION, opset_imports=versions)


def trunk(g: Graph) -> onnx.ModelProto:
    """Crops to maps. What pooling needs of a token is computed here, once for all regions."""
    patches = [g.weight(f"vision_model.embeddings.patch_embedding.{p}") for p in ("weight", "bias")]
    x = g.reshape(g("Conv", "crops", *patches, strides=[SIZE // CELLS] * 2), -1, WIDTH, CELLS**2)
    x = g.transformer(g("Transpose", x, perm=[0, 2, 1]), "vision_model")
    x = g.norm(x, "vision_model.post_layernorm")

    def part(kind: str, number: int) -> str:
        packed = g.weight(f"{_POOLING}.attention.in_proj_{kind}")
        return g("Slice", packed, np.array([number * WIDTH]), np.array([(number + 1) * WIDTH]))

    probe = g.reshape(g.weight(f"{_POOLING}.probe"), 1, WIDTH)
    query = g("Gemm", probe, part("weight", 0), part("bias", 0), transB=1)
    keys = g.reshape(part("weight", 1), HEADS, -1, WIDTH)  # Their bias cancels in a softmax.
    probes = g.reshape(g("MatMul", g.reshape(query, HEADS, 1, -1), keys), HEADS, WIDTH)
    logits = g("Gemm", x, probes, transB=1, alpha=(WIDTH // HEADS) ** -0.5)
    values = g("Gemm", x, part("weight", 2), part("bias", 2), transB=1)
    cells = g.reshape(g("Concat", values, logits, axis=1), -1, CELLS, CELLS, CHANNELS)
    return g.model(
        f"(float[n, 3, {SIZE}, {SIZE}] crops) => (float[n, {CHANNELS}, {CELLS}, {CELLS}] maps)",
        g("Transpose", cells, perm=[0, 3, 1, 2]),
    )


def regions(g: Graph) -> onnx.ModelProto:
    """The trunk's own attention pooling of one map, held to the cells that each region covers."""
    cells = g.reshape(g("Gather", "maps", "map_row"), CHANNELS, CELLS**2)
    values = g.reshape(g("Slice", cells, np.array([0]), np.array([WIDTH])), HEADS, -1, CELLS**2)
    logits = g.reshape(g("Slice", cells, np.array([WIDTH]), np.array([CHANNELS])), HEADS, 1, -1)
    weights = g("Softmax", g("Add", logits, "log_coverage"))
    pooled = g("MatMul", weights, g("Transpose", values, perm=[0, 2, 1]))
    pooled = g.reshape(g("Transpose", pooled, perm=[1, 0, 2]), -1, WIDTH)
    (x,) = g.linear(pooled, f"{_POOLING}.attention.out_proj")
    return g.model(
        f"(float[n, {CHANNELS}, {CELLS}, {CELLS}] maps, int64[1] map_row,"
        f" float[r, {CELLS**2}] log_coverage) => (float[r, {WIDTH}] vectors)",
        g.with_mlp(x, f"{_POOLING}.layernorm", f"{_POOLING}.mlp"),
    )


def text(g: Graph) -> onnx.ModelProto:
    """Sentences' token embeddings to their vectors. The token table stays on disk."""
    x = g.reshape(g.transformer("tokens", "text_model"), -1, TOKENS, WIDTH)
    last = g.norm(g("Gather", x, np.array(TOKENS - 1), axis=1), "text_model.final_layer_norm")
    return g.model(
        f"(float[n, {TOKENS}, {WIDTH}] tokens) => (float[n, {WIDTH}] vectors)",
        *g.linear(last, "text_model.head"),
    )


GRAPHS = {
    f"{BACKBONE}/trunk": (trunk, r"vision_model\.(embed|encoder|post|head\.(probe|attention\.in))"),
    f"{BACKBONE}/regions": (regions, r"vision_model\.head\.(attention\.out|layernorm|mlp)"),
    f"{TEXT}/tower": (text, r"text_model\.(?!embeddings\.token)"),
}
"""Each graph's maker, and the hub's tensors that it takes."""
LINEAR_WEIGHTS = r".*(_proj|fc[12]|head)\.weight"


def frozen_siglip() -> Bundle:
    """A bundle with only SigLIP's two encoders in it."""
    settings = Settings.read()
    folder = settings.cache / "backbones" / digest(Path(__file__).read_bytes())
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            unchecked = write_bundle(folder.with_suffix(".unchecked"), *_export())
            _check(unchecked, Hub(settings.cache, settings.weights))
            unchecked.folder.rename(folder)
        return open_bundle(folder)


def _export() -> tuple[Manifest, dict[str, bytes]]:
    (weights, path), (tokenizer, _) = hub_file(REPOSITORY), hub_file(REPOSITORY, "tokenizer.model")
    with safe_open(path, "numpy") as file:
        names = file.keys()
        shapes = {name: file.get_slice(name).get_shape() for name in names}
    files, listed = cropping_graphs([0.5] * 3, [0.5] * 3), {}
    for stem, (make, tensors) in GRAPHS.items():
        for precision in LEAST_COSINES:
            name, is_int8 = f"{stem}.{precision}.onnx", precision == "int8"
            model = make(Graph(shapes, is_int8))
            files[name] = _leave_out(to_fp16(model) if precision == "fp16" else model)
            listed[name] = File(tensors=tensors, int8=LINEAR_WEIGHTS if is_int8 else None)
    encoders = {
        BACKBONE: EncoderSpec(name=REPOSITORY, size=SIZE, weights=weights),
        TEXT: EncoderSpec(name=REPOSITORY, size=TOKENS, weights=weights, tokenizer=tokenizer),
    }
    return Manifest(name="siglip", encoders=encoders, files=listed), files


def _leave_out(model: onnx.ModelProto) -> bytes:
    """Turn the inputs that are weights into initializers, for the service to fill."""
    for value in [value for value in model.graph.input if "_model." in value.name]:
        kind = value.type.tensor_type
        model.graph.initializer.add(
            name=value.name,
            data_type=kind.elem_type,
            dims=[size.dim_value for size in kind.shape.dim],
            data_location=TensorProto.EXTERNAL,
        ).external_data.add(key="location", value="hub")
        model.graph.input.remove(value)
    return bytes(model.SerializeToString())


@torch.no_grad()
def _check(bundle: Bundle, hub: Hub) -> None:
    """Compare a photo's and a sentence's vectors with those of transformers' own model."""
    from transformers import AutoModel, AutoTokenizer  # Slow to import, and needed only once.

    weights, sentence = bundle.manifest.encoders[TEXT].weights, "a person holding a helmet"
    assert weights is not None
    original = AutoModel.from_pretrained(REPOSITORY, revision=weights.revision)
    tokenizer = AutoTokenizer.from_pretrained(REPOSITORY, revision=weights.revision)
    with Image.open(EXAMPLE_PHOTO) as photo:
        crops = (
            np.asarray(photo.resize((SIZE, SIZE)), np.float32).transpose(2, 0, 1)[None] / 127.5 - 1
        )
    tokens = tokenizer([sentence], padding="max_length", max_length=TOKENS, return_tensors="pt")
    found = original(input_ids=tokens["input_ids"], pixel_values=torch.tensor(crops))
    expected = torch.cat([found.image_embeds, found.text_embeds]).numpy()
    for precision, least in progress(LEAST_COSINES.items(), "Checking SigLIP", "precision"):
        encoders = Encoders(OnnxRuntime("cpu"), hub, precision)
        (pooled,) = encoders.session(bundle, BACKBONE, "regions").run(
            maps=encoders.session(bundle, BACKBONE, "trunk").keep(crops=crops),
            map_row=np.zeros(1, np.int64),
            log_coverage=np.zeros((1, CELLS**2), np.float32),
        )
        actual = np.stack([unit(pooled[0]), TextEncoder(bundle, TEXT, encoders).encode([sentence])])
        if not (cosine := (actual * expected).sum(axis=1).min()) >= least:
            raise ExportError(
                f"The {precision} SigLIP has a cosine of {cosine:.4f} to the original."
            )
