"""A video file or a folder of frames, as upright frames with their times."""

import configparser
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.sidedata.sidedata import Type as SideData

from relatum.arrays import Pixels
from relatum.errors import FileError, InvalidRequest
from relatum.files.folders import Folder, absolute, in_order
from relatum.files.text import read_text
from relatum.scene.photo import Photo

Size = tuple[int, int]
_SLACK = 0.25
"""Seconds by which a whole clip may fall short of the length that it states."""
ANY_SIZE = 2**40


class Frame(NamedTuple):
    number: int
    """From 1, as tracks count."""
    time: float
    """Seconds from the start of the clip."""
    photo: Callable[[], Pixels | bytes]
    """Upright RGB `[height, width, 3]`, or a photo's file. Only a call does the work."""


class Clip:
    size: Size
    """Of the upright frame in its own pixels, which is what a tracker saw."""
    shape: Size
    """As a player shows it, which differs where pixels are not square."""
    duration: float | None
    rate: float
    """Frames a second, as a rule."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.count, self.reached = 0, 0.0
        """The last frame's number so far, and the time at which it ends."""
        self.damaged, self.is_cut_off = 0, False

    def frames(self) -> Iterator[Frame]:
        raise NotImplementedError

    def started(self) -> tuple[datetime, str]:
        """When the recording began, and how that is known. A rerun gets the same."""
        written = datetime.fromtimestamp(self.path.stat().st_mtime, UTC)
        return written - timedelta(seconds=self.duration or 0), "going by when it was last written"


def open_clip(path: Path, frame_rate: float | None, fps: float) -> Clip:
    """A folder that states no `frame_rate` is taken to hold just the frames to score."""
    if path.is_dir():
        return FrameFolder(path, frame_rate or _stated_rate(path) or fps)
    if not path.is_file():
        raise FileError(f"{path} is not a file. For a live stream, use relatum.video.Watcher.")
    if frame_rate:
        raise FileError(f"{path} has its own times. --frame-rate is for a folder of frames.")
    return VideoFile(path)


class FrameFolder(Clip):
    def __init__(self, path: Path, rate: float) -> None:
        super().__init__(path)
        self.photos, self.rate = in_order(Folder(path).photos), rate
        folders = sorted({photo.rpartition(os.sep)[0] for photo in self.photos})
        if not folders:
            raise FileError(f"{path} holds no frames. Name a video, or a folder of photos.")
        if len(folders) > 1:
            raise FileError(f"Both {folders[0]} and {folders[1]} hold frames. Name one folder.")
        try:
            self.size = self.shape = Photo(Path(self.photos[0]).read_bytes(), ANY_SIZE).size
        except InvalidRequest as error:
            raise FileError(f"{self.photos[0]}: {error.message}") from None
        self.numbers: Sequence[int] = range(1, len(self.photos) + 1)
        self.duration = len(self.photos) / rate

    def frames(self) -> Iterator[Frame]:
        for place, (number, photo) in enumerate(zip(self.numbers, self.photos, strict=True)):
            self.count, self.reached = number, (place + 1) / self.rate
            yield Frame(number, place / self.rate, Path(photo).read_bytes)

    def started(self) -> tuple[datetime, str]:
        written = datetime.fromtimestamp(Path(self.photos[0]).stat().st_mtime, UTC)
        return written, "when its first frame was written"


def _stated_rate(folder: Path) -> float | None:
    """The MOT benchmarks keep a `seqinfo.ini` beside each folder of frames."""
    for path in (folder / "seqinfo.ini", Path(absolute(folder)).parent / "seqinfo.ini"):
        if path.is_file():
            info = configparser.ConfigParser()
            with suppress(configparser.Error, ValueError):
                info.read_string(read_text(path))
                if 0 < (rate := info.getfloat("Sequence", "frameRate")) < 1e6:
                    return rate
            raise FileError(f"{path} states no frameRate. Pass --frame-rate.")
    return None


