"""Class names for detectors' files that hold only numbers."""

from pathlib import Path
from typing import Any

import yaml

from relatum.errors import FileError
from relatum.files.text import open_text, read_json

Classes = dict[str, str]
"""Names by class number, as text."""


def read_classes(path: Path) -> Classes:
    """From a YOLO `data.yaml`, a COCO file's categories, or a text file with a name a line."""
    if path.suffix.lower() == ".json":
        return _numbered(read_json(path), path)
    with open_text(path) as file:
        text = file.read()
    if path.suffix.lower() not in (".yaml", ".yml"):
        names = [line.strip() for line in text.rstrip().splitlines()]
        if "" in names:
            raise FileError(
                f"{path}, line {names.index('') + 1} is blank, so the numbers of the classes "
                "after it are unclear. Remove the line, or give it a name."
            )
        return _numbered(names, path)
    try:
        return _numbered(yaml.load(text, yaml.BaseLoader), path)  # Every value stays text.
    except yaml.YAMLError as error:
        raise FileError(f"{path} is not YAML: {error}") from None


def _numbered(content: Any, path: Path) -> Classes:
    if isinstance(content, dict):
        content = content.get("names", content.get("categories", content))
    if isinstance(content, list):
        content = dict(
            (item.get("id"), item.get("name")) if isinstance(item, dict) else (number, item)
            for number, item in enumerate(content)
        )
    if not (isinstance(content, dict) and all(isinstance(name, str) for name in content.values())):
        raise FileError(f"{path} holds no class names: expected `names` or `categories`.")
    return {str(number): name for number, name in content.items()}
