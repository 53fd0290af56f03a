"""Reads COCO annotation files, and the result files that detectors write."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

from pydantic import BaseModel, ConfigDict

from relatum.contract import parse
from relatum.errors import FileError, InvalidRequest
from relatum.files.classes import Classes, read_classes
from relatum.files.scenes import SceneEntry, located, photos_in
from relatum.files.text import read_json


class _Image(BaseModel):
    id: int | str
    file_name: str
    width: int | None = None
    height: int | None = None


class _Category(BaseModel):
    id: int | str
    name: str


class _Annotation(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    image_id: int | str
    category_id: int | str
    bbox: tuple[float, float, float, float]
    score: float | None = None
    id: int | str | None = None


class _Content(BaseModel):
    images: list[_Image] = []
    categories: list[_Category] = []
    annotations: list[_Annotation] = []


def is_coco(content: Any) -> bool:
    if isinstance(content, list):
        return bool(content) and isinstance(content[0], dict) and "bbox" in content[0]
    return isinstance(content, dict) and "annotations" in content


class CocoFile:
    def __init__(self, path: Path, content: Any, names: Path | None) -> None:
        """A result file has only numbers. `names` gives its classes and, if COCO, its photos."""
        self._path = path
        own = _parsed(path, {"annotations": content} if isinstance(content, list) else content)
        self._images = own.images or _images_of(names)
        self._classes: Classes = {str(category.id): category.name for category in own.categories}
        if not self._classes:
            if names is None:
                raise FileError(
                    f"{path} has class numbers and no names. "
                    "Pass --names with the COCO annotation file that it was made for."
                )
            self._classes = read_classes(names)
        self._annotations = defaultdict(list)
        for annotation in own.annotations:
            self._annotations[str(annotation.image_id)].append(annotation)
        known = {str(image.id) for image in self._images}
        if self._images and (strays := self._annotations.keys() - known):
            raise FileError(f"{path} has boxes for the image {min(strays)}, which isn't listed.")

    def scenes(self, folder: Path) -> Iterator[SceneEntry]:
        for image in self._images:
            yield self._entry(image.id, located(folder, image.file_name), image)
        if self._images:
            return
        photos: dict[str | None, list[Path]] = defaultdict(list)
        for photo in photos_in(folder):
            photos[self._id_in_name(photo)].append(photo)
        for annotations in self._annotations.values():
            name = annotations[0].image_id
            if len(found := photos[str(name)]) == 1:
                yield self._entry(name, found[0], None)
            else:
                fault = f"{len(found)} photos in {folder} are named for this id; expected one"
                yield SceneEntry(name, f"{self._path.name}, image {name}", fault=fault)

    def scene_of(self, photo: Path) -> SceneEntry:
        listed = [i for i in self._images if PureWindowsPath(i.file_name).name == photo.name]
        if len(listed) > 1:
            listed = [i for i in listed if photo.resolve().match(i.file_name.replace("\\", "/"))]
        if len(listed) == 1:
            return self._entry(listed[0].id, photo, listed[0])
        if not self._images and (name := self._id_in_name(photo)):
            return self._entry(self._annotations[name][0].image_id, photo, None)
        raise FileError(f"{self._path} has no single image named like {photo.name}.")

    def _id_in_name(self, photo: Path) -> str | None:
        """COCO's photos are named for their ids: `000000214753.jpg`, `val2014_0000042.jpg`."""
        number = photo.stem.rpartition("_")[2].lstrip("0") or "0"
        return next((n for n in (photo.stem, photo.name, number) if n in self._annotations), None)

    def _entry(self, name: int | str, photo: Path, image: _Image | None) -> SceneEntry:
        where, objects = f"{self._path.name}, image {name}", []
        for item in self._annotations.get(str(name), ()):
            if (label := self._classes.get(str(item.category_id))) is None:
                return SceneEntry(name, where, fault=f"no class has the id {item.category_id}")
            score = 1.0 if item.score is None else item.score
            objects.append({"label": label, "box": list(item.bbox), "score": score, "id": item.id})
        fields: dict[str, Any] = {"objects": objects, "box_format": "xywh"}
        if image and image.width and image.height:
            fields["image_size"] = [image.width, image.height]
        return SceneEntry(name, where, fields, photo)


def _parsed(path: Path, content: Any) -> _Content:
    try:
        return parse(_Content, content)
    except InvalidRequest as error:
        raise FileError(f"{path}: {error}") from None


def _images_of(names: Path | None) -> list[_Image]:
    content = read_json(names) if names and names.suffix.lower() == ".json" else None
    if names and isinstance(content, dict) and "images" in content:
        return _parsed(names, {"images": content["images"]}).images
    return []
