"""What memory adds to naming an animal, on made-up cameras whose frames are mostly unclear.

python -m benchmarks.made_up_cameras DATA OUT

Animals are cut out of COCO photos and pasted over a camera's background. Two or three species live
at a camera, and come in visits of a few frames. Backgrounds, times, boxes and damage are drawn
without regard to the species, so only an animal's pixels and the camera's other frames can tell it.
"""

import json
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import typer
from PIL import Image, ImageDraw, ImageFilter

from relatum.predictor import Predictor
from relatum.runtime.onnx import open_runtime
from relatum.runtime.session import Runtime
from relatum.scene.boxes import iou
from relatum.settings import Settings
from relatum_export import steps
from relatum_export.data.cameras import read_shots
from relatum_export.data.features import caching_encoders
from relatum_export.data.scenes import LabelledScene, Split, read_scenes
from relatum_export.metrics.measures import percent
from relatum_export.progress import progress
from relatum_export.recipe import Memory, Recipe, SplitName

SPECIES = ["bird", "cat", "cow", "dog", "elephant", "giraffe", "horse", "sheep"]
TOO_FEW = ["bear", "zebra"]
COMPLETE = "vcoco-more"
"""It lists every object, so it knows which photos have no animal."""
SOURCES = [COMPLETE, "vsr", "coco-captions"]
LEAST_PIXELS = 48
CAMERAS = {"train": 90, "validation": 30, "test": 45}
FRAMES, WIDTH, HEIGHT = 24, 320, 240
DAMAGE = {"clear": 0.25, "dark": 0.25, "blurred": 0.25, "cut off": 0.25}
LONGEST_VISIT, SHARE_WITH_TWO = 5, 0.3


class Cutout(NamedTuple):
    photo: str
    xyxy: tuple[float, ...]
    """In fractions of the photo."""

    def resized(self, size: tuple[int, int]) -> Image.Image:
        with Image.open(self.photo) as image:
            box = tuple(np.multiply(self.xyxy, image.size * 2))
            return image.convert("RGB").resize(size, box=box)


@dataclass(frozen=True)
class Material:
    animals: dict[str, list[Cutout]]
    backgrounds: list[str]


def read_material(data: Path) -> dict[str, Material]:
    """For each of `CAMERAS`. No photo serves two of them."""
    scenes, bare = defaultdict(list), defaultdict(list)
    for source in SOURCES:
        split = Split(*(read_scenes(data / source / f"{side}.jsonl") for side in ("train", "test")))
        tuning = split.for_validation()
        for side, own in zip(CAMERAS, (tuning.train, tuning.test, split.test), strict=True):
            scenes[side] += own
            bare[side] += [s.image_path for s in own if source == COMPLETE and not _animals(s)]
    return {side: Material(_cutouts(scenes[side]), bare[side]) for side in CAMERAS}


def _animals(labelled: LabelledScene) -> dict[tuple[float, ...], str]:
    scene = labelled.scene()
    named = zip(scene.xyxy.astype(float).round(2).tolist(), scene.names, strict=True)
    return {tuple(box): name for box, name in named if name in SPECIES + TOO_FEW}


def _cutouts(scenes: list[LabelledScene]) -> dict[str, list[Cutout]]:
    """Of each species in a photo, the largest that is big enough and clear of other species."""
    photos = defaultdict(dict)
    for scene in scenes:
        photos[str(Path(scene.image_path).resolve())] |= _animals(scene)
    found = {name: {} for name in SPECIES}
    for photo, animals in photos.items():
        for box in sorted(animals, key=lambda box: (box[2] - box[0]) * (box[3] - box[1])):
            others = np.reshape([b for b in animals if animals[b] != animals[box]], (-1, 4))
            if animals[box] in found and (iou(np.array(box), others) < 0.1).all():
                with Image.open(photo) as image:
                    if (np.subtract(box[2:], box[:2]) * image.size).min() >= LEAST_PIXELS:
                        found[animals[box]][photo] = Cutout(photo, box)
    return {name: list(cutouts.values()) for name, cutouts in found.items()}


class Frame(NamedTuple):
    image: Image.Image
    time: datetime
    damage: str
    boxes: list[list[int]]
    """`xywh`, in pixels."""
    species: list[str]


def film(
    material: Material, stage: np.random.Generator, cast: np.random.Generator
) -> Iterator[Frame]:
    """One camera's frames, without end. `cast` draws the animals, and `stage` all else."""
    residents = cast.choice(list(material.animals), cast.integers(2, 4), replace=False).tolist()
    shares = cast.dirichlet([3] * len(residents))
    herds = {name: _in_turn(material.animals[name], cast) for name in residents}
    corner = stage.uniform(0, 0.4, 2)
    view = Cutout(stage.choice(material.backgrounds), (*corner, *corner + 0.6))
    background, time = view.resized((WIDTH, HEIGHT)), datetime(2027, 1, 1)
    while True:
        time += timedelta(seconds=int(stage.integers(600, 86_400)))
        sides = stage.permutation(2)[: 1 + (stage.random() < SHARE_WITH_TWO)]
        species = cast.choice(residents, len(sides), p=shares).tolist()
        animals = [
            next(herds[name]).resized(tuple(stage.integers(100, 150, 2))) for name in species
        ]
        heights = stage.uniform(0, HEIGHT - 150, len(sides))
        for _ in range(stage.integers(1, LONGEST_VISIT + 1)):
            time += timedelta(seconds=1)
            damage, image = stage.choice(list(DAMAGE), p=list(DAMAGE.values())), background.copy()
            boxes = [
                _paste(image, animal, side, top, damage == "cut off", stage)
                for animal, side, top in zip(animals, sides, heights, strict=True)
            ]
            yield Frame(_exposed(image, damage, stage), time, str(damage), boxes, species)


