"""Apple's Create ML: a list of photos, whose boxes are given by their centres."""

from collections.abc import Iterator
from typing import Any

from relatum.contract import parse
from relatum.files.reading import LabelFile, Reading
from relatum.files.scenes import Record, SceneEntry, Shape, gather, rows_of


class _Box(Record):
    x: float
    y: float
    width: float
    height: float


class _Annotation(Record):
    label: str
    coordinates: _Box


class _Photo(Record):
    image: str
    annotations: list[_Annotation]


def recognises(content: Any) -> bool:
    return any({"image", "annotations"} <= row.keys() for row in rows_of(content))


def read(file: LabelFile, _: Reading) -> Iterator[SceneEntry]:
    for place, row in enumerate(file.content, 1):
        name = str(row["image"]) if isinstance(row, dict) and "image" in row else None
        where = f"{file.name}, image {name or place}"
        yield gather(name or place, where, _shapes(row), name, box_format="cxcywh")


def _shapes(row: object) -> Iterator[Shape]:
    for item in parse(_Photo, row).annotations:
        yield {"label": item.label, "box": list(item.coordinates.model_dump().values())}
