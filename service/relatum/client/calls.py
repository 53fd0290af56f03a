"""Turns Python values into the body of a call."""

import io
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, ValuesView
from datetime import datetime
from pathlib import Path
from typing import Any, Protocol, TypedDict, runtime_checkable

import numpy as np
import pybase64
from numpy.typing import ArrayLike
from PIL import Image
from pydantic import BaseModel

from relatum.contract import BoxFormat, Object
from relatum.contract.camera import Camera
from relatum.errors import InvalidRequest

_JSON = {"Content-Type": "application/json"}


@runtime_checkable
class Detections(Protocol):
    """What is read of a `supervision.Detections`."""

    xyxy: Any
    confidence: Any
    class_id: Any
    tracker_id: Any
    data: Any


ImageLike = str | os.PathLike[str] | bytes | Image.Image
ObjectsLike = Iterable[Object | Mapping[str, Any]] | Detections


class Options(TypedDict, total=False):
    """The request's other fields; see docs/api.md."""

    id: str | int | None
    model: str
    box_format: BoxFormat
    normalized: bool
    image_size: Sequence[int]
    top_k: int
    min_score: float
    predicates_per_pair: int
    predicates: Sequence[str]
    specificity: float
    pairs: Sequence[Sequence[int]]
    attention: bool
    attributes: bool
    min_attribute_score: float
    camera: Camera | Mapping[str, Any]


def objects_from_arrays(
    boxes: ArrayLike,
    labels: Iterable[str | None] | None = None,
    scores: ArrayLike | None = None,
    ids: Iterable[str | int] | None = None,
) -> list[dict[str, Any]]:
    """Objects from boxes `[n, 4]` and, for each, perhaps a name, a score and an id."""
    given = {"box": boxes, "label": labels, "score": scores, "id": ids}
    columns = {name: _listed(column) for name, column in given.items() if column is not None}
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{len(column)} of {name}" for name, column in columns.items())
        raise InvalidRequest("objects", f"The arrays differ in length: {lengths}.")
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _listed(column: Any) -> list[Any]:
    return list(column.tolist() if hasattr(column, "tolist") else column)


def body_of(request: Mapping[str, Any], image: ImageLike | None) -> dict[str, Any]:
    """httpx's arguments. A photo goes as multipart, which spares it base64."""
    text = json.dumps(_fields(request), default=_plain)
    if image is None:
        return {"content": text, "headers": _JSON}
    return {"files": {"request": (None, text), "image": ("image", _bytes_of(image))}}


def batch_of(items: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    requests = [_fields(item) for item in items]
    for fields in requests:
        if fields.get("image") is not None:
            fields["image"] = pybase64.b64encode_as_string(_bytes_of(fields["image"]))
    return {"content": json.dumps({"items": requests}, default=_plain), "headers": _JSON}


def _fields(request: Mapping[str, Any]) -> dict[str, Any]:
    return {**request, "objects": _objects(request.get("objects"))}


def _objects(objects: ObjectsLike | None) -> object:
    if not isinstance(objects, Detections):
        return list(objects) if isinstance(objects, Iterator | ValuesView) else objects
    names = objects.data.get("class_name")
    if names is None and objects.class_id is not None and len(objects.xyxy):
        raise InvalidRequest("objects", "Give the detections names: set data['class_name'].")
    return objects_from_arrays(objects.xyxy, names, objects.confidence, objects.tracker_id)


def _plain(value: object) -> object:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if isinstance(value, datetime):
        return value.isoformat()
    return np.asarray(value).tolist() if hasattr(value, "__array__") else str(value)


def _bytes_of(image: ImageLike) -> bytes:
    if isinstance(image, bytes):
        return image
    if not isinstance(image, Image.Image):
        return Path(image).read_bytes()
    # Without its EXIF, so the frame is that of the pixels as they lie, which a detector saw.
    encoded = io.BytesIO()
    if image.mode in ("RGB", "CMYK", "YCbCr") and image.width * image.height > 4_000_000:
        image.convert("RGB").save(encoded, "JPEG", quality=95)
    else:
        lossless = image.convert("RGB") if image.mode in ("CMYK", "YCbCr", "HSV") else image
        lossless.save(encoded, "PNG", compress_level=1, exif=b"")
    return encoded.getvalue()
