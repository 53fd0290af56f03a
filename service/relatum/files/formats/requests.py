"""Relatum's own JSON: requests, with `image_path` in place of `image`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from relatum.contract import Object, Request
from relatum.files.folders import located
from relatum.files.reading import LabelFile, Reading
from relatum.files.scenes import SceneEntry, rows_of
from relatum.files.text import numbered_lines

_FIELDS = {*Request.model_fields, *Object.model_fields, "image_path", "items"} - {"id"}


def is_one(content: Any) -> bool:
    """A request, or only its list of objects."""
    if isinstance(content, dict):
        return "objects" in content and "triplets" not in content
    return content == [] or any(isinstance(row.get("box"), list) for row in rows_of(content))


def may_be(content: Any) -> bool:
    """Whether JSON in no other format is near enough for a request's errors to help."""
    rows = [content] if isinstance(content, dict) else rows_of(content)
    return any(row.keys() & _FIELDS for row in rows)


def read_one(file: LabelFile, _: Reading) -> Iterator[SceneEntry]:
    request = {"objects": file.content} if isinstance(file.content, list) else file.content
    yield _entry(request, file.path.parent, None, file.name)


def read_many(content: Any, name: str, folder: Path) -> Iterator[SceneEntry]:
    """A list of requests, a batch call's body, or one request. Ids count from 1 by default."""
    items = content.get("items") if isinstance(content, dict) else content
    for number, request in enumerate(items if isinstance(items, list) else [content], 1):
        yield _entry(request, folder, number, f"{name}, request {number}")


def read_lines(path: Path, name: str, folder: Path) -> Iterator[SceneEntry]:
    """Stream JSON Lines. A request without an id takes its line number."""
    for number, line in numbered_lines(path):
        where = f"{name}, line {number}"
        try:
            yield _entry(json.loads(line), folder, number, where)
        except (ValueError, RecursionError) as error:
            fault = f"not a JSON object ({getattr(error, 'msg', error)})"
            yield SceneEntry(number, where, fault=fault)


def _entry(request: object, folder: Path, number: int | None, where: str) -> SceneEntry:
    if not isinstance(request, dict):
        return SceneEntry(number, where, fault="not a JSON object, as each request must be")
    fields = dict(request)
    name, photo = fields.pop("id", None), fields.pop("image_path", None)
    name = number if name is None else name
    if not (photo is None or isinstance(photo, str)):
        return SceneEntry(name, where, fault="image_path must be text")
    return SceneEntry(name, where, fields, located(folder, photo) if photo else None)
