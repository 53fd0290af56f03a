"""Box arithmetic. Arrays are `[..., 4]`, and `xyxy` unless a name says otherwise."""

import numpy as np

from relatum.arrays import Floats, Indices
from relatum.contract import BoxFormat

FRAME = np.array([[0, 0, 1, 1]], np.float32)
"""The whole frame, as a list of one box."""


def to_xyxy(boxes: Floats, box_format: BoxFormat) -> Floats:
    first, second = boxes[..., :2], boxes[..., 2:]
    if box_format == "xywh":
        return np.concatenate([first, first + second], axis=-1)
    if box_format == "cxcywh":
        return np.concatenate([first - second / 2, first + second / 2], axis=-1)
    return boxes


def from_xyxy(xyxy: Floats, box_format: BoxFormat) -> Floats:
    if box_format == "xywh":
        return np.concatenate([xyxy[..., :2], sides(xyxy)], axis=-1)
    if box_format == "cxcywh":
        return np.concatenate([centres(xyxy), sides(xyxy)], axis=-1)
    return xyxy


def sides(xyxy: Floats) -> Floats:
    """Widths and heights, `[..., 2]`."""
    return xyxy[..., 2:] - xyxy[..., :2]


def centres(xyxy: Floats) -> Floats:
    return (xyxy[..., :2] + xyxy[..., 2:]) / 2


def areas(xyxy: Floats) -> Floats:
    return (xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1])


def union(a: Floats, b: Floats) -> Floats:
    """The smallest box around both."""
    low, high = np.minimum(a[..., :2], b[..., :2]), np.maximum(a[..., 2:], b[..., 2:])
    return np.concatenate([low, high], axis=-1)


def iou(a: Floats, b: Floats) -> Floats:
    """Intersection over union, `[...]`. The two arguments broadcast."""
    overlap = np.maximum(np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2]), 0)
    shared = overlap[..., 0] * overlap[..., 1]
    return np.asarray(shared / np.maximum(areas(a) + areas(b) - shared, 1e-12))


def within(xyxy: Floats, window: Floats) -> Floats:
    """A box as fractions of a window."""
    return (xyxy - np.tile(window[..., :2], 2)) / np.tile(sides(window), 2)


def whole_pixels(xyxy: Floats, size: tuple[int, int]) -> Indices:
    """Fractions of a frame as its nearest pixels, at least one wide and high."""
    pixels = np.rint(xyxy * (*size, *size)).astype(np.int64)
    start = np.minimum(pixels[..., :2], np.array(size) - 1)
    return np.concatenate([start, np.maximum(pixels[..., 2:], start + 1)], axis=-1)
