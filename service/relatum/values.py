"""Turns the Python values that the client and `Predictor` take into JSON and a photo's bytes."""

import io
import json
import os
from collections.abc import Iterable, Iterator, Mapping, ValuesView
from datetime import datetime
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from pydantic import BaseModel

from relatum.arrays import Array, Pixels
from relatum.contract import Object
from relatum.errors import InvalidRequest


@runtime_checkable
class Detections(Protocol):
    """What is read of a `supervision.Detections`."""

    xyxy: Any
    confidence: Any
    class_id: Any
    tracker_id: Any
    data: Any


ImageLike = str | os.PathLike[str] | bytes | Image.Image | Pixels
"""A path, a file's bytes, or pixels. An array is RGB, where OpenCV's are BGR."""
ObjectsLike = Iterable[Object | Mapping[str, Any]] | Detections | Array
"""An array holds boxes `[n, 4]` without labels."""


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


def json_of(request: Mapping[str, Any]) -> str:
    return json.dumps({**request, "objects": _objects(request.get("objects"))}, default=_plain)


def _objects(objects: ObjectsLike | None) -> object:
    if isinstance(objects, np.ndarray) and objects.dtype != object:
        return objects_from_arrays(np.atleast_1d(objects))
    if not isinstance(objects, Detections):
        return objects
    names = objects.data.get("class_name")
    if names is None and objects.class_id is not None and len(objects.xyxy):
        raise InvalidRequest("objects", "Give the detections names: set data['class_name'].")
    return objects_from_arrays(objects.xyxy, names, objects.confidence, objects.tracker_id)


def _plain(value: object) -> object:
    match value:
        case BaseModel():
            return value.model_dump(mode="json")
        case datetime():
            return value.isoformat()
        case Mapping():
            return dict(value)
        case Iterator() | ValuesView():
            return list(value)
    return np.asarray(value).tolist() if hasattr(value, "__array__") else str(value)


def bytes_of(image: ImageLike, compress: bool = True) -> bytes:
    """A photo's file. Pixels that won't cross a network need no `compress`, which takes time."""
    if isinstance(image, bytes):
        return image
    if isinstance(image, str | os.PathLike):
        return Path(image).read_bytes()
    image = image if isinstance(image, Image.Image) else _picture(image)
    if not (image.width and image.height):
        raise InvalidRequest("image", "The photo has no pixels. Check how it was cropped.")
    # Without its EXIF, so the frame is that of the pixels as they lie, which a detector saw.
    encoded = io.BytesIO()
    if image.mode in ("CMYK", "YCbCr", "HSV"):
        image = image.convert("RGB")
    if image.mode == "RGB" and not compress:
        image.save(encoded, "BMP")
    elif image.mode == "RGB" and image.width * image.height > 4_000_000:
        image.save(encoded, "JPEG", quality=95)
    else:
        image.save(encoded, "PNG", compress_level=1, exif=b"")
    return encoded.getvalue()


def _picture(pixels: object) -> Image.Image:
    if not isinstance(pixels, np.ndarray):
        sent = f"This is a {type(pixels).__name__}"
    elif pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)):
        sent = f"The array is {pixels.dtype} {list(pixels.shape)}"
    else:
        return Image.fromarray(pixels)
    raise InvalidRequest(
        "image",
        f"{sent}. Send a path, a file's bytes, a Pillow image, "
        "or an RGB array of uint8 [height, width, 3].",
    )
