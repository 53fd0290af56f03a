"""What a user can say about their data set, where its files leave something open."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

FormatName = Literal[
    "yolo",
    "voc",
    "coco",
    "cvat",
    "label-studio",
    "labelme",
    "ultralytics",
    "createml",
    "csv",
    "mot",
    "relatum",
    "photos",
]
ClassIds = Literal["from-0", "from-1", "coco"]
Columns = Literal["box", "score-box", "polygon", "keypoints"]
BoxFrame = Literal["upright", "stored"]


@dataclass(frozen=True)
class Hints:
    """Each is the command-line option of the same name."""

    photos: Path | None = None
    names: Path | None = None
    format: FormatName | None = None
    class_ids: ClassIds | None = None
    columns: Columns | None = None
