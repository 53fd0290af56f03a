"""What a request may spend: time of its own, and turns at what all requests share."""

import math
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import monotonic, perf_counter

from relatum.errors import Cancelled, DeadlineExceeded

_BUSY = "The server is busy. Try again, or raise its deadline."
_FEWER_PAIRS = "Lower top_k, raise min_score or send fewer objects."
_ADVICE = dict.fromkeys(("pairs", "heads", "rank", "answer"), _FEWER_PAIRS) | {
    "text": "Send fewer uncommon labels and predicates, or send it again: those read are kept.",
    "decode": "Send a smaller photo, with image_size set to the original's.",
    "detect": "Send objects, so that none need be detected.",
}
"""For a request that ran out of time, by the stage that took the most of it."""


@dataclass
class Budget:
    deadline: float = math.inf
    """On the `time.monotonic` clock."""
    request_id: str = ""
    cancelled: bool = False
    """Any thread may set this; the work stops at its next `check`."""
    seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """Time spent in each stage, less that in any stage within it."""
    crops_computed: int = 0
    crops_pruned: int = 0
    """Ordered pairs that needed no backbone pass of their own."""

    def check(self) -> None:
        """Raise if the answer is no longer wanted."""
        if self.cancelled:
            raise Cancelled("The caller hung up.")
        if monotonic() > self.deadline:
            raise DeadlineExceeded(f"The request passed its deadline. {self._advice()}")

    def stage(self, name: str) -> "_Stage":
        """Time a stage, which starts only if the answer is still wanted."""
        self.check()
        return _Stage(self.seconds, name)

    def _advice(self) -> str:
        seconds = self.seconds.copy()  # Another thread may be adding to it.
        longest = max(seconds, key=seconds.__getitem__, default="queue")
        if longest in ("crop", "backbone") and self.crops_computed > 1:
            return _FEWER_PAIRS
        return _ADVICE.get(longest, _BUSY)


class _Stage:
    """A class, since a request enters many and a generator costs three times as much."""

    def __init__(self, seconds: defaultdict[str, float], name: str) -> None:
        self._seconds, self._name = seconds, name

    def __enter__(self) -> None:
        self._start = self._time_outside_stages()

    def __exit__(self, *_: object) -> None:
        spent = self._time_outside_stages() - self._start
        self._seconds[self._name] += spent

    def _time_outside_stages(self) -> float:
        return perf_counter() - sum(self._seconds.values())


class Allowance:
    """An amount that threads take parts of, first come first served."""

    def __init__(self, total: int) -> None:
        self._total = self._left = total
        self._line, self._returned = threading.Lock(), threading.Condition()

    @contextmanager
    def taking(self, amount: int) -> Iterator[None]:
        """Wait until this much is free. Whoever asks for more than the total gets all of it."""
        amount = min(amount, self._total)
        with self._line, self._returned:
            self._returned.wait_for(lambda: self._left >= amount)
            self._left -= amount
        try:
            yield
        finally:
            with self._returned:
                self._left += amount
                self._returned.notify()
