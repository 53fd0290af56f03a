"""Reads COCO Camera Traps files: photos from fixed cameras, each with a place and a time."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, field_validator

from relatum.arrays import Floats
from relatum.contract import parse
from relatum.errors import FileError, InvalidRequest
from relatum.files.hints import Hints
from relatum.files.sources import open_data_set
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
    location: str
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
    with open_data_set(path, Hints(format="coco")) as data:
        scenes = {str(scene.id): scene for scene in data.scenes()}
    report(
        [f"{path.parent / scene.where}: {scene.fault}." for scene in scenes.values() if scene.fault]
        + [
            f"{path}: images[{number}] has neither datetime, date_captured nor frame_num."
            for number, image in enumerate(file.images)
            if image.taken is None and image.frame_num is None
        ]
    )
    empty = {category.id for category in file.categories if tidy(category.name) == EMPTY}
    seen = Counter(item.image_id for item in file.annotations if item.category_id not in empty)
    sequences = {name: day for day, name in enumerate(dict.fromkeys(i.seq_id for i in file.images))}
    shots = []
    for image in file.images:
        scene = scenes[image.id]
        assert scene.photo is not None
        boxed = [item for item in scene.fields["objects"] if tidy(item["label"]) != EMPTY]
        size = scene.fields.get("image_size")
        # Photos of one burst often share a time, so the frame number still orders them.
        offset = (image.frame_num or 0) * (1e-3 if image.taken else seconds_per_frame)
        shots.append(
            Shot(
                camera=image.location,
                time=_start(image, sequences[image.seq_id]) + offset,
                path=scene.photo,
                size=size and tuple(size),
                xyxy=to_xyxy(np.array([item["box"] for item in boxed]).reshape(-1, 4), "xywh"),
                labels=[tidy(item["label"]) for item in boxed],
                complete=len(boxed) == seen[image.id],
            )
        )
    return sorted(shots, key=lambda shot: (shot.camera, shot.time))


def _start(image: _Image, sequence: int) -> float:
    """Sequences without times are put a day apart."""
    if image.taken is None:
        return sequence * 86_400.0
    return image.taken.replace(tzinfo=image.taken.tzinfo or UTC).timestamp()
