"""Refines a frame's boxes by attention over its camera's memory."""

from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from relatum.arrays import Array, Floats
from relatum.bundle.bundle import Bundle
from relatum.contract import Object
from relatum.contract.camera import AttendedFrame, BankSummary, Camera, CameraSummary, Term
from relatum.job import Job
from relatum.memory.entries import CAPACITY, entries_of, fingerprint, graph_inputs, kept, recalled
from relatum.memory.store import Store
from relatum.runtime.backbone import backbone_identity
from relatum.runtime.session import Runtime
from relatum.scene.scene import Scene
from relatum.scoring.view import View

POOLING, MEMORY = "pooling.onnx", "memory.onnx"
FRAMES_SHOWN = 3
SURE = 0.5
"""A label changes only if the box is probably real, and probably of a trained class."""


@dataclass(frozen=True)
class Refined:
    objects: list[Object]
    attended: list[AttendedFrame]
    to_remember: dict[Term, Array]


class Refiner:
    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        assert bundle.manifest.memory is not None
        self._classes = bundle.manifest.memory.classes
        self._pooling = bundle.session(POOLING, runtime)
        self._memory = bundle.session(MEMORY, runtime)
        self.model = fingerprint(bundle.read(POOLING), *map(str.encode, backbone_identity(bundle)))

    def refine(
        self,
        objects: list[Object],
        scene: Scene,
        view: View,
        camera: Camera,
        store: Store,
        job: Job,
    ) -> Refined:
        if not len(scene.xyxy):
            return Refined(objects, [], {})
        maps, now = view.frame_map, camera.time.timestamp()
        with job.stage("memory"):
            (features,) = self._pooling.run(maps=maps, xyxy=scene.xyxy)
            frame = entries_of(scene, features, self.model, now)
            banks = {term: _recall(store.read(camera.id, term), frame, term) for term in CAPACITY}
            own = graph_inputs(frame, now)
            scores, classes, *weights = self._memory.run(
                boxes=own,
                labels=scene.labels,
                **{term: graph_inputs(bank, now) for term, bank in banks.items()},
            )
            refined = list(objects)
            for index, score, chances in zip(scene.indices, scores.tolist(), classes, strict=True):
                refined[index] = self._revised(objects[index], score, chances)
            attended = [
                found
                for (term, bank), shares in zip(banks.items(), weights, strict=True)
                for found in _most_attended(bank, shares, term)
            ]
            return Refined(refined, attended, {term: kept(frame, term) for term in CAPACITY})

    def _revised(self, item: Object, score: float, chances: Floats) -> Object:
        is_sure = self._classes and min(score, chances.max()) > SURE
        label = self._classes[chances.argmax()] if is_sure else item.label
        return item.model_copy(update={"label": label, "score": min(1.0, max(0.0, score))})


def _recall(bank: Array, frame: Array, term: Term) -> Array:
    chosen = recalled(bank, frame, term)
    return bank if chosen.all() else bank[chosen]


def _most_attended(bank: Array, shares: Floats, term: Term) -> list[AttendedFrame]:
    _, firsts, frames = np.unique(bank["frame"], return_index=True, return_inverse=True)
    totals = np.bincount(frames, shares[: len(bank)])
    return [
        AttendedFrame(time=_moment(bank["time"][firsts[row]]), memory=term, weight=totals[row])
        for row in np.argsort(-totals)[:FRAMES_SHOWN]
    ]


def summarise(camera: str, store: Store) -> CameraSummary | None:
    """None for a camera that has no memory."""
    short, long = (_summary(store.read(camera, term), term) for term in CAPACITY)
    return CameraSummary(id=camera, short_term=short, long_term=long) if long.frames else None


def _summary(bank: Array, term: Term) -> BankSummary:
    return BankSummary(
        frames=len(np.unique(bank["frame"])),
        entries=len(bank),
        capacity=CAPACITY[term],
        oldest=_moment(bank["time"].min()) if len(bank) else None,
        newest=_moment(bank["time"].max()) if len(bank) else None,
    )


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
