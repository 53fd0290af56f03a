"""Backbone features from the serving code, cached crop by crop so that work resumes."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock

from relatum.arrays import Floats, Indices, Pixels
from relatum.bundle.bundle import Bundle, open_bundle
from relatum.bundle.manifest import Manifest, Window
from relatum.errors import FileError
from relatum.job import Job
from relatum.runtime.backbone import Backbone, backbone_identity
from relatum.runtime.onnx import OnnxRuntime
from relatum.runtime.session import Precision, Runtime, Tensor
from relatum.scene.boxes import whole_pixels
from relatum.scene.scene import Scene
from relatum.scoring.view import View
from relatum.storage import cache_folder, digest, replacing
from relatum_export.data.scenes import LabelledScene
from relatum_export.export.backbone import cropping_graphs, export_backbone
from relatum_export.export.folder import write_bundle
from relatum_export.networks.trunk import CROP_SIZE, Trunk

CALIBRATION_PHOTOS = 24


class CachedBackbone(Backbone):
    """The served backbone, but each crop's map is kept on disk, as float16."""

    def __init__(
        self, bundle: Bundle, runtime: Runtime, precision: Precision | None = None
    ) -> None:
        super().__init__(bundle, runtime, precision)
        self._folder = (
            cache_folder() / "features" / digest(backbone_identity(bundle), self.precision)
        )
        self._to_host = bundle.session("backbone/take.onnx", runtime)

    def upload(self, pixels: Pixels) -> Tensor:
        name = digest(pixels.shape, hashlib.sha256(pixels.tobytes()).digest())
        return self._folder / name, super().upload(pixels)

    def crops(self, image: Tensor, windows: Indices) -> Tensor:
        return self._on_host(super().crops(image[1], windows), len(windows))

    def maps(self, image: Tensor, windows: Indices, job: Job) -> Tensor:
        paths: list[Path] = [image[0] / "{}_{}_{}_{}.npy".format(*window) for window in windows]
        if missing := [row for row, path in enumerate(paths) if not path.exists()]:
            maps = self._on_host(super().maps(image, windows[missing], job), len(missing))
            for row, one in zip(missing, maps, strict=True):
                with replacing(paths[row]) as scratch:
                    np.save(scratch, one.astype(np.float16))
        return np.stack([np.load(path) for path in paths]).astype(np.float32)

    def _on_host(self, batch: Tensor, count: int) -> Floats:
        return self._to_host.run(batch=batch, rows=np.arange(count))[0]

    def extract(self, scene: Scene, windows: Floats, window: Window) -> Floats:
        """Maps `[n, channels, cells, cells]` of any number of a scene's windows `[n, 4]`."""
        view, step = View(scene, self, window, Job()), self.round_size
        rounds = (windows[start : start + step] for start in range(0, len(windows), step))
        return np.concatenate([view.maps(some) for some in rounds])


def frozen_backbone(name: str, scenes: Sequence[LabelledScene]) -> Bundle:
    """A bundle with only this backbone in it, calibrated on these scenes' first photos."""
    photos = calibration_scenes(scenes)
    if not photos:
        raise FileError("The recipe reads pixels, and no training scene has an image_path.")
    key = digest(name, [hashlib.sha256(scene.image() or b"").digest() for scene in photos])
    folder = cache_folder() / "backbones" / key
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if folder.exists():
            return open_bundle(folder)
        trunk = Trunk(name)
        spec, files = export_backbone(trunk, name, calibration_crops(trunk, photos), frozen=True)
        manifest = Manifest(
            name=name, description="", predicates=[], rarity=[], link="softmax", backbone=spec
        )
        return write_bundle(folder, manifest, files)


def calibration_scenes(scenes: Sequence[LabelledScene]) -> list[LabelledScene]:
    return [scene for scene in scenes if scene.image_path and scene.objects][:CALIBRATION_PHOTOS]


def calibration_crops(trunk: Trunk, scenes: Sequence[LabelledScene]) -> Floats:
    """Each scene's whole frame and its first object, cropped as the service crops."""
    graphs, runtime, crops = cropping_graphs(trunk), OnnxRuntime("cpu"), []
    upload, crop = (runtime.open(graphs[f"backbone/{name}.onnx"]) for name in ("upload", "crop"))
    for labelled in scenes:
        scene = labelled.scene(with_photo=True)
        assert scene.photo is not None
        pixels = scene.photo.pixels(at_least=(CROP_SIZE, CROP_SIZE))
        windows = np.array([[0, 0, 1, 1], *scene.xyxy[:1]])
        for box in whole_pixels(windows, (pixels.shape[1], pixels.shape[0])):
            crops.append(crop.keep(image=upload.keep(pixels=pixels), start=box[:2], end=box[2:]))
    return np.concatenate(crops)
