"""Trains camera memory on DETR's boxes, and measures it on cameras that it never saw."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from relatum.arrays import Array
from relatum.bundle.bundle import SHIPPED, Bundle, open_bundle
from relatum.bundle.manifest import BACKBONE, MemorySpec
from relatum.cameras.entries import CAPACITY, FEATURES
from relatum.cameras.refiner import MEMORY, POOLING
from relatum.errors import FileError
from relatum.runtime.session import Runtime
from relatum_export.data.cameras import Shot, read_shots
from relatum_export.data.detections import CachedDetector
from relatum_export.data.features import CachedEncoder, caching_encoders
from relatum_export.data.scenes import report
from relatum_export.metrics.measures import average_precision, percent
from relatum_export.networks.memory import BoxPooling, MemoryHead
from relatum_export.networks.regions import Projection
from relatum_export.recipe import Memory, Recipe
from relatum_export.training.checkpoint import Checkpoint
from relatum_export.training.footage import Clip, Extractor, Frame, clips_of
from relatum_export.training.loop import fit, training_device

VARIANTS: dict[str, tuple[str, ...]] = {
    "ap_single_frame": (),
    "ap_short_term": ("short",),
    "ap_long_term": ("long",),
    "ap_memory": tuple(CAPACITY),
}
PROJECTION_SAMPLE = 128
CLIPS_KEPT = 512
"""Up to this many, clips' tensors stay in memory between epochs."""


class Trainer:
    def __init__(self, frames: Sequence[Frame], labels: int, settings: Memory) -> None:
        self.frames, self.clips = frames, list(clips_of(frames))
        self.cameras = sorted({frame.shot.camera for frame in frames if len(frame.truth)})
        names = {name for frame in frames for name in frame.shot.labels}
        self.classes = [] if settings.class_agnostic else sorted(names)
        self._labels, self._settings, self._device = labels, settings, training_device()
        self._inputs: Callable[[int], Any] = lambda number: self.clips[number].inputs(self._device)
        if len(self.clips) <= CLIPS_KEPT:
            self._inputs = cache(self._inputs)
        self._targets = [self._targets_of(clip) for clip in self.clips]

    def train(self, terms: Collection[str], leave_out: Collection[str] = ()) -> MemoryHead:
        net = MemoryHead(self._labels, len(self.classes), terms, self._settings.dropout)
        rows = [
            n for n, clip in enumerate(self.clips) if clip.frames[0].shot.camera not in leave_out
        ]

        def loss(batch: Tensor) -> Tensor:
            return torch.stack([self._loss(net, number) for number in batch.tolist()]).mean()

        fit("memory", net.to(self._device), loss, torch.tensor(rows), self._settings)
        return net

    @torch.no_grad()
    def precisions(self, net: MemoryHead | None, cameras: Collection[str]) -> dict[str, float]:
        """Class-agnostic AP at IoU 0.5 for each camera. Without a net, the detector's own."""
        found: dict[str, list[tuple[Array, Array]]] = defaultdict(list)
        for number, clip in enumerate(self.clips):
            if (camera := clip.frames[0].shot.camera) in cameras:
                sizes = [len(frame.entries) for frame in clip.frames]
                logits = net.score(*self._inputs(number))[0].cpu().split(sizes) if net else None
                for place, frame in enumerate(clip.frames):
                    scores = logits[place].numpy() if logits else frame.entries["score"]
                    if frame.shot.complete:
                        found[camera].append((scores, frame.claims(scores) >= 0))
        return {camera: self._precision(camera, found[camera]) for camera in cameras}

    def _precision(self, camera: str, found: list[tuple[Array, Array]]) -> float:
        true = sum(len(f.truth) for f in self.frames if f.shot.camera == camera and f.shot.complete)
        if not (found and true):
            return 0.0
        scores, correct = map(np.concatenate, zip(*found, strict=True))
        return average_precision(scores, correct, true)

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

    def _loss(self, net: MemoryHead, number: int) -> Tensor:
        real, classes, _ = net.score(*self._inputs(number))
        targets = self._targets[number]
        found = nn.functional.binary_cross_entropy_with_logits(
            real, (targets >= 0).float(), (targets > -2).float(), reduction="sum"
        )
        named = nn.functional.cross_entropy(
            classes, targets.clamp(min=-1), ignore_index=-1, reduction="sum"
        )
        return (found + named) / len(targets)


