"""Each feature of the default model through HTTP, `batch` and `predict`, at three sizes."""

import json
import subprocess
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import httpx

from benchmarks.calls import Call, time_call
from benchmarks.latency import MODELS, Figures
from benchmarks.scenes import Case, with_boxes
from tests.servers import RELATUM

SIZES = {"small": (3, 0.3), "usual": (20, 1), "large": (200, 12)}
"""Boxes and megapixels."""
FEATURES: dict[str, dict[str, Any]] = {
    "triplets": {},
    "own words": {"predicates": ["queueing at", "repairing", "leaning against", "photographing"]},
    "find": {"find": [{"subject": "person", "predicate": name} for name in ("wear", "ride")]},
    "attributes": {"attributes": True},
    "attention": {"attention": True},
}
SCENES = 3


def every_feature(http: httpx.Client, cases: list[Case], device: str) -> Figures:
    """Milliseconds a scene. `predict` pays its start for each, and `batch` once for all."""
    figures: Figures = {}
    for size, (boxes, megapixels) in SIZES.items():
        scenes = [case.resized(megapixels) for case in with_boxes(cases, boxes, SCENES)]
        for feature, fields in FEATURES.items():
            requests = [case.request("cat-open", **fields) for case in scenes]
            calls = [*map(Call.of, requests, (case.photo for case in scenes))]
            served = mean(time_call(http, call).seconds for call in calls)
            with TemporaryDirectory() as name:
                lines = _save(folder := Path(name), scenes, requests)
                batch = _seconds(folder, "batch", lines, "--url", http.base_url, "--out", "o.jsonl")
                alone = mean(_predict(folder, number, device) for number in range(SCENES))
            times = {"http": served, "batch": batch / SCENES, "predict": alone}
            figures[f"{feature}, {size}"] = {way: round(1000 * own) for way, own in times.items()}
    return figures


def starts(cases: list[Case], device: str) -> Figures:
    """Seconds for the whole of `relatum predict`, on a photo with its own boxes."""
    case, figures = cases[0], {}
    with TemporaryDirectory() as name:
        _save(folder := Path(name), [case] * len(MODELS), [*map(case.request, MODELS)])
        for number, model in enumerate(MODELS):
            figures[model] = round(median(_predict(folder, number, device) for _ in range(5)), 2)
    return figures


def _save(folder: Path, scenes: list[Case], requests: list[dict[str, Any]]) -> Path:
    with (lines := folder / "scenes.jsonl").open("w") as file:
        for number, (case, request) in enumerate(zip(scenes, requests, strict=True)):
            (folder / f"{number}.jpg").write_bytes(case.photo)
            (folder / f"{number}.json").write_text(json.dumps(request))
            print(json.dumps(request | {"image_path": f"{number}.jpg"}), file=file)
    return lines


def _predict(folder: Path, number: int, device: str) -> float:
    scene = f"{number}.jpg", "--objects", f"{number}.json"
    return _seconds(folder, "predict", *scene, "--device", device)


def _seconds(folder: Path, *arguments: object) -> float:
    start = perf_counter()
    subprocess.run([*RELATUM, *map(str, arguments)], cwd=folder, check=True, capture_output=True)
    return perf_counter() - start
