"""The clip again, with its boxes and open events drawn, as an MP4 that browsers play.

An event's start and end are known only a little later. So the film decodes the clip a second
time, a few seconds behind the scoring, and no frames pile up in between.
"""

import math
import shutil
import zlib
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import Colorspace
from PIL import Image

from relatum.errors import InvalidRequest
from relatum.render.overlay import Mark, draw_overlay
from relatum.render.pen import COLOURS, short
from relatum.scene.photo import Photo
from relatum.storage import replacing
from relatum.video.clip import ANY_SIZE, Clip, Frame
from relatum.video.events import Event, Track
from relatum.video.scoring import Answer

SMALLEST, LARGEST = 640, 1920
"""The film's longer side lies between these, whatever the clip's."""
PREDICATES_SHOWN = 2
_TICKS = 90_000
_BT709 = 1
_FASTEST = 60
"""A stream whose rate varies may claim 1,000, which would call for a decoder that few have."""


@contextmanager
def open_film(path: Path, clip: Clip) -> Iterator["Film"]:
    """The file appears once it is whole, with its index first so that it plays as it loads."""
    with replacing(path.resolve()) as scratch:
        scratch.touch()
        if path.exists():
            shutil.copymode(path, scratch)
        with av.open(scratch, "w", "mp4", options={"movflags": "+faststart"}) as container:
            film = Film(container, copy(clip))
            yield film
            film.finish()


class Film:
    def __init__(self, container: OutputContainer, clip: Clip) -> None:
        longest = max(clip.shape)
        scale = min(max(longest, SMALLEST), LARGEST) / longest
        width, height = (2 * max(1, round(side * scale / 2)) for side in clip.shape)
        self._container, self._size = container, (width, height)
        rate = Fraction(min(clip.rate, _FASTEST)).limit_denominator(1001)
        self._stream = container.add_stream("libx264", rate, {"preset": "veryfast"})
        codec = self._stream.codec_context
        codec.width, codec.height, codec.pix_fmt = width, height, "yuv420p"
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        codec.time_base = self._stream.time_base = Fraction(1, _TICKS)
        self._frames, self._tick = clip.frames(), -1
        self._next = next(self._frames, None)
        self._answers: deque[Answer] = deque()
        self._events: dict[object, Event] = {}

    def add(self, answer: Answer | None, changes: list[Event], settled: float) -> None:
        """Take a scored frame and what it changed, and draw all that came before `settled`."""
        if answer:
            self._answers.append(answer._replace(response=None))
        for event in changes:
            self._events[_name_of(event)] = event
        while self._next and self._next.time < settled:
            self._write(self._next)
            self._next = next(self._frames, None)

    def finish(self) -> None:
        self._container.mux(self._stream.encode(None))

    def _write(self, frame: Frame) -> None:
        photo = frame.photo()
        if isinstance(photo, bytes):
            try:
                photo = Photo(photo, ANY_SIZE).pixels(at_least=self._size)
            except InvalidRequest:  # The frame before it stays on show.
                return
        image = Image.fromarray(photo).resize(self._size, Image.Resampling.BILINEAR)
        draw_overlay(image, *self._overlay(frame.time))
        drawn = av.VideoFrame.from_ndarray(np.asarray(image), "rgb24")
        drawn = drawn.reformat(format="yuv420p", dst_colorspace=Colorspace.ITU709, threads=1)
        # A player shows nothing before the first frame, so that starts the film.
        self._tick = max(self._tick + 1, round(frame.time * _TICKS) * (self._tick >= 0))
        drawn.pts, drawn.time_base = self._tick, Fraction(1, _TICKS)
        self._container.mux(self._stream.encode(drawn))

    def _overlay(self, time: float) -> tuple[list[Mark], dict[tuple[int, int], str]]:
        marks = self._marks(time)
        places = {track: place for place, track in enumerate(marks)}
        self._events = {k: e for k, e in self._events.items() if time < (e.end or math.inf)}
        predicates, alarms = defaultdict(list), defaultdict(list)
        for event in sorted(self._events.values(), key=lambda event: -event.score):
            if event.start > time + 0.001 or event.subject.id not in places:
                continue
            if event.object is None:
                alarms[event.subject.id].append(short(event.lack))
            elif event.object.id in places:
                pair = places[event.subject.id], places[event.object.id]
                predicates[pair].append(short(event.predicate or ""))
        return (
            [mark._replace(alarm=", ".join(alarms[track])) for track, mark in marks.items()],
            {pair: ", ".join(said[:PREDICATES_SHOWN]) for pair, said in predicates.items()},
        )

    def _marks(self, time: float) -> dict[str | int, Mark]:
        """Each track's box, on its way from one scored frame to the next."""
        answers = self._answers
        while len(answers) > 1 and answers[1].time <= time:
            answers.popleft()
        if not answers or time < answers[0].time:
            return {}
        before, after = answers[0], answers[min(1, len(answers) - 1)]
        share = (time - before.time) / (after.time - before.time or 1)
        later, marks = {item.id: item.box for item in after.objects}, {}
        for item in before.objects:
            if item.id is not None:
                box = np.array([1 - share, share]) @ [item.box, later.get(item.id, item.box)]
                place = item.id if isinstance(item.id, int) else zlib.crc32(item.id.encode())
                name = short(str(Track(item.id, item.label)))
                marks[item.id] = Mark(box, name, COLOURS[place % len(COLOURS)])
        return marks


def _name_of(event: Event) -> object:
    """The same when an event opens and when it closes, though its labels may have changed."""
    object_ = event.object.id if event.object else None
    return event.subject.id, event.predicate, object_, event.missing, event.start
