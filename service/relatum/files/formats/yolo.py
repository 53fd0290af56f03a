"""YOLO text: a file for each photo, and a row of fractions for each object.

A row is a class number; a box, an outline, or a box with keypoints; and then perhaps a score and
a track id. Nothing in the file says which, so all the rows of a data set decide it together.
"""

import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from relatum.errors import FileError
from relatum.files.classes import Classes
from relatum.files.hints import Columns
from relatum.files.reading import LabelFile, Reading
from relatum.files.scenes import SceneEntry, box_around, gather
from relatum.files.text import number_rows

Row = Sequence[float]
"""The values after the class number."""
Table = list[tuple[int, float | None, Row]]
"""Each line's number, its class if it holds a row, and that row."""
FrameReader = Callable[[str], Iterator[dict[str, Any]]]
"""From a file's text to its objects. A bad row is a `ValueError`."""
_FIRST_ROW = re.compile(r"(\s*#.*)*+\s*($|\d[\d.e+]*[ ,;\t]+[-+.\d])")
_SLACK = 0.03
"""How far a true box may poke out of the frame, and a keypoint out of its box."""
_LEAST_PERCENT = 20
"""Detectors keep few boxes of less confidence, and trackers start with smaller ids."""
_COCO_SKELETON = 4 + 17 * 3
_TITLES = {
    "box": "class, box",
    "score-box": "class, score, box",
    "polygon": "class, box or outline",
    "keypoints": "class, box, keypoints",
}


@dataclass(frozen=True)
class _Layout:
    columns: Columns
    is_tracked: bool
    """Whether rows end in a track id."""
    keypoint_values: int | None
    """How many values the keypoints of a row take, where `kpt_shape` says."""


def recognises(text: str) -> bool:
    """A blank file is that of a photo with nothing in it."""
    return _FIRST_ROW.match(text) is not None


def is_plain(text: str) -> bool:
    """Whether a file is YOLO by its first row alone, though it is named for no photo."""
    _, values = next(number_rows(text), (0, []))
    return len(values) > 4 and max(values[1:5]) < 2


def read(file: LabelFile, reading: Reading) -> Iterator[SceneEntry]:
    return read_together([file], reading)


def read_together(files: Sequence[LabelFile], reading: Reading) -> Iterator[SceneEntry]:
    """A scene for each file."""
    tables = [_table(file.content) for file in files]
    folders = [file.path.parent for file in files]
    names, layout = _settle(folders, tables, reading)
    for file, folder, table in zip(files, folders, tables, strict=True):
        shapes = _shapes(table, names.get(folder, {}), layout)
        yield gather(None, file.name, shapes, box_format="cxcywh", normalized=True)


def frame_reader(folder: Path, sample: Iterable[str], reading: Reading) -> FrameReader:
    """What reads the text of any frame of a clip, once the texts of some have shown how."""
    tables = [*map(_table, sample)]
    names, layout = _settle([folder] * len(tables), tables, reading)
    ends = [sorted(row[-1] for _, _, row in table if len(row) > 4) for table in tables]
    if any(ends) and all(frame in ([], [0], [1], [0, 1]) for frame in ends):
        layout = replace(layout, is_tracked=True)  # Tracks 0 and 1 look like confidences.
    return lambda text: _shapes(_table(text), names.get(folder, {}), layout)


def _settle(
    folders: list[Path], tables: list[Table], reading: Reading
) -> tuple[dict[Path, dict[str, str]], _Layout]:
    """Each folder's class names, and what the rows hold."""
    used: dict[Path, set[float]] = {folder: set() for folder in folders}
    for folder, table in zip(folders, tables, strict=True):
        used[folder].update(number for _, number, _ in table if number is not None)
    classes = {folder: _classes(folder, reading) for folder in used if used[folder]}
    names = {folder: reading.names_of(found, "from-0") for folder, found in classes.items()}
    if not reading.hints.class_ids:
        _check_counting(classes, used)
    rows = [row for table in tables for _, number, row in table if number is not None]
    layout = _layout(rows, list(classes.values()), reading)
    reading.note("Format", f"rows of {_TITLES[layout.columns]}" + ", track id" * layout.is_tracked)
    return names, layout


def _table(text: str) -> Table:
    """Outlines run to hundreds of values, which an array holds in a quarter of a list's memory."""
    return [
        (line, values[0] if len(values) > 4 else None, array("d", values[1:]))
        for line, values in number_rows(text)
    ]


def _classes(folder: Path, reading: Reading) -> Classes:
    if classes := reading.classes_for(folder):
        return classes
    raise FileError(
        f"The YOLO labels in {reading.labels.path} have class numbers and no names. "
        "Pass --names with a data.yaml, or a text file with a name a line."
    )


def _check_counting(classes: dict[Path, Classes], used: dict[Path, set[float]]) -> None:
    numbers = {number for found in used.values() for number in found}
    for found in classes.values():
        if not found.has_own_ids and 0 not in numbers and max(numbers) == len(found.names):
            raise FileError(
                f"{found.path} has {len(found.names)} names, and the labels use class "
                f"{len(found.names)} and never 0. If they count from 1, pass --class-ids from-1."
            )


def _layout(rows: list[Row], classes: list[Classes], reading: Reading) -> _Layout:
    is_tracked = _is_tracked(rows, reading)
    shapes = [found.settings["kpt_shape"] for found in classes if "kpt_shape" in found.settings]
    try:
        values = int(shapes[0][0]) * int(shapes[0][1]) if shapes else None
    except (ValueError, LookupError):
        raise FileError("kpt_shape must be two numbers, such as [17, 3].") from None
    rows = [row[:-1] if is_tracked and _may_end_in_id(row) else row for row in rows]
    columns = reading.hints.columns or _columns(rows, values, reading.labels.path)
    return _Layout(columns, is_tracked, values)


