"""Clips and tracks, built in code."""

from fractions import Fraction

import av
import numpy as np

from tests.helpers import picture

NAMES = "person\njacket\nhelmet\n"
PERSON, JACKET, HELMET = (10, 8, 172, 248), (10, 75, 172, 181), (139, 171, 117, 85)
"""`xywh` in the example photo at 256 pixels."""
OPTIONS = {"libx264": {"preset": "superfast"}, "libx265": {"x265-params": "log-level=none"}}
CODECS = {".webm": "libvpx", ".avi": "mpeg4"}


def astronaut():
    return np.asarray(picture().resize((256, 256)))


def write_clip(
    path, frames, rate=10, *, times=None, codec=None, sound=0, muxing=None, tags=None, **settings
):
    """`frames` are RGB arrays. `settings` are the codec's; `turn` is its display rotation."""
    codec = codec or CODECS.get(path.suffix, "libx264")
    with av.open(path, "w", options=muxing or {}) as container:
        container.metadata.update(tags or {})
        stream = container.add_stream(codec, rate, OPTIONS.get(codec))
        audio = container.add_stream("aac", 8000, layout="mono") if sound else None
        if turn := settings.pop("turn", None):
            stream.set_display_rotation(**turn)
        tick = Fraction(1, 1000) if times else 1 / Fraction(rate)
        for number, pixels in enumerate(frames):
            if number == 0:
                size = {"height": pixels.shape[0], "width": pixels.shape[1], "time_base": tick}
                for name, value in (size | settings).items():
                    setattr(stream.codec_context, name, value)
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.pts, frame.time_base = round(times[number] * 1000) if times else number, tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
        if audio:
            silence = np.zeros((1, round(8000 * sound)), np.float32)
            samples = av.AudioFrame.from_ndarray(silence, "fltp", "mono")
            samples.sample_rate, samples.pts = 8000, 0
            container.mux([*audio.encode(samples), *audio.encode(None)])
    return path


def rows_of(track, xywh, frames, category=None):
    """MOT rows. A track's class is its own number unless another is given."""
    box = ",".join(map(str, xywh))
    return [f"{frame},{track},{box},1,{category or track},1\n" for frame in frames]


def write_tracks(folder, *rows):
    (folder / "names.txt").write_text(NAMES)
    (folder / "tracks.txt").write_text("".join(row for track in rows for row in track))
    return folder / "tracks.txt"


def write_example(folder, seconds=6):
    """The astronaut has a helmet throughout, and wears a jacket from 2 s to 4 s of every 6.

    The jacket's track is lost for half a second, and comes back for one odd frame.
    """
    frames = range(1, 10 * seconds + 1)
    worn = {*range(20, 27), *range(32, 40), 52}
    write_tracks(
        folder,
        rows_of(1, PERSON, frames),
        rows_of(3, HELMET, frames),
        rows_of(2, JACKET, [frame for frame in frames if (frame - 1) % 60 in worn]),
    )
    return write_clip(folder / "clip.mp4", [astronaut()] * len(frames))
