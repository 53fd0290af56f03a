"""Trains camera memory, and measures it on cameras that it never saw."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from functools import cache
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from relatum.arrays import Floats
from relatum.budget import Budget
from relatum.bundle.bundle import SHIPPED, Bundle, open_bundle
from relatum.bundle.manifest import BACKBONE, MemorySpec
from relatum.cameras.entries import CAPACITY, FEATURES
from relatum.cameras.refiner import MEMORY, POOLING, region_encoder
from relatum.encoders.shared import Encoders
from relatum.encoders.text import Words, label_phrase
from relatum.errors import FileError
from relatum.runtime.session import Runtime
from relatum_export.data.cameras import Shot, read_shots
from relatum_export.data.detections import CachedDetector
from relatum_export.data.features import CachedEncoder, caching_encoders
from relatum_export.data.scenes import report
from relatum_export.metrics.measures import average_precision, percent
from relatum_export.networks.memory import BoxPooling, CameraHead, RegionPooling
from relatum_export.networks.regions import Projection
from relatum_export.progress import progress
from relatum_export.recipe import Memory, Recipe
from relatum_export.training.checkpoint import Checkpoint, Inputs
from relatum_export.training.footage import Clip, Extractor, Frame, clips_of
from relatum_export.training.loop import fit, training_device

VARIANTS: dict[str, tuple[str, ...]] = {
    "single_frame": (),
    "short_term": ("short",),
    "long_term": ("long",),
    "memory": tuple(CAPACITY),
}
MAPS_SAMPLED, REGIONS_SAMPLED = 128, 512
"""Frames that pooling is fitted to."""
CLIPS_KEPT = 512
"""Up to this many, clips' tensors stay in memory between epochs."""


class Judged(NamedTuple):
    """What a head makes of a frame's boxes."""

    frame: Frame
    scores: Floats
    chances: Floats
    """`[n, classes]`."""


class Trainer:
    def __init__(
        self,
        frames: Sequence[Frame],
        classes: list[str],
        new_head: Callable[[Collection[str]], CameraHead],
        settings: Memory,
    ) -> None:
        self.frames, self.clips, self.classes = frames, list(clips_of(frames)), classes
        self._new_head, self._settings, self._device = new_head, settings, training_device()
        self._inputs: Callable[[int], Any] = lambda number: self.clips[number].inputs(self._device)
        if len(self.clips) <= CLIPS_KEPT:
            self._inputs = cache(self._inputs)
        self._targets = cache(lambda number: self._targets_of(self.clips[number]))

    def train(self, terms: Collection[str], leave_out: Collection[str], seed: int) -> CameraHead:
        torch.manual_seed(seed)
        net, unseen = self._new_head(terms), set(self._clips_at(leave_out))
        rows = [number for number in range(len(self.clips)) if number not in unseen]

        def loss(batch: Tensor) -> Tensor:
            return torch.stack([self._loss(net, number) for number in batch.tolist()]).mean()

        fit("memory", net.to(self._device), loss, torch.tensor(rows), self._settings)
        return net

    @torch.no_grad()
    def judge(self, net: CameraHead, cameras: Collection[str]) -> Iterator[Judged]:
        for number in self._clips_at(cameras):
            real, classes, _ = net.score(*self._inputs(number))
            frames = self.clips[number].frames
            sizes = [len(frame.entries) for frame in frames]
            scores = torch.ones_like(real) if net.names_only else real.double().sigmoid()
            parts = scores.cpu().split(sizes), classes.double().softmax(1).cpu().split(sizes)
            for frame, own, chances in zip(frames, *parts, strict=True):
                yield Judged(frame, own.numpy(), chances.numpy())

    def _clips_at(self, cameras: Collection[str]) -> list[int]:
        return [n for n, clip in enumerate(self.clips) if clip.frames[0].shot.camera in cameras]

    def _targets_of(self, clip: Clip) -> Tensor:
        """For each box: its class, -1 if it is wrong, or -2 if the truth cannot tell."""
        targets = [
            (self.classes.index(frame.shot.labels[claim]) if self.classes else 0)
            if claim >= 0
            else (-1 if frame.shot.complete else -2)
            for frame in clip.frames
            for claim in frame.claims(frame.entries["score"])
        ]
        return torch.tensor(targets, device=self._device)

    def _loss(self, net: CameraHead, number: int) -> Tensor:
        real, classes, _ = net.score(*self._inputs(number))
        targets = self._targets(number)
        found = nn.functional.binary_cross_entropy_with_logits(
            real, (targets >= 0).float(), (targets > -2).float(), reduction="sum"
        )
        named = nn.functional.cross_entropy(
            classes, targets.clamp(min=-1), ignore_index=-1, reduction="sum"
        )
        return (named if net.names_only else found + named) / len(targets)


