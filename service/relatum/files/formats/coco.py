"""COCO annotations, with their LVIS and panoptic kinds, and the results that detectors write."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar
from urllib.parse import urlsplit

from pycocotools import mask
from pydantic import Field, NonNegativeInt

from relatum.contract import parse
from relatum.errors import FileError, InvalidRequest
from relatum.files.classes import Classes
from relatum.files.folders import exists, stem_of
from relatum.files.reading import LabelFile, Reading
from relatum.files.scenes import LeftOut, Record, SceneEntry, Shape, box_around, gather, rows_of

R = TypeVar("R", bound=Record)
_Side = Annotated[int, Field(gt=0, lt=65_536)]


class _Image(Record):
    id: int | str
    file_name: str | None = None
    coco_url: str | None = None
    width: float | None = None
    height: float | None = None


class _Category(Record):
    id: int | str
    name: str


class _Annotation(Record):
    category_id: int | str
    bbox: list[float] | None = None
    score: float | None = None
    id: int | str | None = None
    iscrowd: bool | None = None


class _RunLengths(Record):
    size: tuple[_Side, _Side]
    counts: list[NonNegativeInt] | Annotated[str, Field(pattern="^[0-o]*$")]


class _Outlines(Record):
    segmentation: list[list[float]] | list[float]


class _File(Record):
    images: Sequence[Any] = ()
    categories: Sequence[_Category] = ()
    annotations: Sequence[Any] = ()


def recognises(content: Any) -> bool:
    if isinstance(content, dict):
        rows = rows_of(content.get("annotations"))
        return ("images" in content and "categories" in content) or any(map(_is_annotation, rows))
    return any(map(_is_annotation, rows_of(content)))


def is_companion(path: str) -> bool:
    """COCO ships these beside its `instances`, for the same photos."""
    instances = re.sub(
        r"(captions|person_keypoints|panoptic|stuff)(_\w+\.json)$", r"instances\2", path
    )
    return instances != path and exists(instances)


def _is_annotation(row: dict[str, Any]) -> bool:
    return "image_id" in row and not row.keys().isdisjoint(("category_id", "segments_info"))


def read(file: LabelFile, reading: Reading) -> Iterator[SceneEntry]:
    is_results = isinstance(file.content, list)
    content = _parsed(_File, {"annotations": file.content} if is_results else file.content, file)
    rows = _by_image(content.annotations)
    names = {str(category.id): category.name for category in content.categories}
    if len(names) < len({(str(item.id), item.name) for item in content.categories}):
        raise FileError(f"{file.path} gives one category id to two names.")
    images = content.images
    if not names and rows:
        classes = reading.classes_for(file.path.parent) if reading.hints.names else None
        used = {_key(row.get("category_id")) for some in rows.values() for row in some}
        names = _borrowed_names(file, classes, used - {"None"}, reading)
        images = images or (classes.settings.get("images", []) if classes else [])
    else:
        reading.note("Class names", "the categories in the file")
    yield from (_listed if images else _named_for_ids)(file, images, rows, names, reading)


def _listed(
    file: LabelFile,
    images: Sequence[Any],
    rows: dict[str, list[Any]],
    names: dict[str, str],
    _: object,
) -> Iterator[SceneEntry]:
    counts = Counter(_key(row.get("id")) for row in images if isinstance(row, dict))
    for place, row in enumerate(images):
        try:
            image = parse(_Image, row)
        except InvalidRequest as error:
            yield SceneEntry(f"images[{place}]", f"{file.name}, images[{place}]", fault=str(error))
            continue
        if counts[key := str(image.id)] > 1:
            where = f"{file.name}, images[{place}]"
            yield SceneEntry(f"images[{place}]", where, fault=f"another image has its id, {key}")
            continue
        photo = image.file_name or urlsplit(image.coco_url or "").path.lstrip("/")
        yield _scene(file, image.id, rows.get(key, []), names, photo, (image.width, image.height))
    for key in sorted(rows.keys() - counts.keys()):
        fault = "it has annotations, and is not among the images"
        yield SceneEntry(key, f"{file.name}, image {key}", fault=fault)


def _named_for_ids(
    file: LabelFile, _: object, rows: dict[str, list[Any]], names: dict[str, str], reading: Reading
) -> Iterator[SceneEntry]:
    """COCO's photos are named for their ids: `000000214753.jpg`, `val2014_0000042.jpg`."""
    photos = defaultdict(list)
    for path in reading.photos.photos:
        stem = stem_of(path)
        keys = stem, Path(path).name, stem.rpartition("_")[2].lstrip("0") or "0"
        photos[next((key for key in keys if key in rows), None)].append(path)
    for key, some in rows.items():
        name, found = some[0].get("image_id"), photos[key]
        name = int(key) if isinstance(name, float) and key.isdigit() else name
        scene = _scene(file, name, some, names, found[0] if found else None, (None, None))
        fault = f"{len(found)} photos in {reading.photos.path} are named for this id; expected one"
        yield scene if len(found) == 1 else scene.failed(fault)


