"""The linear term that teaching adds to a logit: what it reads, and its graph."""

import numpy as np

from relatum.arrays import Floats
from relatum.encoders.text import unit
from relatum_export.export.parsing import parse_graph

SCALES = {"regions": 0.34, "subject": 0.5, "object": 1.75, "geometry": 0.06}
"""How freely each part moves a logit. The object's label says as much as all four regions."""
FARTHEST = 3
"""Geometry is standardised, and clipped this far from its mean."""

_GRAPH = """taught (float[m, 5, w] regions, float[m, 2, w] words, float[m, f] features)
    => (float[m, p] changes) {
    used = Slice (regions, zero, four, one)
    units = LpNormalization <axis = 2> (used)
    vectors = Concat <axis = 1> (words, units)
    flat = Flatten (vectors)
    geometry = Clip (features, low, high)
    inputs = Concat <axis = 1> (flat, geometry)
    changes = Gemm (inputs, weights, bias)
}"""


def inputs_of(regions: Floats, words: Floats, features: Floats) -> Floats:
    """float16 `[m, inputs]`: both labels; subject, object, union and contact zone; geometry."""
    vectors = np.concatenate([words, unit(regions[:, :4])], axis=1).reshape(len(words), -1)
    return np.hstack([vectors, features.clip(-FARTHEST, FARTHEST)], dtype=np.float16)


def input_scales(inputs: int, width: int) -> Floats:
    """`[inputs]`, where a label's or a region's vector is `width` long."""
    scales = np.array([SCALES[p] for p in ("subject", "object", "regions", "geometry")], np.float32)
    return scales.repeat([width, width, 4 * width, inputs - 6 * width])


def term_graph(weights: Floats, bias: Floats) -> bytes:
    """`taught.onnx`, which is `inputs_of(...) @ weights + bias`."""
    floats = {"weights": weights, "bias": bias, "low": -FARTHEST, "high": FARTHEST}
    return parse_graph(
        _GRAPH,
        **{name: np.array(value, np.float32) for name, value in floats.items()},
        **{name: np.array([value]) for name, value in {"zero": 0, "one": 1, "four": 4}.items()},
    )
