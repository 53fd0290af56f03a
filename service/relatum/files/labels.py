"""Reads every label file in a folder, and gives each scene its photo."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from relatum.arrays import Floats
from relatum.contract import parse_request
from relatum.errors import FileError, InvalidRequest
from relatum.files.classes import may_hold_names
from relatum.files.folders import absolute, exists, is_photo, located, stem_of
from relatum.files.formats import (
    FORMATS,
    LOADERS,
    VOC,
    YOLO,
    Format,
    format_of,
    is_superseded,
    load,
    yolo,
)
from relatum.files.pairing import Match, pair
from relatum.files.reading import LabelFile, Reading
from relatum.files.scenes import SceneEntry
from relatum.files.text import SeveralValues
from relatum.scene.boxes import to_xyxy

Labels = list[tuple[Path, SceneEntry]]
"""Scenes as a reader gave them, each with the file that it came from."""
_LISTS = re.compile(r"[/\\](train|val|valid|test|trainval|readme|license)\.txt$", re.IGNORECASE)
_ANNOTATIONS = re.compile(r"annotations|instances_|^gt\.txt", re.IGNORECASE)


def read_folder(reading: Reading) -> list[SceneEntry]:
    """A scene's id is its photo's path in the folder of photos."""
    photos = reading.photos
    if not photos.photos:
        raise FileError(f"{photos.path} holds no photos. Name their folder with --photos.")
    chosen = reading.hints.format
    found = {} if chosen == "photos" else _read_labels(reading)
    if not found and chosen != "photos" and (chosen or reading.hints.photos):
        raise FileError(f"{reading.labels.path} holds no labels in {chosen or 'a known format'}.")
    labelled: dict[str, SceneEntry] = {}
    strays, listed = [], set(photos.photos)
    for kind, labels in found.items():
        attach = _with_own_photos if kind.is_for_one_photo else with_listed_photos
        for scene in attach(labels, reading):
            if scene.photo and ((photo := absolute(scene.photo)) in listed or exists(photo)):
                labelled[photo] = _merged(labelled[photo], scene) if photo in labelled else scene
            else:
                strays.append(replace(scene, id=scene.where))
    if strays and not labelled:
        raise FileError(
            f"None of the labels in {reading.labels.path} goes with a photo in {photos.path}: see "
            f"{strays[0].where}. Name their photos with --photos, or pass --format photos."
        )
    others = [photo for photo in photos.photos if photo not in labelled]
    if found and others and not any(kind.is_for_one_photo for kind in found):
        reading.note("Not read", f"{len(others):,} photos that no label file lists")
        others = []
    scenes = [replace(scene, id=photos.name_of(photo)) for photo, scene in labelled.items()]
    for name, photo in zip(map(photos.name_of, others), others, strict=True):
        scenes.append(SceneEntry(name, name, {"objects": []} if found else {}, Path(photo)))
    for title in [kind.title for kind in found] or ["Photos alone, for the server's detector"]:
        reading.note("Format", title)
    for path in reading.labels.files:
        if not is_photo(path) and path not in reading.used:
            reading.note("Not read", reading.labels.name_of(path))
    return sorted(scenes, key=lambda scene: str(scene.id)) + strays


def _read_labels(reading: Reading) -> dict[Format, Labels]:
    found: dict[Format, Labels] = defaultdict(list)
    texts: list[LabelFile] = []
    unknown: dict[str, str | None] = {}
    for path in reading.labels.files:
        if not path.lower().endswith(tuple(LOADERS)) or is_superseded(path):
            continue
        try:
            file = LabelFile(own := Path(path), reading.labels.name_of(path), load(own))
        except FileError as error:
            unknown[path] = None if isinstance(error, SeveralValues) else str(error)
            continue
        kind = format_of(file, reading, in_folder=True)
        if kind is None or not (_is_named_for_a_photo(path, reading) or _is_plain(kind, file)):
            unknown[path] = None
        elif kind is YOLO:
            texts.append(file)
        else:
            found[kind] += [(own, scene) for scene in kind.read(file, reading)]
    if texts:
        scenes = yolo.read_together(texts, reading)
        found[YOLO] = [(file.path, scene) for file, scene in zip(texts, scenes, strict=True)]
    _add_unknown(found, unknown, reading)
    reading.used.update(str(path) for labels in found.values() for path, _ in labels)
    return found


def _is_plain(kind: Format, file: LabelFile) -> bool:
    """A blank file, or one of a few numbers, could be anything."""
    return yolo.is_plain(file.content) if kind is YOLO else file.content != []


def _is_named_for_a_photo(path: str, reading: Reading) -> bool:
    """A list such as `test.txt` is not, though there be a `test.jpg`."""
    is_a_list = may_hold_names(path) or _LISTS.search(path)
    return not is_a_list and stem_of(path) in reading.photos.stems


def _add_unknown(
    found: dict[Format, Labels], unknown: dict[str, str | None], reading: Reading
) -> None:
    """A file in no known format is passed over, unless it may well have held labels.

    `unknown` has the error of each one that could not be loaded.
    """
    is_bare, chosen = not found, reading.hints.format
    kinds = {kind.suffix: kind for kind in found if kind.is_for_one_photo}
    if is_bare:
        kinds = {kind.suffix: kind for kind in (YOLO, VOC) if chosen in (None, kind.name)}
    wanted = {kind.suffix for kind in FORMATS if chosen in (None, kind.name)}
    for path, error in unknown.items():
        own, name = Path(path), reading.labels.name_of(path)
        suffix = own.suffix.lower()
        is_damaged = error and suffix in (".json", ".xml")
        if (kind := kinds.get(suffix)) and (is_damaged or _is_named_for_a_photo(path, reading)):
            fault = error or f"this is not a {kind.title} file"
            found[kind].append((own, SceneEntry(None, name, fault=fault)))
        elif suffix in wanted and (is_damaged or (is_bare and _ANNOTATIONS.search(own.name))):
            cause = error or f"{own} is in no format that Relatum reads."
            raise FileError(
                f"{cause} If it holds no labels, name the format to read with --format."
            )


def _with_own_photos(labels: Labels, reading: Reading) -> Iterator[SceneEntry]:
    """For files that are each named like their photo. A request may name its photo itself."""
    yield from (scene for _, scene in labels if scene.photo)
    labels = [(path, scene) for path, scene in labels if not scene.photo]
    orphans = set(range(len(labels)))
    claims = [str(path) for path, _ in labels]
    for match in pair(claims, reading.labels, reading.photos, by_stem=True):
        orphans.difference_update(match.claims)
        scene = labels[match.claims[0]][1]
        if not match.is_clear:
            scene = scene.failed(_doubt(match, labels, reading))
        yield from (replace(scene, photo=Path(photo)) for photo in match.photos)
    for number in sorted(orphans):
        if (scene := labels[number][1]).fault or scene.fields.get("objects"):
            yield scene.failed(f"no photo in {reading.photos.path} goes with these labels")


def with_listed_photos(labels: Labels, reading: Reading) -> list[SceneEntry]:
    """For files that give their photos' paths, which are often those of another computer."""
    scenes = [
        replace(scene, photo=_as_written(path, scene.photo, reading))
        if scene.photo
        else scene.failed(scene.fault or "it names no photo")
        for path, scene in labels
    ]
    lost = {n for n, scene in enumerate(scenes) if scene.photo and not exists(scene.photo)}
    if not lost:
        return scenes
    claims = [
        _claim(*labels[number]) if number in lost else absolute(scene.photo or "")
        for number, scene in enumerate(scenes)
    ]
    for match in pair(claims, reading.labels, reading.photos, by_stem=False):
        for number in lost.intersection(match.claims):
            scenes[number] = (
                replace(scenes[number], photo=Path(match.photos[0]))
                if match.is_clear
                else scenes[number].failed(_doubt(match, labels, reading))
            )
    return scenes


