"""A user's tracks for a clip: a MOT file, or a folder with a YOLO file for each frame.

Their rows come in any order, and an hour has millions, so they wait in a scratch database.
"""

import math
import os
import re
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from relatum.contract import Object
from relatum.errors import FileError
from relatum.files.classes import may_hold_names
from relatum.files.folders import Folder, absolute, frame_numbers, stem_of
from relatum.files.formats import mot, yolo
from relatum.files.hints import Hints
from relatum.files.reading import Reading
from relatum.files.text import open_text, read_text
from relatum.video.clip import Clip, FrameFolder, Size

Row = tuple[int, int | None, int | str, float, float, float, float, float]
"""Frame, track, class, score, and an `xyxy` box in fractions of the frame."""
_SAMPLE = 1000
"""About this many of a clip's YOLO files decide what the rows of all of them hold."""
_MOST_OUTSIDE = 0.2
"""Benchmarks follow people out of the frame, but no more of their boxes lie there than this."""
_NUMBERED = re.compile(r"(.*?)(\d{1,15})\D*")


class Tracks:
    def __init__(self, path: Path, clip: Clip, hints: Hints, size: Size | None = None) -> None:
        """`size` is that of the frames that the tracker saw, if they were not the clip's own."""
        self.path, self._names, self._offset = path, dict[int | str, str](), 0
        self.reading = Reading(hints, Folder(path if path.is_dir() else path.parent), Folder(path))
        self.warnings: list[str] = []
        self._rows = sqlite3.connect("")  # On disk, and gone once it is closed.
        self._rows.execute("CREATE TABLE boxes (frame, track, class, score, x0, y0, x1, y1)")
        rows = self._read_yolo(clip) if path.is_dir() else self._read_mot(size or clip.size)
        try:
            self._rows.executemany("INSERT INTO boxes VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
        except OverflowError:
            raise FileError(f"{path} has a frame, track or class of over 18 digits.") from None
        self._rows.execute("CREATE INDEX frames ON boxes (frame, track, class)")
        self.boxes, self.count, first, last = self._one(
            "SELECT count(*), count(DISTINCT track), min(frame), max(frame) FROM boxes"
        )
        if not self.boxes:
            raise FileError(f"{path} holds no boxes.")
        if not path.is_dir():
            self._offset = int(first == 0)
            if not size:
                self._check_size(clip.size)
            if isinstance(clip, FrameFolder):
                clip.numbers = frame_numbers(clip.photos, self._frames())
        self.first, self.last = first + self._offset, last + self._offset
        self.stride = self._find_stride()
        self._ids_by_class = bool(
            self._one(
                "SELECT 1 FROM boxes WHERE track NOT NULL GROUP BY frame, track "
                "HAVING min(class) != max(class)"
            )
        )
        if self._ids_by_class:
            self.warnings.append(
                f"In {path}, two classes share a track id, so each id starts with its label."
            )

    def objects(self, number: int) -> list[Object] | None:
        """A frame's boxes that show in it. None if the tracker passed over that frame."""
        if (number - self.first) % self.stride:
            return None
        rows = self._rows.execute(
            "SELECT track, class, score, x0, y0, x1, y1 FROM boxes "
            "WHERE frame = ? AND min(x1, 1) > max(x0, 0) AND min(y1, 1) > max(y0, 0) "
            "ORDER BY track, class",
            [number - self._offset],
        )
        objects = []
        for track, kind, score, *box in rows:
            label = self._names[kind]
            name = f"{label} {track}" if self._ids_by_class and track is not None else track
            objects.append(Object.model_construct(label=label, box=box, score=score, id=name))
        return objects

    def misfit(self, clip: Clip) -> str | None:
        """Once the whole clip has been read: a sign that the tracks are of another copy of it."""
        if self.last > clip.count or self.last < 0.55 * clip.count:
            return (
                f"The tracks end at frame {self.last}, and the clip at frame {clip.count}. "
                "If the tracker saw it trimmed or at another frame rate, the boxes are misplaced."
            )
        return None

    def close(self) -> None:
        self._rows.close()

    def _one(self, query: str) -> Any:
        return self._rows.execute(query).fetchone()

    def _frames(self) -> Iterator[int]:
        rows = self._rows.execute("SELECT DISTINCT frame FROM boxes")
        return (number + self._offset for (number,) in rows)

    def _find_stride(self) -> int:
        """Some trackers see only every n-th frame. That is no gap in their tracks."""
        stride = count = 0
        for number in self._frames():
            stride, count = math.gcd(stride, number - self.first), count + 1
        return stride if count > 3 else 1

    def _read_mot(self, size: Size) -> Iterator[Row]:
        firsts: dict[int, mot.Row] = {}
        with open_text(self.path) as lines:
            for row in mot.read_rows(self.path, lines):
                (x, y, width, height), where = row.xywh, f"{self.path}, line {row.line}"
                if not 0 <= row.score <= 1:
                    raise FileError(f"{where}: a confidence is from 0 to 1, not {row.score:g}.")
                if min(width, height, row.frame) < 0:
                    raise FileError(f"{where}: the frame, the width or the height is negative.")
                firsts.setdefault(row.category, row)
                box = x / size[0], y / size[1], (x + width) / size[0], (y + height) / size[1]
                yield row.frame, row.track, row.category, row.score, *box
        if firsts:
            names = mot.class_names(Path(absolute(self.path)), self.reading, firsts)
            try:
                self._names = {number: mot.label_of(row, names) for number, row in firsts.items()}
            except ValueError as error:
                raise FileError(f"{self.path}, {error}.") from None

    def _check_size(self, size: Size) -> None:
        """A MOT file doesn't say what size its frames were, so its boxes have to."""
        across, down, outside = self._one(
            "SELECT max(x1), max(y1), avg(max(x0 + x1, y0 + y1) > 2) FROM boxes"
        )
        reach = across * size[0], down * size[1]
        if max(reach) < 2:
            raise FileError(f"The boxes in {self.path} are fractions. Pass --tracks-size 1x1.")
        doubt = (
            f"The boxes in {self.path} reach to {reach[0]:.0f}x{reach[1]:.0f}, and the upright "
            f"frame is {size[0]}x{size[1]}. If the tracker saw another size, "
            "give that with --tracks-size."
        )
        if outside > _MOST_OUTSIDE:
            raise FileError(doubt)
        if max(across, down) < 0.68:  # As from 720 lines to 1080.
            self.warnings.append(doubt)

    def _read_yolo(self, clip: Clip) -> Iterator[Row]:
        count = self._list_files(clip)
        files = "SELECT frame, name FROM files WHERE rowid % ? = 0"
        sample = self._rows.execute(files, [1 + count // _SAMPLE])
        texts = (read_text(self.path / os.fsdecode(name)) for _, name in sample)
        read = yolo.frame_reader(Path(absolute(self.path)), texts, self.reading)
        return (
            row
            for frame, name in self._rows.execute(files, [1])
            for row in self._yolo_rows(frame, self.path / os.fsdecode(name), read)
        )

    def _yolo_rows(self, frame: int, path: Path, read: yolo.FrameReader) -> Iterator[Row]:
        try:
            for shape in read(read_text(path)):
                (x, y, width, height), label = shape["box"], shape["label"]
                if min(width, height) < 0:
                    raise ValueError("a box has a negative width or height")
                self._names[label], track = label, shape.get("id", -1)
                box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
                yield frame, None if track < 0 else track, label, shape["score"], *box
        except ValueError as error:
            raise FileError(f"{path}, {error}.") from None

    def _list_files(self, clip: Clip) -> int:
        """Give each YOLO file its frame: the photo of its name, or else the number in its name."""
        self._rows.execute("CREATE TABLE files (frame, clip, name)")
        photos = clip.photos if isinstance(clip, FrameFolder) else []
        places = {stem_of(photo): place for place, photo in enumerate(photos, start=1)}
        own = (clip.path.stem + "_").encode(errors="replace")
        with os.scandir(self.path) as entries:
            for name in (entry.name for entry in entries if _holds_labels(entry.name)):
                if stem_of(name) in places:
                    frame, start = places[stem_of(name)], None
                elif numbered := _NUMBERED.fullmatch(name):
                    frame, start = int(numbered[2]), numbered[1].encode(errors="replace")
                else:
                    continue
                self._rows.execute(
                    "INSERT INTO files VALUES (?, ?, ?)", [frame, start, os.fsencode(name)]
                )
        starts = {start for (start,) in self._rows.execute("SELECT DISTINCT clip FROM files")}
        if not starts:
            raise FileError(f"{self.path} holds no YOLO files that are named for frames.")
        if len(starts) > 1 and not starts & {None, own}:
            raise FileError(
                f"{self.path} holds the labels of several clips, and none is named like "
                f"{clip.path.stem}_1.txt. Give this clip's labels a folder of their own."
            )
        chosen = next(start for start in (None, own, *starts) if start in starts)
        self._rows.execute("DELETE FROM files WHERE clip IS NOT ?", [chosen])
        count, first = self._one("SELECT count(*), min(frame) FROM files")
        self._offset = int(first == 0)
        return int(count)


def _holds_labels(name: str) -> bool:
    return name.lower().endswith(".txt") and not (name.startswith(".") or may_hold_names(name))
