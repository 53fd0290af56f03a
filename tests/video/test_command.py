"""`relatum video`, from a clip to its files."""

import csv
import json
import signal
import subprocess
import sys

import av
import httpx
import numpy as np
import pytest
from PIL import Image

from tests.helpers import ROOT, picture, read_lines, run, wait_for
from tests.servers import RELATUM, serving
from tests.video.clips import (
    HELMET,
    JACKET,
    PERSON,
    astronaut,
    rows_of,
    write_clip,
    write_example,
    write_tracks,
)

TRACKS = ("--tracks", "tracks.txt", "--names", "names.txt")
QUICK = (*TRACKS, "--model", "spatial", "--min-score", "0.03")
WEARING = ("--find", "person,wearing,jacket")
HOLDING = ("--find", "person,holding,helmet")
WORN = [(None, 0, 2), (2, 2, 4), (None, 4, 6)]


@pytest.fixture
def folder(tmp_path):
    write_example(tmp_path)
    return tmp_path


def video(folder, *arguments, clip="clip.mp4", **settings):
    return run("video", clip, *arguments, cwd=folder, **settings)


def spans(path):
    events = sorted(read_lines(path), key=lambda event: event["start"])
    return [(e["object"] and e["object"]["id"], e["start"], e["end"]) for e in events]


def frames_of(path):
    with av.open(path) as container:
        return {round(f.time, 3): f.to_ndarray(format="rgb24") for f in container.decode(video=0)}


