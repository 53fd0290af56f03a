"""Takes a call from the event loop to a worker thread, and does its work there."""

from collections.abc import Callable

from pydantic import BaseModel
from starlette.requests import Request as HttpRequest
from starlette.responses import Response as HttpResponse

from relatum.budget import Budget
from relatum.contract import Response, parse, parse_request
from relatum.contract.problem import BatchRequest, BatchResponse, Failure, id_of
from relatum.errors import Cancelled, InvalidRequest, LimitExceeded
from relatum.http.bodies import Body, BodyReader
from relatum.http.lanes import Lane
from relatum.http.problems import problem_of
from relatum.predictor import Predictor
from relatum.render.picture import render_png
from relatum.scene.photo import read_photo

PHOTO_THREADS = {"cpu": 8, "cuda": 32}
"""They mostly wait for the backbone, which they share in turn."""
LIGHT_BYTES = 65_536
"""A body this small with no photo is quick work, and never queues behind photos.

Such work has one thread: more only contend for the interpreter, and answer fewer calls.
"""


class Service:
    def __init__(self, predictor: Predictor) -> None:
        self.predictor, settings = predictor, predictor.settings
        self._bodies = BodyReader(predictor.limits)
        self._photos = Lane("photos", PHOTO_THREADS[predictor.runtime.device], settings.max_queue)
        self._light = Lane("light", 1, 8 * settings.max_queue)
        self.lanes = (self._photos, self._light)

    async def call(
        self, request: HttpRequest, work: Callable[[Body, Budget], HttpResponse]
    ) -> HttpResponse:
        budget: Budget = request.scope["budget"]
        if int(request.headers.get("content-length", 0)) > LIGHT_BYTES:
            self._photos.check_room()  # Refuse before the upload, not after it.
        async with self._bodies.reading(request, budget.deadline) as body:
            is_light = (
                body.image is None and len(body.json) <= LIGHT_BYTES and b'"image"' not in body.json
            )
            lane = self._light if is_light else self._photos
            return await lane.run(lambda: work(body, budget), budget, request.receive)

    def predict(self, body: Body, budget: Budget) -> HttpResponse:
        request = parse_request(self._bodies.checked(body.json))
        return as_json(self.predictor.predict(request, body.image, budget))

    def render(self, body: Body, budget: Budget) -> HttpResponse:
        request = parse_request(self._bodies.checked(body.json))
        with self.predictor.answering(request, body.image, budget) as response:
            photo = read_photo(request, body.image, self.predictor.limits.max_pixels)
            picture = render_png(photo, request, response, budget)
        return HttpResponse(picture, media_type="image/png")

    def batch(self, body: Body, budget: Budget) -> HttpResponse:
        if body.image is not None:
            raise InvalidRequest("image", "A batch is JSON. Put each photo in its item, as base64.")
        items = parse(BatchRequest, self._bodies.checked(body.json)).items
        if len(items) > (limit := self.predictor.limits.max_batch_items):
            message = f"There are more than {limit} items (max_batch_items). Split the batch."
            raise LimitExceeded("items", message)
        return as_json(BatchResponse(items=[self._item(item, budget) for item in items]))

    def _item(self, item: object, budget: Budget) -> Response | Failure:
        try:
            if not isinstance(item, dict):
                raise InvalidRequest("items", "Each item must be a request object.")
            return self.predictor.predict(item, budget=budget)
        except Cancelled:
            raise
        except Exception as error:
            return Failure(id=id_of(item), error=problem_of(error, budget.request_id))


def as_json(model: BaseModel) -> HttpResponse:
    return HttpResponse(model.model_dump_json(), media_type="application/json")
