"""States and attributes of single objects, from the whole photo's feature map."""

from dataclasses import dataclass

import numpy as np

from relatum.bundle.bundle import Bundle
from relatum.job import Job
from relatum.runtime.session import Runtime
from relatum.scene.scene import Scene
from relatum.scoring.links import IMPOSSIBLE, sigmoid
from relatum.scoring.pairs import scene_inputs
from relatum.scoring.view import View

ATTRIBUTES = "attributes.onnx"


@dataclass(frozen=True)
class Described:
    subject: int
    attribute: int
    score: float


class AttributeScorer:
    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        self._head = bundle.session(ATTRIBUTES, runtime)

    def describe(self, scene: Scene, view: View, min_score: float, job: Job) -> list[Described]:
        """Best first. A score is the object's confidence times P(attribute | object)."""
        if not len(scene.xyxy):
            return []
        maps = view.frame_map
        with job.stage("attributes"):
            (logits,) = self._head.run(maps=maps, **scene_inputs(scene))
            scores = scene.confidences[:, None] * sigmoid(logits)
            places = np.argwhere((logits > IMPOSSIBLE / 2) & (scores >= min_score)).tolist()
            found = [Described(row, column, float(scores[row, column])) for row, column in places]
            return sorted(found, key=lambda item: -item.score)
