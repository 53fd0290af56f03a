"""Reads COCO Camera Traps files: photos from fixed cameras, each with a place and a time."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, field_validator

from relatum.arrays import Floats
from relatum.contract import parse
from relatum.errors import FileError, InvalidRequest
from relatum.files.text import read_json
from relatum.scene.boxes import to_xyxy
from relatum.scene.labels import tidy
from relatum_export.data.scenes import report

EMPTY = "empty"
"""The format's category for a photo with nothing in it."""


@dataclass(frozen=True)
class Shot:
    camera: str
    time: float
    """Seconds since 1970."""
    path: Path
    size: tuple[int, int] | None
    """The frame of `xyxy`, where the file states it."""
    xyxy: Floats
    """`[n, 4]`, in pixels."""
    labels: list[str]
    complete: bool
    """False if something is in the photo but has no box, so that no box can be called wrong."""


class _Entry(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


class _Image(_Entry):
    id: str
    file_name: str
    location: str
    width: int | None = None
    height: int | None = None
    seq_id: str = ""
    frame_num: int | None = None
    taken: datetime | None = Field(None, validation_alias=AliasChoices("datetime", "date_captured"))

    @field_validator("taken", mode="before")
    @classmethod
    def _exif_dates(cls, value: object) -> object:
        """Cameras write `2012:05:08 19:23:36`."""
        return value.replace(":", "-", 2) if isinstance(value, str) and value[4:5] == ":" else value


class _Annotation(_Entry):
    image_id: str
    category_id: str
    bbox: tuple[float, float, float, float] | None = None


class _Category(_Entry):
    id: str
    name: str


class _File(_Entry):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def read_shots(path: Path, seconds_per_frame: float) -> list[Shot]:
    """Every photo, by camera and then by time. Times without a zone are taken as UTC."""
    try:
        file = parse(_File, read_json(path))
    except InvalidRequest as error:
        raise FileError(f"{path}: {error}") from None
    names = {category.id: tidy(category.name) for category in file.categories}
    report([f"{path}: {fault}" for fault in _faults(file, names)])
    found = defaultdict(list)
    for annotation in file.annotations:
        if names[annotation.category_id] != EMPTY:
            found[annotation.image_id].append(annotation)
    sequences = {name: day for day, name in enumerate(dict.fromkeys(i.seq_id for i in file.images))}
    shots = []
    for image in file.images:
        boxed = [annotation for annotation in found[image.id] if annotation.bbox]
        # Photos of one burst often share a time, so the frame number still orders them.
        offset = (image.frame_num or 0) * (1e-3 if image.taken else seconds_per_frame)
        shots.append(
            Shot(
                camera=image.location,
                time=_start(image, sequences[image.seq_id]) + offset,
                path=path.parent / image.file_name.replace("\\", "/"),
                size=(image.width, image.height) if image.width and image.height else None,
                xyxy=to_xyxy(np.array([item.bbox for item in boxed]).reshape(-1, 4), "xywh"),
                labels=[names[item.category_id] for item in boxed],
                complete=len(boxed) == len(found[image.id]),
            )
        )
    return sorted(shots, key=lambda shot: (shot.camera, shot.time))


def _start(image: _Image, sequence: int) -> float:
    """Sequences without times are put a day apart."""
    if image.taken is None:
        return sequence * 86_400.0
    return image.taken.replace(tzinfo=image.taken.tzinfo or UTC).timestamp()


def _faults(file: _File, names: dict[str, str]) -> list[str]:
    ids = {image.id for image in file.images}
    faults = [
        f"images[{number}] has neither datetime, date_captured nor frame_num."
        for number, image in enumerate(file.images)
        if image.taken is None and image.frame_num is None
    ]
    for number, annotation in enumerate(file.annotations):
        if annotation.image_id not in ids:
            faults.append(f"annotations[{number}]: no image has the id {annotation.image_id}.")
        if annotation.category_id not in names:
            faults.append(
                f"annotations[{number}]: no category has the id {annotation.category_id}."
            )
    return faults
