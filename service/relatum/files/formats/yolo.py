"""Reads YOLO text labels: `class cx cy w h [confidence]`, in fractions, a line to a box."""

from pathlib import Path
from typing import Any

from relatum.errors import FileError
from relatum.files.classes import Classes, read_classes
from relatum.files.text import numbered_lines

NAME_FILES = ("classes.txt", "obj.names", "data.yaml", "dataset.yaml")


def find_classes(folder: Path, names: Path | None) -> Classes:
    """From `names`, or else from a usual file beside the labels or up to two folders above."""
    folders = [folder.resolve(), *folder.resolve().parents[:2]]
    usual = (place / name for place in folders for name in NAME_FILES)
    if path := names or next(filter(Path.is_file, usual), None):
        return read_classes(path)
    raise FileError(
        f"The YOLO labels in {folder} have class numbers and no names. "
        "Pass --names with a data.yaml, or a text file with a name a line."
    )


def read_yolo(path: Path, classes: Classes) -> dict[str, Any]:
    objects = []
    for number, line in numbered_lines(path):
        try:
            objects += [] if line.startswith("#") else [_object(line.split(), classes)]
        except ValueError as error:
            raise FileError(f"{path}, line {number}: {error}.") from None
    return {"objects": objects, "box_format": "cxcywh", "normalized": True}


def _object(words: list[str], classes: Classes) -> dict[str, Any]:
    if len(words) not in (5, 6):
        raise ValueError(
            f"found {len(words)} values between spaces, and expected `class cx cy w h` and "
            "perhaps a confidence. Polygons and keypoints are not read"
        )
    number, *box = map(float, words[:5])
    if (label := classes.get(f"{number:g}")) is None:
        raise ValueError(f"class {words[0]} is not among the {len(classes)} names")
    if not all(abs(value) < 2 for value in box):
        raise ValueError("the box must be in fractions of the photo, not pixels")
    score = float(words[5]) if words[5:] else 1.0
    if not 0 <= score <= 1:
        raise ValueError(f"the sixth value must be a confidence from 0 to 1, not {words[5]}")
    return {"label": label, "box": box, "score": score}
