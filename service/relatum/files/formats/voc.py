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
    size = [file.content.findtext(f"size/{side}") for side in ("width", "height")]
    yield gather(None, file.name, map(_shape, file.content.iterfind("object")), size=size)


def _shape(item: Any) -> Shape:
    if not (label := item.findtext("name", "").strip()):
        raise ValueError("an <object> has no <name>")
    if (edges := item.find("bndbox")) is not None:
        box = [number(edges.findtext(edge), f"<{edge}>") for edge in _EDGES]
    elif points := [point for point in item.iterfind("polygon//*") if point.tag[0] in "xy"]:
        box = box_around([number(point.text, f"<{point.tag}>") for point in points])
    else:
        return LeftOut.without_box(label)
    score = item.findtext("score") or item.findtext("confidence") or "1"
    return {"label": label, "box": box, "score": number(score, "the score")}
