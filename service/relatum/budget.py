"""What a request may spend: time of its own, and turns at what all requests share."""

import math
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import monotonic, perf_counter

from relatum.errors import Cancelled, DeadlineExceeded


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
            raise DeadlineExceeded(
                "The request passed its deadline. Lower top_k, or use the model 'cat-fast'."
            )

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Time a stage, which starts only if the answer is still wanted."""
        self.check()
        start, before = perf_counter(), sum(self.seconds.values())
        try:
            yield
        finally:
            inner = sum(self.seconds.values()) - before
            self.seconds[name] += perf_counter() - start - inner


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
