"""From tracked boxes to events. `Watcher` is the part for a live stream, and needs no extra."""

from relatum.video.events import Event, Track
from relatum.video.watcher import Watcher

__all__ = ["Event", "Track", "Watcher"]
