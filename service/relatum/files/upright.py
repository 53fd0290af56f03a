"""Labelling tools that ignore EXIF state a photo's size as it is stored, lying on its side.

Some of them draw their boxes on the upright photo all the same, and some on the stored one.
A request's boxes are always in the upright frame.
"""

import io
import math
from dataclasses import replace

import numpy as np
from PIL import ExifTags, Image

from relatum.arrays import Floats
from relatum.contract import parse_request
from relatum.errors import InvalidRequest
from relatum.files.hints import BoxFrame
from relatum.files.scenes import SceneEntry
from relatum.scene.boxes import from_xyxy, to_xyxy
from relatum.scene.photo import Photo

_ANY_SIZE = 2**40
_SLACK = 1.02
"""Boxes poke a little out of the frame that they were drawn in."""


def made_upright(scene: SceneEntry, image: bytes, box_frame: BoxFrame | None) -> SceneEntry:
    """The scene in its upright photo's frame. One that is wrong in other ways is left alone."""
    if "image_size" not in scene.fields:
        return scene
    try:
        (width, height), size = Photo(image, _ANY_SIZE).size, scene.fields["image_size"]
        if _is_shaped(size, width, height) or not _is_shaped(size, height, width):
            return scene
        request = parse_request(scene.fields)
    except InvalidRequest:
        return scene
    objects, upright = scene.fields["objects"], size[::-1]
    boxes = np.array([item["box"] for item in objects], float).reshape(-1, 4)
    xyxy = to_xyxy(boxes, request.box_format)
    box_frame = box_frame or _frame_that_fits(xyxy, size)
    orientation = Image.open(io.BytesIO(image)).getexif().get(ExifTags.Base.Orientation)
    if box_frame == "upright":
        return replace(scene, fields=scene.fields | {"image_size": upright})
    if box_frame == "stored" and orientation in (5, 6, 7, 8):
        boxes = from_xyxy(_turned(xyxy, upright, orientation), request.box_format)
        objects = [item | {"box": box} for item, box in zip(objects, boxes.tolist(), strict=True)]
        return replace(scene, fields=scene.fields | {"image_size": upright, "objects": objects})
    advice = (
        "Pass --box-frame upright if the boxes were drawn on the photo as you see it, "
        "or --box-frame stored if the tool ignored its EXIF rotation"
        if box_frame is None
        else "The photo has been rotated since it was labelled"
    )
    return scene.failed(
        f"the labels are for a photo of {size[0]}x{size[1]}, and upright it is {width}x{height}. "
        + advice
    )


def _is_shaped(size: list[int], width: int, height: int) -> bool:
    return math.isclose(size[0] * height, size[1] * width, rel_tol=0.01)


def _frame_that_fits(xyxy: Floats, stored: list[int]) -> BoxFrame | None:
    if not len(xyxy):
        return "upright"
    reach = xyxy[:, 2:].max(axis=0) / _SLACK
    fits_stored, fits_upright = (bool((reach <= size).all()) for size in (stored, stored[::-1]))
    return None if fits_stored == fits_upright else "stored" if fits_stored else "upright"


def _turned(xyxy: Floats, upright: list[int], orientation: int) -> Floats:
    """Each of EXIF's sideways orientations swaps the axes, and then mirrors some of them."""
    turned = xyxy[:, [1, 0, 3, 2]]
    if orientation in (6, 7):
        turned[:, [0, 2]] = upright[0] - turned[:, [2, 0]]
    if orientation in (7, 8):
        turned[:, [1, 3]] = upright[1] - turned[:, [3, 1]]
    return turned
