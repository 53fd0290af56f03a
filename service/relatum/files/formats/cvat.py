"""CVAT's own XML, for photos or for the frames of a video."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from relatum.files.reading import LabelFile, Reading
from relatum.files.scenes import LeftOut, SceneEntry, Shape, box_around, gather, number, turned_box


def recognises(root: Any) -> bool:
    return root.tag == "annotations" and any(child.tag in ("image", "track") for child in root)


def read(file: LabelFile, reading: Reading) -> Iterator[SceneEntry]:
    for image in file.content.iterfind("image"):
        subset, size = image.get("subset", "default"), (image.get("width"), image.get("height"))
        name = f"{subset}/{image.get('name')}".removeprefix("default/").lstrip("/")
        shapes = (_shape(item, item.get("label")) for item in image if item.tag != "tag")
        yield gather(name, f"{file.name}, image {name}", shapes, name, size)
    frames = defaultdict(list)
    for item in file.content.xpath("track/*[@frame >= 0][not(@outside = 1)]"):
        frames[int(float(item.get("frame"))) + 1].append(item)
    if frames:
        yield from reading.clip(file, {n: map(_tracked, items) for n, items in frames.items()})


def _tracked(item: Any) -> Shape:
    track = item.getparent()
    shape = _shape(item, track.get("label"))
    return shape | {"id": int(track.get("id", ""))} if isinstance(shape, dict) else shape


def _shape(item: Any, label: str | None) -> Shape:
    def values(*names: str) -> list[float]:
        return [number(item.get(name), f"{name} of a <{item.tag}>") for name in names]

    turn = number(item.get("rotation", "0"), "a rotation")
    match item.tag:
        case "box":
            left, top, right, bottom = box = values("xtl", "ytl", "xbr", "ybr")
            if turn:
                centre = (left + right) / 2, (top + bottom) / 2
                box = turned_box(centre, (right - left, bottom - top), turn)
        case "ellipse":
            size = [2 * radius for radius in values("rx", "ry")]
            box = turned_box(values("cx", "cy"), size, turn, is_ellipse=True)
        case "polygon":
            points = re.split("[,;]", item.get("points", ""))
            box = box_around([number(value, "a point of a <polygon>") for value in points])
        case "mask":
            left, top, width, height = values("left", "top", "width", "height")
            box = [left, top, left + width, top + height]
        case _:
            return LeftOut.without_box(label)
    return {"label": label, "box": box}
