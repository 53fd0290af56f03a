"""What a store of cameras' memories does."""

from collections.abc import Mapping
from typing import Protocol

from relatum.arrays import Array
from relatum.contract.camera import Term
from relatum.errors import LimitExceeded

FORMAT_VERSION = 1


class Store(Protocol):
    """Any thread may call it. A failure to reach the storage is a `StoreError`."""

    def read(self, camera: str, term: Term) -> Array:
        """A bank's entries, in no order."""

    def write(self, camera: str, frame: Mapping[Term, Array]) -> None:
        """Add one frame to both banks at once, in place of any copy of it, and drop the frames
        that no longer fit: those beyond its `horizon`, and then the oldest."""

    def delete(self, camera: str) -> bool:
        """Forget a camera. False if there was nothing to forget."""

    def close(self) -> None: ...


def too_many_cameras(limit: int) -> LimitExceeded:
    return LimitExceeded(
        "camera.id",
        f"There is already memory for {limit} cameras (max_cameras). "
        "Delete one with DELETE /v1/cameras/{id}, or raise the limit.",
    )
