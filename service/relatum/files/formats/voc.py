"""Reads Pascal VOC XML."""

from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError, parse

from relatum.errors import FileError

_EDGES = ("xmin", "ymin", "xmax", "ymax")


def read_voc(path: Path) -> dict[str, Any]:
    """Coordinates are taken as written. An object's parts are not objects."""
    try:
        root = parse(path).getroot()
        if root.tag != "annotation":
            raise ValueError(f"its root is <{root.tag}>, not <annotation>")
        fields: dict[str, Any] = {"objects": [_object(item) for item in root.findall("object")]}
        size = [round(float(root.findtext(f"size/{side}") or 0)) for side in ("width", "height")]
    except (ParseError, ValueError, LookupError, OverflowError) as error:
        raise FileError(f"{path} is not Pascal VOC XML: {error}.") from None
    return fields | {"image_size": size} if all(size) else fields  # Some tools write 0 by 0.


def _object(item: Element) -> dict[str, Any]:
    def text(path: str) -> str:
        if value := (item.findtext(path) or "").strip():
            return value
        raise ValueError(f"an <object> has no {path}")

    score = item.findtext("score") or item.findtext("confidence") or 1
    box = [float(text(f"bndbox/{edge}")) for edge in _EDGES]
    return {"label": text("name"), "box": box, "score": float(score)}
