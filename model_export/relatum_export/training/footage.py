"""Camera frames as training sees them: DETR's boxes, their truth, and what each would recall."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from relatum.arrays import Array, Floats
from relatum.cameras.entries import CAPACITY, ENTRY, entries_of, graph_inputs, kept, recalled
from relatum.contract import Request
from relatum.contract.camera import Term
from relatum.contract.limits import Limits
from relatum.errors import FileError, InvalidRequest
from relatum.scene.labels import Vocabulary
from relatum.scene.photo import Photo
from relatum.scene.scene import Scene, read_scene
from relatum_export.data.cameras import Shot
from relatum_export.data.detections import CachedDetector
from relatum_export.data.features import CachedEncoder
from relatum_export.metrics.matching import Row, match
from relatum_export.networks.memory import BoxPooling

FRAMES_IN_A_CLIP = 8


@dataclass(frozen=True)
class Frame:
    shot: Shot
    entries: Array
    labels: Array
    truth: Floats
    """`[t, 4]`, in fractions."""

    def claims(self, scores: Floats) -> Array:
        """For each box, the true box that it finds when boxes are ranked by `scores`, or -1."""

        def rows(boxes: Floats) -> list[Row]:
            return [Row(("", "", ""), (box, box)) for box in boxes.tolist()]

        order = np.argsort(-scores, kind="stable")
        return match(rows(self.entries["xyxy"][order]), rows(self.truth), "boxes")[order.argsort()]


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
    detector: CachedDetector
    backbone: CachedEncoder
    vocabulary: Vocabulary

    def read(self, shot: Shot) -> tuple[Scene, Tensor]:
        """The detected scene, and the whole photo's map."""
        try:
            photo = Photo(shot.path.read_bytes(), Limits().max_pixels)
            request = Request(objects=self.detector.detect(photo), normalized=True)
        except InvalidRequest as error:
            raise FileError(f"{shot.path}: {error.message}") from None
        scene = read_scene(request, photo, self.vocabulary)
        return scene, torch.tensor(self.backbone.extract(scene))

    def frames(self, shots: Sequence[Shot], pooling: BoxPooling) -> Iterator[Frame]:
        for shot in tqdm(shots, "detecting", unit="frame", disable=None, leave=False):
            scene, maps = self.read(shot)
            features = pooling(maps, torch.tensor(scene.xyxy)).numpy()
            truth = shot.xyxy / ((shot.size or scene.size) * 2)
            yield Frame(shot, entries_of(scene, features, 0, shot.time), scene.labels, truth)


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
