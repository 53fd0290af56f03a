"""What an Ultralytics result's `to_json()` gives: a file for each photo."""

from collections.abc import Iterator
from typing import Any

from relatum.contract import parse
from relatum.files.reading import LabelFile, Reading
from relatum.files.scenes import Record, SceneEntry, Shape, box_around, gather, rows_of


class _Detection(Record):
    name: str
    box: dict[str, float]
    """`x1 y1 x2 y2`, or four corners if it is turned."""
    confidence: float = 1.0
    track_id: int | None = None


def recognises(content: Any) -> bool:
    return any(isinstance(row.get("box"), dict) and "name" in row for row in rows_of(content))


def read(file: LabelFile, _: Reading) -> Iterator[SceneEntry]:
    scene = gather(None, file.name, map(_shape, file.content))
    values = [value for item in scene.fields.get("objects", ()) for value in item["box"]]
    if values and max(values) < 1.5:  # From `to_json(normalize=True)`.
        scene.fields["normalized"] = True
    yield scene


def _shape(row: object) -> Shape:
    found = parse(_Detection, row)
    keys = [f"{axis}{n}" for n in range(1, len(found.box) // 2 + 1) for axis in "xy"]
    if len(keys) < 4 or found.box.keys() != set(keys):
        raise ValueError("a box must have x1, y1, x2 and y2")
    box = box_around([found.box[key] for key in keys])
    return {"label": found.name, "box": box, "score": found.confidence, "id": found.track_id}
