"""The counts that a server's workers show each other, so that limits hold for all together."""

from collections.abc import MutableSequence
from dataclasses import dataclass, fields
from typing import Any, Self


class Count:
    """A number for each worker. Each writes only its own, so none can die holding a lock."""

    def __init__(self, each: MutableSequence[int], worker: int) -> None:
        self.each, self._worker = each, worker

    @property
    def own(self) -> int:
        return self.each[self._worker]

    @own.setter
    def own(self, value: int) -> None:
        self.each[self._worker] = value

    @property
    def total(self) -> int:
        return sum(self.each)


@dataclass(frozen=True)
class Board:
    """One worker's view. Only its event loop writes to it, and the supervisor once it has died."""

    photos: Count
    """Requests in that lane, running or waiting."""
    light: Count
    body_bytes: Count
    connections: Count
    unhealthy: Count
    pid: Count
    """0 unless the worker is taking calls."""
    ticks: Count
    """It grows for as long as the worker's event loop turns."""

    @classmethod
    def size(cls, workers: int) -> int:
        return 8 * len(fields(cls)) * workers

    @classmethod
    def on(cls, memory: Any, worker: int) -> Self:
        """`memory` is a buffer of `size` bytes that all the workers share."""
        cells: Any = memoryview(memory).cast("B").cast("q")
        step = len(cells) // len(fields(cls))
        return cls(*(Count(cells[at : at + step], worker) for at in range(0, len(cells), step)))

    @classmethod
    def alone(cls) -> Self:
        return cls.on(bytearray(cls.size(1)), 0)

    @property
    def is_shared(self) -> bool:
        return len(self.pid.each) > 1

    def load(self) -> tuple[int, int]:
        """This worker's requests in hand, and its connections."""
        return self.photos.own + self.light.own, self.connections.own

    def least_load(self) -> tuple[int, int]:
        """The same for the idlest worker."""
        rows = zip(
            self.pid.each, self.photos.each, self.light.each, self.connections.each, strict=True
        )
        loads = ((photos + light, connections) for pid, photos, light, connections in rows if pid)
        return min(loads, default=(0, 0))

    def clear(self) -> None:
        for field in fields(self):
            getattr(self, field.name).own = 0