class VideoFile(Clip):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with self._opened() as (container, stream):
            self._tags = dict(container.metadata)
            self._origin = (container.start_time or 0) / av.time_base
            self.rate = float(stream.guessed_rate or stream.average_rate or 25)
            self._period = 1 / self.rate
            self.duration = _stated_length(container, stream, self._origin)
            first = next(self._decoded(container, stream), None)
            if first is None:
                raise FileError(f"No frame of {path} can be decoded. It is damaged or cut off.")
            self._turn = _turn_of(first)
            stretch = float(stream.sample_aspect_ratio or 1)
            width = round(first.width * stretch) if 0.25 <= stretch <= 4 else first.width
            self._stretched = width, first.height
            self.size, self.shape = (first.width, first.height), self._stretched
            if self._turn.is_sideways:
                self.size, self.shape = self.size[::-1], self.shape[::-1]

    def frames(self) -> Iterator[Frame]:
        """A frame whose time is missing, or runs backwards, comes a usual step after the last."""
        with self._opened() as (container, stream):
            stream.codec_context.thread_type, self.damaged, last = "AUTO", 0, -self._period
            tick, delay = float(stream.time_base or 0), 0
            for count, frame in enumerate(self._decoded(container, stream), start=1):
                ticks = frame.pts
                if container.format.name == "avi":  # It has only the times of decoding.
                    delay = (frame.dts or 0) if count == 1 else delay
                    ticks = None if frame.dts is None else frame.dts - delay
                time = last if ticks is None else ticks * tick - self._origin
                last = max(time, 0.0) if time > last else last + self._period
                length = frame.duration * tick or self._period
                self.count, self.reached = count + self.damaged, last + length
                yield Frame(self.count, last, partial(self._upright, frame))

    def started(self) -> tuple[datetime, str]:
        for tag in ("com.apple.quicktime.creationdate", "creation_time"):
            with suppress(KeyError, ValueError):
                stated = datetime.fromisoformat(self._tags[tag])
                if stated.tzinfo and stated.year > 2001:  # An unset clock gives 1904, 1970 or 2001.
                    return stated, "as the file states"
        return super().started()

    @contextmanager
    def _opened(self) -> Iterator[tuple[InputContainer, av.VideoStream]]:
        try:  # A playlist may name any address, and must not be followed there.
            container = av.open(absolute(self.path), options={"protocol_whitelist": "file"})
        except av.FFmpegError:
            raise FileError(_why_unreadable(self.path)) from None
        with container:
            cover = av.stream.Disposition.attached_pic
            streams = [s for s in container.streams.video if not s.disposition & cover]
            if not streams or container.format.name == "tty":  # FFmpeg can play text.
                raise FileError(f"{self.path} holds no video.")
            if container.format.name.startswith("image2") or container.format.name[-5:] == "_pipe":
                raise FileError(f"{self.path} is one photo. Name a folder of frames, or a video.")
            if streams[0].codec_context is None:
                raise FileError(f"There is no decoder for {self.path}. Convert it to H.264.")
            yield container, streams[0]

    def _decoded(
        self, container: InputContainer, stream: av.VideoStream
    ) -> Iterator[av.VideoFrame]:
        """Every frame that can be had. Sound is read too, since it counts to the stated length."""
        end, is_torn = 0.0, False
        try:
            for packet in container.demux():
                if packet.size:
                    start = packet.dts if packet.pts is None else packet.pts
                    ticks = (start or 0) + (packet.duration or 0)
                    end, is_torn = max(end, float(ticks * packet.time_base)), packet.is_corrupt
                    if packet.stream_index == stream.index:
                        yield from self._decode(stream, packet)
        except av.FFmpegError:
            is_torn = True
        yield from self._decode(stream, None)
        slack = max(_SLACK, 2 * self._period)
        self.is_cut_off = is_torn or end - self._origin + slack < (self.duration or 0)

    def _decode(
        self, stream: av.VideoStream, packet: "av.Packet[av.stream.Stream] | None"
    ) -> list[av.VideoFrame]:
        try:
            return stream.codec_context.decode(packet)
        except av.FFmpegError:
            self.damaged += 1
            return []

    def _upright(self, frame: av.VideoFrame) -> Pixels:
        width, height = self._stretched
        pixels = frame.to_ndarray(width=width, height=height, format="rgb24", threads=1)
        pixels = pixels.swapaxes(0, 1) if self._turn.is_sideways else pixels
        return np.asarray(pixels[:: self._turn.down, :: self._turn.across], np.uint8)


class _Turn(NamedTuple):
    """How to make a frame upright: perhaps swap its axes, and then step along each by 1 or -1."""

    is_sideways: bool = False
    across: int = 1
    down: int = 1


def _turn_of(frame: av.VideoFrame) -> _Turn:
    """A display matrix takes `(x, y)` to `(a x + c y, b x + d y)`, so it can also mirror."""
    if (matrix := frame.side_data.get(SideData.DISPLAYMATRIX)) is None:
        return _Turn()
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    across, down = (c, b) if abs(b) > abs(a) else (a, d)
    return _Turn(abs(b) > abs(a), -1 if across < 0 else 1, -1 if down < 0 else 1)


def _stated_length(
    container: InputContainer, stream: av.VideoStream, origin: float
) -> float | None:
    if container.format.name == "avi" and stream.frames:  # Its duration shrinks with the file.
        return float(stream.frames * (stream.time_base or 0))
    if container.duration is None:
        return None
    counts_from_zero = container.format.name.startswith(("matroska", "flv"))
    return container.duration / av.time_base - origin * counts_from_zero


def _why_unreadable(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(8)
    if start[4:] == b"ftyp":
        return f"{path} is cut off before its index, without which no frame can be found."
    if not start:
        return f"{path} is empty (0 bytes)."
    return f"{path} is not a video. Name an MP4, MOV, MKV, WebM or AVI file, or a folder of frames."
