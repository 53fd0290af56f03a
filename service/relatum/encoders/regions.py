"""Regions of a feature map in, vectors in the text's space out, by the trunk's own pooling head."""

import numpy as np

from relatum.arrays import Floats, Indices
from relatum.bundle.bundle import Bundle
from relatum.encoders.shared import Encoders
from relatum.runtime.session import Tensor
from relatum.scene.boxes import FRAME, union

CELLS = 14
REGIONS = ("subject", "object", "union", "contact", "window")


def regions_of(boxes: Floats) -> Floats:
    """Pairs' boxes `[m, 2, 4]` to their `REGIONS` `[m, 5, 4]`, all in fractions of a window.

    The contact zone is where two boxes overlap, or else the gap between them, and a cell around.
    """
    subject, object_ = boxes[:, 0], boxes[:, 1]
    low, high = boxes[..., :2].max(axis=1), boxes[..., 2:].min(axis=1)
    contact = np.hstack([np.minimum(low, high) - 1 / CELLS, np.maximum(low, high) + 1 / CELLS])
    window = FRAME.repeat(len(boxes), axis=0)
    return np.stack([subject, object_, union(subject, object_), contact, window], axis=1)


class RegionEncoder:
    def __init__(self, bundle: Bundle, key: str, encoders: Encoders) -> None:
        self._pooling = encoders.session(bundle, key, "regions")

    def encode(self, maps: Tensor, map_rows: Indices, boxes: Floats) -> Floats:
        """`[m, 5, width]`, for pairs `[m, 2, 4]` of which the i-th lies in `maps[map_rows[i]]`."""
        regions, vectors, rows = regions_of(boxes), [], []
        for map_row in np.unique(map_rows):
            rows.append(own := np.flatnonzero(map_rows == map_row))
            distinct, places = np.unique(regions[own].reshape(-1, 4), axis=0, return_inverse=True)
            (pooled,) = self._pooling.run(
                maps=maps, map_row=map_row[None], log_coverage=_log_coverage(distinct)
            )
            vectors.append(pooled[places.reshape(len(own), -1)])
        return np.concatenate(vectors)[np.concatenate(rows).argsort()]

    def of_objects(self, frame_map: Tensor, xyxy: Floats) -> Floats:
        """The same for single boxes `[n, 4]` in the whole frame, each paired with itself."""
        return self.encode(frame_map, np.zeros(len(xyxy), np.int64), np.stack([xyxy] * 2, axis=1))


def _log_coverage(xyxy: Floats) -> Floats:
    """`[n, cells * cells]`, row by row. Added to attention's logits, it keeps them to the box."""
    edges, scaled = np.arange(CELLS, dtype=np.float32), CELLS * xyxy[..., None]
    covered = np.minimum(scaled[:, 2:], edges + 1) - np.maximum(scaled[:, :2], edges)
    columns, rows = np.log(covered.clip(min=1e-15)).transpose(1, 0, 2)
    return np.asarray((rows[:, :, None] + columns[:, None]).reshape(len(xyxy), -1), np.float32)
