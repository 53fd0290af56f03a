"""Clips as people bring them give upright frames with the right times, or a clear message."""

import os
import select
import socket
from contextlib import suppress
from datetime import UTC, datetime
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from relatum.errors import FileError
from relatum.video.clip import open_clip
from tests.helpers import PHOTO
from tests.video.clips import astronaut, write_clip

WIDE = astronaut()[:192:2, ::2]
INDEX_FIRST = {"movflags": "+faststart"}


def read(path, frame_rate=None):
    clip = open_clip(path, frame_rate, 5)
    return clip, list(clip.frames())


def moving(count):
    return [np.roll(WIDE, 3 * number, axis=1) for number in range(count)]


def is_like(frame, pixels):
    photo = frame.photo()
    return photo.shape == pixels.shape and np.abs(photo - pixels.astype(int)).mean() < 12


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.mp4", {}),
        ("a.mov", {"sound": 4}),
        ("a.mkv", {"sound": 4}),
        ("a.webm", {}),
        ("a.avi", {}),
        ("b-frames.avi", {"codec": "libx264"}),
        ("starts-late.ts", {"times": [100 + n / 10 for n in range(20)]}),
        ("starts-late.mkv", {"times": [100 + n / 10 for n in range(20)]}),
        ("starts-late.mp4", {"times": [100 + n / 10 for n in range(20)]}),
        ("no-times.h264", {}),
        ("in-pieces.mp4", {"muxing": {"movflags": "frag_keyframe+empty_moov"}}),
        ("ten-bits.mov", {"codec": "libx265", "pix_fmt": "yuv420p10le"}),
        ("http:ü %d.mp4", {}),
    ],
)
def test_each_kind_of_file_gives_the_same_frames_and_times(tmp_path, name, settings):
    clip, frames = read(write_clip(tmp_path / name, moving(20), **settings))
    assert [frame.number for frame in frames] == list(range(1, 21))
    assert [frame.time for frame in frames] == pytest.approx(
        [n / 10 for n in range(20)], abs=0.15 * ("sound" in settings) + 0.001
    )
    assert is_like(frames[11], moving(20)[11])
    assert clip.reached == pytest.approx(2, abs=0.15)
    assert not clip.is_cut_off and not clip.damaged


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("quarters", [0, 1, 2, 3])
def test_a_phones_rotation_is_undone(tmp_path, quarters, is_mirrored):
    stored = np.rot90(WIDE[:, ::-1] if is_mirrored else WIDE, -quarters)
    turn = {"degrees": 90 * quarters, "hflip": is_mirrored}
    clip, frames = read(write_clip(tmp_path / "a.mov", [stored] * 2, turn=turn))
    assert clip.size == clip.shape == (128, 96)
    assert is_like(frames[1], WIDE)


def test_narrow_pixels_are_stretched_and_boxes_stay_in_stored_ones(tmp_path):
    narrow = np.asarray(Image.fromarray(WIDE).resize((64, 96)))
    clip, frames = read(write_clip(tmp_path / "a.mp4", [narrow], sample_aspect_ratio=Fraction(2)))
    assert (clip.size, clip.shape) == ((64, 96), (128, 96))
    assert is_like(frames[0], WIDE)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_varying_rate_keeps_the_streams_times(tmp_path, name):
    times = [0, 0.03, 0.06, 0.5, 0.51, 3, 3.2, 9]
    clip, frames = read(write_clip(tmp_path / name, moving(8), times=times))
    assert [frame.time for frame in frames] == pytest.approx(times)
    assert not clip.is_cut_off and clip.reached > 9


def test_frames_that_an_edit_list_trims_away_are_not_counted(tmp_path):
    times = [number / 10 - 0.5 for number in range(20)]
    clip, frames = read(write_clip(tmp_path / "a.mp4", moving(20), times=times))
    assert (len(frames), frames[0].number, frames[0].time) == (15, 1, 0)
    assert is_like(frames[0], moving(20)[5]) and not clip.is_cut_off


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.webm", "a.avi"])
def test_a_clip_that_is_cut_off_gives_its_frames_so_far(tmp_path, name):
    noise = np.random.default_rng(0).integers(0, 255, (60, 48, 64, 3), np.uint8)
    path = write_clip(tmp_path / name, noise, muxing=INDEX_FIRST if ".mp4" in name else None)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    clip, frames = read(path)
    assert clip.is_cut_off and 10 < len(frames) < 57


