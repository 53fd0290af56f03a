"""Finds the objects in a photo that came without any."""

from pathlib import Path

import numpy as np

from relatum.arrays import Array, Floats
from relatum.budget import Budget
from relatum.bundle.hub import Hub
from relatum.contract import Detect, Object, Request
from relatum.detector.detr import REPOSITORY, SIZE, Detr, input_size
from relatum.errors import InvalidRequest, quote, suggest
from relatum.runtime.session import Precision, Runtime
from relatum.scene.boxes import from_xyxy, iou, sides, to_xyxy
from relatum.scene.kinds import is_a
from relatum.scene.layout import frame_of
from relatum.scene.photo import Photo

__all__ = ["REPOSITORY", "SIZE", "Detector", "with_objects"]

LEAST_SCORE = 0.9
"""The default of `detect.min_score`, chosen by `python -m benchmarks.detection`."""
FAINTEST = 0.05
"""The default for a camera's frame, because its memory may vouch for a faint box."""
MOST_OBJECTS = 50
DUPLICATE_IOU = 0.7


def with_objects(
    request: Request, photo: Photo | None, detector: "Detector | None", budget: Budget
) -> Request:
    """The request itself, or a copy with the detector's objects if it has none."""
    if request.objects is not None:
        if request.detect:
            raise InvalidRequest(
                "detect", "Nothing is detected where objects are sent. Leave out one of the two."
            )
        return request
    if detector is None:
        raise InvalidRequest(
            "objects",
            "Send the objects. To have them detected, run Relatum with --detector.",
        )
    if photo is None:
        raise InvalidRequest("image", "Detection needs a photo. Send one.")
    found = detector.detect(request, photo, budget, FAINTEST if request.camera else LEAST_SCORE)
    return request.model_copy(update={"objects": found})


class Detector:
    def __init__(
        self,
        runtime: Runtime,
        cache: Path,
        size: int = SIZE,
        weights: Path | None = None,
        precision: Precision | None = None,
    ) -> None:
        self._device = runtime.device
        int8 = runtime.device == "cpu" and precision in (None, "int8")
        self._detr, self._size = Detr(runtime, Hub(cache, weights), int8), size

    def detect(
        self, request: Request, photo: Photo, budget: Budget, least: float = FAINTEST
    ) -> list[Object]:
        """The best boxes first, in the request's own frame and box convention.

        `least` is the least score, unless the request has its own.
        """
        options, names = request.detect or Detect(), self._detr.classes
        wanted, (size, _) = self._wanted(request, options), frame_of(request, photo)
        read_at = input_size(photo.size, size, self._device, self._size)
        chances, cxcywh = self._detr.guess(photo, read_at, budget)
        xyxy = to_xyxy(cxcywh.astype(np.float64), "cxcywh").clip(0, 1)
        classes, scores = chances.argmax(axis=1), chances.max(axis=1).clip(0, 1)
        sure = scores >= (least if options.min_score is None else options.min_score)
        sent = from_xyxy(xyxy if request.normalized else xyxy * (*size, *size), request.box_format)
        return [
            Object(
                label=names[classes[row]],
                box=sent[row].round(5 if request.normalized else 2).tolist(),
                score=round(float(scores[row]), 4),
            )
            for row in best_rows(xyxy, classes, scores, sure & wanted[classes])
        ]

    def _wanted(self, request: Request, options: Detect) -> Array:
        """bool `[classes]`. A label that no box could have is refused: all would be without it."""
        kept = [
            self._classes_of(label, f"detect.labels[{place}]")
            for place, label in enumerate(options.labels or ())
        ]
        wanted = np.any(kept, axis=0) if kept else np.ones(len(self._detr.classes), bool)
        for place, pattern in enumerate(request.find or ()):
            for end, label in (("subject", pattern.subject), ("object", pattern.object)):
                field = f"find[{place}].{end}"
                if label is not None and not (self._classes_of(label, field) & wanted).any():
                    message = f"detect.labels leaves out {quote(label)}. Add it to them."
                    raise InvalidRequest(field, message)
        return np.asarray(wanted)

    def _classes_of(self, kind: str, field: str) -> Array:
        names = self._detr.classes
        if any(fits := [is_a(name, kind) for name in names]):
            return np.array(fits)
        broader = next((name for name in names if is_a(kind, name)), None)
        hint = f"It calls that {broader!r}." if broader else suggest(kind, names)
        raise InvalidRequest(
            field,
            f"The detector knows COCO's 80 classes, and has no {quote(kind)}. {hint} "
            "For other labels, send the objects from a detector of your own.",
        )


def best_rows(xyxy: Floats, classes: Array, scores: Floats, allowed: Array) -> list[int]:
    """Those `allowed`, best first, without a second box on one thing."""
    usable = allowed & (sides(xyxy) > 1e-3).all(axis=1)
    twins = (iou(xyxy[:, None], xyxy) > DUPLICATE_IOU) & (classes[:, None] == classes)
    kept: list[int] = []
    for row in np.argsort(-scores).tolist():
        if usable[row] and not twins[row, kept].any():
            kept.append(row)
    return kept[:MOST_OBJECTS]
