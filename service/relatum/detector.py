"""Finds the objects in a photo that came without any, with DETR."""

import logging
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
from filelock import FileLock
from PIL import Image

from relatum.arrays import Floats
from relatum.budget import Budget
from relatum.contract import Object, Request
from relatum.errors import InvalidRequest, SetupError
from relatum.runtime.session import Runtime
from relatum.scene.boxes import from_xyxy, iou, sides, to_xyxy
from relatum.scene.layout import frame_of
from relatum.scene.photo import Photo
from relatum.storage import sha256_of

log = logging.getLogger(__name__)

REPOSITORY = "facebook/detr-resnet-50"
GRAPH, CHECKSUM, CLASSES = "detector.onnx", "detector.sha256", "classes.txt"
CLASSES_SHA256 = "fa3f5290a346d558d4238f4030494f0ed5d24d36ec6d3a3a0ef12c4e0d4b7c33"
SIZE = 640
"""Photos are stretched to a square of this side. One shape keeps the graph wholly on CUDA."""
MOST_OBJECTS = 50
LEAST_SCORE = 0.05
DUPLICATE_IOU = 0.7


def with_objects(
    request: Request, photo: Photo | None, detector: "Detector | None", budget: Budget
) -> Request:
    """The request itself, or a copy with the detector's objects if it has none."""
    if request.objects is not None:
        return request
    if detector is None:
        raise InvalidRequest(
            "objects",
            "Send the objects. To have them detected, install the extra [detector] "
            "and run Relatum with --detector.",
        )
    if photo is None:
        raise InvalidRequest("image", "Detection needs a photo. Send one.")
    return request.model_copy(update={"objects": detector.detect(request, photo, budget)})


class Detector:
    def __init__(self, runtime: Runtime, cache: Path, size: int = SIZE) -> None:
        folder = exported_detector(cache, size)
        self._size = size
        self._session = runtime.open((folder / GRAPH).read_bytes(), heavy=True)
        self._classes = (folder / CLASSES).read_text(encoding="utf-8").splitlines()
        self._turn = threading.Lock()  # A pass takes every core, and much memory.

    def detect(self, request: Request, photo: Photo, budget: Budget) -> list[Object]:
        """The best boxes first, in the request's own frame and box convention."""
        with budget.stage("decode"):
            image = Image.fromarray(photo.pixels(at_least=(self._size, self._size)))
            square = image.resize((self._size, self._size), Image.Resampling.BILINEAR)
        with budget.stage("detect"), self._turn:
            budget.check()
            chances, cxcywh = self._session.run(pixels=np.asarray(square))
        xyxy = to_xyxy(cxcywh.astype(np.float64), "cxcywh").clip(0, 1)
        classes, scores = chances.argmax(axis=1), chances.max(axis=1).clip(0, 1)
        size, _ = frame_of(request, photo)
        sent = from_xyxy(xyxy if request.normalized else xyxy * (*size, *size), request.box_format)
        return [
            Object(
                label=self._classes[classes[row]],
                box=sent[row].round(5 if request.normalized else 2).tolist(),
                score=round(float(scores[row]), 4),
            )
            for row in _best(xyxy, classes, scores)
        ]


def _best(xyxy: Floats, classes: Floats, scores: Floats) -> list[int]:
    usable = (scores >= LEAST_SCORE) & (sides(xyxy) > 1e-3).all(axis=1)
    twins = (iou(xyxy[:, None], xyxy) > DUPLICATE_IOU) & (classes[:, None] == classes)
    kept: list[int] = []
    for row in np.argsort(-scores).tolist():
        if usable[row] and not twins[row, kept].any():
            kept.append(row)
    return kept[:MOST_OBJECTS]


def exported_detector(cache: Path, size: int = SIZE) -> Path:
    """The detector's folder in the cache. A subprocess exports it, so that torch stays out."""
    folder = cache / "detector" / f"detr-resnet-50-{size}"
    if _intact(folder):
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not _intact(folder):
            log.info("Exporting %s to ONNX. This happens once, and takes a minute.", REPOSITORY)
            command = [
                "-m",
                "relatum_export",
                "detector",
                "--out",
                str(folder),
                "--size",
                str(size),
            ]
            if subprocess.run([sys.executable, *command], stdout=2, check=False).returncode:
                raise SetupError(
                    "The detector could not be exported. Its first use needs the extra "
                    "[detector], and a network that reaches huggingface.co."
                )
    return folder


def _intact(folder: Path) -> bool:
    try:
        return (
            sha256_of(folder / CLASSES) == CLASSES_SHA256
            and sha256_of(folder / GRAPH).encode() == (folder / CHECKSUM).read_bytes()
        )
    except FileNotFoundError:
        return False