def is_alarmed(pixels):
    """Whether the left edge of the astronaut's box is red."""
    edge = pixels[len(pixels) // 5, :, :].astype(int)[: pixels.shape[1] // 16]
    return bool(((edge[:, 0] > 150) & (edge[:, 1] < 90)).any())


def test_a_clip_gives_the_same_events_in_every_file_and_on_a_server(folder, server):
    outputs = ("--out", "a.jsonl", "--out", "new/a.csv", "--out", "a.mp4")
    done = video(folder, *TRACKS, *WEARING, *outputs)
    assert spans(folder / "a.jsonl") == WORN
    assert "3 events from 30 scored frames" in done.stderr and not done.stdout
    without, worn, _ = read_lines(folder / "a.jsonl")
    assert list(worn) == ["subject", "predicate", "object", "start", "end", "score", "best_time"]
    assert (worn["subject"], worn["predicate"]) == ({"id": 1, "label": "person"}, "wearing")
    assert (without["object"], without["missing"]) == (None, "jacket")
    rows = list(csv.DictReader((folder / "new/a.csv").read_text().splitlines()))
    assert [row["object_label"] for row in rows] == ["", "jacket", ""]
    assert float(rows[1]["score"]) == worn["score"]

    film = frames_of(folder / "a.mp4")
    assert list(film) == [number / 10 for number in range(60)]
    assert [time for time in film if not is_alarmed(film[time])] == list(film)[20:40]

    video(folder, *TRACKS, *WEARING, "--url", server.url, "--out", "b.jsonl")
    assert spans(folder / "b.jsonl") == WORN
    assert read_lines(folder / "b.jsonl")[1]["score"] == pytest.approx(worn["score"], abs=0.05)


def test_the_film_of_an_odd_sized_sideways_clip_plays_upright_in_a_browser(tmp_path):
    from playwright.sync_api import sync_playwright

    from tests.helpers import program

    stored = np.rot90(astronaut()[:255, :201])
    settings = {"pix_fmt": "yuv444p", "turn": {"degrees": -90}, "times": [0, 0.1, 0.5, 0.6, 1.4]}
    write_clip(tmp_path / "clip.mp4", [stored] * 5, **settings)
    write_tracks(tmp_path, rows_of(1, PERSON, range(1, 6)))
    video(tmp_path, *QUICK, "--out", "film.mp4")
    assert list(frames_of(tmp_path / "film.mp4")) == settings["times"]
    (tmp_path / "page.html").write_text("<video src=film.mp4 muted autoplay></video>")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page()
        page.goto((tmp_path / "page.html").as_uri())
        page.wait_for_function("document.querySelector('video').ended", timeout=60_000)
        assert page.locator("video").evaluate("v => [v.videoWidth, v.videoHeight]") == [504, 640]


def test_pixels_decide_while_the_boxes_stay(tmp_path, server):
    write_clip(tmp_path / "clip.mp4", [astronaut()] * 4 + [astronaut() * 0] * 4, rate=2)
    write_tracks(tmp_path, rows_of(1, PERSON, range(1, 9)), rows_of(2, JACKET, range(1, 9)))
    assert video(
        tmp_path, *TRACKS, *WEARING, "--url", server.url, "--min-score", "0.65"
    ).stdout.splitlines() == [
        "person 1 wearing jacket 2 from 0:00.0 to 0:02.0",
        "person 1 not wearing jacket from 0:02.0 to 0:04.0",
    ]


@pytest.mark.parametrize("stride", [1, 3, 15])
def test_boxes_on_only_some_frames_or_without_ids_still_make_one_event(folder, stride):
    frames, first, second = range(2, 61, stride), *([-1, -1] if stride == 1 else [1, 2])
    write_tracks(folder, rows_of(first, PERSON, frames, 1), rows_of(second, JACKET, frames, 2))
    video(folder, *QUICK, "--find", "person,wear,jacket", "--out", "a.jsonl")
    assert spans(folder / "a.jsonl") == [(2, 0.1, 6)]


def test_the_detectors_boxes_are_tracked(tmp_path, detector_server):
    both = Image.new("RGB", (512, 256))
    for left in (0, 256):
        both.paste(picture().resize((256, 256)), (left, 0))
    write_clip(tmp_path / "clip.mp4", [np.roll(both, 4 * n, axis=1) for n in range(3)], rate=1)
    asked = ("--detector", "--url", detector_server.url, "--min-score", "0.001")
    asked += ("--detect-min-score", "0.95")
    video(tmp_path, *asked, "--find", "person,next to,person", "--out", "a.jsonl")
    (event,) = read_lines(tmp_path / "a.jsonl")
    assert {event["subject"]["id"], event["object"]["id"]} == {1, 2} and (
        event["start"],
        event["end"],
    ) == (0, 3)
    assert "has no 'helmet'" in video(tmp_path, *asked, *HOLDING, status=1).stderr


def test_a_folder_with_a_damaged_frame_gives_one_event(tmp_path, server):
    (tmp_path / "frames").mkdir()
    for number in range(1, 6):
        Image.fromarray(astronaut()).save(tmp_path / f"frames/{number}.jpg")
    (tmp_path / "frames/3.jpg").write_bytes(b"")
    write_tracks(tmp_path, rows_of(1, PERSON, range(1, 6)), rows_of(2, JACKET, range(1, 9)))
    outputs = ("--out", "a.jsonl", "--out", "a.mp4")
    done = video(tmp_path, *TRACKS, *WEARING, "--url", server.url, *outputs, clip="frames")
    assert spans(tmp_path / "a.jsonl") == [(2, 0, 1)]
    assert "1 damaged frame" in done.stderr and "tracks end at frame 8" in done.stderr


def test_a_clip_that_is_cut_off_gives_its_events_so_far_and_says_so(folder):
    path = write_clip(folder / "cut.mkv", [astronaut()] * 60, codec="mjpeg", pix_fmt="yuvj420p")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    done = video(folder, *QUICK, *WEARING, "--out", "a.jsonl", clip=path, status=1)
    assert spans(folder / "a.jsonl") == [(None, 0, 2), (2, 2, pytest.approx(3.3, abs=0.7))]
    assert "is cut off at 0:0" in done.stderr


def test_labels_stay_text(folder):
    (folder / "names.txt").write_text("=cmd()\n\x1b[31m<b>\n+x\n")
    asked = (*TRACKS, "--model", "spatial", "--min-score", "0.01")
    done = video(folder, *asked, "--out", "a.csv", "--out", "a.mp4")
    cells = {
        cell for row in csv.reader((folder / "a.csv").read_text().splitlines()) for cell in row
    }
    assert "'=cmd()" in cells and "=cmd()" not in cells and "doesn't know" in done.stderr
    printed = video(folder, *asked).stdout
    assert "[31m<b>" in printed and "\x1b" not in printed


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (("--out", "clip.mp4"), 1, "would be lost"),
        (("--out", "old.jsonl"), 1, "would be lost"),
        (("--out", "a.gif"), 1, "End its name in .jsonl, .csv, .mp4"),
        (("--find", "person,juggle,helmet"), 1, "no predicate 'juggle'"),
        (("--camera", "gate"), 1, "has no camera memory"),
        (("--detector",), 2, "either --tracks or --detector"),
        (("--fps", "nan"), 2, "from 0.001 to 1000"),
    ],
)
def test_a_mistake_is_named_and_spoils_no_file(folder, arguments, status, cause):
    (folder / "old.jsonl").write_text("earlier results\n")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    done = video(
        folder, *QUICK, "--out", "old.jsonl", *arguments, status=status, env={"COLUMNS": "200"}
    )
    assert cause in done.stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.fixture(scope="module")
