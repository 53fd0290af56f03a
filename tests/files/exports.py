"""One set of labels, written as each tool writes it."""

import json
from dataclasses import dataclass

import numpy as np
from PIL import Image
from pycocotools import mask

from relatum.files.hints import Hints
from relatum.files.sources import open_data_set
from relatum.scene.boxes import to_xyxy
from tests.helpers import encoded

NAMES = ["person", "hat", "table", "cup"]
WIDTH, HEIGHT = 200, 100
JPEG = encoded(Image.new("RGB", (WIDTH, HEIGHT), "grey"), "JPEG")


@dataclass(frozen=True)
class Thing:
    label: str
    left: int
    top: int
    right: int
    bottom: int

    @property
    def number(self):
        return NAMES.index(self.label)

    @property
    def xyxy(self):
        return [self.left, self.top, self.right, self.bottom]

    @property
    def xywh(self):
        return [self.left, self.top, self.right - self.left, self.bottom - self.top]

    @property
    def cxcywh(self):
        return [(self.left + self.right) / 2, (self.top + self.bottom) / 2, *self.xywh[2:]]

    @property
    def diamond(self):
        x, y = self.cxcywh[:2]
        return [x, self.top, self.right, y, x, self.bottom, self.left, y]

    def runs(self):
        pixels = np.zeros((HEIGHT, WIDTH), np.uint8, order="F")
        pixels[self.top : self.bottom, self.left : self.right] = 1
        return {"size": [HEIGHT, WIDTH], "counts": mask.encode(pixels)["counts"].decode()}


WEARING = [Thing("person", 20, 20, 60, 90), Thing("hat", 30, 10, 50, 30)]
DRINKING = [Thing("cup", 150, 30, 170, 50), Thing("table", 100, 50, 190, 90)]
BOTH = {"a.jpg": WEARING, "b.jpg": DRINKING}


def fractions(values):
    return [value / (WIDTH, HEIGHT)[place % 2] for place, value in enumerate(values)]


def yolo(things, row=lambda thing, box, place: [thing.number, *box], separator=" "):
    rows = (row(thing, fractions(thing.cxcywh), place) for place, thing in enumerate(things, 1))
    return "".join(separator.join(map(str, values)) + "\n" for values in rows)


def voc(things):
    edges = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    objects = "".join(
        f"<object><name>{thing.label}</name><part><name>head</name></part>"
        f"<bndbox>{edges.format(*thing.xyxy)}</bndbox></object>\n"
        for thing in things
    )
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
    return f"<annotation>\n{size}\n{objects}</annotation>"


def coco(photos, shape=lambda thing: {"bbox": thing.xywh}):
    return {
        "images": [
            {"id": number, "file_name": name, "width": WIDTH, "height": HEIGHT}
            for number, name in enumerate(photos, 1)
        ],
        "categories": [{"id": number, "name": name} for number, name in enumerate(NAMES, 1)],
        "annotations": [
            {"image_id": number, "category_id": thing.number + 1} | shape(thing)
            for number, things in enumerate(photos.values(), 1)
            for thing in things
        ],
    }


def write(folder, files):
    """A list of photos' names under the key `photos`; text, bytes or JSON under any other."""
    files = dict(files)
    files |= dict.fromkeys(files.pop("photos", ()), JPEG)
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def things_in(scene):
    fields = scene.fields
    scale = np.array([WIDTH, HEIGHT] * 2) if fields.get("normalized") else 1
    boxes = np.array([item["box"] for item in fields["objects"]]).reshape(-1, 4)
    xyxy = (to_xyxy(boxes, fields.get("box_format", "xyxy")) * scale).round().astype(int).tolist()
    return [Thing(item["label"], *box) for item, box in zip(fields["objects"], xyxy, strict=True)]


def scenes_in(folder, source=".", **hints):
    paths = {name: folder / hints[name] for name in ("photos", "names") if name in hints}
    with open_data_set(folder / source, Hints(**hints | paths)) as data:
        return list(data.scenes())


def read(folder, source=".", **hints):
    """Each photo's things by its path, and each fault by its scene's id."""
    return {
        scene.id if scene.fault else scene.photo.relative_to(folder).as_posix(): scene.fault
        or things_in(scene)
        for scene in scenes_in(folder, source, **hints)
    }