def cross_validate(trainer: Trainer, settings: Memory, seed: int) -> dict[str, Any]:
    """Each variant's AP, as a mean over cameras that its head never saw, and over seeds."""
    cameras, folds = trainer.cameras, min(settings.folds, len(trainer.cameras))
    detector = trainer.precisions(None, cameras)
    figures: dict[str, Any] = {"ap_detector": percent(sum(detector.values()) / len(cameras))}
    by_camera: dict[str, dict[str, float]] = defaultdict(dict)
    by_seed = {}
    for name, terms in VARIANTS.items():
        table = np.zeros((settings.repeats, len(cameras)))
        for repeat, fold in np.ndindex(settings.repeats, folds):
            torch.manual_seed(seed + repeat)
            unseen = cameras[fold::folds]
            table[repeat, fold::folds] = [
                *trainer.precisions(trainer.train(terms, unseen), unseen).values()
            ]
        figures[name], by_seed[name] = percent(table.mean()), list(map(percent, table.mean(1)))
        for camera, value in zip(cameras, table.mean(0), strict=True):
            by_camera[camera][name] = percent(value)
    return figures | {"by_seed": by_seed, "by_camera": dict(by_camera)}


def train_memory(recipe: Recipe, settings: Memory, root: Path, runtime: Runtime) -> Checkpoint:
    base, shots = _base(settings.base, root), _shots(root / settings.annotations, settings)
    backbone, vocabulary = (
        CachedEncoder(base, BACKBONE, caching_encoders(runtime)),
        base.vocabulary(),
    )
    extractor = Extractor(CachedDetector(runtime, settings.detector_size), backbone, vocabulary)
    sample = [extractor.read(shot) for shot in shots[:: max(1, len(shots) // PROJECTION_SAMPLE)]]
    pooling = BoxPooling(Projection(torch.cat([maps for _, maps in sample]), FEATURES))
    trainer = Trainer(list(extractor.frames(shots, pooling)), len(vocabulary.trained), settings)
    backbone.batcher.close()
    if not trainer.clips:
        raise FileError(
            "The detector found nothing in these photos, so there is nothing to refine."
        )
    manifest = base.manifest.model_copy(
        update={
            "name": recipe.name,
            "description": recipe.description,
            "memory": MemorySpec(classes=trainer.classes),
            "recipe": recipe.model_dump(mode="json"),
            "data": base.manifest.data
            | {"cameras": {"cameras": len(trainer.cameras), "frames": len(shots)}},
            "figures": cross_validate(trainer, settings, recipe.seed),
        }
    )
    checkpoint = Checkpoint(manifest.model_dump(), base.read_all())
    boxes = [
        {"maps": maps, "xyxy": torch.tensor(scene.xyxy)}
        for scene, maps in sample
        if len(scene.xyxy)
    ]
    checkpoint.add(POOLING, pooling, boxes[:4])
    torch.manual_seed(recipe.seed)
    checkpoint.add(MEMORY, trainer.train(VARIANTS["ap_memory"]), _samples(trainer.clips))
    return checkpoint


def _samples(clips: list[Clip]) -> list[dict[str, Tensor]]:
    """Real boxes with full banks, and with empty ones."""
    boxes, labels, banks, _ = clips[-1].inputs(torch.device("cpu"))
    own = {"boxes": boxes, "labels": labels}
    full = {term: torch.cat([bank, boxes]) for term, bank in banks.items()}
    return [own | full, own | dict.fromkeys(banks, boxes[:0])]


def _base(name: str, root: Path) -> Bundle:
    base = open_bundle(SHIPPED / name if (SHIPPED / name).is_dir() else root / name)
    if BACKBONE not in base.manifest.encoders:
        raise FileError(f"memory.base: {name} has no backbone. Use cat-fast.")
    return base


def _shots(path: Path, settings: Memory) -> list[Shot]:
    shots = read_shots(path, settings.seconds_per_frame)
    report(
        [f"{path}: the photo {shot.path} is missing." for shot in shots if not shot.path.is_file()]
    )
    if len({shot.camera for shot in shots if shot.labels}) < 2:
        raise FileError(
            f"{path} needs boxes from two locations at least, to test on an unseen one."
        )
    return shots
