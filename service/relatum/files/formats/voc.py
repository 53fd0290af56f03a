"""Pascal VOC: an XML file for each photo."""

from collections.abc import Iterator
from typing import Any

from relatum.files.reading import LabelFile, Reading
from relatum.files.scenes import LeftOut, SceneEntry, Shape, box_around, gather, number

_EDGES = ("xmin", "ymin", "xmax", "ymax")


def recognises(root: Any) -> bool:
    return bool(root.tag == "annotation")


def read(file: LabelFile, _: Reading) -> Iterator[SceneEntry]:
    """Coordinates are taken as written. An object's parts are not objects."""
    size = _texts(file.content.find("size"))
    shapes = map(_shape, file.content.iterchildren("object"))
    yield gather(None, file.name, shapes, size=(size.get("width"), size.get("height")))


def _shape(item: Any) -> Shape:
    texts = _texts(item)
    if not (label := texts.get("name")):
        raise ValueError("an <object> has no <name>")
    if "bndbox" in texts:
        edges = _texts(next(item.iterchildren("bndbox")))
        box = [number(edges.get(edge), edge) for edge in _EDGES]
    elif points := [point for point in item.iterfind("polygon//*") if point.tag[0] in "xy"]:
        box = box_around([number(point.text, point.tag) for point in points])
    else:
        return LeftOut.without_box(label)
    score = texts.get("score") or texts.get("confidence") or "1"
    return {"label": label, "box": box, "score": number(score, "the score")}


def _texts(parent: Any) -> dict[str, str]:
    return {} if parent is None else {child.tag: (child.text or "").strip() for child in parent}