def _is_tracked(rows: list[Row], reading: Reading) -> bool:
    """No fraction or confidence is over 1. A tracker leaves some frames' rows without an id."""
    ends = {row[-1] for row in rows if len(row) > 4}
    large = {value for value in ends if value > 1}
    if not large or not all(map(float.is_integer, large)) or (large == {2} and _has_flags(rows)):
        return False
    if min(ends) >= _LEAST_PERCENT and max(ends) <= 100 and not reading.hints.columns:
        raise FileError(
            f"The YOLO rows in {reading.labels.path} end in numbers from {min(ends):g} to "
            f"{max(ends):g}. If they are confidences, divide them by 100. "
            "If they are track ids, name the columns before them, as in --columns box."
        )
    return True


def _may_end_in_id(row: Row) -> bool:
    return len(row) > 4 and row[-1].is_integer()


def _columns(rows: list[Row], keypoint_values: int | None, folder: Path) -> Columns:
    if max(map(len, rows), default=0) < 6:
        return _score_order([row for row in rows if len(row) == 5], folder)
    if keypoint_values or _has_flags(rows):
        return "keypoints"
    longer = [row for row in rows if len(row) > 5]
    if len(set(map(len, longer))) > 1 or all(map(_is_turned_box, longer)):
        return "polygon"
    held = {step: fmean(_holds_points(row, step) for row in longer) for step in (2, 3)}
    if len(longer[0]) - _COCO_SKELETON in (0, 1) and held[3] >= 0.5:
        return "keypoints"
    if len(longer) > 1 and max(held.values()) > 0.6:
        raise FileError(
            f"The YOLO rows in {folder} could be outlines, or boxes with keypoints. "
            "Pass --columns polygon, or put kpt_shape in their data.yaml."
        )
    return "polygon"


def _score_order(rows: list[Row], folder: Path) -> Columns:
    """Read in the wrong order, boxes hang out of the frame."""
    last, first = (sum(not _fits(row[start : start + 4]) for row in rows) for start in (0, 1))
    if last <= first or last <= len(rows) / 10:
        return "box"
    if last >= len(rows) / 2 and len(rows) > 1 and first <= len(rows) / 50:
        return "score-box"
    raise FileError(
        f"In {folder}, {last} of {len(rows)} YOLO boxes hang out of the frame, and fewer would if "
        "the confidence came second. Pass --columns box, or --columns score-box."
    )


def _fits(cxcywh: Row) -> bool:
    x, y, width, height = cxcywh
    return max(abs(x - 0.5) + width / 2, abs(y - 0.5) + height / 2) <= 0.5 + _SLACK


def _has_flags(rows: list[Row]) -> bool:
    """Labelled keypoints are `x y visibility`, and no fraction is 2."""
    flags = {flag for row in rows for flag in row[6::3]}
    return 2 in flags and flags <= {0, 1, 2}


def _is_turned_box(row: Row) -> bool:
    diagonals = (row[axis] + row[axis + 4] - row[axis + 2] - row[axis + 6] for axis in (0, 1))
    return len(row) in (8, 9) and all(abs(gap) < 0.01 for gap in diagonals)


def _holds_points(row: Row, step: int) -> bool:
    """Whether the row starts with a box that holds the points after it, where they are seen."""
    x, y, width, height = row[:4]
    points = [row[start : start + step] for start in range(4, len(row) - step + 1, step)]
    return _fits(row[:4]) and all(
        abs(point[0] - x) <= width / 2 + _SLACK and abs(point[1] - y) <= height / 2 + _SLACK
        for point in points
        if any(point[:2]) and min(point[2:], default=1) > 0.5
    )


def _shapes(table: Table, names: dict[str, str], layout: _Layout) -> Iterator[dict[str, Any]]:
    tracks: set[int] = set()
    for line, number, values in table:
        try:
            if number is None:
                raise ValueError("expected five numbers or more, as in `class cx cy w h`")
            if (label := names.get(f"{number:g}")) is None:
                raise ValueError(f"class {number:g} is not among the {len(names)} names")
            row = list(values)
            track = {"id": int(row.pop())} if layout.is_tracked and _may_end_in_id(row) else {}
            box, score = _box_and_score(row, layout)
            if track.get("id", 0) > 1 and track["id"] in tracks:
                raise ValueError(f"{track['id']} is neither a new track id nor a confidence")
            tracks.update(track.values())
        except ValueError as error:
            raise ValueError(f"line {line}: {error}") from None
        yield {"label": label, "box": box, "score": score} | track


def _box_and_score(row: list[float], layout: _Layout) -> tuple[list[float], float]:
    box, rest = row[:4], row[4:]
    if layout.columns == "score-box" and rest:
        box, rest = row[1:5], [row[0], *row[5:]]
    elif layout.columns == "keypoints" and len(rest) > 1:
        taken = layout.keypoint_values or len(rest) // 3 * 3
        if len(rest) < taken:
            raise ValueError(f"kpt_shape calls for {taken} values after the box, not {len(rest)}")
        rest = rest[taken:]
    elif layout.columns == "polygon" and len(rest) > 1:
        end = len(row) // 2 * 2
        left, top, right, bottom = box_around(row[:end])
        box = [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
        box, rest = [round(value, 7) for value in box], row[end:]
    if not -2 < min(box) <= max(box) < 2:
        raise ValueError("the box must be in fractions of the photo, not pixels")
    if len(rest) > 1:
        raise ValueError(f"found {len(rest)} values after the box, and expected one at most")
    if rest and not 0 <= rest[0] <= 1:
        raise ValueError(f"a confidence is from 0 to 1, and not {rest[0]:g}")
    return box, rest[0] if rest else 1.0
