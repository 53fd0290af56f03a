"""Chooses the reader for a file or a folder."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from relatum.errors import FileError
from relatum.files.formats.coco import CocoFile, is_coco
from relatum.files.formats.voc import read_voc
from relatum.files.formats.yolo import NAME_FILES, find_classes, read_yolo
from relatum.files.scenes import SceneEntry, files_in, photos_in, scene_entry, scene_lines
from relatum.files.text import read_json

_NOT_LABELS = {*NAME_FILES, "readme.txt", "license.txt", "train.txt", "val.txt", "test.txt"}


def scene_of(photo: Path | None, objects: Path | None, names: Path | None) -> SceneEntry:
    """One photo's scene, from a request or a list of objects, or a COCO, YOLO or VOC file."""
    if objects is None:
        return SceneEntry(None, str(photo), photo=photo)
    if objects.suffix.lower() in (".txt", ".xml"):
        read = _label_reader(objects.suffix.lower(), objects.parent, names)
        return SceneEntry(None, str(objects), read(objects), photo)
    content = read_json(objects)
    if is_coco(content):
        if photo is None:
            raise FileError(f"{objects} can hold many photos' boxes. Name the photo.")
        return CocoFile(objects, content, names).scene_of(photo)
    if not isinstance(content, list | dict):
        raise FileError(f"{objects} must hold a request, a list of objects, or COCO.")
    scene = {"objects": content} if isinstance(content, list) else content
    entry = scene_entry(scene, objects.parent, None, str(objects))
    return replace(entry, photo=photo or entry.photo)


def scenes_of(source: Path, photos: Path | None, names: Path | None) -> Iterator[SceneEntry]:
    """Every scene of a JSON Lines or COCO file, or of a folder of photos or of label files."""
    if source.is_dir():
        return _folder(source, photos, names)
    if source.suffix.lower() in (".txt", ".xml"):
        raise FileError(f"{source} holds one photo's labels. Name its folder.")
    if source.suffix.lower() != ".json":
        return scene_lines(source)
    if not is_coco(content := read_json(source)):
        raise FileError(f"{source} is not COCO. A file of scenes, one a line, is named .jsonl.")
    return CocoFile(source, content, names).scenes(photos or source.parent)


def _label_reader(
    suffix: str, folder: Path, names: Path | None
) -> Callable[[Path], dict[str, Any]]:
    return read_voc if suffix == ".xml" else partial(read_yolo, classes=find_classes(folder, names))


def _folder(source: Path, photos: Path | None, names: Path | None) -> Iterator[SceneEntry]:
    """Label files go with the photos of the same name. A photo without one has no objects."""
    folder = photos or source
    found, labels = photos_in(folder), _label_files(source, names)
    if not found:
        raise FileError(f"{folder} holds no photos. Name their folder with --photos.")
    if photos is None and not {photo.stem for photo in found} & {path.stem for path in labels}:
        for photo in found:
            name = photo.relative_to(folder).as_posix()
            yield SceneEntry(name, name, photo=photo)
        return
    if len(suffixes := {path.suffix.lower() for path in labels}) != 1:
        raise FileError(f"{source} must hold either YOLO .txt or VOC .xml labels.")
    read = _label_reader(suffixes.pop(), source, names)
    by_stem, used = defaultdict(list), set()
    for path in labels:
        by_stem[path.stem].append(path)
    for photo in found:
        relative = photo.relative_to(folder)
        own = by_stem[photo.stem]
        if len(own) > 1:  # As in train/1.txt and val/1.txt.
            own = [
                path for path in own if path.relative_to(source).parent == relative.parent
            ] or own
        used.update(own)
        yield _labelled(relative.as_posix(), photo, own, read)
    for path in sorted(set(labels) - used):
        name = path.relative_to(source).as_posix()
        yield SceneEntry(name, name, fault=f"no photo in {folder} has the same name")


def _label_files(folder: Path, names: Path | None) -> list[Path]:
    return [
        path
        for path in files_in(folder)
        if path.suffix.lower() in (".txt", ".xml")
        and path.name.lower() not in _NOT_LABELS
        and not (names and path.samefile(names))
    ]


def _labelled(
    name: str, photo: Path, labels: list[Path], read: Callable[[Path], dict[str, Any]]
) -> SceneEntry:
    if len(labels) > 1:
        return SceneEntry(name, name, fault=f"both {labels[0]} and {labels[1]} could be its labels")
    try:
        return SceneEntry(name, name, read(labels[0]) if labels else {"objects": []}, photo)
    except FileError as error:
        return SceneEntry(name, name, fault=str(error))
