"""Chooses the window of the photo in which each pair is read.

A pair that spans only a few cells of the whole frame's grid gets a closer window, which nearby
pairs share. Windows follow from the boxes alone, so no option of a request changes a score.
"""

import numpy as np

from relatum.arrays import Floats, Indices
from relatum.scene.boxes import FRAME, centres, sides, union

MARGIN = 1.25
"""A window's side, over the longer side of the pair that it is made for."""
SHARING = 2.2
"""A pair shares a window that is up to this many times the one that it would choose."""
WIDEST = 0.42
"""A window wider than this share of the frame shows too little more to be worth a pass."""
LEAST_PIXELS = 88
"""Of the photo, along a window's side."""
FARTHEST = 3.0
"""A pair that spans more than this many times its larger box gets no window made for it."""
MOST_WINDOWS = 32
"""A crowd that needs more gets wider ones."""


def plan_windows(
    xyxy: Floats, frame: tuple[int, int], photo: tuple[int, int]
) -> tuple[Floats, Indices]:
    """The windows `[w, 4]`, the whole frame first, and each pair's row in them `[n, n]`.

    Boxes `[n, 4]` and windows are fractions of the frame. Windows are square in the caller's
    `frame`, which the `photo` may be a squashed copy of.
    """
    scale = np.array(frame) / np.sqrt(frame[0] * frame[1])
    first, second = np.triu_indices(len(xyxy), 1)
    unions = union(xyxy[first], xyxy[second])
    spans, own = (sides(unions) * scale).max(axis=1), (sides(xyxy) * scale).max(axis=1)
    is_near = spans <= FARTHEST * np.maximum(own[first], own[second])
    wanted = np.maximum(MARGIN * spans, LEAST_PIXELS * (scale / photo).max())
    small = np.flatnonzero(wanted <= WIDEST)
    small = small[np.lexsort((*unions[small].T, -wanted[small]))]  # Not the order of the boxes.
    unions, wanted, is_near = unions[small], wanted[small], is_near[small]
    while (found := _cover(unions, wanted, is_near, scale)) is None:
        wanted = 1.5 * np.maximum(wanted, wanted[is_near].mean())
    window_of = np.zeros((len(xyxy), len(xyxy)), np.int64)
    window_of[first[small], second[small]] = found[1]
    return found[0], window_of + window_of.T


def _cover(
    unions: Floats, wanted: Floats, is_near: Indices, scale: Floats
) -> tuple[Floats, Indices] | None:
    """Make a window for the largest pair that has none, until all have. None if too many."""
    windows, rows = [FRAME[0]], np.zeros(len(unions), np.int64)
    while (waiting := np.flatnonzero(is_near & (rows == 0) & (wanted <= WIDEST))).size:
        if len(windows) > MOST_WINDOWS:
            return None
        seed = waiting[0]
        size = np.minimum(wanted[seed] / scale, 1)
        low = (centres(unions[seed]) - size / 2).clip(0, 1 - size)
        is_inside = ((unions[:, :2] >= low - 1e-6) & (unions[:, 2:] <= low + size + 1e-6)).all(1)
        suits = ~is_near | (SHARING * wanted >= wanted[seed])
        rows[is_inside & suits & (rows == 0)] = len(windows)
        windows.append(np.concatenate([low, low + size]))
    return np.array(windows, np.float32), rows


def finest_of(windows: Floats) -> Floats:
    """The width and height to decode the photo for, before it is read in any closer window.

    It is twice the least of them, since the encoder loses nothing at half its resolution.
    """
    return np.asarray(np.minimum(2 * sides(windows).min(axis=0), 1))
