"""Chooses the frames to score, and has them answered while the next ones are decoded."""

import io
import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from multiprocessing.pool import AsyncResult, ThreadPool
from threading import Event
from typing import Any, NamedTuple

from PIL import Image

from relatum.arrays import Pixels
from relatum.client import ApiError, Client
from relatum.contract import Object, Response
from relatum.errors import InvalidRequest
from relatum.video.clip import Clip, Frame, FrameFolder
from relatum.video.tracker import Tracker
from relatum.video.tracks import Tracks

Ask = Callable[[dict[str, Any], Pixels | bytes | None], Response]
"""From a request and its photo to the answer, in this process or on a server."""
Sample = tuple[Frame, list[Object] | None]
"""A frame and its boxes, as `xyxy` fractions. None where they are to be detected."""
_ROUNDING = 0.001
"""Matroska keeps times in whole milliseconds."""


class Answer(NamedTuple):
    time: float
    objects: list[Object]
    response: Response | None
    """None for a frame with no boxes, which needs no model."""


def through(client: Client) -> Ask:
    def ask(request: dict[str, Any], photo: Pixels | bytes | None) -> Response:
        if not (photo is None or isinstance(photo, bytes)):  # PNG would take longer than scoring.
            Image.fromarray(photo).save(file := io.BytesIO(), "JPEG", quality=95)
            photo = file.getvalue()
        return client.send(request, photo)

    return ask


@dataclass(frozen=True)
class Scoring:
    ask: Ask
    fields: dict[str, Any]
    """What every frame's request has."""
    fps: float
    tracks: Tracks | None = None
    """Without them, boxes are detected."""
    tracker: Tracker | None = None
    """For boxes that have no ids."""
    needs_photo: bool = True
    in_flight: int = 2
    is_remote: bool = False
    camera: tuple[str, datetime] | None = None
    """Its id, and the time at which the clip starts."""

    def answers(self, clip: Clip, stop: Event) -> Iterator[Answer]:
        """In order, until `stop`. Its threads are daemons, so a silent server holds up no exit."""
        pending: deque[AsyncResult[Answer | None]] = deque()
        chosen, threads, is_first = self._samples(clip, stop), ThreadPool(self.in_flight), True
        try:
            while not stop.is_set():
                while len(pending) <= self.in_flight and (sample := next(chosen, None)):
                    pending.append(threads.apply_async(self._answer, (clip, *sample, is_first)))
                    is_first = False
                if not pending:
                    return
                pending[0].wait(0.1)
                if pending[0].ready() and (answer := pending.popleft().get()):
                    if self.tracker and not self.tracks:
                        tracked = self.tracker.update(answer.time, answer.objects)
                        answer = answer._replace(objects=tracked)
                    yield answer
        finally:
            threads.terminate()
            if not self.is_remote:  # The models must outlive the work on them.
                threads.join()

    def _samples(self, clip: Clip, stop: Event) -> Iterator[Sample]:
        """A frame for each `1 / fps` seconds: the first that has boxes, or else the first.

        The tracker sees the given boxes of every frame, since it follows them better for that.
        """
        done, empty = -1, None
        for frame in clip.frames():
            if stop.is_set():
                return
            slot, objects = math.floor((frame.time + _ROUNDING) * self.fps), None
            if empty and slot > empty[0]:
                yield empty[1], []
                empty = None
            if self.tracks and (slot > done or self.tracker):
                if (objects := self.tracks.objects(frame.number)) is None:
                    continue
                objects = self.tracker.update(frame.time, objects) if self.tracker else objects
            if slot > done and objects == []:
                empty = empty or (slot, frame)
            elif slot > done:
                done, empty = slot, None
                yield frame, objects
        if empty:
            yield empty[1], []

    def _answer(
        self, clip: Clip, frame: Frame, objects: list[Object] | None, is_first: bool
    ) -> Answer | None:
        """None for a damaged frame. The first is sent even with no boxes, to check the question."""
        if objects == [] and not is_first:
            return Answer(frame.time, [], None)
        request = self.fields | {"objects": objects, "normalized": True, "image_size": clip.shape}
        if self.camera:
            name, start = self.camera
            request["camera"] = {"id": name, "time": start + timedelta(seconds=frame.time)}
        try:
            response = self.ask(request, frame.photo() if self.needs_photo else None)
        except (ApiError, InvalidRequest) as error:
            field = error.problem.field if isinstance(error, ApiError) else error.field
            if field != "image" or is_first or not isinstance(clip, FrameFolder):
                raise
            clip.damaged += 1
            return None
        if response.objects is not None:
            objects = [Object(**found.model_dump()) for found in response.objects]
        return Answer(frame.time, objects or [], response)
