"""DETR's boxes for training photos, cached photo by photo so that work resumes."""

import hashlib
from functools import cached_property

from pydantic import TypeAdapter

from relatum.budget import Budget
from relatum.contract import Object, Request
from relatum.detector import Detector
from relatum.detector.detr import graph_path
from relatum.runtime.session import Runtime
from relatum.scene.photo import Photo
from relatum.settings import cache_folder
from relatum.storage import digest, replacing, sha256_of

_OBJECTS = TypeAdapter(list[Object])


class CachedDetector:
    def __init__(self, runtime: Runtime, size: int) -> None:
        self._runtime, self._size = runtime, size
        self._name = sha256_of(graph_path(runtime.device == "cpu")), size

    def detect(self, photo: Photo) -> list[Object]:
        """Boxes as `xyxy` fractions."""
        key = digest(self._name, hashlib.sha256(photo.data).digest())
        path = cache_folder() / "detections" / f"{key}.json"
        if not path.exists():
            objects = self._detector.detect(Request(normalized=True), photo, Budget())
            with replacing(path) as scratch:
                scratch.write_bytes(_OBJECTS.dump_json(objects))
        return _OBJECTS.validate_json(path.read_bytes())

    @cached_property
    def _detector(self) -> Detector:
        return Detector(self._runtime, cache_folder(), self._size)
