"""Gives ids to boxes that have none, through ByteTrack as Roboflow's `trackers` has it."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from relatum.contract import Object
from relatum.errors import SetupError
from relatum.scene.kinds import is_a

if TYPE_CHECKING:
    from supervision import Detections

FAMILIES = ("person", "vehicle", "animal", "furniture", "bag")
"""A track's label may change within one of these, as from `car` to `truck`."""
_SIDE = 1000
"""The tracker's noise is set for pixels, so fractions are scaled to a frame this large."""
_INSTANT = 1e-6


class Tracker:
    def __init__(self, sure: float, gap: float, step: float) -> None:
        """Only a box that scores `sure` starts a track.

        With frames `step` seconds apart, a track outlasts a loss of `gap` seconds, or of one frame.
        """
        try:
            from trackers import ByteTrackTracker  # Slow to import, and needless given ids.
        except ImportError as error:
            raise SetupError(
                f"The tracker cannot be loaded ({error}). Install Relatum with the extra [video]. "
                "On Debian or Ubuntu, its OpenCV also needs: apt install libgl1 libglib2.0-0"
            ) from None
        self._sure = sure
        self._families: dict[str | None, int] = {}
        self._tracker = ByteTrackTracker(
            lost_track_buffer=math.ceil(30 * (gap + 2 * step)),  # In frames at 30 a second.
            track_activation_threshold=sure,
            high_conf_det_threshold=sure,
        )

    def update(self, time: float, objects: Sequence[Object]) -> list[Object]:
        """The same objects, with boxes as `xyxy` fractions. Faint ones may get no id."""
        from supervision import Detections

        # Each family lies apart from the others, so that no rider takes over a horse's track.
        shifts = np.array([2 * self._family(item.label) for item in objects]).reshape(-1, 1)
        boxes = np.array([item.box for item in objects]).reshape(-1, 4).clip(0, 1)
        found = Detections(
            xyxy=(boxes + shifts * (1, 0, 1, 0)) * _SIDE,
            confidence=np.array([item.score for item in objects]),
            class_id=np.arange(len(objects)),
        )
        found = found.select(np.array([item.score >= self._sure / 3 for item in objects], bool))
        ids = self._ids(found, time)
        if any(item.score >= self._sure and n not in ids for n, item in enumerate(objects)):
            ids = self._ids(found, time + _INSTANT)  # ByteTrack names a track at its second box.
        return [item.model_copy(update={"id": ids.get(n)}) for n, item in enumerate(objects)]

    def _ids(self, found: "Detections", time: float) -> dict[int, int]:
        """From 1, by each object's place."""
        tracked = self._tracker.update(found, timestamp=time)
        assert tracked.class_id is not None and tracked.tracker_id is not None
        pairs = zip(tracked.class_id.tolist(), tracked.tracker_id.tolist(), strict=True)
        return {place: track + 1 for place, track in pairs if track >= 0}

    def _family(self, label: str | None) -> int:
        family = next((kind for kind in FAMILIES if is_a(label, kind)), label)
        return self._families.setdefault(family, len(self._families))