class Exam:
    """AP at IoU 0.5 on some cameras, over the frames in which everything has a true box."""

    def __init__(self, frames: Sequence[Frame], cameras: Collection[str]) -> None:
        self._frames = [f for f in frames if f.shot.camera in cameras and f.shot.complete]
        self._true_by_camera = Counter(f.shot.camera for f in self._frames for _ in f.shot.labels)
        self._true_by_class = Counter(name for f in self._frames for name in f.shot.labels)
        if not self._true_by_class:
            raise FileError("No frame to measure on has a box for everything that is in it.")

    def of_detector(self) -> dict[str, float]:
        return self.by_camera([(frame, frame.entries["score"]) for frame in self._frames])

    def ceiling(self) -> dict[str, float]:
        """With every right box ranked first. What is still missing, the detector never found."""
        right = [(f, 1.0 * (f.claims(f.entries["score"]) >= 0)) for f in self._frames]
        return self.by_camera(right)

    def by_camera(self, scored: Sequence[tuple[Frame, Floats]]) -> dict[str, float]:
        """Whatever the boxes' classes."""
        return {
            camera: _precision([row for row in scored if row[0].shot.camera == camera], true)
            for camera, true in self._true_by_camera.items()
        }

    def by_class(self, judged: Sequence[Judged], classes: list[str]) -> dict[str, float]:
        """Every box stands for every class, at its confidence times its chance of being one."""
        return {
            name: _precision([(f, own * chances[:, n]) for f, own, chances in judged], true, name)
            for n, name in enumerate(classes)
            if (true := self._true_by_class[name])
        }


def _precision(scored: Sequence[tuple[Frame, Floats]], true: int, name: str | None = None) -> float:
    found = [(own, frame.claims(own, name) >= 0) for frame, own in scored if frame.shot.complete]
    if not found:
        return 0.0
    scores, correct = map(np.concatenate, zip(*found, strict=True))
    return average_precision(scores, correct, true)


def measure(
    trainer: Trainer, folds: Sequence[Collection[str]], seeds: Sequence[int], names_only: bool
) -> dict[str, Any]:
    """Each variant's figures, with each fold of cameras judged by a head that never saw it.

    `ap` is a mean over cameras and `map` over classes, and both are then means over the seeds.
    """
    exam = Exam(trainer.frames, {camera for fold in folds for camera in fold})
    runs: dict[str, list[dict[str, float]]] = defaultdict(list)
    if not names_only:
        runs["ap_detector"], runs["ap_ceiling"] = [exam.of_detector()], [exam.ceiling()]
    for variant, seed in progress([*product(VARIANTS, seeds)], "Measuring", "head"):
        judged = [
            row
            for fold in folds
            for row in trainer.judge(trainer.train(VARIANTS[variant], fold, seed), fold)
        ]
        if not names_only:
            runs[f"ap_{variant}"].append(exam.by_camera([row[:2] for row in judged]))
        if trainer.classes:
            runs[f"map_{variant}"].append(exam.by_class(judged, trainer.classes))
    figures, details = {}, defaultdict[str, dict[str, Any]](dict)
    for name in sorted(runs, key=lambda name: name.startswith("map")):
        table = np.array([[*run.values()] for run in runs[name]])
        figures[name] = percent(table.mean())
        if name.split("_", 1)[1] in VARIANTS:
            details["by_seed"][name] = [*map(percent, table.mean(1))]
        parts = details["by_class" if name.startswith("map") else "by_camera"]
        for part, value in zip(runs[name][0], table.mean(0), strict=True):
            parts.setdefault(part, {})[name] = percent(value)
    return figures | details


