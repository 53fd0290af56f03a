"""`python -m benchmarks.video DATA`: how steady, exact, quick and lean `relatum video` is."""

import json
import subprocess
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import typer
from PIL import Image

from relatum.files.hints import Hints
from relatum.predictor import Predictor
from relatum.video import Watcher
from relatum.video.clip import open_clip
from relatum.video.run import Stop, run_clip
from relatum.video.scoring import Scoring
from relatum.video.spells import GAP
from relatum.video.tracker import Tracker
from relatum.video.tracks import Tracks
from tests.helpers import read_lines, run
from tests.servers import RELATUM, Server
from tests.video.clips import HELMET, JACKET, PERSON, astronaut, rows_of, write_clip, write_tracks

Figures = dict[str, Any]
FPS = 5
CAMERAS = {
    "people, tuned on": ("CAVIAR1", "CaVignal", "Candela_m1.10", "IBMtest2"),
    "people, held out": ("CAVIAR2", "HallAndMonitor", "HumanBody2"),
    "highway, tuned on": ("HighwayI",),
    "highway, held out": ("HighwayII",),
}
CAMERA_RATE = 12.5
"""The clips have every second frame and no times, and are taken to have had 25 a second."""
SCENES = [
    ("riding-horses_000000214753.jpg", "ride", "horse"),
    ("riding-motorcycle_000000165518.jpg", "ride", "motorcycle"),
    ("skateboard_000000129648.jpg", "skate on", "skateboard"),
    ("tennis-serve_000000174375.jpg", "hold", "tennis racket"),
]
"""What a person does in each example photo; model-labelled."""