def _scene(
    file: LabelFile,
    name: Any,
    rows: list[Any],
    names: dict[str, str],
    photo: str | None,
    size: tuple[float | None, float | None],
) -> SceneEntry:
    shapes = (_shape(row, names) for row in rows)
    return gather(name, f"{file.name}, image {name}", shapes, photo, size, box_format="xywh")


def _parsed(model: type[R], content: object, file: LabelFile) -> R:
    try:
        return parse(model, content)
    except InvalidRequest as error:
        raise FileError(f"{file.path}: {error}") from None


def _key(value: object) -> str:
    """An id as text. A data frame writes 42 as `42.0`."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _by_image(annotations: Sequence[Any]) -> dict[str, list[dict[str, Any]]]:
    rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for row in annotations:
        row = row if isinstance(row, dict) else {}
        segments = row.get("segments_info")
        parts = segments if isinstance(segments, list) else [row]
        rows[_key(row.get("image_id"))] += [part if type(part) is dict else {} for part in parts]
    return rows


def _borrowed_names(
    file: LabelFile, classes: Classes | None, used: Collection[str], reading: Reading
) -> dict[str, str]:
    """Detectors count a plain list from 0, from 1, or by COCO's ids, and don't say which."""
    if classes is None:
        raise FileError(
            f"{file.path} has class numbers and no names. "
            "Pass --names with the COCO annotation file that it was made for, or a class list."
        )
    if reading.hints.class_ids or (classes.has_own_ids and classes.names.keys() >= set(used)):
        return reading.names_of(classes, "from-0")
    ways = [] if classes.has_own_ids else classes.numberings(used)
    readings = {tuple(classes.numbered(ids)[key] for key in sorted(used)): ids for ids in ways}
    if len(readings) == 1:
        return reading.names_of(classes, ways[0])
    options = ", or ".join(
        f"--class-ids {ids} if {min(used)} is {labels[0]!r}" for labels, ids in readings.items()
    )
    raise FileError(
        f"The class ids in {file.name} fit the names in {classes.path} in more than one way. "
        f"Pass {options}."
        if readings
        else f"The class ids in {file.name} don't fit the {len(classes.names)} names in "
        f"{classes.path}. Check --names, or say how the ids count with --class-ids."
    )


def _shape(row: dict[str, Any], names: dict[str, str]) -> Shape:
    item = parse(_Annotation, row)
    if (label := names.get(str(item.category_id))) is None:
        raise ValueError(f"no class has the id {item.category_id}")
    if item.iscrowd:
        return LeftOut("crowd", f"A crowd of {label!r:.60} is not one object, and was left out.")
    box = item.bbox
    if not (box and any(box)) and row.get("segmentation"):
        box = _box_of_mask(row)
    if not box:
        return LeftOut.without_box(label)
    if len(box) != 4:
        raise ValueError(f"a bbox has {len(box)} numbers, and must be [x, y, width, height]")
    score = 1.0 if item.score is None else item.score
    return {"label": label, "box": box, "score": score, "id": item.id}


def _box_of_mask(row: dict[str, Any]) -> list[float]:
    if isinstance(row["segmentation"], dict):
        runs = parse(_RunLengths, row["segmentation"])
        encoded: Any = runs.model_dump()
        if isinstance(runs.counts, list):
            encoded = mask.frPyObjects(encoded, *runs.size)
        return [float(value) for value in mask.toBbox(encoded)]
    parts = parse(_Outlines, row).segmentation
    points = [value for part in parts for value in (part if isinstance(part, list) else [part])]
    if not points:
        return []
    left, top, right, bottom = box_around(points)
    return [left, top, right - left, bottom - top]