def train_memory(recipe: Recipe, settings: Memory, root: Path, runtime: Runtime) -> Checkpoint:
    base, names_only = _base(settings.base, root), settings.boxes == "annotations"
    shots, tests = _shots(root, settings)
    cameras, unseen = _cameras(shots), {shot.camera for shot in tests}
    names = sorted({name for shot in shots for name in shot.labels})
    classes = [] if settings.class_agnostic else names
    if names_only and len(classes) < 2:
        raise FileError(
            'With memory.boxes = "annotations" only classes are learnt, so it needs two at least, '
            "and class_agnostic off."
        )
    if settings.test and not any(n in classes or not classes for s in tests for n in s.labels):
        raise FileError(f"memory.test: {settings.test} has no box of a class that is trained.")
    encoders, vocabulary = caching_encoders(runtime), base.vocabulary()
    extractor = Extractor(
        None if names_only else CachedDetector(runtime, settings.detector_size),
        CachedEncoder(base, BACKBONE, encoders),
        region_encoder(base, encoders),
        vocabulary,
    )
    with closing(extractor.backbone.batcher):
        sample = _sample(extractor, shots)
        pooling, reading = _pooling(sample, classes, base, encoders)
        frames = list(extractor.frames(shots + tests, pooling))
    labels = None if names_only else len(vocabulary.trained)
    trainer = Trainer(
        frames,
        classes,
        lambda terms: CameraHead(labels, reading, terms, settings.dropout),
        settings,
    )
    count = min(settings.folds, len(cameras))
    folds = [unseen] if unseen else [set(cameras[fold::count]) for fold in range(count)]
    seeds = range(recipe.seed, recipe.seed + settings.repeats)
    manifest = base.manifest.model_copy(
        update={
            "name": recipe.name,
            "description": recipe.description,
            "memory": MemorySpec(classes=classes, names_only=names_only),
            "recipe": recipe.model_dump(mode="json"),
            "data": base.manifest.data
            | {"cameras": {"cameras": len(cameras), "frames": len(shots)}},
            "figures": measure(trainer, folds, seeds, names_only),
        }
    )
    checkpoint = Checkpoint(manifest.model_dump(), base.read_all())
    checkpoint.add(POOLING, pooling, sample[:4])
    net = trainer.train(VARIANTS["memory"], unseen, recipe.seed)
    checkpoint.add(MEMORY, net, _head_samples(trainer.clips[-1]))
    return checkpoint


def _sample(extractor: Extractor, shots: list[Shot]) -> list[Inputs]:
    """What pooling takes of some frames from all over the footage."""
    order = np.random.default_rng(0).permutation(len(shots))
    read = (extractor.read(shots[row])[1] for row in order)
    count = min(len(shots), REGIONS_SAMPLED if extractor.regions else MAPS_SAMPLED)
    sample = list(progress(islice(filter(None, read), count), "Sampling frames", "frame", count))
    if not sample:
        raise FileError(
            "The detector found nothing in these photos, so there is nothing to refine."
        )
    return sample


def _pooling(
    sample: list[Inputs], classes: list[str], base: Bundle, encoders: Encoders
) -> tuple[nn.Module, Tensor]:
    """The pooling, and what the classes' names alone make of its features."""
    if "regions" not in sample[0]:
        projection = Projection(torch.cat([inputs["maps"] for inputs in sample]), FEATURES)
        return BoxPooling(projection), torch.zeros(len(classes), FEATURES)
    words, phrases = Words(base, encoders, len(classes)), [*map(label_phrase, classes)]
    words.check(dict.fromkeys(phrases, "categories"))
    regions = torch.cat([inputs["regions"] for inputs in sample])
    pooling = RegionPooling(regions, torch.tensor(words.vectors(phrases, Budget())))
    return pooling, pooling.reading


def _head_samples(clip: Clip) -> list[Inputs]:
    """Real boxes with full banks, and with empty ones."""
    boxes, labels, banks, _ = clip.inputs(torch.device("cpu"))
    own = {"boxes": boxes, "labels": labels}
    full = {term: torch.cat([bank, boxes]) for term, bank in banks.items()}
    return [own | full, own | dict.fromkeys(banks, boxes[:0])]


def _base(name: str, root: Path) -> Bundle:
    base = open_bundle(SHIPPED / name if (SHIPPED / name).is_dir() else root / name)
    if BACKBONE not in base.manifest.encoders:
        raise FileError(f"memory.base: {name} has no backbone. Use cat-open.")
    return base


def _cameras(shots: list[Shot]) -> list[str]:
    return sorted({shot.camera for shot in shots if shot.labels})


def _shots(root: Path, settings: Memory) -> tuple[list[Shot], list[Shot]]:
    """Those to train on, and those of the test file."""
    path = root / settings.annotations
    shots = _with_photos(path, settings)
    tests = _with_photos(root / settings.test, settings) if settings.test else []
    if len(_cameras(shots + tests)) < 2 or not _cameras(shots):
        raise FileError(
            f"{path} needs boxes from two locations at least, to test on an unseen one."
        )
    if both := sorted({shot.camera for shot in shots} & {shot.camera for shot in tests}):
        raise FileError(
            f"memory.test: the location {both[0]!r} is in {path} too. Test on other cameras."
        )
    return shots, tests


def _with_photos(path: Path, settings: Memory) -> list[Shot]:
    shots = read_shots(path, settings.seconds_per_frame)
    report(
        [f"{path}: the photo {shot.path} is missing." for shot in shots if not shot.path.is_file()]
    )
    return shots
