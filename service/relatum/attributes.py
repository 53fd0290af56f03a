"""States and attributes of single objects, from the whole photo's feature map (Context-LGM)."""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from relatum.budget import Budget
from relatum.bundle.bundle import Bundle
from relatum.bundle.manifest import BACKBONE
from relatum.contract import Request
from relatum.encoders.image import FeatureMaps
from relatum.encoders.regions import RegionEncoder
from relatum.encoders.shared import Encoders
from relatum.errors import InvalidRequest
from relatum.logits import IMPOSSIBLE, sigmoid
from relatum.runtime.session import Session
from relatum.scene.photo import Photo
from relatum.scene.scene import Scene

ATTRIBUTES = "attributes.onnx"


class Described(NamedTuple):
    subject: int
    attribute: str
    score: float


class Describer:
    """The step for `attributes`. A model without any has it too, and refuses."""

    def __init__(self, bundle: Bundle, encoders: Encoders) -> None:
        self._model, self._names = bundle.manifest.name, bundle.manifest.attributes
        self._open = partial(bundle.session, ATTRIBUTES, encoders.runtime)
        pools = any(name.startswith(f"{BACKBONE}/regions.") for name in bundle.manifest.files)
        self._regions = encoders.get(RegionEncoder, bundle, BACKBONE) if pools else None

    @cached_property
    def _head(self) -> Session:
        return self._open()

    def check(self, request: Request, photo: Photo | None) -> None:
        if request.attributes and not self._names:
            message = f"The model {self._model!r} has no attributes. Use 'cat-open' or 'cat'."
            raise InvalidRequest("attributes", message)
        if request.attributes and photo is None:
            raise InvalidRequest("image", "Attributes need a photo. Send one.")

    def describe(
        self, request: Request, scene: Scene, maps: FeatureMaps | None, budget: Budget
    ) -> list[Described] | None:
        """Best first. A score is the object's confidence times P(attribute | object)."""
        if not (request.attributes and maps):
            return None
        if not len(scene.xyxy):
            return []
        frame_map = maps.frame
        with budget.stage("attributes"):
            inputs = scene.graph_inputs()
            if self._regions:
                inputs["regions"] = self._regions.of_objects(frame_map, scene.xyxy)
            (logits,) = self._head.run(maps=frame_map, **inputs)
            scores = scene.confidences[:, None] * sigmoid(logits)
            is_kept = (logits > IMPOSSIBLE / 2) & (scores >= request.min_attribute_score)
            found = [
                Described(row, self._names[column], float(scores[row, column]))
                for row, column in np.argwhere(is_kept).tolist()
            ]
            return sorted(found, key=lambda item: -item.score)
