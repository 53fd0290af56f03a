"""Draws tracks and what they are doing over one frame of a clip."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from PIL import Image

from relatum.arrays import Floats
from relatum.render.pen import INK, PAPER, Pen, lettering
from relatum.render.placement import Placer, caption_spots, curve, label_spots

ALARM = "#d9262c"
MOST_ARROWS = 30
"""More would be unreadable."""


class Mark(NamedTuple):
    xyxy: Floats
    """Fractions of the frame."""
    name: str
    colour: str
    alarm: str = ""


def draw_overlay(
    image: Image.Image, marks: list[Mark], arrows: Mapping[tuple[int, int], str]
) -> None:
    """`arrows` has a caption for pairs of places in `marks`, the most important first."""
    size = max(13, round(max(image.size) / 60))
    pen, placer = Pen(image, size), Placer(image.size)
    boxes = [mark.xyxy.clip(0, 1) * (np.array(image.size * 2) - 1) for mark in marks]
    for mark, box in zip(marks, boxes, strict=True):
        pen.box(box, ALARM if mark.alarm else mark.colour)
    arcs = {(a, b): curve(boxes[a], boxes[b], 9 * size, 0) for a, b in [*arrows][:MOST_ARROWS]}
    for (first, second), arc in arcs.items():
        pen.arrow(arc, marks[first].colour, marks[second].colour)
    for mark, box in zip(marks, boxes, strict=True):
        mask = lettering(f"{mark.name}: {mark.alarm}" if mark.alarm else mark.name, size)
        spot = placer.place(mask.size, label_spots(box, mask.size))
        pen.caption(mask, spot, *((ALARM, PAPER) if mark.alarm else (mark.colour, INK)))
    for pair, arc in arcs.items():
        mask = lettering(arrows[pair], size)
        spot = placer.place(mask.size, caption_spots(arc, mask.height))
        pen.caption(mask, spot, INK, PAPER, marks[pair[0]].colour)