def long_folder(tmp_path_factory):
    """Ten minutes, at two tiny frames a second."""
    folder, frames = tmp_path_factory.mktemp("long"), range(1, 1201)
    held = [frame for frame in frames if 4 < frame % 12 <= 8]
    write_tracks(
        folder, rows_of(1, PERSON, frames), rows_of(2, JACKET, frames), rows_of(3, HELMET, held)
    )
    write_clip(folder / "clip.mp4", [astronaut()[::8, ::8]] * len(frames), rate=2)
    return folder


def ended_early(folder, out, end, *arguments):
    """Call `end` with the process once an event is written. The open event must be kept too."""
    asked = (*QUICK, *HOLDING, "--find", "person,wear,jacket", "--tracks-size", "256x256")
    command = [*RELATUM, "video", "clip.mp4", *asked, "--out", out, *arguments]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: out.exists() and out.read_text())
        end(process)
        errors = process.communicate()[1]
    (worn,) = [event for event in read_lines(out) if event["predicate"] == "wear"]
    assert worn["start"] == 0 and 2 < worn["end"] < 600
    assert "Stopped at" in errors and "Traceback" not in errors
    return process.returncode, errors, worn["end"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_keeps_its_events_and_its_film(long_folder, tmp_path, number):
    out, film = tmp_path / "a.jsonl", tmp_path / "a.mp4"
    status, _, end = ended_early(long_folder, out, lambda p: p.send_signal(number), "--out", film)
    assert status == 128 + number
    assert max(frames_of(film)) == pytest.approx(end, abs=0.5)
    assert set(tmp_path.iterdir()) == {out, film}


def test_a_busy_server_is_waited_for_and_one_that_goes_away_loses_no_event(folder, long_folder):
    with serving("--only", "spatial,cat-open", "--max-queue", "1") as busy:
        asked = (*TRACKS, *WEARING, "--fps", "2", "--url", busy.url, "--out", "a.jsonl")
        video(folder, *asked)
        assert spans(folder / "a.jsonl") == WORN
        assert "429" in httpx.get(f"{busy.url}/metrics").text
        remote = ("--url", busy.url, "--retries", "1")
        status, errors, _ = ended_early(
            long_folder, folder / "b.jsonl", lambda _: busy.process.kill(), *remote
        )
    assert status == 1 and "Is the server running?" in errors


def test_a_cameras_frames_get_their_times_and_a_rerun_stores_none_twice(tmp_path, camera_bundle):
    tags = {"creation_time": "2027-01-05T08:30:00Z"}
    write_clip(tmp_path / "clip.mp4", [astronaut()] * 3, rate=1, tags=tags)
    write_tracks(tmp_path, rows_of(1, PERSON, [1, 2, 3]))
    with serving("--models", camera_bundle, "--memory", tmp_path / "cameras.db") as server:
        for arguments in [(), (), ("--start-time", "2026-06-01T12:00:00+02:00")]:
            video(tmp_path, *TRACKS, "--url", server.url, "--camera", "gate", *arguments)
        memory = json.loads(httpx.get(f"{server.url}/v1/cameras/gate").text)["long_term"]
    assert memory["frames"] == 6
    assert (memory["oldest"], memory["newest"]) == ("2026-06-01T10:00:00Z", "2027-01-05T08:30:02Z")


def test_other_commands_load_nothing_for_video_and_it_says_what_it_needs(folder):
    code = (
        "import sys, relatum.cli, relatum.video\n"
        "assert not {'av', 'cv2', 'supervision', 'trackers'} & set(sys.modules)\n"
        "sys.modules['av'] = None\n"
        "relatum.cli.main()"
    )
    command = [sys.executable, "-c", code, "video", folder / "clip.mp4", "--detector"]
    assert (
        "the extra [video]"
        in subprocess.run(command, capture_output=True, text=True, cwd=ROOT).stderr
    )
    assert "Use `relatum video`" in run("batch", folder / "clip.mp4", "--dry-run", status=1).stderr