def _in_turn(cutouts: list[Cutout], rng: np.random.Generator) -> Iterator[Cutout]:
    """No animal comes back to a camera before all of its species have been."""
    while True:
        yield from (cutouts[row] for row in rng.permutation(len(cutouts)))


def _paste(
    image: Image.Image,
    animal: Image.Image,
    side: int,
    top: float,
    cut_off: bool,
    rng: np.random.Generator,
) -> list[int]:
    """Put the animal in the left or the right half, or mostly beyond that edge. Gives its box."""
    animal = animal.rotate(rng.uniform(-6, 6), Image.Resampling.BILINEAR)
    width, height = animal.size
    inset = -width * rng.uniform(0.55, 0.8) if cut_off else rng.uniform(0, WIDTH / 2 - width)
    left = round(WIDTH - width - inset if side else inset)
    top = round(np.clip(top + rng.uniform(-12, 12), 0, HEIGHT - height))
    # The corners are left out, since they hold most of the animal's own surroundings.
    mask = Image.new("L", animal.size)
    ImageDraw.Draw(mask).rounded_rectangle((3, 3, width - 3, height - 3), 35, fill=255)
    image.paste(animal, (left, top), mask.filter(ImageFilter.GaussianBlur(2)))
    return [max(left, 0), top, min(left + width, WIDTH) - max(left, 0), height]


def _exposed(image: Image.Image, damage: str, rng: np.random.Generator) -> Image.Image:
    if damage == "blurred":
        image = image.filter(ImageFilter.GaussianBlur(rng.uniform(2, 7)))
    pixels = np.asarray(image.convert("L").convert("RGB") if damage == "dark" else image)
    light, noise = (rng.uniform(0.05, 0.2), 5) if damage == "dark" else (1, 2)
    pixels = light * pixels + rng.normal(0, noise, (HEIGHT, WIDTH, 1))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def write_cameras(material: Material, path: Path, cameras: int, seed: list[int]) -> None:
    """Write a COCO Camera Traps file, with its photos in a folder of the same name."""
    images, annotations, names = [], [], list(material.animals)
    path.with_suffix("").mkdir(parents=True, exist_ok=True)
    for camera in progress(range(cameras), f"Making {path.stem} cameras", "camera"):
        frames = film(material, *np.random.default_rng([*seed, camera]).spawn(2))
        for number, frame in zip(range(FRAMES), frames, strict=False):
            name = f"{path.stem}/{camera:03}-{number:02}.jpg"
            frame.image.save(path.parent / name, quality=90)
            place = {"location": f"{path.stem}-{camera:03}", "datetime": str(frame.time)}
            images.append({"id": name, "file_name": name, "damage": frame.damage} | place)
            annotations += [
                {"image_id": name, "category_id": names.index(species), "bbox": box}
                for box, species in zip(frame.boxes, frame.species, strict=True)
            ]
    categories = [{"id": number, "name": name} for number, name in enumerate(names)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    path.write_text(json.dumps(content))


def served_labels(bundle: Path, path: Path, runtime: Runtime) -> dict[str, dict[str, list[float]]]:
    """The percentages of unnamed boxes that the service names rightly and wrongly, by damage.

    Frames are sent under their own camera, each under a new one, and dealt out at random.
    """
    shots, figures = read_shots(path, 1), {}
    damage = {path.parent / i["id"]: i["damage"] for i in json.loads(path.read_text())["images"]}
    dealt = np.random.default_rng(0).permutation(len(shots))
    ways = {
        "own_camera": [(shot, shot.camera) for shot in shots],
        "empty_memory": [(shot, f"new-{n}") for n, shot in enumerate(shots)],
        "random_camera": [(shots[row], f"any-{n // FRAMES}") for n, row in enumerate(dealt)],
    }
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(models=[bundle], memory=f"{folder}/m.db", max_cameras=2 * len(shots))
        with Predictor(settings, caching_encoders(runtime)) as predictor:
            for way, frames in ways.items():
                counts = defaultdict(Counter)
                for shot, camera in progress(frames, f"Serving with {way}", "frame"):
                    time = datetime.fromtimestamp(shot.time, UTC).isoformat()
                    request = {
                        "objects": [{"box": box} for box in shot.xyxy.tolist()],
                        "camera": {"id": camera, "time": time},
                        "pairs": [],
                    }
                    named = predictor.predict(request, shot.path.read_bytes()).objects
                    for item, truth in zip(named, shot.labels, strict=True):
                        for group in ("all", damage[shot.path]):
                            counts[group][item.label and item.label == truth] += 1
                figures[way] = {
                    group: [percent(count[right] / count.total()) for right in (True, False)]
                    for group, count in counts.items()
                }
    return figures


def main(data: Path, out: Path, split: SplitName = "test", threads: int | None = None) -> None:
    materials, out, runtime = read_material(data), out.resolve(), open_runtime("auto", threads)
    for number, (side, cameras) in enumerate(CAMERAS.items()):
        if side in ("train", split):
            write_cameras(materials[side], out / f"{side}.json", cameras, [0, number])
    memory = Memory(annotations="train.json", test=f"{split}.json", boxes="annotations", repeats=3)
    steps.train(Recipe(name="made-up-cameras", memory=memory), out, out, runtime)
    bundle = steps.export(out)
    served = served_labels(bundle.folder, out / f"{split}.json", runtime)
    steps.record(figures := bundle.manifest.figures | {"served": served}, bundle, out)
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    typer.run(main)
