"""The one way from a request to its answer. Routes, commands and the evaluator all call it."""

import io
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, Self

from PIL import Image

from relatum.answer import build_response, listed_objects
from relatum.bundle.bundle import Bundle, find_bundles
from relatum.contract import ModelInfo, Object, Request, Response, parse_request
from relatum.contract.camera import CameraReport
from relatum.errors import InvalidRequest, LimitExceeded, quote, suggest
from relatum.job import Job
from relatum.limits import Limits
from relatum.memory.store import open_store
from relatum.runtime.backbone import Backbone, backbone_identity
from relatum.runtime.onnx import open_runtime
from relatum.runtime.session import Precision, Runtime
from relatum.scene.detector import Detector
from relatum.scene.photo import Photo, decode_base64
from relatum.scene.scene import read_scene
from relatum.scoring.model import Model
from relatum.scoring.options import read_options


def default_model(names: Collection[str]) -> str:
    return "cat" if "cat" in names else next(iter(names))


class Predictor:
    """Loads bundles and answers requests. Any number of threads may call `predict`."""

    def __init__(
        self,
        bundles: list[Bundle] | Path | None = None,
        runtime: Runtime | None = None,
        *,
        limits: Limits | None = None,
        precision: Precision | None = None,
        detector: bool = False,
        memory: str | None = None,
        open_backbone: Callable[[Bundle, Runtime, Precision | None], Backbone] = Backbone,
    ) -> None:
        """By default: the shipped models, on CUDA where it works and the CPU elsewhere.

        `memory` is an SQLite file or a Redis URL. It is opened only if a bundle has a memory model.
        """
        self.runtime = runtime or open_runtime()
        self.limits = limits or Limits()
        self.backbones: dict[tuple[str, ...], Backbone] = {}
        self.models: dict[str, Model] = {}
        for bundle in bundles if isinstance(bundles, list) else find_bundles(bundles):
            key = backbone_identity(bundle)
            if bundle.manifest.backbone and key not in self.backbones:
                self.backbones[key] = open_backbone(bundle, self.runtime, precision)
            model = Model(bundle, self.runtime, self.backbones.get(key), self.limits)
            self.models[bundle.manifest.name] = model
        self.default = default_model(self.models)
        self.detector = Detector(self.runtime) if detector else None
        remembers = any(model.refiner for model in self.models.values())
        self.store = open_store(memory, self.limits.max_cameras) if remembers else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for backbone in self.backbones.values():
            backbone.batcher.close()
        if self.store:
            self.store.close()

    @property
    def healthy(self) -> bool:
        return all(backbone.batcher.healthy for backbone in self.backbones.values())

    def describe(self) -> list[ModelInfo]:
        return [model.info for model in self.models.values()]

    def warm_up(self) -> None:
        """Run a real request through every model."""
        image = io.BytesIO()
        Image.radial_gradient("L").save(image, "JPEG")
        objects = [Object(label="person", box=[0, 0, 200, side]) for side in (100, 200)]
        for name, model in self.models.items():
            request = Request(model=name, objects=objects, attributes=bool(model.attributes))
            self.predict(request, image.getvalue())
        if self.detector:
            self.predict(Request(top_k=1), image.getvalue())

    def predict(
        self,
        request: Request | Mapping[str, Any],
        image: bytes | None = None,
        job: Job | None = None,
    ) -> Response:
        """Answer one request. `image` is a photo's bytes, in place of `request.image`."""
        request = request if isinstance(request, Request) else parse_request(request)
        job = job or Job()
        with job.stage("scene"):
            model = self._model(request)
            options = read_options(request, model.manifest)
            photo = self.photo(request, image)
            self._check(request, model, photo)
        detected = request.objects is None
        if detected and self.detector and photo:
            request = _with(request, self.detector.detect(request, photo, job))
        with job.stage("scene"):
            scene = read_scene(request, photo, model.vocabulary)
        view, refined, described = model.view(scene, job), None, None
        if request.camera and model.refiner and self.store and view:
            objects = request.objects or []
            refined = model.refiner.refine(objects, scene, view, request.camera, self.store, job)
            request = _with(request, refined.objects)
            scene = read_scene(request, photo, model.vocabulary)
        ranked = model.rank(scene, view, options, job)
        if request.attributes and model.attributes and view:
            described = model.attributes.describe(scene, view, request.min_attribute_score, job)
        if photo and not (view and view.decoded):
            with job.stage("decode"):
                photo.verify()
        with job.stage("answer"):
            response = build_response(request, model.manifest, scene, ranked, described)
            if detected or refined:
                response.objects = listed_objects(request)
        if request.camera and refined and self.store:
            response.camera = CameraReport(id=request.camera.id, attended=refined.attended)
            if refined.to_remember:  # Last, so that a request that fails leaves no trace.
                with job.stage("memory"):
                    self.store.write(request.camera.id, refined.to_remember)
        return response

    def _model(self, request: Request) -> Model:
        name = self.default if request.model is None else request.model
        if name not in self.models:
            raise InvalidRequest(
                "model", f"No model is named {quote(name)}. {suggest(name, self.models)}"
            )
        return self.models[name]

    def photo(self, request: Request, image: bytes | None) -> Photo | None:
        """The request's photo, from whichever of the two it came in."""
        if request.image is not None:
            if image is not None:
                raise InvalidRequest("image", "Send the photo as a file or as base64, not both.")
            image = decode_base64(request.image)
        return None if image is None else Photo(image, self.limits.max_pixels)

    def _check(self, request: Request, model: Model, photo: Photo | None) -> None:
        """Refuse, before any work, what this model or this server cannot answer."""
        name = repr(model.manifest.name)
        if request.objects is None and not self.detector:
            raise InvalidRequest(
                "objects",
                "Send the objects. To have them detected, install the extra [detector] "
                "and run Relatum with --detector.",
            )
        if request.camera and not model.refiner:
            message = (
                f"The model {name} has no camera memory. docs/cameras.md shows how to train one."
            )
            raise InvalidRequest("camera", message)
        if request.attributes and not model.attributes:
            message = f"The model {name} has no attributes. Use 'cat' or 'cat-fast'."
            raise InvalidRequest("attributes", message)
        if photo is None and (request.attributes or request.camera or request.objects is None):
            raise InvalidRequest(
                "image", "Attributes, cameras and detection need a photo. Send one."
            )
        if photo is None and model.visual:
            message = f"The model {name} needs a photo. Send one, or set model to 'spatial'."
            raise InvalidRequest("image", message)
        if len(request.objects or []) > self.limits.max_objects:
            raise LimitExceeded(
                "objects",
                f"There are more than {self.limits.max_objects} objects (max_objects). "
                "Send the most confident ones.",
            )


def _with(request: Request, objects: list[Object]) -> Request:
    return request.model_copy(update={"objects": objects})
