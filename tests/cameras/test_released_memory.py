"""Memory bundles whose pooling reads the map alone, as the first ones did, answer as they did."""

import json

import numpy as np
import pytest

from relatum.bundle.bundle import SHIPPED, open_bundle
from relatum.cameras.entries import fingerprint
from relatum.predictor import Predictor
from relatum_export.export.folder import write_bundle
from relatum_export.export.parsing import parse_graph
from tests.helpers import OBJECTS, PHOTO

POOLING = """pooling (float[1, c, 14, 14] maps, float[n, 4] xyxy) => (float[n, 64] features) {
    mean = ReduceMean <keepdims = 0> (maps)
    placed = MatMul (xyxy, spread)
    features = Add (placed, mean)
}"""
MEMORY = """memory (float[n, 71] boxes, int64[n] labels, float[s, 71] short, float[l, 71] long)
    => (float[n] scores, float[n, 1] classes, float[s] short_shares, float[l] long_shares) {
    own = MatMul (boxes, weights)
    short_shares = MatMul (short, weights)
    long_shares = MatMul (long, weights)
    recalled = ReduceSum (long_shares)
    logits = Add (own, recalled)
    scores = Sigmoid (logits)
    classes = Unsqueeze (scores, one)
}"""
ANSWERS = {
    "cat-fast": [0.6956, 0.6967, 0.7017, 0.6973],
    "cat-open": [0.5177, 0.5190, 0.5249, 0.5197],
}
"""What that release gave for a camera's second frame, in fp32."""


@pytest.mark.parametrize("base", ANSWERS)
def test_they_keep_their_fingerprint_and_their_answers(base, tmp_path):
    bundle, folder = open_bundle(SHIPPED / base), tmp_path / "old"
    graphs = {
        "pooling.onnx": parse_graph(POOLING, spread=np.eye(4, 64, dtype=np.float32)),
        "memory.onnx": parse_graph(MEMORY, weights=np.full(71, 0.01, "f4"), one=np.array([1])),
    }
    write_bundle(folder, bundle.manifest, bundle.read_all() | graphs, name_shared=True)
    manifest = json.loads((folder / "manifest.json").read_text()) | {"memory": {"classes": ["yak"]}}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    with Predictor(models=folder, device="cpu", precision="fp32", memory=f"{folder}.db") as served:
        for second in "01":
            camera = {"id": "gate", "time": f"2027-01-05T08:30:0{second}Z"}
            objects = served.predict({"objects": OBJECTS, "camera": camera}, PHOTO).objects
        fingerprints = set(served.store.read("gate", "long")["model"].tolist())
    identity = map(str.encode, bundle.encoder_identity("backbone"))
    assert fingerprints == {fingerprint(graphs["pooling.onnx"], *identity)}
    assert [item.score for item in objects] == pytest.approx(ANSWERS[base], abs=2e-4)
    assert {item.label for item in objects} == {"yak"}
