"""Camera frames as training sees them: their boxes, the truth, and what each would recall."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch
from torch import Tensor, nn

from relatum.arrays import Array, Floats
from relatum.cameras.entries import (
    CAPACITY,
    ENTRY,
    FEATURES,
    entries_of,
    graph_inputs,
    kept,
    recalled,
)
from relatum.cameras.refiner import pooling_inputs
from relatum.contract import Object, Request
from relatum.contract.camera import Term
from relatum.contract.limits import Limits
from relatum.encoders.regions import RegionEncoder
from relatum.errors import FileError, InvalidRequest
from relatum.scene.boxes import iou
from relatum.scene.labels import Vocabulary
from relatum.scene.photo import Photo
from relatum.scene.scene import Scene, read_scene
from relatum_export.data.cameras import Shot
from relatum_export.data.detections import CachedDetector
from relatum_export.data.features import CachedEncoder
from relatum_export.metrics.matching import LEAST_IOU, Row, match
from relatum_export.progress import progress
from relatum_export.training.checkpoint import Inputs, as_inputs

FRAMES_IN_A_CLIP = 8


@dataclass(frozen=True)
class Frame:
    shot: Shot
    entries: Array
    labels: Array
    truth: Floats
    """`[t, 4]`, in fractions."""

    def true_rows(self, name: str | None) -> list[int]:
        """The true boxes of one class, or of any."""
        return [row for row, label in enumerate(self.shot.labels) if name in (None, label)]

    def claims(self, scores: Floats, name: str | None = None) -> Array:
        """For each box, which of `true_rows` it finds when boxes are ranked by `scores`, or -1."""

        def rows(boxes: Floats) -> list[Row]:
            return [Row(("", "", ""), (box, box)) for box in boxes.tolist()]

        claims, truth = np.full(len(scores), -1), self.truth[self.true_rows(name)]
        near = np.flatnonzero((iou(self.entries["xyxy"][:, None], truth) >= LEAST_IOU).any(axis=1))
        order = near[np.argsort(-scores[near], kind="stable")]
        claims[order] = match(rows(self.entries["xyxy"][order]), rows(truth), "boxes")
        return claims


@dataclass(frozen=True)
class Clip:
    """A few frames in a row, with the memories that the service would give each of their boxes."""

    frames: list[Frame]
    banks: dict[Term, list[Array]]
    """Each earlier frame's kept entries. Clips share these arrays."""

    def inputs(
        self, device: torch.device
    ) -> tuple[Tensor, Tensor, dict[str, Tensor], dict[str, Tensor]]:
        """What `MemoryHead.score` takes."""
        now, banks, allowed = self.frames[0].shot.time, {}, {}
        for term, earlier in self.banks.items():
            own = [kept(frame.entries, term) for frame in self.frames]
            bank = np.frombuffer(b"".join(part.tobytes() for part in earlier + own), ENTRY)
            masks, end = [], len(bank) - sum(map(len, own))
            for frame, stored in zip(self.frames, own, strict=True):
                start, mask = max(0, end - CAPACITY[term]), np.zeros(len(bank), bool)
                mask[start:end] = recalled(bank[start:end], frame.entries, term)
                masks += [mask] * len(frame.entries)
                end += len(stored)
            used = np.any(masks, axis=0)
            banks[str(term)] = torch.tensor(graph_inputs(bank[used], now), device=device)
            allowed[str(term)] = torch.tensor(np.array(masks)[:, used], device=device)
        places = np.repeat(range(len(self.frames)), [len(frame.entries) for frame in self.frames])
        allowed["frame"] = torch.tensor(places[:, None] == places, device=device)
        boxes = np.concatenate([graph_inputs(frame.entries, now) for frame in self.frames])
        labels = np.concatenate([frame.labels for frame in self.frames])
        return (
            torch.tensor(boxes, device=device),
            torch.tensor(labels, device=device),
            banks,
            allowed,
        )


@dataclass(frozen=True)
class Extractor:
    detector: CachedDetector | None
    """Without one, a frame's boxes are the true ones."""
    backbone: CachedEncoder
    regions: RegionEncoder | None
    vocabulary: Vocabulary

    def read(self, shot: Shot) -> tuple[Scene, Inputs]:
        """The frame's scene, and what pooling takes of it. That is nothing if it has no boxes."""
        try:
            photo = Photo(shot.path.read_bytes(), Limits().max_pixels)
            scene = read_scene(self._request(shot, photo), photo, self.vocabulary)
            if not len(scene.xyxy):
                return scene, {}
            inputs = pooling_inputs(self.backbone.extract(scene), scene.xyxy, self.regions)
        except InvalidRequest as error:
            raise FileError(f"{shot.path}: {error.message}") from None
        return scene, as_inputs({"regions": inputs["regions"]} if self.regions else inputs)

    def frames(self, shots: Sequence[Shot], pooling: nn.Module) -> Iterator[Frame]:
        for shot in progress(shots, "Reading frames", "frame"):
            scene, inputs = self.read(shot)
            features = pooling(**inputs).numpy() if inputs else np.zeros((0, FEATURES))
            truth = shot.xyxy / ((shot.size or scene.size) * 2)
            yield Frame(shot, entries_of(scene, features, 0, shot.time), scene.labels, truth)

    def _request(self, shot: Shot, photo: Photo) -> Request:
        if self.detector:
            return Request(objects=self.detector.detect(photo), normalized=True)
        objects = [Object(label="object", box=box) for box in shot.xyxy.tolist()]
        return Request(objects=objects, image_size=shot.size and list(shot.size))


def clips_of(frames: Sequence[Frame]) -> Iterator[Clip]:
    """Frames arrive in order of time, so each one recalls only earlier ones."""
    for _, group in groupby(frames, lambda frame: frame.shot.camera):
        seen = [frame for frame in group if len(frame.entries)]
        stored = {term: [kept(frame.entries, term) for frame in seen] for term in CAPACITY}
        for start in range(0, len(seen), FRAMES_IN_A_CLIP):
            banks = {term: _latest(parts[:start], CAPACITY[term]) for term, parts in stored.items()}
            yield Clip(seen[start : start + FRAMES_IN_A_CLIP], banks)


def _latest(parts: list[Array], capacity: int) -> list[Array]:
    fitting = int((np.cumsum([len(part) for part in reversed(parts)]) <= capacity).sum())
    return parts[len(parts) - fitting :]
