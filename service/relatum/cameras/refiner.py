"""Refines a frame's boxes by attention over its camera's memory."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from relatum.arrays import Array, Floats
from relatum.budget import Budget
from relatum.bundle.bundle import Bundle
from relatum.bundle.manifest import BACKBONE
from relatum.cameras.entries import CAPACITY, entries_of, fingerprint, graph_inputs, kept, recalled
from relatum.cameras.sqlite import SqliteStore
from relatum.cameras.store import Store
from relatum.contract import Object, Request
from relatum.contract.camera import AttendedFrame, BankSummary, CameraSummary, Term
from relatum.encoders.image import FeatureMaps
from relatum.encoders.regions import RegionEncoder
from relatum.encoders.shared import Encoders
from relatum.encoders.text import TEXT
from relatum.errors import InvalidRequest
from relatum.runtime.session import Tensor
from relatum.scene.kinds import is_a
from relatum.scene.photo import Photo
from relatum.scene.scene import Scene

POOLING, MEMORY = "pooling.onnx", "memory.onnx"
FRAMES_SHOWN = 3
SURE = 0.5
"""A label changes only if the box is probably real, and probably of a trained class."""


@dataclass(frozen=True)
class Refined:
    camera: str
    objects: list[Object]
    attended: list[AttendedFrame]
    to_remember: dict[Term, Array]


def open_store(location: str | None, max_cameras: int) -> Store:
    """A `redis://` URL, or the path of an SQLite file."""
    if location and location.startswith(("redis://", "rediss://", "unix://")):
        from relatum.cameras.redis import RedisStore

        return RedisStore(location, max_cameras)
    home = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share")
    return SqliteStore(Path(location or home / "relatum/cameras.db").expanduser(), max_cameras)


def region_encoder(bundle: Bundle, encoders: Encoders) -> RegionEncoder | None:
    """None where the trunk wasn't trained with text."""
    reads_text = TEXT in bundle.manifest.encoders
    return encoders.get(RegionEncoder, bundle, BACKBONE) if reads_text else None


def pooling_inputs(
    frame_map: Tensor, xyxy: Floats, regions: RegionEncoder | None
) -> dict[str, Tensor]:
    """What a bundle's pooling graph may take of a frame's boxes."""
    vectors = {"regions": regions.of_objects(frame_map, xyxy)[:, 0]} if regions else {}
    return {"maps": frame_map, "xyxy": xyxy} | vectors


class Refiner:
    """The step for `camera`. A model without a memory has it too, and refuses."""

    def __init__(self, bundle: Bundle, encoders: Encoders, store: Store | None) -> None:
        self._name, self._store = bundle.manifest.name, store if bundle.manifest.memory else None
        if bundle.manifest.memory:
            self._classes = bundle.manifest.memory.classes
            self._names_only = bundle.manifest.memory.names_only
            self._regions = region_encoder(bundle, encoders)
            self._pooling = bundle.session(POOLING, encoders.runtime)
            self._memory = bundle.session(MEMORY, encoders.runtime)
            encoder = map(str.encode, bundle.encoder_identity(BACKBONE))
            self.model = fingerprint(bundle.read(POOLING), *encoder)

    def check(self, request: Request, photo: Photo | None) -> None:
        if request.camera and not self._store:
            raise InvalidRequest(
                "camera",
                f"The model {self._name!r} has no camera memory. "
                "docs/cameras.md shows how to train one.",
            )
        if request.camera and photo is None:
            raise InvalidRequest("image", "Camera memory needs a photo. Send one.")

    def refine(
        self, request: Request, scene: Scene, maps: FeatureMaps | None, budget: Budget
    ) -> Refined | None:
        camera, objects, store = request.camera, list(request.objects or []), self._store
        if not (camera and maps and store):
            return None
        if not (rows := [row for row, name in enumerate(scene.names) if self._reads(name)]):
            return Refined(camera.id, objects, [], {})
        frame_map, now = maps.frame, camera.time.timestamp()
        with budget.stage("memory"):
            (features,) = self._pooling.run(**pooling_inputs(frame_map, scene.xyxy, self._regions))
            frame = entries_of(scene, features, self.model, now)[rows]
            banks = {term: _recall(store.read(camera.id, term), frame, term) for term in CAPACITY}
            scores, classes, *weights = self._memory.run(
                boxes=graph_inputs(frame, now),
                labels=scene.labels[rows],
                **{term: graph_inputs(bank, now) for term, bank in banks.items()},
            )
            for index, score, chances in zip(
                scene.indices[rows], scores.tolist(), classes, strict=True
            ):
                objects[index] = self._revised(objects[index], score, chances)
            attended = [
                found
                for (term, bank), shares in zip(banks.items(), weights, strict=True)
                for found in _most_attended(bank, shares, term)
            ]
            return Refined(camera.id, objects, attended, {t: kept(frame, t) for t in CAPACITY})

    def remember(self, refined: Refined | None, budget: Budget) -> None:
        if refined and refined.to_remember and self._store:
            with budget.stage("memory"):
                self._store.write(refined.camera, refined.to_remember)

    def _reads(self, label: str | None) -> bool:
        """A model that met only true boxes would give one of its classes to a box on anything."""
        if label is None or not self._names_only:
            return True
        return any(is_a(name, label) for name in self._classes)

    def _revised(self, item: Object, score: float, chances: Floats) -> Object:
        score = item.score if self._names_only else score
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
