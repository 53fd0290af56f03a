"""Labelled scenes: the fields of a request, plus the truth. Every reader produces these."""

import hashlib
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from relatum.contract import BoxFormat, Object, Request, parse
from relatum.contract.fields import Index, Input, Name
from relatum.contract.limits import Limits
from relatum.contract.request import Size
from relatum.errors import FileError, InvalidRequest
from relatum.files.hints import Hints
from relatum.files.scenes import SceneEntry
from relatum.files.sources import open_data_set
from relatum.scene.labels import Vocabulary, tidy
from relatum.scene.photo import Photo
from relatum.scene.scene import Scene, read_scene
from relatum.settings import cache_folder
from relatum.storage import replacing
from relatum_export.progress import progress

MOST_FAULTS_SHOWN, LARGE_PHOTO_BYTES = 20, 200_000
NO_LABELS = Vocabulary(trained=[None], rows={})


class LabelledObject(Object):
    label: str = Field(min_length=1, max_length=200)
    attributes: list[str] | None = None
    """None where nobody labelled this object's attributes."""


class Relationship(Input):
    subject: Index
    predicate: str
    object: Index


class LabelledScene(Input):
    id: Name | None = None
    image_path: str | None = None
    image_size: Size | None = None
    box_format: BoxFormat = "xyxy"
    normalized: bool = False
    objects: list[LabelledObject]
    relationships: list[Relationship] = Field(default_factory=list)
    false_relationships: list[Relationship] = Field(default_factory=list)
    caption: str | None = None
    """Kept for people who read the file. Nothing is learnt from it."""

    @property
    def photo_key(self) -> int:
        """A hash that is the same in every data set that has this photo, to cut folds by."""
        return zlib.crc32(
            (Path(self.image_path).stem if self.image_path else str(self.id)).encode()
        )

    def request(self, **options: Any) -> Request:
        fields = ("id", "image_size", "box_format", "normalized", "objects")
        return Request(**{name: getattr(self, name) for name in fields} | options)

    def image(self) -> bytes | None:
        return Path(self.image_path).read_bytes() if self.image_path else None

    def scene(self, vocabulary: Vocabulary = NO_LABELS, with_photo: bool = False) -> Scene:
        """This scene, as the service would read it."""
        image = self.image() if with_photo or not self.image_size else None
        photo = None if image is None else Photo(image, Limits().max_pixels)
        return read_scene(self.request(), photo, vocabulary)


@dataclass(frozen=True)
class Split:
    train: list[LabelledScene]
    test: list[LabelledScene]

    def for_validation(self) -> "Split":
        """The training scenes, with a fifth of them in the place of the test scenes."""
        return Split(
            [scene for scene in self.train if scene.photo_key % 5],
            [scene for scene in self.train if not scene.photo_key % 5],
        )


def read_scenes(path: Path) -> list[LabelledScene]:
    """Read a file of scenes, reporting every bad one at once."""
    scenes, faults = [], []
    with open_data_set(path, Hints()) as data:
        for entry in progress(list(data.scenes()), f"Checking {path.name}"):
            try:
                scenes.append(_checked(entry))
            except InvalidRequest as error:
                faults.append(f"{path.parent / entry.where}: {error}")
    report(faults)
    if not scenes:
        raise FileError(f"{path} holds no scenes.")
    return scenes


def report(faults: list[str]) -> None:
    if faults:
        hidden = len(faults) - MOST_FAULTS_SHOWN
        more = [f"... and {hidden} more."] if hidden > 0 else []
        raise FileError("\n".join(faults[:MOST_FAULTS_SHOWN] + more))


def _checked(entry: SceneEntry) -> LabelledScene:
    if entry.fault:
        raise InvalidRequest("body", f"{entry.fault}.")
    own = {"id": entry.id, "image_path": entry.photo and str(entry.photo)}
    labelled = parse(LabelledScene, entry.fields | own)
    try:
        scene = labelled.scene(with_photo=True)
    except OSError as error:
        raise InvalidRequest("image_path", f"{labelled.image_path}: {error.strerror}.") from None
    if scene.photo:
        _verify(scene.photo)
    labelled.image_size = list(scene.size)
    for fault in _relationship_faults(labelled):
        raise fault
    return labelled


def _verify(photo: Photo) -> None:
    """A large photo is slow to decode, so one that was found sound is remembered."""
    if len(photo.data) < LARGE_PHOTO_BYTES:
        photo.verify()
        return
    mark = cache_folder() / "sound" / hashlib.sha256(photo.data).hexdigest()
    if not mark.exists():
        photo.verify()
        with replacing(mark) as scratch:
            scratch.touch()


def _relationship_faults(labelled: LabelledScene) -> Iterator[InvalidRequest]:
    count = len(labelled.objects)
    for field, row in (
        (f"{name}[{index}]", row)
        for name in ("relationships", "false_relationships")
        for index, row in enumerate(getattr(labelled, name))
    ):
        if max(row.subject, row.object) >= count:
            yield InvalidRequest(field, f"There are {count} objects, and indices start at 0.")
        if row.subject == row.object:
            yield InvalidRequest(field, "A relationship needs two different objects.")
        if not tidy(row.predicate):
            yield InvalidRequest(f"{field}.predicate", "The predicate is blank.")


class SceneBuilder:
    """Gathers rows that each spell out both boxes, as VRD's and Open Images' do."""

    def __init__(self) -> None:
        self.objects: list[LabelledObject] = []
        self.relationships: list[Relationship] = []
        self._indices: dict[tuple[object, ...], int] = {}

    def place(self, label: str, xyxy: list[float], twin: bool = False) -> int:
        index = self._indices.setdefault((label, twin, *xyxy), len(self.objects))
        if index == len(self.objects):
            self.objects.append(LabelledObject(label=label, box=xyxy))
        return index

    def relate(
        self, subject: tuple[str, list[float]], predicate: str, object_: tuple[str, list[float]]
    ) -> None:
        """A row with the same box on both sides gets two objects, as a pair must have."""
        first, second = self.place(*subject), self.place(*object_, twin=subject == object_)
        self.relationships.append(Relationship(subject=first, predicate=predicate, object=second))
