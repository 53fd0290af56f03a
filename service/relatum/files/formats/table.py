"""A CSV table with a row for each box, as TensorFlow's tools and Roboflow write it."""

from collections import defaultdict
from collections.abc import Iterator

from relatum.files.reading import LabelFile, Reading
from relatum.files.scenes import SceneEntry, Shape, gather, number
from relatum.files.text import csv_rows

_EDGES = ("xmin", "ymin", "xmax", "ymax")
_COLUMNS = ("filename", "class", *_EDGES)
_OPTIONAL = ("width", "height", "score", "confidence")


def recognises(text: str) -> bool:
    return all(column in text[:1000].casefold() for column in _EDGES)


def read(file: LabelFile, _: Reading) -> Iterator[SceneEntry]:
    photos = defaultdict(list)
    for line, row in csv_rows(file.path, _COLUMNS, _OPTIONAL):
        photos[row["filename"]].append((line, row))
    for name, rows in photos.items():
        shapes = (_shape(*item) for item in rows if any(item[1][key] for key in _COLUMNS[1:]))
        line, first = rows[0]
        where = f"{file.name}, image {name}" if name else f"{file.name}, line {line}"
        yield gather(name or line, where, shapes, name, (first["width"], first["height"]))


def _shape(line: int, row: dict[str, str]) -> Shape:
    box = [number(row[edge], f"{edge} in line {line}") for edge in _EDGES]
    score = number(row["score"] or row["confidence"] or "1", f"the score in line {line}")
    return {"label": row["class"] or None, "box": box, "score": score}