def steadiness(data: Path, out: Path, fps: float = FPS) -> Figures:
    """Events against a threshold on each frame, for every predicate and with restatements kept.

    `fewest` is the least share of switches with which any method could cover 90%.
    """
    folder = data / "static-cameras"
    labelled = json.loads((folder / "annotations.json").read_text())
    images, rows = {image["id"]: image for image in labelled["images"]}, defaultdict(list)
    for box in labelled["annotations"]:
        image = images[box["image_id"]]
        frames = [image["frame_num"] // 2 + 1]
        rows[image["location"]] += rows_of(-1, box["bbox"], frames, box["category_id"])
    counts, lengths = defaultdict(Counter), defaultdict(list)
    with Predictor(only="cat-open") as predictor:
        for group, cameras in CAMERAS.items():
            for camera in cameras:
                tracks = write_tracks(out, rows[camera])
                (out / "names.txt").write_text("person\nvehicle\n")
                found, above = _against_threshold(predictor, folder / camera, tracks, fps)
                for name in (group, "all"):
                    counts[name].update(found)
                    lengths[name] += above
    figures = {}
    for name, count in counts.items():
        covered = np.cumsum(sorted(lengths[name], reverse=True))
        figures[name] = {
            "threshold_switches": 2 * count["runs"],
            "event_switches": 2 * count["events"],
            "share": round(count["events"] / count["runs"], 3),
            "covered": round(count["covered"] / covered[-1], 3),
            "events_frames_below": round(1 - count["covered"] / max(1, count["inside"]), 3),
            "fewest": round((covered.searchsorted(0.9 * covered[-1]) + 1) / count["runs"], 3),
        }
    return figures


def every_frame(data: Path, out: Path) -> Figures:
    return steadiness(data, out, CAMERA_RATE)


def _against_threshold(
    predictor: Predictor, frames: Path, path: Path, fps: float
) -> tuple[Counter, list[int]]:
    """Counts for one camera, and how many frames each triplet was above its threshold in."""
    (model,), clip = predictor.describe(), open_clip(frames, CAMERA_RATE, FPS)
    watcher, tracker = Watcher(model, distinct=False), Tracker(0, GAP, 1 / CAMERA_RATE)
    above, present, events = defaultdict(set), [], []
    with closing(Tracks(path, clip, Hints(names=path.with_name("names.txt")))) as tracks:
        scoring = Scoring(predictor.predict, watcher.options, fps, tracks, tracker)
        for number, (when, objects, response) in enumerate(scoring.answers(clip, Stop())):
            events += watcher.update(when, response, objects)
            present.append((round(when, 3), {item.id for item in objects}))
            for found in response.triplets if response else ():
                if found.score >= model.thresholds[found.predicate]:
                    above[found.subject.id, found.predicate, found.object.id].add(number)
    count = Counter(runs=sum(n - 1 not in frames for frames in above.values() for n in frames))
    for event in (event for event in events + watcher.close() if event.end is not None):
        pair = {event.subject.id, event.object.id}
        inside = {
            n for n, (t, ids) in enumerate(present) if event.start <= t < event.end and pair <= ids
        }
        covered = inside & above[event.subject.id, event.predicate, event.object.id]
        count.update(events=1, inside=len(inside), covered=len(covered))
    return count, [*map(len, above.values())]


def _example(data: Path, name: str) -> tuple[Image.Image, dict[str, list[np.ndarray]]]:
    """A photo, and its `xywh` boxes by label."""
    labelled = json.loads((data / "example-photos/instances.json").read_text())
    (image,) = [image["id"] for image in labelled["images"] if image["file_name"] == name]
    names, boxes = {c["id"]: c["name"] for c in labelled["categories"]}, defaultdict(list)
    for box in labelled["annotations"]:
        if box["image_id"] == image and not box.get("iscrowd"):
            boxes[names[box["category_id"]]].append(np.array(box["bbox"]))
    return Image.open(data / "example-photos" / name).convert("RGB"), boxes


def _scene(data: Path, name: str, label: str) -> tuple[Image.Image, np.ndarray]:
    """A photo, and the boxes of the person most upon its largest such object, and of that."""
    photo, boxes = _example(data, name)
    thing = max(boxes[label], key=lambda box: box[2] * box[3])

    def overlap(box: np.ndarray) -> float:
        ends = np.minimum(box[:2] + box[2:], thing[:2] + thing[2:])
        return (ends - np.maximum(box[:2], thing[:2]) + 10).clip(0).prod() * box[2:].prod()

    return photo, np.array([max(boxes["person"], key=overlap), thing])


def _staged(photo: Image.Image, boxes: np.ndarray, is_apart: bool) -> tuple[np.ndarray, np.ndarray]:
    """At 1280x720: the photo itself, or else its two things cut out and set far apart."""
    frame = Image.new("RGB", (1280, 720), "grey")
    if not is_apart:
        frame.paste(photo, (320, 54))
        return np.asarray(frame), boxes + np.array([320, 54, 0, 0])
    moved = np.hstack([[[60, 200], [1220 - boxes[1, 2], 300]], boxes[:, 2:]]).round().astype(int)
    for (x, y, width, height), place in zip(boxes.tolist(), moved.tolist(), strict=True):
        frame.paste(photo.crop((x, y, x + width, y + height)), place[:2])
    return np.asarray(frame), moved


def edges(data: Path, out: Path) -> Figures:
    """Each scene is apart, together and apart again, on the same two tracks, for 2 to 4 s each.

    The picture drifts and the boxes shake. Together, the thing's track is lost for half a second;
    apart, one scored frame shows them together.
    """
    rng, rate, shots, rows, truth = np.random.default_rng(0), 15, [], [], {}
    for number, (name, _, label) in enumerate(SCENES):
        photo, boxes = _scene(data, name, label)
        stages, person = (
            [_staged(photo, boxes, is_apart) for is_apart in (False, True)],
            2 * number + 1,
        )
        for act, is_apart in enumerate((True, False, True)):
            first, count = len(shots), int(rng.integers(2 * rate, 4 * rate))
            truth[person, act] = first / rate, (first + count) / rate
            for frame in range(first, first + count):
                since_middle = frame - first - count // 2
                pixels, xywh = stages[is_apart and not 0 <= since_middle < rate // FPS]
                shots.append((pixels, drift := round(30 * np.sin(frame / rate))))
                xywh = (xywh + np.array([drift, 0, 0, 0]) + rng.normal(0, 1.5, (2, 4))).round(1)
                rows += rows_of(person, xywh[0], [frame + 1], 1)
                if is_apart or not -4 <= since_middle < 4:
                    rows += rows_of(person + 1, xywh[1], [frame + 1], number + 2)
    write_clip(out / "scenes.mp4", (np.roll(*shot, axis=1) for shot in shots), rate)
    write_tracks(out, rows)
    (out / "names.txt").write_text("\n".join(["person", *(label for *_, label in SCENES)]))
    asked = [part for _, verb, label in SCENES for part in ("--find", f"person,{verb},{label}")]
    files = (
        "scenes.mp4",
        "--tracks",
        "tracks.txt",
        "--names",
        "names.txt",
        "--out",
        "scenes.jsonl",
    )
    run("video", *files, *asked, cwd=out)
    found = defaultdict(list)
    for event in sorted(read_lines(out / "scenes.jsonl"), key=lambda event: event["start"]):
        person = event["subject"]["id"]
        if event.get("missing") in (None, SCENES[person // 2][2]):
            found[person].append((event["start"], event["end"], event["object"] is None))
    errors = [
        abs(edge - known)
        for person, events in found.items()
        if [is_without for *_, is_without in events] == [True, False, True]
        for act, event in enumerate(events)
        for edge, known in zip(event[:2], truth[person, act], strict=True)
    ]
    return {
        "known": len(truth),
        "reported": sum(map(len, found.values())),
        "matched": len(errors) // 2,
        "largest_error_s": round(max(errors), 2),
        "mean_error_s": round(float(np.mean(errors)), 2),
    }


def _panning(photo: Image.Image, count: int) -> Iterator[np.ndarray]:
    """1080p, with a sensor's grain so that the clip is as costly to decode as a camera's."""
    pixels, rng = np.asarray(photo.resize((1920, 1080))), np.random.default_rng(0)
    grainy = [(pixels + rng.normal(0, 4, (1080, 1920, 1))).clip(0, 255) for _ in range(7)]
    grainy = [frame.astype(np.uint8) for frame in grainy]
    return (np.roll(grainy[number % 7], number, axis=1) for number in range(count))


def speed(data: Path, out: Path) -> Figures:
    """A whole run at 1080p and 30 frames a second, against the model on frames already decoded.

    The model's own rate is the better of one and two requests at a time. Each figure is a median.
    One rider needs a single pass of the model, so there decoding weighs as much as it ever does.
    """
    scenes = {"one rider": SCENES[1][0], "two riders": SCENES[0][0]}
    return {title: _speed_on(data, name, out) for title, name in scenes.items()}


def _speed_on(data: Path, name: str, out: Path) -> Figures:
    (photo, by_label), count = _example(data, name), 120
    if not (path := out / f"{name}.mp4").exists():
        write_clip(path, _panning(photo, count), 30, bit_rate=8_000_000)
    scale = np.tile(np.divide((1920, 1080), photo.size), 2)
    boxes = [(kind, box) for kind, label in enumerate(by_label, 1) for box in by_label[label]]
    rows = [
        rows_of(track, (box * scale).round() + np.array([frame, 0, 0, 0]), [frame + 1], kind)
        for frame in range(count)
        for track, (kind, box) in enumerate(boxes, 1)
    ]
    clip, seconds = open_clip(path, None, FPS), defaultdict(list)
    tracks_path = write_tracks(out, *rows)
    (out / "names.txt").write_text("\n".join(by_label))
    with (
        Predictor(only="cat-open") as predictor,
        closing(Tracks(tracks_path, clip, Hints(names=out / "names.txt"))) as tracks,
    ):
        watcher, calls = Watcher(predictor.describe()[0]), []

        def recorded(*call: Any) -> Any:
            calls.append(call)
            return predictor.predict(*call)

        list(Scoring(recorded, watcher.options, FPS, tracks).answers(clip, Stop()))
        for _ in range(3):
            for threads in (1, 2):
                with ThreadPoolExecutor(threads) as pool:
                    start = time.perf_counter()
                    list(pool.map(lambda call: predictor.predict(*call), calls))
                    seconds[threads].append(time.perf_counter() - start)
            watcher, start = Watcher(predictor.describe()[0]), time.perf_counter()
            scoring = Scoring(predictor.predict, watcher.options, FPS, tracks)
            run_clip(clip, scoring, watcher, [out / "1080p.jsonl"], Stop())
            seconds["video"].append(time.perf_counter() - start)
    rates = {name: len(calls) / median(taken) for name, taken in seconds.items()}
    return {
        "boxes": len(boxes),
        "megabits_a_second": round(path.stat().st_size * 8e-6 / (count / 30), 1),
        "model_fps": [round(rates[threads], 1) for threads in (1, 2)],
        "video_fps": round(rates["video"], 1),
        "share": round(rates["video"] / max(rates[1], rates[2]), 2),
    }


def memory(_: Path, out: Path) -> Figures:
    """Peak megabytes for `spatial` on small frames, with new tracks every 6 s, and with a film."""
    figures, small = {}, astronaut()[::4, ::2]
    for minutes in (1, 60):
        frames = range(1, 60 * FPS * minutes + 1)
        rows = [
            rows_of(3 * (frame // 30) + kind, box, [frame], kind)
            for kind, box in enumerate((PERSON, JACKET, HELMET), 1)
            for frame in frames
        ]
        write_tracks(out, *rows)
        write_clip(out / "long.mp4", (small for _ in frames), FPS)
        command = [*RELATUM, "video", "long.mp4", "--tracks", "tracks.txt", "--names", "names.txt"]
        command += ["--tracks-size", "256x256", "--model", "spatial", "--find", "person,*,*"]
        command += ["--out", "long.jsonl", "--out", "drawn.mp4"]
        with subprocess.Popen(command, cwd=out, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None:
                with suppress(IndexError):  # It has just ended.
                    peak = Server("", process, out).peak_megabytes()
                time.sleep(0.1)
        assert process.returncode == 0
        figures[f"{minutes}_min"] = {
            "mb": round(peak),
            "events": len(read_lines(out / "long.jsonl")),
        }
    return figures


def main(data: Path, out: Path = Path("runs/video"), only: list[str] | None = None) -> None:
    """DATA holds `static-cameras/` and `example-photos/`. ONLY picks parts by name."""
    parts = {part.__name__: part for part in (steadiness, every_frame, edges, speed, memory)}
    out.mkdir(parents=True, exist_ok=True)
    for name in only or parts:
        print(name, json.dumps(parts[name](data, out), indent=1), flush=True)


if __name__ == "__main__":
    typer.run(main)
