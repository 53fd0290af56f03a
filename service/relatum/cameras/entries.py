"""What is remembered of a box, and which memories a frame attends to.

`ENTRY` is a stored format. Training selects memories through the same functions.
"""

import hashlib
from time import time as clock

import numpy as np

from relatum.arrays import Array, Floats
from relatum.contract.camera import Term
from relatum.scene.scene import Scene

FEATURES = 64
ENTRY = np.dtype(
    [
        ("model", "<u8"),
        ("frame", "<u8"),
        ("time", "<f8"),
        ("xyxy", "<f4", 4),
        ("score", "<f4"),
        ("features", "<f2", FEATURES),
    ]
)
CAPACITY: dict[Term, int] = {"short": 1000, "long": 8500}
"""Entries to a camera."""
BOXES_KEPT: dict[Term, int] = {"short": 50, "long": 4}
"""A frame's most confident boxes."""
SHORT_FRAMES, SHORT_SECONDS = 4, 60
"""The short-term window: the frame itself, and the nearest others within this time."""


def fingerprint(*parts: bytes) -> int:
    return int.from_bytes(hashlib.sha256(b"\0".join(parts)).digest()[:7])


def entries_of(scene: Scene, features: Floats, model: int, time: float) -> Array:
    """An entry for each object. The same photo at the same time is the same frame."""
    assert scene.photo is not None
    entries = np.zeros(len(features), ENTRY)
    entries["model"], entries["time"] = model, time
    entries["frame"] = fingerprint(f"{model} {time!r}".encode(), scene.photo.data)
    entries["xyxy"], entries["score"] = scene.xyxy, scene.confidences
    entries["features"] = features
    return entries


def horizon(time: float) -> float:
    """When a frame of this time is stored, any frame dated after this has a wrong clock.

    A full bank drops those first. They would never grow old, and would crowd out the true ones.
    """
    return max(time, clock()) + SHORT_SECONDS


def kept(frame: Array, term: Term) -> Array:
    """What a bank keeps of a frame's entries."""
    return frame[np.argsort(-frame["score"], kind="stable")[: BOXES_KEPT[term]]]


def recalled(bank: Array, frame: Array, term: Term) -> Array:
    """Which of a bank's entries a frame attends to: bool `[entries]`.

    Another model's features mean nothing here, and a retried frame must not meet itself.
    """
    usable: Array = (bank["model"] == frame["model"][0]) & (bank["frame"] != frame["frame"][0])
    if term == "long":
        return usable
    gaps = np.abs(bank["time"] - frame["time"][0])
    near = usable & (gaps <= SHORT_SECONDS)
    frames, firsts = np.unique(bank["frame"][near], return_index=True)
    nearest = frames[np.argsort(gaps[near][firsts], kind="stable")[:SHORT_FRAMES]]
    return np.isin(bank["frame"], nearest)


def graph_inputs(entries: Array, now: float) -> Floats:
    """float32 `[n, FEATURES + 7]`: features, box, score, seconds from `now`, and time of day."""
    columns = np.empty((len(entries), FEATURES + 7), np.float32)
    columns[:, :FEATURES] = entries["features"]
    columns[:, FEATURES:-3] = entries["xyxy"]
    columns[:, -3] = entries["score"]
    columns[:, -2] = entries["time"] - now
    columns[:, -1] = entries["time"] % 86_400 / 86_400
    return columns
