"""Takes a call from the event loop to a worker thread, and does its work there."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress

from starlette.requests import Request as HttpRequest

from relatum.budget import Budget
from relatum.contract import Request, Response, parse, parse_request
from relatum.contract.problem import BatchRequest, Failure, id_of
from relatum.errors import Cancelled, InvalidRequest, LimitExceeded
from relatum.http.board import Board
from relatum.http.bodies import SMALL_BYTES, Body, BodyMemory, BodyReader
from relatum.http.lanes import Lane
from relatum.http.preview import SIZE_HEADER, preview_jpeg
from relatum.http.problems import problem_of
from relatum.http.replies import JSON, Reply, encode
from relatum.predictor import Predictor
from relatum.render.picture import render_png
from relatum.scene.photo import read_photo

PHOTO_THREADS = {"cpu": 8, "cuda": 32}
"""They mostly wait for the backbone, which they share in turn."""
LIGHT_TRIPLETS = 4000
"""A call with no photo and no more work than this is quick, and never queues behind photos.

Such work has one thread: more only contend for the interpreter, and answer fewer calls.
"""
INSTANT_TRIPLETS, INSTANT_BYTES = 250, 8192
"""A scene this small takes a millisecond or two, so the event loop answers it itself."""
_PAIRS_TO_A_TRIPLET = 10
"""Weighing this many pairs takes about as long as writing one triplet."""
_PREDICATES = 100
"""About as many as a model offers."""


class _TooMuch(Exception):
    """A small body turned out to ask for much."""


class Service:
    def __init__(self, predictor: Predictor, board: Board) -> None:
        self.predictor, settings = predictor, predictor.settings
        self._limits, self._board = predictor.limits, board
        self.memory = BodyMemory(
            board.body_bytes, settings.max_body_bytes, settings.max_answer_bytes
        )
        self._bodies = BodyReader(settings, self.memory)
        threads = PHOTO_THREADS[predictor.runtime.device]
        self._photos = Lane("photos", threads, settings.max_queue, board.photos)
        self._light = Lane("light", 1, 8 * settings.max_queue, board.light)
        self.lanes = (self._photos, self._light)

    @property
    def healthy(self) -> bool:
        """Of every worker, since a check reaches only one."""
        return self.predictor.healthy and not self._board.unhealthy.total

    def is_idle(self) -> bool:
        return not any(lane.depth.own for lane in self.lanes)

    async def call(self, request: HttpRequest, work: Callable[[Body, Budget], Reply]) -> Reply:
        budget: Budget = request.scope["budget"]
        if int(request.headers.get("content-length", 0)) > SMALL_BYTES:
            self._photos.check_room()  # Refuse before the upload, not after it.
        async with self._bodies.reading(request, budget.deadline) as body:
            size = len(body.json) if body.image is None else math.inf
            if size <= INSTANT_BYTES and work == self.predict:
                instant = Body(body.json, most_work=INSTANT_TRIPLETS)
                with suppress(_TooMuch):
                    return await self._light.run_here(lambda: work(instant, budget), budget)
            if size <= SMALL_BYTES:
                light = Body(body.json, most_work=LIGHT_TRIPLETS)
                with suppress(_TooMuch):
                    return await self._light.run(
                        lambda: work(light, budget), budget, request.receive
                    )
            return await self._photos.run(lambda: work(body, budget), budget, request.receive)

    def predict(self, body: Body, budget: Budget) -> Reply:
        with self.predictor.answering(self._request(body), body.image, budget) as response:
            return Reply(encode(response, self._limits.max_answer_bytes), JSON, self.memory)

    def render(self, body: Body, budget: Budget) -> Reply:
        request = self._request(body)
        with self.predictor.answering(request, body.image, budget) as response:
            photo = read_photo(request, body.image, self._limits.max_pixels)
            return Reply(render_png(photo, request, response, budget), "image/png", self.memory)

    def preview(self, body: Body, budget: Budget) -> Reply:
        photo = read_photo(self._request(body), body.image, self._limits.max_pixels)
        if photo is None:
            raise InvalidRequest("image", "Send a photo; with curl, -F image=@photo.jpg.")
        reply = Reply(preview_jpeg(photo, budget), "image/jpeg", self.memory)
        reply.headers[SIZE_HEADER] = "{}x{}".format(*photo.size)
        return reply

    def batch(self, body: Body, budget: Budget) -> Reply:
        if body.image is not None:
            raise InvalidRequest("image", "A batch is JSON. Put each photo in its item, as base64.")
        items, answers, size = self._items(body, budget), [], 0
        for item in items:
            outcome = item if isinstance(item, Failure) else self._outcome(item, budget)
            answers.append(encode(outcome, self._limits.max_answer_bytes, size))
            size += len(answers[-1])
        return Reply(b'{"items":[%b]}' % b",".join(answers), JSON, self.memory)

    def _request(self, body: Body) -> Request:
        request = parse_request(self._bodies.checked(body.json))
        _check_lane(body, [request])
        return request

    def _items(self, body: Body, budget: Budget) -> list[Request | Failure]:
        sent = parse(BatchRequest, self._bodies.checked(body.json)).items
        if len(sent) > (limit := self._limits.max_batch_items):
            message = f"There are more than {limit} items (max_batch_items). Split the batch."
            raise LimitExceeded("items", message)
        items = [_item(item, budget) for item in sent]
        _check_lane(body, [item for item in items if isinstance(item, Request)])
        return items

    def _outcome(self, request: Request, budget: Budget) -> Response | Failure:
        try:
            return self.predictor.predict(request, budget=budget)
        except Cancelled:
            raise
        except Exception as error:
            return Failure(id=request.id, error=problem_of(error, budget.request_id))


def _item(item: object, budget: Budget) -> Request | Failure:
    try:
        if not isinstance(item, dict):
            raise InvalidRequest("items", "Each item must be a request object.")
        return parse_request(item)
    except InvalidRequest as error:
        return Failure(id=id_of(item), error=problem_of(error, budget.request_id))


def _check_lane(body: Body, requests: Iterable[Request]) -> None:
    if sum(map(_work, requests)) > body.most_work:
        raise _TooMuch


def _work(request: Request) -> float:
    """The most that a request can take, as a number of triplets."""
    if request.image is not None:
        return math.inf
    pairs = len(request.objects or ()) ** 2
    each, weighing = request.predicates_per_pair, pairs / _PAIRS_TO_A_TRIPLET
    if request.find:  # It may score every pair, and try each pattern on it.
        each = sum(1 if pattern.predicate else _PREDICATES for pattern in request.find)
        weighing *= 5 + len(request.find) / 10
    return weighing + min(request.top_k, pairs * each)
