"""What every reader gives: a request, with the path of its photo in place of the bytes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from relatum.contract import Notice
from relatum.errors import FileError, InvalidRequest, quote
from relatum.files.text import printable

_TRUTH = ("relationships", "false_relationships", "caption")


@dataclass(frozen=True, slots=True)
class SceneEntry:
    id: Any
    where: str
    """For messages, such as `scenes.jsonl, line 3`."""
    fields: dict[str, Any] = field(default_factory=dict)
    """The request, without its id or its photo."""
    photo: Path | None = None
    """From a reader, it is as the label file names it. `photos.py` finds where it really is."""
    fault: str | None = None
    """Why the scene could not be read. The other scenes are still good."""
    warnings: tuple[Notice, ...] = ()

    def with_defaults(self, options: dict[str, Any]) -> Self:
        return replace(self, fields=options | self.fields)

    def without_truth(self) -> Self:
        """A training scene is a request, once its relationships and attributes are gone."""
        fields = {name: value for name, value in self.fields.items() if name not in _TRUTH}
        if isinstance(objects := fields.get("objects"), list):
            fields["objects"] = [
                {name: value for name, value in item.items() if name != "attributes"}
                if isinstance(item, dict) and "attributes" in item
                else item
                for item in objects
            ]
        return replace(self, fields=fields)

    def failed(self, fault: str) -> "SceneEntry":
        return SceneEntry(self.id, self.where, fault=fault)

    def checked(self) -> Self:
        """For a caller who has no other scene to go on with."""
        if self.fault:
            raise FileError(printable(f"{self.where}: {self.fault.rstrip('.')}."))
        return self

    def labels(self) -> list[str]:
        """Of those objects that have one. A request's objects are still unchecked."""
        objects = self.fields.get("objects")
        return [
            item["label"]
            for item in (objects if isinstance(objects, list) else ())
            if isinstance(item, dict) and isinstance(item.get("label"), str)
        ]


class Record(BaseModel):
    """A part of another tool's file. Fields that Relatum has no use for are passed over."""

    model_config = ConfigDict(allow_inf_nan=False)


@dataclass(frozen=True)
class LeftOut:
    """An annotation that is no object."""

    code: str
    message: str

    @classmethod
    def without_box(cls, label: object) -> Self:
        return cls("no_box", f"An annotation of {label!r:.60} has no box, and was left out.")


Shape = dict[str, Any] | LeftOut
"""An object of a request, or the reason why an annotation isn't one."""


def gather(
    name: Any,
    where: str,
    shapes: Iterable[Shape],
    photo: str | None = None,
    size: Sequence[str | float | None] = (None, None),
    **frame: Any,
) -> SceneEntry:
    """One photo's scene. Whatever is wrong as its `shapes` are read fails this scene alone."""
    try:
        read = list(shapes)
        sides = [round(float(side or 0)) for side in size]
    except (InvalidRequest, ValueError, TypeError, OverflowError) as error:
        return SceneEntry(name, where, photo=_path(photo), fault=str(error).rstrip("."))
    fields = {"objects": [shape for shape in read if isinstance(shape, dict)], **frame}
    if all(sides):  # Some tools write 0 by 0.
        fields["image_size"] = sides
    warnings = tuple(
        Notice(code=shape.code, field="objects", message=shape.message)
        for shape in read
        if isinstance(shape, LeftOut)
    )
    return SceneEntry(name, where, fields, _path(photo), warnings=warnings)


def _path(name: str | None) -> Path | None:
    return Path(name) if name else None


def number(text: str | None, name: str) -> float:
    try:
        if math.isfinite(value := float(text or "")):
            return value
    except ValueError:
        pass
    raise ValueError(f"{name} is {quote(text) if text else 'missing'}, and must be a number")


def box_around(points: Sequence[float]) -> list[float]:
    """The upright `xyxy` box around `x y x y ...`."""
    if not points or len(points) % 2:
        raise ValueError(f"an outline has {len(points)} numbers, which are not pairs of x and y")
    xs, ys = points[::2], points[1::2]
    return [min(xs), min(ys), max(xs), max(ys)]


def turned_box(
    centre: Sequence[float], size: Sequence[float], degrees: float, is_ellipse: bool = False
) -> list[float]:
    """The upright `xyxy` box around a rectangle or an ellipse that is turned about its centre."""
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    (x, y), (width, height) = centre, size
    across, down = (
        (math.hypot(*parts) if is_ellipse else sum(parts)) / 2
        for parts in ((width * cos, height * sin), (width * sin, height * cos))
    )
    return [x - across, y - down, x + across, y + down]


def rows_of(content: object) -> list[dict[str, Any]]:
    """The first few objects of a JSON list: enough to tell its format by, even if one is bad."""
    return [row for row in content[:9] if isinstance(row, dict)] if type(content) is list else []
