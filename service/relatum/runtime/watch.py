"""Every call to a GPU passes through here, so that a failed or hung one cannot go unnoticed."""

import logging
import re
import traceback
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import TypeVar

from relatum.errors import DeviceError, OutOfMemory

log = logging.getLogger(__name__)

T = TypeVar("T")

STUCK_SECONDS = 60.0
"""A call that takes this long means that the device has hung."""
_NO_ROOM = re.compile("Available memory of|Failed to allocate memory|out of memory|ALLOC_FAILED")
"""In the words of ONNX Runtime's arena, CUDA and its libraries. The errors have no types."""


class Watch:
    """Any thread may call it."""

    def __init__(self, self_test: Callable[[], None]) -> None:
        self._self_test, self._has_failed = self_test, False
        self._started: dict[object, float] = {}

    @property
    def healthy(self) -> bool:
        oldest = min(self._started.copy().values(), default=monotonic())
        return not self._has_failed and monotonic() - oldest < STUCK_SECONDS

    def call(self, work: Callable[[], T]) -> T:
        """A call that finds no room is tried again, since the self-test frees what lies idle."""
        with suppress(OutOfMemory):
            return self._attempt(work)
        return self._attempt(work)

    def _attempt(self, work: Callable[[], T]) -> T:
        if not self.healthy:
            raise _failed()
        self._started[key := object()] = monotonic()
        try:
            return work()
        except Exception as error:
            traceback.clear_frames(error.__traceback__)  # They hold the call's tensors.
            self._test_device()
            if _NO_ROOM.search(str(error)):
                raise OutOfMemory(
                    "The GPU's memory is full (gpu_memory). Try again, or raise the limit."
                ) from error
            raise
        finally:
            del self._started[key]

    def _test_device(self) -> None:
        try:
            self._self_test()
        except Exception as error:
            if not _NO_ROOM.search(str(error)):
                self._has_failed = True
                log.exception("The inference device has failed its self-test.")
                raise _failed() from error


def _failed() -> DeviceError:
    return DeviceError("The inference device has failed. Restart the server.")
