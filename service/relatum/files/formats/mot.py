"""MOTChallenge tracks: `frame, track, left, top, width, height, score, class, ...`, in pixels."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from relatum.errors import FileError
from relatum.files.folders import exists
from relatum.files.reading import LabelFile, Reading
from relatum.files.scenes import SceneEntry, Shape
from relatum.files.text import number_rows

_UNSET = -1


class _Row(NamedTuple):
    line: int
    track: int
    xywh: list[float]
    score: float
    category: int


def recognises(text: str) -> bool:
    """A YOLO row can be as long, but it holds fractions."""
    rows = (values for _, values in islice(number_rows(text[:2000]), 9) if values)
    row = next(rows, [])
    return 6 <= len(row) <= 10 and all(map(float.is_integer, row[:2])) and min(row[4:6]) > 2


def is_companion(path: str) -> bool:
    """The benchmarks ship a detector's boxes beside the true tracks."""
    return path.endswith("det.txt") and exists(Path(path).parent.parent / "gt" / "gt.txt")


def read(file: LabelFile, reading: Reading) -> Iterator[SceneEntry]:
    """A row whose score is 0 is one that the benchmark says to ignore."""
    frames: dict[int, list[_Row]] = defaultdict(list)
    for line, values in number_rows(file.content):
        if len(values) < 6:
            raise FileError(
                f"{file.path}, line {line}: expected frame, track, left, top, width and height."
            )
        # With ten values, the last three may be a place in the world, which is no class.
        score, category = [*values, _UNSET, _UNSET][6:8]
        category = _UNSET if values[8:9] != [_UNSET] and len(values) > 9 else category
        if score != 0:
            row = _Row(line, int(values[1]), values[2:6], score, int(category))
            frames[int(values[0])].append(row)
    names = _names(file, reading, {row.category for rows in frames.values() for row in rows})
    first = 1 if 0 in frames else 0
    shapes = {n + first: (_shape(row, names) for row in rows) for n, rows in frames.items()}
    yield from reading.clip(file, shapes, box_format="xywh")


def _names(file: LabelFile, reading: Reading, used: set[int]) -> dict[str, str]:
    if classes := reading.classes_for(file.path.parent):
        names = reading.names_of(classes, "from-0" if 0 in used else "from-1")
        return names | {str(_UNSET): next(iter(names.values()))} if len(names) == 1 else names
    if used <= {1, _UNSET} and (file.path.parent.parent / "seqinfo.ini").exists():
        reading.note("Class names", "person, as in the MOT benchmarks")
        return {"1": "person", str(_UNSET): "person"}
    raise FileError(
        f"The tracks in {file.path} have no class names. "
        "Pass --names with a text file that has a name a line."
    )


def _shape(row: _Row, names: dict[str, str]) -> Shape:
    if (label := names.get(str(row.category))) is None:
        if row.category == _UNSET:
            raise ValueError(f"line {row.line} has no class, so --names must hold just one name")
        raise ValueError(f"line {row.line}: class {row.category} is not among the names")
    shape = {"label": label, "box": row.xywh, "score": 1.0 if row.score == _UNSET else row.score}
    return shape if row.track == _UNSET else shape | {"id": row.track}
