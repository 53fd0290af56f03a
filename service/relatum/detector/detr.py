"""DETR on ONNX Runtime. Its graphs are shipped beside this file, and its weights are the hub's."""

import math
import threading
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from relatum.arrays import Array, Floats
from relatum.budget import Budget
from relatum.bundle.hub import Hub, read_tensors
from relatum.bundle.manifest import REVISIONS, HubFile
from relatum.runtime.session import Device, Runtime
from relatum.scene.photo import Photo

REPOSITORY = "facebook/detr-resnet-50"
WEIGHTS = HubFile(
    repository=REPOSITORY,
    revision=REVISIONS[REPOSITORY],
    sha256="830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
)
CLASSES = Path(__file__).with_name("classes.txt")
SIZE = 800
"""The shorter side that DETR was made for. With less, small objects are lost."""
THUMBNAIL = 320
"""A photo with no longer side than this gives as much at three quarters of the size."""
ASPECTS = (9 / 16, 2 / 3, 3 / 4, 1, 4 / 3, 3 / 2, 16 / 9)
"""A photo is stretched to the nearest of these. On CUDA, a convolution keeps plans for 8 shapes."""

Size = tuple[int, int]


def graph_path(int8: bool) -> Path:
    return Path(__file__).with_name(f"detr.{'int8' if int8 else 'fp32'}.onnx")


def read_weights(hub: Hub, int8: bool) -> dict[str, Array]:
    quantised = r"model\.encoder.*fc[12]\.weight" if int8 else None
    return read_tensors(hub.path(WEIGHTS), r"(?!.*num_batches_tracked)", quantised)


def input_size(photo: Size, frame: Size, device: Device, size: int = SIZE) -> Size:
    """The width and height to read a photo at. A squashed one gets its `frame`'s shape back."""
    aspect = min(ASPECTS, key=lambda aspect: abs(math.log(aspect * frame[1] / frame[0])))
    is_small = max(photo) <= THUMBNAIL and device == "cpu"  # CUDA has no room for more shapes.
    return own_size((aspect, 1), 3 * size // 4 if is_small else size)


def own_size(frame: tuple[float, float], size: int = SIZE) -> Size:
    """DETR's rule: the shorter side is `size`, unless the longer would pass five thirds of it."""
    scale = size * min(1 / min(frame), 5 / 3 / max(frame))
    return round(scale * frame[0]), round(scale * frame[1])


class Detr:
    def __init__(self, runtime: Runtime, hub: Hub, int8: bool) -> None:
        graph, read = graph_path(int8).read_bytes(), partial(read_weights, hub, int8)
        self.classes = CLASSES.read_text(encoding="utf-8").splitlines()
        self._session = (
            runtime.open_prepared(graph, read, hub.place_for(graph, WEIGHTS.sha256))
            if int8
            else runtime.open(graph, weights=read(), heavy=True)
        )
        self._turn = threading.Lock()  # A pass takes every core, and much memory.

    def guess(self, photo: Photo, size: Size, budget: Budget) -> tuple[Floats, Floats]:
        """Class chances `[100, classes]`, and boxes as `cxcywh` fractions `[100, 4]`."""
        with budget.stage("decode"):
            image = Image.fromarray(photo.pixels(at_least=size))
            pixels = np.asarray(image.resize(size, Image.Resampling.BILINEAR))
        with budget.stage("detect"), self._turn:
            budget.check()
            chances, cxcywh = self._session.run(pixels=pixels)
        return chances, cxcywh
