"""What boxes and labels say: which pairs are related, and how."""

import threading
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from relatum.arrays import Floats, Indices
from relatum.bundle.bundle import Bundle
from relatum.runtime.session import Runtime
from relatum.scene.scene import Scene

PAIRS, PREDICATES = "pairs.onnx", "predicates.onnx"
_MANY_OBJECTS = 150
_CROWDED = threading.Lock()
"""Memory grows with the square of the objects, so crowded scenes take turns."""


@dataclass(frozen=True)
class Candidates:
    """The pairs to rank, heaviest first."""

    ends: Indices
    """`[m, 2]`, each subject's and object's position in the scene."""
    weights: Floats
    """`[m]`, the confidences times P(related). No score of the pair can be higher."""
    features: Floats
    """`[n, n, features]`, which only the bundle's own graphs interpret."""


def scene_inputs(scene: Scene) -> dict[str, Floats | Indices]:
    aspect = np.array([scene.size[0] / scene.size[1]], np.float32)
    return {"xyxy": scene.xyxy, "labels": scene.labels, "aspect": aspect}


class PairScorer:
    """Any model of boxes and labels, be it a net, a table or trees, is these two graphs."""

    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        self._pairs = bundle.session(PAIRS, runtime)
        self._predicates = bundle.session(PREDICATES, runtime)
        self._confidence_power = bundle.manifest.confidence_power

    def candidates(self, scene: Scene) -> Candidates:
        with _CROWDED if len(scene.xyxy) > _MANY_OBJECTS else nullcontext():
            features, related = self._pairs.run(**scene_inputs(scene))
        vouched = scene.pairs is not None
        every = np.argwhere(~np.eye(len(scene.xyxy), dtype=bool))
        ends = every if scene.pairs is None else scene.pairs
        subject, object_ = ends.T
        confidences = scene.confidences**self._confidence_power
        weights = confidences[subject] * confidences[object_]
        if not vouched:
            weights *= related[subject, object_]
        order = np.argsort(-weights)
        return Candidates(ends[order], weights[order], features)

    def logits(self, scene: Scene, candidates: Candidates, rows: slice) -> Floats:
        """`[rows, predicates]`."""
        subject, object_ = candidates.ends[rows].T
        return self._predicates.run(
            features=candidates.features[subject, object_],
            subject=scene.labels[subject],
            object=scene.labels[object_],
        )[0]
