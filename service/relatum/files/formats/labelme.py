"""LabelMe, and the tools that write its JSON: a file for each photo."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from relatum.contract import parse
from relatum.files.reading import LabelFile, Reading
from relatum.files.scenes import LeftOut, Record, SceneEntry, Shape, box_around, gather

_WITHOUT_AREA = ("point", "points", "line", "linestrip")


class _Shape(Record):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | str | None = None
    score: float | None = None


class _File(Record):
    shapes: list[_Shape]


def recognises(content: Any) -> bool:
    return isinstance(content, dict) and "shapes" in content


def read(file: LabelFile, _: Reading) -> Iterator[SceneEntry]:
    size = file.content.get("imageWidth"), file.content.get("imageHeight")
    yield gather(None, file.name, _shapes(file.content), size=size)


def _shapes(content: Any) -> Iterator[Shape]:
    """Shapes with one label and one group are parts of one object."""
    things = defaultdict(list)
    for place, shape in enumerate(parse(_File, content).shapes):
        if shape.shape_type in _WITHOUT_AREA or not shape.points:
            yield LeftOut.without_box(shape.label)
        else:
            things[place if shape.group_id is None else (shape.label, shape.group_id)].append(shape)
    for parts in things.values():
        box = box_around([value for part in parts for value in _outline(part)])
        score = parts[0].score
        yield {"label": parts[0].label, "box": box, "score": 1.0 if score is None else score}


def _outline(shape: _Shape) -> list[float]:
    if shape.shape_type == "circle":
        (x, y), radius = shape.points[0], math.dist(shape.points[0], shape.points[-1])
        return [x - radius, y - radius, x + radius, y + radius]
    return [value for point in shape.points for value in point]
