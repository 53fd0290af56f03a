"""Class names, for label files that hold only numbers."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from relatum.errors import FileError
from relatum.files.folders import topic_of
from relatum.files.hints import ClassIds
from relatum.files.text import number_rows, read_json, read_text

_USUAL_NAMES = ("classes.txt", "labels.txt", "predefined_classes.txt", "_classes.txt")
_YAML = (".yaml", ".yml")
_USUAL_ENDINGS = (".names", ".labels", *_YAML)
_COCO_IDS = [n for n in range(1, 91) if n not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]
_BACKGROUND = ("background", "n/a", "unlabeled")


@dataclass(frozen=True)
class Classes:
    path: Path
    names: dict[str, str]
    """By class number, as text."""
    has_own_ids: bool
    """False for a plain list, which doesn't say what number its first name has."""
    settings: dict[str, Any]
    """All that a YAML or JSON file holds."""

    def numbered(self, ids: ClassIds) -> dict[str, str]:
        if ids == "coco" and len(self.names) != len(_COCO_IDS):
            raise FileError(f"--class-ids coco needs 80 names; {self.path} has {len(self.names)}.")
        numbers = _COCO_IDS if ids == "coco" else range(int(ids[-1]), len(self.names) + 1)
        return dict(zip(map(str, numbers), self.names.values(), strict=False))

    def numberings(self, used: Collection[str]) -> list[ClassIds]:
        """The ways of numbering a plain list that give a name to every id in use."""
        first = next(iter(self.names.values())).strip("_").casefold()
        ways: list[ClassIds] = ["from-0"] if first in _BACKGROUND else ["from-0", "from-1"]
        if len(self.names) == len(_COCO_IDS) and first == "person":
            ways.append("coco")
        return [ids for ids in ways if self.numbered(ids).keys() >= set(used)]


def may_hold_names(path: str) -> bool:
    name = path.rpartition(os.sep)[2].lower()
    return name in _USUAL_NAMES or name.endswith(_USUAL_ENDINGS)


def read_classes(path: Path) -> Classes:
    """From a YOLO `data.yaml`, a COCO file's categories, or a text file with a name a line."""
    content = _content(path)
    settings = content if isinstance(content, dict) else {}
    for key in ("names", "categories", "id2label"):
        content = settings.get(key, content)
    has_own_ids = isinstance(content, list) and all(isinstance(item, dict) for item in content)
    if has_own_ids:
        content = {item.get("id"): item.get("name") for item in content}
    elif isinstance(content, list):
        content = dict(enumerate(content))
    if not (isinstance(content, dict) and content and all(map(_is_class, content.items()))):
        raise FileError(f"{path} holds no class names: expected `names` or `categories`.")
    numbers = sorted(content, key=lambda number: (len(str(number)), str(number)))
    names = {str(number): content[number] for number in numbers}
    has_own_ids |= list(names) != list(map(str, range(len(names))))
    return Classes(path, names, has_own_ids, settings)


def _is_class(item: tuple[object, object]) -> bool:
    return item[0] is not None and isinstance(item[1], str)


def _content(path: Path) -> Any:
    if path.suffix.lower() == ".json":
        return read_json(path)
    text = read_text(path)
    if path.suffix.lower() in _YAML:
        try:
            return yaml.load(text, yaml.BaseLoader)  # Every value stays text.
        except yaml.YAMLError as error:
            raise FileError(f"{path} is not YAML: {' '.join(str(error).split())}") from None
    names = [line.strip() for line in text.rstrip().splitlines()]
    if "" in names:
        raise FileError(
            f"{path}, line {names.index('') + 1} is blank, so the numbers of the classes "
            "after it are unclear. Remove the line, or give it a name."
        )
    rows = [re.split(r"[\s:,;]+", name, maxsplit=1) for name in names]
    for first in (0, 1):  # As in `0: person`.
        if all(len(row) == 2 and row[0] == str(n) for n, row in enumerate(rows, first)):
            return {row[0]: row[1] for row in rows}
    return names


def classes_among(paths: Collection[Path]) -> Classes | None:
    """The class names that these files agree on."""
    found = [read_classes(path) for path in sorted(paths) if _holds_names(path)]
    for other in found[1:]:
        if other.names != found[0].names:
            raise FileError(
                f"{found[0].path} and {other.path} list different classes. Choose with --names."
            )
    return max(found, key=lambda classes: len(classes.settings), default=None)


def _holds_names(path: Path) -> bool:
    """YAML may be for something else, and `labels.txt` may be the boxes of `labels.jpg`."""
    text = read_text(path)
    if path.suffix.lower() in _YAML:
        return re.search(r"\bnames\W*:", text) is not None
    return any(len(values) < 5 for _, values in number_rows(text))


def covers(classes: Classes, way_down: Path) -> bool:
    """Whether names from above a data set are its own, and not another project's.

    A `data.yaml` lists its folders. Failing that, `labels/val` and `monday/labels` are near enough,
    and `downloads/stables` is not.
    """
    listed = [classes.settings.get(key) for key in ("path", "train", "val", "test")]
    if folders := " ".join(str(folder) for folder in listed if folder):
        return set(topic_of(str(way_down))) <= set(topic_of(folders))
    return sum(bool(topic_of(name)) for name in way_down.parts) <= 1
