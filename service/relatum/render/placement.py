"""Finds room for arrows and captions, so that a crowded picture stays readable."""

import numpy as np

from relatum.arrays import Floats
from relatum.scene.boxes import centres, sides

CURVE_POINTS = 21


class Placer:
    """Puts each caption at the first of its candidate spots that covers the least."""

    def __init__(self, size: tuple[int, int]) -> None:
        self._size = np.array(size)
        self._taken = np.zeros((0, 4))
        self.clashes = 0
        """How many captions found no clear spot."""

    def place(self, size: tuple[float, float], spots: Floats) -> Floats:
        """`xyxy` for a caption of this size, centred on one of `spots` `[n, 2]`, best first."""
        low = np.clip(spots - np.array(size) / 2, 0, np.maximum(self._size - size, 0))
        boxes = np.concatenate([low, low + size], axis=1)
        overlap = np.minimum(boxes[:, None, 2:], self._taken[:, 2:]) + 2
        overlap -= np.maximum(boxes[:, None, :2], self._taken[:, :2])
        covered = overlap.clip(min=0).prod(axis=2).sum(axis=1)
        chosen: Floats = boxes[covered.argmin()]
        self.clashes += bool(covered.min())
        self._taken = np.vstack([self._taken, chosen])
        return chosen


def label_spots(xyxy: Floats, size: tuple[float, float]) -> Floats:
    """At a box's corners, the top left first, and then beside it."""
    (left, top, right, bottom), (half_width, half_height) = xyxy, np.array(size) / 2
    rows = (top - half_height, top + half_height, bottom - half_height, bottom + half_height)
    corners = [(x, y) for y in rows for x in (left + half_width, right - half_width)]
    return np.array(
        corners + [(x, y) for y in rows[1:3] for x in (right + half_width, left - half_width)]
    )


def curve(subject: Floats, object_: Floats, shortest: float, repeat: int) -> Floats:
    """Points `[CURVE_POINTS, 2]` of an arc between two boxes.

    It bends to its own left, so a pair and its reverse never coincide, and further with each
    `repeat` of the same pair.
    """
    start, end = centres(subject), centres(object_)
    if (gap := float(np.linalg.norm(end - start))) < shortest:
        # Nested boxes have close centres, so the larger one's end moves away within its box.
        direction = (end - start) / gap if gap > 1 else np.array([0.0, 1.0])
        if sides(subject).prod() >= sides(object_).prod():
            start = np.clip(end - direction * shortest, subject[:2], subject[2:])
        else:
            end = np.clip(start + direction * shortest, object_[:2], object_[2:])
    across = (end - start)[::-1] * (1, -1)
    control = (start + end) / 2 + across * (0.18 + 0.25 * repeat)
    t = np.linspace(0, 1, CURVE_POINTS)[:, None]
    return np.asarray((1 - t) ** 2 * start + 2 * t * (1 - t) * control + t**2 * end)


def caption_spots(points: Floats, height: float) -> Floats:
    """Along an arc from its middle outwards, and then above and below it."""
    along = points[[10, 8, 12, 6, 14, 4]]
    return np.concatenate(
        [along + np.array([0, rows * height]) for rows in (0, -1.1, 1.1, -2.2, 2.2)]
    )


def arrowhead(points: Floats, length: float) -> Floats:
    """A triangle `[3, 2]` at the end of an arc."""
    heading = points[-1] - points[-3]
    heading = heading / max(float(np.linalg.norm(heading)), 1e-6) * length
    across = heading[::-1] * (0.45, -0.45)
    tip = points[-1] + heading * 0.3
    return np.array([tip, tip - heading + across, tip - heading - across])
