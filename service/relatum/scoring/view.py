"""One request's photo as the backbone sees it: decoded once, uploaded once, on demand."""

from functools import cached_property

import numpy as np

from relatum.arrays import Floats
from relatum.bundle.manifest import Window
from relatum.job import Job
from relatum.runtime.backbone import Backbone
from relatum.runtime.session import Tensor
from relatum.scene.boxes import sides, union, whole_pixels
from relatum.scene.scene import Scene

FRAME = np.array([[0, 0, 1, 1]], np.float32)


def windows_of(pair_xyxy: Floats, window: Window) -> Floats:
    """What the backbone sees `[m, 4]` for pairs of boxes `[m, 2, 4]`."""
    if window == "frame":
        return np.repeat(FRAME, len(pair_xyxy), axis=0)
    return union(pair_xyxy[:, 0], pair_xyxy[:, 1])


class View:
    def __init__(self, scene: Scene, backbone: Backbone, window: Window, job: Job) -> None:
        self.round_size = backbone.round_size
        self.decoded = False
        self._scene = scene
        self._backbone = backbone
        self._window = window
        self._job = job

    def maps(self, windows: Floats) -> Tensor:
        """Feature maps of up to `round_size` windows `[n, 4]`, in fractions of the frame."""
        return self.frame_map if np.array_equal(windows, FRAME) else self._compute(windows)

    @cached_property
    def frame_map(self) -> Tensor:
        """The whole photo's map `[1, channels, cells, cells]`, which every head shares."""
        return self._compute(FRAME)

    def crops(self, windows: Floats) -> Tensor:
        """What the backbone is given for these windows, for training it."""
        image, size = self._image
        return self._backbone.crops(image, whole_pixels(windows, size))

    def _compute(self, windows: Floats) -> Tensor:
        image, size = self._image
        self._job.crops_computed += len(windows)
        return self._backbone.maps(image, whole_pixels(windows, size), self._job)

    @cached_property
    def _image(self) -> tuple[Tensor, tuple[int, int]]:
        assert self._scene.photo is not None
        with self._job.stage("decode"):
            width, height = self._backbone.crop_size / self._smallest_window()
            pixels = self._scene.photo.pixels(at_least=(width, height))
            self.decoded = True
            return self._backbone.upload(pixels), (pixels.shape[1], pixels.shape[0])

    def _smallest_window(self) -> Floats:
        """No union is narrower than the second narrowest box, nor lower than the second lowest."""
        if self._window == "frame" or len(self._scene.xyxy) < 2:
            return np.ones(2)
        return np.asarray(np.sort(sides(self._scene.xyxy), axis=0)[1])
