"""Scenes as users keep them: a request, with the path of its photo in place of the bytes."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from relatum.errors import FileError
from relatum.files.text import numbered_lines

PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".png", ".webp", ".avif", ".heic", ".heif", ".bmp", ".tif", ".tiff", ".gif"}
)


@dataclass(frozen=True)
class SceneEntry:
    id: Any
    where: str
    """For messages, such as `scenes.jsonl, line 3`."""
    fields: dict[str, Any] = field(default_factory=dict)
    """The request, without its id or its photo."""
    photo: Path | None = None
    fault: str | None = None
    """Why the scene could not be read. The other scenes are still good."""

    def with_defaults(self, options: dict[str, Any]) -> Self:
        return replace(self, fields=options | self.fields)


def scene_lines(path: Path) -> Iterator[SceneEntry]:
    """Stream a JSON Lines file. A scene without an id takes its line number."""
    for number, line in numbered_lines(path):
        where = f"{path.name}, line {number}"
        try:
            yield scene_entry(json.loads(line), path.parent, number, where)
        except (ValueError, RecursionError) as error:
            yield SceneEntry(
                number, where, fault=f"not a JSON object ({getattr(error, 'msg', error)})"
            )


def scene_entry(scene: object, folder: Path, default_id: int | None, where: str) -> SceneEntry:
    if not isinstance(scene, dict):
        raise ValueError("each scene must be an object, on one line")
    fields = without_truth(scene)
    name, photo = fields.pop("id", None), fields.pop("image_path", None)
    name = default_id if name is None else name
    if not (photo is None or isinstance(photo, str)):
        return SceneEntry(name, where, fault="image_path must be text")
    return SceneEntry(name, where, fields, located(folder, photo) if photo else None)


def located(folder: Path, name: str) -> Path:
    """A path that is absolute or relative to `folder`, with either kind of slash."""
    return folder / name.replace("\\", "/")


def without_truth(scene: dict[str, Any]) -> dict[str, Any]:
    """A training scene is a request, once its relationships and objects' attributes are gone."""
    fields = {name: value for name, value in scene.items() if name != "relationships"}
    if isinstance(objects := fields.get("objects"), list):
        fields["objects"] = [
            {name: value for name, value in item.items() if name != "attributes"}
            if isinstance(item, dict)
            else item
            for item in objects
        ]
    return fields


def photos_in(folder: Path) -> list[Path]:
    """Every photo below a folder, leaving out hidden files such as macOS's `._photo.jpg`."""
    return [path for path in files_in(folder) if path.suffix.lower() in PHOTO_SUFFIXES]


def files_in(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise FileError(f"{folder} is not a folder.")
    return sorted(
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(part[0] == "." for part in path.relative_to(folder).parts)
    )
