"""The one way from a request to its answer. Routes, commands and the evaluator all call it."""

import io
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

from PIL import Image

from relatum.answer import build_response
from relatum.budget import Budget
from relatum.bundle.bundle import find_bundles
from relatum.bundle.hub import Hub
from relatum.cameras.refiner import open_store
from relatum.contract import ModelInfo, Object, Request, Response, parse_request
from relatum.detector import Detector, with_objects
from relatum.encoders.shared import Encoders
from relatum.errors import InvalidRequest, SetupError, quote, suggest
from relatum.model import Model
from relatum.runtime.onnx import open_runtime
from relatum.scene.photo import read_photo
from relatum.scene.scene import read_scene
from relatum.settings import Settings
from relatum.values import ImageLike, bytes_of, json_of

PREFERRED_MODELS = ("cat-open", "cat")


def default_model(names: Collection[str], chosen: str | None = None) -> str:
    if chosen is not None and chosen not in names:
        raise SetupError(f"default_model: {chosen!r} is not served. {suggest(chosen, names)}")
    return chosen or next(name for name in (*PREFERRED_MODELS, *names) if name in names)


class Predictor:
    """Loads bundles and answers requests. Any number of threads may call `predict`."""

    def __init__(
        self, settings: Settings | None = None, encoders: Encoders | None = None, **values: Any
    ) -> None:
        """Give `settings`, or their `values` by name: `Predictor(only="spatial", device="cpu")`."""
        self.settings = settings = settings or Settings.read(**values)
        bundles = {b.manifest.name: b for b in find_bundles(settings.models, settings.only)}
        self.default = default_model(bundles, settings.default_model)
        encoders = encoders or Encoders(
            open_runtime(settings.device, settings.threads, settings.gpu_memory),
            Hub(settings.cache, settings.weights),
            settings.precision,
        )
        self.runtime, self.limits = encoders.runtime, settings.limits
        remembers = any(bundle.manifest.memory for bundle in bundles.values())
        self.store = open_store(settings.memory, settings.max_cameras) if remembers else None
        self.models = {
            name: Model(bundle, encoders, self.store, self.limits)
            for name, bundle in bundles.items()
        }
        self.batchers = {model.encoder.batcher for model in self.models.values() if model.encoder}
        self.detector = (
            Detector(
                self.runtime, settings.cache, weights=settings.weights, precision=settings.precision
            )
            if settings.detector
            else None
        )

    def predict(
        self,
        request: Request | Mapping[str, Any],
        image: ImageLike | None = None,
        budget: Budget | None = None,
    ) -> Response:
        """Answer one request. Its objects, and `image`, may be anything that the client takes."""
        with self.answering(request, image, budget) as response:
            return response

    @contextmanager
    def answering(
        self,
        request: Request | Mapping[str, Any],
        image: ImageLike | None = None,
        budget: Budget | None = None,
    ) -> Iterator[Response]:
        """`predict`, for a caller with more to do. If the block fails, nothing is remembered."""
        request = sent = (
            request if isinstance(request, Request) else parse_request(json_of(request))
        )
        file = None if image is None else bytes_of(image, compress=False)
        budget = budget or Budget()
        with budget.stage("scene"):
            model = self._model(request)
            photo = read_photo(request, file, self.limits.max_pixels)
            question = model.question(request, photo)
            request = with_objects(request, photo, self.detector, budget)
            scene = read_scene(request, photo, model.vocabulary, self.limits.max_objects)
        maps = model.feature_maps(scene, budget)
        if refined := model.refiner.refine(request, scene, maps, budget):
            request = request.model_copy(update={"objects": refined.objects})
            scene = read_scene(request, photo, model.vocabulary)
        ranked, found = model.rank(scene, maps, question, budget)
        described = model.describer.describe(request, scene, maps, budget)
        if photo:
            with budget.stage("decode"):
                photo.verify()
        with budget.stage("answer"):
            parts = scene, question, ranked, found, described, refined
            response = build_response(request, model.info.name, *parts, listed=request is not sent)
        yield response
        model.refiner.remember(refined, budget)

    def _model(self, request: Request) -> Model:
        name = self.default if request.model is None else request.model
        if name not in self.models:
            raise InvalidRequest(
                "model", f"No model is named {quote(name)}. {suggest(name, self.models)}"
            )
        return self.models[name]

    def describe(self) -> list[ModelInfo]:
        return [model.info for model in self.models.values()]

    def warm_up(self) -> None:
        """Run a real request through every model."""
        image = io.BytesIO()
        Image.radial_gradient("L").save(image, "JPEG")
        objects = [
            Object(label="person", box=[0, 0, 200, 200]),
            Object(label="uncommon thing", box=[0, 0, 200, 100]),  # It needs the text encoder.
        ]
        for info in self.describe():
            request = Request(model=info.name, objects=objects, attributes=bool(info.attributes))
            self.predict(request, image.getvalue())
        if self.detector:
            self.predict(Request(top_k=1), image.getvalue())

    @property
    def healthy(self) -> bool:
        return self.runtime.healthy and all(batcher.healthy for batcher in self.batchers)

    def close(self) -> None:
        for batcher in self.batchers:
            batcher.close()
        if self.store:
            self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
