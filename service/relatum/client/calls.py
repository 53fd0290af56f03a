"""Turns Python values into the body of a call."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict

import pybase64

from relatum.contract import BoxFormat, Detect, Pattern
from relatum.contract.camera import Camera
from relatum.values import ImageLike, bytes_of, json_of

_JSON = {"Content-Type": "application/json"}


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
    find: Sequence[Pattern | Mapping[str, Any]]
    distinct: bool
    detect: Detect | Mapping[str, Any]
    specificity: float
    pairs: Sequence[Sequence[int]]
    attention: bool
    attributes: bool
    min_attribute_score: float
    camera: Camera | Mapping[str, Any]


def body_of(request: Mapping[str, Any], image: ImageLike | None) -> dict[str, Any]:
    """httpx's arguments. A photo goes as multipart, which spares it base64."""
    text = json_of(request)
    if image is None:
        return {"content": text, "headers": _JSON}
    return {"files": {"request": (None, text), "image": ("image", bytes_of(image))}}


def batch_of(items: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    requests = ", ".join(json_of(_with_base64(item)) for item in items)
    return {"content": f'{{"items": [{requests}]}}', "headers": _JSON}


def _with_base64(item: Mapping[str, Any]) -> Mapping[str, Any]:
    if item.get("image") is None:
        return item
    return {**item, "image": pybase64.b64encode_as_string(bytes_of(item["image"]))}
