"""One reader for each outside format. Each turns a file into scenes, and looks for no photo."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from relatum.files.formats import (
    coco,
    createml,
    cvat,
    label_studio,
    labelme,
    mot,
    requests,
    table,
    ultralytics,
    voc,
    yolo,
)
from relatum.files.hints import FormatName
from relatum.files.reading import LabelFile, Reading
from relatum.files.scenes import SceneEntry
from relatum.files.text import read_json, read_text, read_xml


@dataclass(frozen=True, eq=False)
class Format:
    name: FormatName
    title: str
    suffix: str
    recognises: Callable[[Any], bool]
    """Whether this is the content of one of its files."""
    read: Callable[[LabelFile, Reading], Iterable[SceneEntry]]
    is_for_one_photo: bool = False
    """Such a file is named like its photo. The others give their photos' names."""


YOLO = Format("yolo", "YOLO", ".txt", yolo.recognises, yolo.read, True)
VOC = Format("voc", "Pascal VOC", ".xml", voc.recognises, voc.read, True)
COCO = Format("coco", "COCO", ".json", coco.recognises, coco.read)
MOT = Format("mot", "MOT tracks", ".txt", mot.recognises, mot.read)
RELATUM = Format("relatum", "Relatum JSON", ".json", requests.is_one, requests.read_one, True)
FORMATS = (
    MOT,
    YOLO,
    VOC,
    Format("cvat", "CVAT XML", ".xml", cvat.recognises, cvat.read),
    COCO,
    Format("label-studio", "Label Studio", ".json", label_studio.recognises, label_studio.read),
    Format("labelme", "LabelMe", ".json", labelme.recognises, labelme.read, True),
    Format("ultralytics", "Ultralytics", ".json", ultralytics.recognises, ultralytics.read, True),
    Format("createml", "Create ML", ".json", createml.recognises, createml.read),
    Format("csv", "CSV", ".csv", table.recognises, table.read),
    RELATUM,
)
LOADERS: dict[str, Callable[[Path], Any]] = {
    ".txt": read_text,
    ".csv": read_text,
    ".json": read_json,
    ".xml": read_xml,
}


def suffix_of(path: Path) -> str:
    """A file with any other ending is taken for JSON."""
    return suffix if (suffix := path.suffix.lower()) in LOADERS else ".json"


def load(path: Path) -> Any:
    return LOADERS[suffix_of(path)](path)


def format_of(file: LabelFile, reading: Reading, in_folder: bool = False) -> Format | None:
    """By the file's content. In a folder, tracks and a detector's results need more proof."""
    suffix, chosen = suffix_of(file.path), reading.hints.format
    for kind in FORMATS:
        if kind.suffix != suffix or chosen not in (None, kind.name):
            continue
        if kind is MOT and not chosen and in_folder and file.path.stem in reading.photos.stems:
            continue
        if kind is COCO and not chosen and in_folder and isinstance(file.content, list):
            continue
        if kind.recognises(file.content):
            return kind
    return None


def is_superseded(path: str) -> bool:
    """Whether a data set's own labels lie beside this file, which holds others of less use."""
    return bool(coco.is_companion(path) or mot.is_companion(path))