def scene_for(file: LabelFile, scenes: list[SceneEntry], reading: Reading) -> SceneEntry:
    """The scene, of those in one file, that is of the data set's only photo."""
    scenes = [scene for scene in scenes if scene.photo]
    claims = [_claim(file.path, scene) for scene in scenes]
    for match in pair(claims, reading.labels, reading.photos, by_stem=False):
        if match.is_clear:
            return scenes[match.claims[0]]
    photo = Path(reading.photos.photos[0])
    raise FileError(f"{file.name} has no single image named like {photo.name}.")


def _as_written(file: Path, name: Path, reading: Reading) -> Path:
    photo = located(reading.hints.photos or file.parent, name)
    if reading.hints.photos or exists(photo):
        return photo
    return from_root if exists(from_root := located(reading.photos.path, name)) else photo


def _claim(file: Path, scene: SceneEntry) -> str:
    """The file's own name counts as a folder's: `instances_val.json` is for photos in `val`."""
    return absolute(f"{file.parent}/{file.stem}/{scene.photo}".replace("\\", "/"))


def _doubt(match: Match, labels: Labels, reading: Reading) -> str:
    if len(match.claims) > 1:
        first, second = (labels[number][1].where for number in match.claims[:2])
        photo = reading.photos.name_of(match.photos[0])
        return f"both {first} and {second} could be the labels of {photo}"
    first, second = map(reading.photos.name_of, (match.photos[0], match.photos[-1]))
    return f"both {first} and {second} could be its photo. Name one folder with --photos"


def _merged(first: SceneEntry, second: SceneEntry) -> SceneEntry:
    """A data set may hold the same labels in two formats."""
    size = first.fields.get("image_size") or second.fields.get("image_size") or [1, 1]
    try:
        if not (first.fault or second.fault) and sorted(first.labels()) == sorted(second.labels()):
            ours, theirs = (_edges(scene, size) for scene in (first, second))
            if ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=0, atol=0.02):
                return first
    except InvalidRequest:
        pass
    fault = f"{second.where} labels this photo otherwise. Choose with --format, or name one file"
    return replace(first, fault=first.fault or second.fault or fault)


def _edges(scene: SceneEntry, size: list[int]) -> Floats:
    """Each of the four edges' positions as fractions, sorted: `[n, 4]`."""
    request = parse_request(scene.without_truth().fields)
    boxes = np.array([item.box for item in request.objects or []]).reshape(-1, 4)
    scale = 1 if request.normalized else np.array(size * 2)
    return np.sort(to_xyxy(boxes, request.box_format) / scale, axis=0)
