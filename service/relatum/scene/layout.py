"""Checks a request's boxes against its frame, and brings them to one convention."""

import numpy as np

from relatum.arrays import Array, Floats
from relatum.contract import Notice, Request
from relatum.errors import InvalidRequest, quote
from relatum.scene.boxes import sides, to_xyxy
from relatum.scene.photo import Photo

_THINNEST = 1e-6
"""As a fraction of the frame. Anything thinner is a line once it is float32."""


def frame_of(request: Request, photo: Photo | None) -> tuple[tuple[int, int], list[Notice]]:
    """The width and height of the frame that the boxes are in."""
    if request.image_size is None:
        if photo is None:
            raise InvalidRequest("image_size", "Without an image, send [width, height].")
        return photo.size, []
    width, height = request.image_size
    if photo is None or _same_shape((width, height), photo.size):
        return (width, height), []
    message = (
        f"image_size is {width}x{height}, but the upright image is "
        f"{photo.size[0]}x{photo.size[1]}, another shape. Each axis was scaled separately."
    )
    return (width, height), [Notice(code="aspect_mismatch", field="image_size", message=message)]


def _same_shape(a: tuple[int, int], b: tuple[int, int]) -> bool:
    """True if one is a thumbnail of the other, give or take a pixel of rounding."""
    return abs(a[0] * b[1] - a[1] * b[0]) <= max(*a, *b)


def read_boxes(request: Request, size: tuple[int, int]) -> tuple[Floats, Array, list[Notice]]:
    """Boxes as clipped `xyxy` fractions of the frame `[n, 4]`, and which have any area `[n]`."""
    objects = request.objects or []
    sent = np.array([item.box for item in objects], dtype=np.float64).reshape(-1, 4)
    if not request.normalized and _look_like_fractions(sent, size):
        raise InvalidRequest(
            "normalized",
            f"Every box lies within the first pixel of a {size[0]}x{size[1]} frame. "
            "If they are fractions of the frame, set normalized to true.",
        )
    xyxy = to_xyxy(np.minimum(np.maximum(sent, -1e12), 1e12), request.box_format)
    if not request.normalized:
        xyxy = xyxy / (*size, *size)
    clipped = np.minimum(np.maximum(xyxy, 0), 1)
    has_area = np.minimum(*sides(clipped).T) >= _THINNEST
    if has_area.all():
        return clipped.astype(np.float32), has_area, []
    _refuse(
        request,
        sides(xyxy).min(axis=1) < 0,
        f"has a negative width or height when read as {request.box_format}. Check box_format.",
    )
    outside = (xyxy[:, :2] > 1) | (xyxy[:, 2:] < 0) | ((sides(clipped) == 0) & (sides(xyxy) > 0))
    _refuse(
        request,
        outside.any(axis=1),
        f"lies wholly outside the {size[0]}x{size[1]} frame. "
        "Check image_size, box_format and normalized.",
    )
    notices = [
        Notice(
            code="empty_box",
            field=f"objects[{index}].box",
            message=f"{_name(request, index)} has no width or no height, and was left out.",
        )
        for index in np.flatnonzero(~has_area)
    ]
    return clipped.astype(np.float32), has_area, notices


def _look_like_fractions(sent: Floats, size: tuple[int, int]) -> bool:
    # Detectors' fractions poke a little out of the frame, just as their pixels do.
    return max(size) > 8 and bool(0 < np.abs(sent).max(initial=0) < 1.5)


def _refuse(request: Request, wrong: Array, reason: str) -> None:
    if request.objects and wrong.any():
        index = int(wrong.argmax())
        raise InvalidRequest(f"objects[{index}].box", f"{_name(request, index)} {reason}")


def _name(request: Request, index: int | np.integer) -> str:
    label = (request.objects or [])[index].label
    return f"The box of {quote(label)}" if label else "The box"
