"""Label Studio's JSON and JSON-MIN exports. Coordinates are in percent."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from pydantic import AliasChoices, Field

from relatum.contract import parse
from relatum.errors import InvalidRequest
from relatum.files.folders import is_photo
from relatum.files.reading import LabelFile, Reading
from relatum.files.scenes import (
    LeftOut,
    Record,
    SceneEntry,
    Shape,
    box_around,
    gather,
    rows_of,
    turned_box,
)

_DRAWN = {"x", "points", "rle"}
"""A result without any of these is about the whole photo."""
_KINDS = ("rectangle", "polygon", "ellipse", "keypoint", "brush", "")


class _Region(Record):
    labels: list[str] = Field([], validation_alias=AliasChoices(*(f"{k}labels" for k in _KINDS)))
    original_width: float | None = None
    original_height: float | None = None
    x: float = 0
    y: float = 0
    width: float | None = None
    height: float | None = None
    rotation: float = 0
    radius_x: float | None = Field(None, alias="radiusX")
    radius_y: float | None = Field(None, alias="radiusY")
    points: Sequence[tuple[float, float]] = ()
    score: float | None = None


class _Annotation(Record):
    result: Sequence[dict[str, Any]] = ()
    was_cancelled: bool = False
    ground_truth: bool = False
    updated_at: str | None = None


class _Task(Record):
    data: dict[str, Any]
    annotations: list[_Annotation] = Field(
        [], validation_alias=AliasChoices("annotations", "completions")
    )
    predictions: Sequence[_Annotation | int] = ()


def recognises(content: Any) -> bool:
    return any(
        "annotation_id" in row
        or (isinstance(row.get("data"), dict) and row.keys() & _Task.model_fields.keys() - {"data"})
        for row in rows_of([content] if isinstance(content, dict) else content)
    )


def read(file: LabelFile, reading: Reading) -> Iterator[SceneEntry]:
    tasks = [file.content] if isinstance(file.content, dict) else file.content
    for place, task in enumerate(tasks, 1):
        task = task if isinstance(task, dict) else {}
        where = f"{file.name}, task {(name := task.get('id', place))}"
        try:
            data, found = _full(parse(_Task, task), reading) if "data" in task else _minimal(task)
            regions = [parse(_Region, region) for region in found if region.keys() & _DRAWN]
        except InvalidRequest as error:
            yield SceneEntry(name, where, fault=str(error))
            continue
        sizes = ((region.original_width, region.original_height) for region in regions)
        size = next(((width, height) for width, height in sizes if width and height), None)
        photo = next(filter(is_photo, map(_file_name, data.values())), None)
        shapes = (_shape(region, size or (1, 1)) for region in regions)
        yield gather(name, where, shapes, photo, size or (0, 0), normalized=size is None)


def _full(task: _Task, reading: Reading) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """A region's shape and its label may be separate results, with one id."""
    made = [item for item in task.annotations if not item.was_cancelled]
    made = made or [item for item in task.predictions if isinstance(item, _Annotation)]
    if len(made) > 1:
        reading.note("Format", "of a task's annotations, the ground truth or else the newest")
    best = max(made[::-1], key=lambda a: (a.ground_truth, a.updated_at or ""), default=None)
    regions: dict[object, dict[str, Any]] = defaultdict(dict)
    for place, result in enumerate(best.result if best else []):
        if isinstance(result.get("value"), dict):
            regions[str(result.get("id") or place)] |= result | result["value"]
    return task.data, list(regions.values())


def _minimal(task: dict[str, Any]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    lists = (value for value in task.values() if isinstance(value, list))
    return task, [region for regions in lists for region in regions if isinstance(region, dict)]


def _file_name(url: object) -> str:
    """From an upload, a bucket, or `/data/local-files/?d=photos/a.jpg`."""
    try:
        parts = urlsplit(str(url))
    except ValueError:
        return ""
    return parse_qs(parts.query).get("d", [unquote(parts.path)])[0]


def _shape(region: _Region, frame: tuple[float, float]) -> Shape:
    label = region.labels[0] if region.labels else None
    across, down = frame[0] / 100, frame[1] / 100
    x, y = region.x * across, region.y * down
    if region.points:
        box = box_around([value for a, b in region.points for value in (a * across, b * down)])
    elif region.radius_x is not None and region.radius_y is not None:
        size = 2 * region.radius_x * across, 2 * region.radius_y * down
        box = turned_box((x, y), size, region.rotation, is_ellipse=True)
    elif region.width is not None and region.height is not None:
        size = region.width * across, region.height * down
        turn = math.radians(region.rotation)  # About the top left corner.
        centre = complex(x, y) + complex(*size) / 2 * complex(math.cos(turn), math.sin(turn))
        box = turned_box((centre.real, centre.imag), size, region.rotation)
    else:
        return LeftOut.without_box(label)
    score = 1.0 if region.score is None else region.score
    return {"label": label, "box": [round(value, 6) for value in box], "score": score}
