"""`python -m benchmarks.detection DATA`: what the detector finds, its cost, and its junk."""

import io
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from time import process_time
from typing import NamedTuple

import numpy as np
import typer
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from relatum.arrays import Floats
from relatum.budget import Budget
from relatum.bundle.hub import Hub
from relatum.contract import Object, Request
from relatum.detector import LEAST_SCORE, best_rows
from relatum.detector.detr import CLASSES, SIZE, Detr, Size, graph_path, input_size, own_size
from relatum.predictor import Predictor
from relatum.runtime.onnx import OnnxRuntime
from relatum.scene.boxes import from_xyxy, iou, sides, to_xyxy
from relatum.scene.kinds import is_a
from relatum.settings import cache_folder
from relatum.storage import digest, sha256_of
from relatum_export.data.scenes import LabelledScene, read_scenes
from relatum_export.data.vrd import read_vrd

NAMES = CLASSES.read_text().splitlines()
SMALL = 0.01
"""Of the frame's area."""
LEVELS = (0.05, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


class Way(NamedTuple):
    int8: bool
    size: Callable[[Size, Size], Size]
    """From the photo's size and its frame's."""


def served(size: int = SIZE) -> Way:
    return Way(True, lambda photo, frame: input_size(photo, frame, "cpu", size))


@cache
def network(int8: bool) -> Detr:
    return Detr(OnnxRuntime("cpu", threads=1), Hub(cache_folder()), int8)


def detect(scene: LabelledScene, way: Way) -> tuple[list[Object], float]:
    """Every box as `xyxy` fractions, and the seconds that they took. Both are cached."""
    photo = scene.scene(with_photo=True).photo
    size = way.size(photo.size, tuple(scene.image_size))
    key = digest(sha256_of(graph_path(way.int8)), sha256_of(Path(scene.image_path)), size)
    path = cache_folder() / "detections" / f"{key}.npz"
    if not path.exists():
        detr = network(way.int8)
        started = process_time()
        chances, cxcywh = detr.guess(photo, size, Budget())
        path.parent.mkdir(exist_ok=True)
        np.savez(path, chances, cxcywh, process_time() - started)
    chances, cxcywh, seconds = np.load(path).values()
    xyxy = to_xyxy(cxcywh, "cxcywh").clip(0, 1)
    classes, scores = chances.argmax(axis=1), chances.max(axis=1).clip(0, 1)
    return [
        Object(label=NAMES[classes[row]], box=xyxy[row].tolist(), score=float(scores[row]))
        for row in best_rows(xyxy, classes, scores, scores >= LEVELS[0])
    ], float(seconds)


def claims(found: list[Object], scene: LabelledScene) -> list[int | None]:
    """For each box, the true object of its class that it is the first to overlap by half."""
    boxes, claimed = scene.scene().xyxy, []
    for item in found:
        fits = [is_a(true.label, item.label) for true in scene.objects]
        overlaps = iou(np.array(item.box), boxes) * fits
        overlaps[[index for index in claimed if index is not None]] = 0
        claimed.append(int(overlaps.argmax()) if overlaps.max() >= 0.5 else None)
    return claimed


def average_precision(scenes: list[LabelledScene], way: Way) -> float:
    """COCO's AP. Where not every object is labelled it is low for every way alike."""

    def dataset(boxes: Iterable[tuple[int, str, Floats, float]]) -> COCO:
        coco, frames = COCO(), [np.tile(scene.image_size, 2) for scene in scenes]
        coco.dataset = {
            "images": [{"id": number} for number in range(len(scenes))],
            "categories": [{"id": number} for number in range(len(NAMES))],
            "annotations": [
                {"id": number, "image_id": photo, "category_id": NAMES.index(name), "score": score}
                | {"bbox": from_xyxy(box * frames[photo], "xywh").tolist(), "area": 1, "iscrowd": 0}
                for number, (photo, name, box, score) in enumerate(boxes, start=1)
            ],
        }
        coco.createIndex()
        return coco

    true = [
        (number, name, box, 1)
        for number, scene in enumerate(scenes)
        for item, box in zip(scene.objects, scene.scene().xyxy, strict=True)
        if (name := next((name for name in NAMES if is_a(item.label, name)), None))
    ]
    found = [
        (number, item.label, np.array(item.box), item.score)
        for number, scene in enumerate(scenes)
        for item in detect(scene, way)[0]
    ]
    with redirect_stdout(io.StringIO()):
        check = COCOeval(dataset(true), dataset(found), "bbox")
        check.evaluate()
        check.accumulate()
        check.summarize()
    return round(100 * float(check.stats[0]), 1)


def recall(scenes: list[LabelledScene], way: Way) -> dict[str, int]:
    counts, times = Counter(), []
    for scene in scenes:
        found, seconds = detect(scene, way)
        times.append(seconds)
        known = np.array([any(is_a(true.label, name) for name in NAMES) for true in scene.objects])
        small = sides(scene.scene().xyxy).prod(axis=1) < SMALL
        counts.update(objects=int(known.sum()), small=int((known & small).sum()))
        for item, index in zip(found, claims(found, scene), strict=True):
            for least in (LEVELS[0], LEAST_SCORE):
                counts[f"boxes from {least}"] += item.score >= least
                if index is not None and item.score >= least:
                    counts.update(
                        {f"found from {least}": 1, f"small from {least}": int(small[index])}
                    )
    return dict(sorted(counts.items())) | {
        "ap": average_precision(scenes, way),
        "ms": round(1000 * np.median(times)),
    }


def junk(scenes: list[LabelledScene], way: Way, predictor: Predictor) -> Iterator[dict[str, float]]:
    """At each least score, the triplets in top tens that join two true objects, and the rest."""
    for least in LEVELS:
        counts = Counter()
        for scene in scenes:
            found = [item for item in detect(scene, way)[0] if item.score >= least]
            real = [index is not None for index in claims(found, scene)]
            counts.update(real_boxes=sum(real), false_boxes=len(real) - sum(real))
            request = Request(objects=found, normalized=True, image_size=scene.image_size)
            for triplet in predictor.predict(request).triplets:
                is_sound = real[triplet.subject.index] and real[triplet.object.index]
                counts["sound" if is_sound else "junk"] += 1
        yield {"least": least, **counts}


def with_most_objects(scenes: list[LabelledScene], count: int) -> list[LabelledScene]:
    def is_full_size(scene: LabelledScene) -> bool:
        with Image.open(scene.image_path) as photo:
            return max(photo.size) > 448

    ranked = sorted((s for s in scenes if s.image_path), key=lambda scene: -len(scene.objects))
    return [scene for scene in ranked if is_full_size(scene)][:count]


def examples(folder: Path) -> list[LabelledScene]:
    """Full-size photos with every COCO object labelled."""
    coco = json.loads((folder / "instances.json").read_text())
    names = {category["id"]: category["name"] for category in coco["categories"]}
    return [
        LabelledScene(
            image_path=str(folder / image["file_name"]),
            image_size=[image["width"], image["height"]],
            box_format="xywh",
            objects=[
                {"label": names[item["category_id"]], "box": item["bbox"]}
                for item in coco["annotations"]
                if item["image_id"] == image["id"] and not item["iscrowd"]
            ],
        )
        for image in coco["images"]
    ]


def main(data: Path, test: bool = False, size: list[int] | None = None) -> None:
    """DATA holds `vrd/`, `vcoco/`, `vcoco-more/` and `example-photos/`.

    Without --test, the photos are from the training side. SIZE tries other shorter sides too.
    """
    side = "test" if test else "train"
    sources = getattr(read_vrd(data / "vrd"), side), read_scenes(data / f"vcoco/{side}.jsonl")
    crowded = [] if test else examples(data / "example-photos")
    full = [scene for scenes in sources for scene in with_most_objects(scenes, 25)] + crowded
    squashed = read_scenes(data / f"vcoco-more/{side}.jsonl")[:30]
    ways = {
        "DETR's own size, fp32": Way(False, lambda _, frame: own_size(frame)),
        "640x640, fp32": Way(False, lambda *_: (640, 640)),
        "as served": served(),
    } | {f"served at {other}": served(other) for other in size or ()}
    for title, scenes in (("full size", full), ("squashed", squashed)):
        for name, way in ways.items():
            print(f"{len(scenes)} {title}; {name}:", json.dumps(recall(scenes, way)), flush=True)
    with Predictor(only="spatial", device="cpu") as predictor:
        for row in junk(squashed + crowded, served(), predictor):
            print(json.dumps(row))


if __name__ == "__main__":
    typer.run(main)
