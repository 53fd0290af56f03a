"""MOTChallenge tracks: `frame, track, left, top, width, height, score, class, ...`, in pixels."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from relatum.errors import FileError
from relatum.files.folders import exists
from relatum.files.reading import LabelFile, Reading
from relatum.files.scenes import SceneEntry, Shape
from relatum.files.text import number_rows

_UNSET = -1


class Row(NamedTuple):
    line: int
    frame: int
    track: int | None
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
    frames: dict[int, list[Row]] = defaultdict(list)
    for row in read_rows(file.path, file.content):
        frames[row.frame].append(row)
    used = {row.category for rows in frames.values() for row in rows}
    names, first = class_names(file.path, reading, used), 1 if 0 in frames else 0
    shapes = {n + first: (_shape(row, names) for row in rows) for n, rows in frames.items()}
    yield from reading.clip(file, shapes, box_format="xywh")


def read_rows(path: Path, text: str | Iterable[str]) -> Iterator[Row]:
    """A row whose score is 0 is one that the benchmark says to ignore."""
    for line, values in number_rows(text):
        if len(values) < 6 or not (values[0].is_integer() and values[1].is_integer()):
            raise FileError(
                f"{path}, line {line}: expected frame, track, left, top, width and height. "
                "Each cell must be a number, and there is no header."
            )
        # With ten values, the last three may be a place in the world, which is no class.
        score, category = [*values, _UNSET, _UNSET][6:8]
        category = _UNSET if values[8:9] != [_UNSET] and len(values) > 9 else category
        if score != 0:
            track = None if values[1] == _UNSET else int(values[1])
            score = 1.0 if score == _UNSET else score
            yield Row(line, int(values[0]), track, values[2:6], score, int(category))


def class_names(path: Path, reading: Reading, used: Collection[int]) -> dict[str, str]:
    if classes := reading.classes_for(path.parent):
        names = reading.names_of(classes, "from-0" if 0 in used else "from-1")
        return names | {str(_UNSET): next(iter(names.values()))} if len(names) == 1 else names
    if set(used) <= {1, _UNSET} and (path.parent.parent / "seqinfo.ini").exists():
        reading.note("Class names", "person, as in the MOT benchmarks")
        return {"1": "person", str(_UNSET): "person"}
    raise FileError(
        f"The tracks in {path} have no class names. "
        "Pass --names with a text file that has a name a line."
    )


def label_of(row: Row, names: dict[str, str]) -> str:
    if (label := names.get(str(row.category))) is None:
        if row.category == _UNSET:
            raise ValueError(f"line {row.line} has no class, so --names must hold just one name")
        raise ValueError(f"line {row.line}: class {row.category} is not among the names")
    return label


def _shape(row: Row, names: dict[str, str]) -> Shape:
    shape = {"label": label_of(row, names), "box": row.xywh, "score": row.score}
    return shape if row.track is None else shape | {"id": row.track}