def test_frames_after_a_damaged_one_keep_their_numbers(tmp_path):
    path = write_clip(tmp_path / "a.mov", moving(20), codec="png", pix_fmt="rgb24")
    with av.open(path) as container:
        place = [packet.pos for packet in container.demux()][5]
    data = path.read_bytes()
    path.write_bytes(data[:place] + bytes(40) + data[place + 40 :])
    clip, frames = read(path)
    assert (clip.damaged, clip.is_cut_off, len(frames)) == (1, False, 19)
    assert [frame.number for frame in frames] == [round(frame.time * 10) + 1 for frame in frames]


def test_what_is_no_clip_is_refused_with_the_cause(tmp_path):
    whole = write_clip(tmp_path / "whole.mp4", moving(20)).read_bytes()
    with av.open(tmp_path / "sound.m4a", "w") as container:
        stream = container.add_stream("aac", 8000, layout="mono")
        samples = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
        samples.sample_rate = 8000
        container.mux([*stream.encode(samples), *stream.encode(None)])
    for name, content, cause in [
        ("a.mp4", b"", "is empty"),
        ("b.mp4", b"words " * 100, "not a video"),
        ("c.mp4", whole[: len(whole) // 2], "cut off before its index"),
        ("d.mp4", (tmp_path / "sound.m4a").read_bytes(), "holds no video"),
        ("tracks.txt", b"1,1,10,10,50,50,1,1,1\n" * 99, "holds no video|not a video"),
        ("e.jpg", PHOTO, "one photo"),
    ]:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(FileError, match=cause):
            read(tmp_path / name)


def test_a_playlist_is_not_followed_to_an_address(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        part = f"#EXTINF:2,\nhttp://127.0.0.1:{listener.getsockname()[1]}/a.ts\n"
        (tmp_path / "a.m3u8").write_text(
            f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n{part}#EXT-X-ENDLIST\n"
        )
        with pytest.raises(FileError, match="not a video"):
            read(tmp_path / "a.m3u8")
        assert not select.select([listener], [], [], 0)[0]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.ts"])
def test_any_damage_gives_frames_in_order_or_a_message(tmp_path, name):
    path, rng = tmp_path / name, np.random.default_rng(0)
    whole = write_clip(path, moving(12), sound=1, tags={"title": "gate"}).read_bytes()
    for _ in range(40):
        data = np.frombuffer(whole.replace(b"gate", b"g\xe4te"), np.uint8).copy()
        data[rng.integers(len(data), size=30)] = rng.integers(256, size=30)
        path.write_bytes(data)
        with suppress(FileError):
            clip, frames = read(path)
            assert (np.diff([frame.time for frame in frames]) > 0).all()
            assert all(frame.photo().shape[1::-1] == clip.shape for frame in frames)


def test_a_folder_is_read_in_the_order_of_its_numbers_at_the_rate_that_is_stated(tmp_path):
    (folder := tmp_path / "img1").mkdir()
    for number in (10, 2, 1):
        Image.fromarray(WIDE).save(folder / f"{number}.jpg", comment=f"frame {number}.")
    (folder / "._1.jpg").write_bytes(b"from a Mac")
    _, frames = read(folder)
    assert [frame.time for frame in frames] == [0, 0.2, 0.4]
    assert b"frame 2." in frames[1].photo() and b"frame 10." in frames[2].photo()
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nframeRate=25\n")
    assert read(folder)[1][1].time == read(tmp_path)[1][1].time == 0.04
    assert read(folder, frame_rate=2)[1][1].time == 0.5
    Image.fromarray(WIDE).save(tmp_path / "other.jpg")
    with pytest.raises(FileError, match="Name one folder"):
        read(tmp_path)


def test_a_clip_begins_when_it_says_or_else_its_length_before_it_was_written(tmp_path):
    dated = write_clip(
        tmp_path / "a.mp4", moving(20), tags={"creation_time": "2027-01-05T08:30:00Z"}
    )
    assert read(dated)[0].started()[0] == datetime(2027, 1, 5, 8, 30, tzinfo=UTC)
    bare = write_clip(tmp_path / "b.mp4", moving(20))
    os.utime(bare, (0, 1_800_000_002))
    assert read(bare)[0].started()[0].timestamp() == 1_800_000_000
